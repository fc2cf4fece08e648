"""The outliner: a U-Net on the log-polar grid."""

import numpy as np
import torch
from torch import Tensor, nn

from figpoint.methods.default.regions.log_polar import ANGLES, RAY_COUNT, RING_COUNT, RING_WIDTHS, UPRIGHT_POINTS
from figpoint.methods.default.regions.prompts import CONDITION_COUNT
from training.core.layers import Residual, build_conv, upsample_features
from training.regions.batches import Batch

RING_BANDS = ((6, 28), (18, 44), (5, 18), (30, 54))  # each sets one local contrast stretch
FORWARD_RAYS = slice(22, 42)
CONDITION_PLANE_COUNT = 8
PLANE_COUNT = 12 + CONDITION_PLANE_COUNT


class InputPlanes(nn.Module):
    """Grey level, four local contrast stretches, two hue planes, related arrows, cell position and the conditions."""

    bands: Tensor
    position: Tensor
    colour_matrix: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        bands = torch.zeros(len(RING_BANDS), RING_COUNT, RAY_COUNT)
        for band, (start, stop) in zip(bands, RING_BANDS, strict=True):
            band[start:stop, FORWARD_RAYS] = 1
        position = np.broadcast_arrays(np.linspace(-1, 1, RING_COUNT)[:, None], np.cos(ANGLES), np.abs(np.sin(ANGLES)))
        self.bands = nn.Buffer(nn.functional.normalize(bands.flatten(1), p=1), persistent=False)
        self.position = nn.Buffer(torch.tensor(np.array(position)).float().flatten(1), persistent=False)
        self.colour_matrix = nn.Buffer(
            torch.tensor([[1, 1, 1], [2, -1, -1], [-1, -1, 2]]) / (3 * 255), persistent=False
        )
        self.gain = nn.Buffer(torch.tensor([3.0] * 4 + [2.0] * 2)[:, None], persistent=False)
        self.embedding = nn.Parameter(0.7 * torch.randn(CONDITION_COUNT, CONDITION_PLANE_COUNT))

    def forward(self, colours: Tensor, related_arrows: Tensor, conditions: Tensor) -> Tensor:
        mixed = self.colour_matrix @ colours.flatten(2)
        grey, hue = mixed[:, :1], mixed[:, 1:]
        centred = grey - (grey @ self.bands.T).transpose(1, 2)
        deviation = (centred.abs() * self.bands).sum(2, keepdim=True) + 0.02
        stretched = torch.cat([centred * (1 / 3 / deviation), (hue - hue @ self.bands[:1].T) * 8], 1).tanh() * self.gain
        embedded = (2 * (conditions @ self.embedding).tanh())[..., None].expand(-1, -1, RING_COUNT * RAY_COUNT)
        planes = [grey * 4 - 2, stretched, related_arrows.flatten(2), self.position.expand_as(mixed), embedded]
        return torch.cat(planes, 1).reshape(-1, PLANE_COUNT, RING_COUNT, RAY_COUNT)


class Outliner(nn.Module):
    """A U-Net with features at strides 2, 4, 8 and 16, and a head that estimates the Dice of its own mask."""

    grid: Tensor
    cell_widths: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.planes = InputPlanes()
        self.down2 = nn.Sequential(build_conv(PLANE_COUNT, 32, kernel=4, stride=2), build_conv(32, 32))
        self.down4, self.block4 = build_conv(32, 64, stride=2), Residual(64)
        self.down8, self.block8 = build_conv(64, 96, stride=2), nn.Sequential(Residual(96))
        self.down16 = nn.Sequential(build_conv(96, 128, stride=2), Residual(128), build_conv(128, 96, kernel=1))
        self.up8, self.reduce8 = Residual(96), build_conv(96, 64, kernel=1)
        self.up4 = nn.Sequential(Residual(64), build_conv(64, 32, kernel=1))
        self.up2 = build_conv(32, 32)
        self.mask_head = nn.Sequential(nn.Conv2d(32, 4, 3, padding=1), nn.PixelShuffle(2))
        self.dice_features = build_conv(96, 32, stride=2)
        self.dice_head = nn.Sequential(nn.Flatten(), nn.Linear(32 * 16, 64), nn.ReLU(), nn.Linear(64, 1))
        self.grid = nn.Buffer(torch.tensor(UPRIGHT_POINTS).flatten(0, 1), persistent=False)
        self.cell_widths = nn.Buffer(torch.tensor(RING_WIDTHS).float().repeat_interleave(RAY_COUNT), persistent=False)

    def forward(self, colours: Tensor, related_arrows: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of the mask, (batch, 1, rings, rays), and of its expected Dice, (batch, 1).

        Args:
            colours: (batch, 3, rings, rays), from 0 to 255.
            related_arrows: (batch, 2, rings, rays).
            conditions: (batch, CONDITION_COUNT).
        """
        planes = self.planes(colours, related_arrows, conditions)
        at2 = self.down2(planes.contiguous(memory_format=torch.channels_last) if self.training else planes)
        at4 = self.block4(self.down4(at2))
        at8 = self.block8(self.down8(at4))
        at8 = self.up8(at8 + upsample_features(self.down16(at8)))
        at4 = self.up4(at4 + upsample_features(self.reduce8(at8)))
        return self.mask_head(self.up2(at2 + upsample_features(at4))), self.dice_head(self.dice_features(at8))

    def render_inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the arguments of `forward` for `batch`."""
        planes = batch.render_inputs(batch.rotate_points(self.grid), self.cell_widths)
        planes = planes.mT.unflatten(2, (RING_COUNT, RAY_COUNT))
        return planes[:, :3], planes[:, 3:], batch.conditions

    def render_masks(self, batch: Batch) -> Tensor:
        """Return the labels of `batch` as (batch, 1, rings, rays)."""
        return batch.render_masks(batch.rotate_points(self.grid)).view(-1, 1, RING_COUNT, RAY_COUNT)

    def predict_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Render `batch` and return the result of `forward`."""
        return self.forward(*self.render_inputs(batch))
