"""The arrow networks."""

import torch
from torch import Tensor, nn

from figpoint.methods.default.markers.arrow_verifier import ARROW_KINDS, COLOURS, CROP_SIZE
from training.core.layers import Residual, build_conv, upsample_features

PIXEL_CENTRE = 128  # is subtracted from the networks' input pixels


class Proposer(nn.Module):
    """Predicts for each 8-pixel cell whether a tip is near, the offset to it, the direction and the head's size."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            build_conv(3, 16, kernel=4, stride=2),
            build_conv(16, 32, stride=2),
            build_conv(32, 48, stride=2),
            Residual(48),
        )
        self.coarse = nn.Sequential(build_conv(48, 64, stride=2), Residual(64), build_conv(64, 48, kernel=1))
        self.mix = build_conv(48, 48)
        self.cells = nn.Conv2d(48, 6, 1)
        self.cells.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0, 0]))

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, height, width) centred pixels to (batch, 6, height / 8, width / 8) cells."""
        fine = self.fine(images)
        cells: Tensor = self.cells(self.mix(fine + upsample_features(self.coarse(fine))))
        return cells


class Verifier(nn.Module):
    """Predicts for an upright crop the logits of a tip and of another corner, the pose, kind, colour and mask."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            build_conv(3, 32, kernel=4, stride=2), build_conv(32, 48, stride=2), build_conv(48, 48)
        )
        self.middle = nn.Sequential(build_conv(48, 64, stride=2), Residual(64))
        self.coarse = nn.Sequential(build_conv(64, 96, stride=2), build_conv(96, 96))
        self.crop_embedding = nn.Linear(96 * (CROP_SIZE[0] // 16) * (CROP_SIZE[1] // 16), 160)
        self.bearing_embedding = nn.Linear(3, 160)
        self.output_sizes = [2, 4, len(ARROW_KINDS), len(COLOURS)]
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(160, 128), nn.ReLU(), nn.Linear(128, sum(self.output_sizes)))
        self.from_coarse = build_conv(96, 64, kernel=1)
        self.from_middle = build_conv(64, 48, kernel=1)
        self.mask_head = nn.Sequential(build_conv(48, 32), nn.Conv2d(32, 16, 1), nn.PixelShuffle(4))

    def forward(self, crops: Tensor, bearings: Tensor) -> tuple[Tensor, ...]:
        """Take (batch, 3, 48, 80) centred pixels and (batch, 3) bearings."""
        fine = self.fine(crops)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        outputs = self.head(self.crop_embedding(coarse.flatten(1)) + self.bearing_embedding(bearings))
        logits, pose, kinds, colours = outputs.split(self.output_sizes, dim=1)
        middle = middle + upsample_features(self.from_coarse(coarse))
        masks = self.mask_head(fine + upsample_features(self.from_middle(middle)))
        return logits, pose, kinds, colours, masks[:, 0]
