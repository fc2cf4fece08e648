"""Muon (Jordan et al., 2024): momentum whose update to each weight matrix is made nearly orthogonal."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.93
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 4
MIN_HIDDEN_FILTERS = 16  # narrower layers are outputs, which AdamW trains better


def _is_hidden(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and len(parameter) >= MIN_HIDDEN_FILTERS


class Muon(torch.optim.AdamW):
    """Muon for hidden convolutions and AdamW for the rest. Updates are scaled so that both use one learning rate."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        parameters = list(parameters)
        groups = [
            {"params": [parameter for parameter in parameters if _is_hidden(parameter)], "weight_decay": weight_decay},
            {"params": [parameter for parameter in parameters if not _is_hidden(parameter)], "weight_decay": 0.0},
        ]
        super().__init__(groups, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update every parameter that has a gradient. Kernels of one shape are orthogonalised as one batch."""
        group = self.param_groups[0]
        kernels_by_shape = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                kernels_by_shape[kernel.shape].append(kernel)
        for kernels in kernels_by_shape.values():
            gradients = torch.stack([kernel.grad for kernel in kernels])
            state = self.state[kernels[0]]
            if not state:  # AdamW loads no state that lacks a step
                state.update(momentum=torch.zeros_like(gradients), step=torch.tensor(0.0))
            nesterov = gradients.lerp_(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            updates = _orthogonalize(nesterov.flatten(2))
            step_size = group["lr"] * 0.2 * math.sqrt(max(updates.shape[1:]))
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(kernel.shape), alpha=step_size)
                kernel.grad = None  # AdamW skips parameters that have no gradient
        return super().step(closure)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Return a (count, rows, columns) batch of `matrices` with their singular values brought close to 1."""
    first, second, third = NEWTON_SCHULZ_COEFFICIENTS
    result: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    result = result.bfloat16() if result.is_cuda else result
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=second, alpha=third), result, beta=first)
    return result
