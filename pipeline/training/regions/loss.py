"""Losses and Dice on the log-polar grid. Masks are (batch, masks, rings, rays)."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from figpoint.methods.default.regions.log_polar import CELL_AREAS, CORE_RADIUS, RADII

RELATIVE_THRESHOLD = 0.4  # of a mask's highest probability
CROSS_ENTROPY_WEIGHT = 4.0


@cache
def _get_cell_weights(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each cell's area, and each ring's cross-entropy weight, which discounts the dense cells at the tip."""
    ring_weights = torch.tensor(RADII / (RADII + CORE_RADIUS), dtype=torch.float32, device=device)
    return torch.tensor(CELL_AREAS, device=device), ring_weights[:, None]


def compute_dice(probabilities: Tensor, masks: Tensor) -> Tensor:
    """Return (batch, masks): the soft Dice by image area."""
    areas = _get_cell_weights(masks.device)[0]
    return 2 * (probabilities * masks * areas).sum((2, 3)) / (((probabilities + masks) * areas).sum((2, 3)) + 1e-9)


def threshold_logits(logits: Tensor) -> Tensor:
    """Return the binary masks for `logits`, with no gradient."""
    probabilities = logits.detach().sigmoid()
    return (probabilities > RELATIVE_THRESHOLD * probabilities.amax((2, 3), keepdim=True)).float()


def compute_mask_losses(logits: Tensor, masks: Tensor) -> Tensor:
    """Return (batch, masks): weighted cross-entropy plus one minus the soft Dice."""
    weights = _get_cell_weights(masks.device)[1]
    entropy = functional.binary_cross_entropy_with_logits(logits, masks.expand_as(logits), weights, reduction="none")
    return CROSS_ENTROPY_WEIGHT * entropy.mean((2, 3)) + 1 - compute_dice(logits.sigmoid(), masks)
