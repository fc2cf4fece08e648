"""The marker networks."""

import torch
from torch import Tensor, nn

from figpoint.methods.default.markers.arrow_verifier import COLOURS
from figpoint.methods.default.markers.marker_proposer import MARKER_KINDS
from training.core.layers import Residual, build_conv, upsample_features

CELL_CHANNEL_COUNT = len(MARKER_KINDS) + 4


class MarkerProposer(nn.Module):
    """Predicts for each cell at strides 8, 16 and 32 the kind, the centre and the size of a marker there."""

    def __init__(self) -> None:
        super().__init__()
        self.from_fine = build_conv(32, 32, stride=2)[:2]
        self.from_coarse = build_conv(48, 32, kernel=1)[:2]
        self.small = build_conv(32, 16)
        self.medium = nn.Sequential(build_conv(32, 48, stride=2), build_conv(48, 48))
        self.large = nn.Sequential(build_conv(48, 48, stride=2), Residual(48), Residual(48))
        heads = [nn.Conv2d(channel_count, CELL_CHANNEL_COUNT, 1) for channel_count in (16, 48, 48)]
        for head in heads:
            head.bias = nn.Parameter(torch.tensor([-4.0] * len(MARKER_KINDS) + [0.0] * 4))
        self.heads = nn.ModuleList(heads)
        self.stroke_head = nn.Sequential(nn.Conv2d(48, 4, 1), nn.PixelShuffle(2))  # an auxiliary output for training

    def forward(self, fine_features: Tensor, coarse_features: Tensor) -> tuple[Tensor, ...]:
        """Map the arrow proposer's features at strides 4 and 8 to (batch, 7, rows, columns) cells for each stride."""
        return self.predict_cells(fine_features, coarse_features)[0]

    def predict_cells(self, fine_features: Tensor, coarse_features: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        """Return the cells, and the features at stride 16 that `stroke_head` reads."""
        features = (self.from_fine(fine_features) + self.from_coarse(coarse_features)).relu()
        medium = self.medium(features)
        levels = (self.small(features), medium, self.large(medium))
        return tuple(head(level) for head, level in zip(self.heads, levels, strict=True)), medium


class MarkerVerifier(nn.Module):
    """Predicts for a crop the logit of each kind against no marker, the colour and the mask."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(build_conv(3, 16, kernel=4, stride=2), build_conv(16, 32, stride=2))
        self.middle = nn.Sequential(build_conv(32, 48, stride=2), Residual(48))
        self.coarse = nn.Sequential(build_conv(48, 64, stride=2), Residual(64))
        self.embedding = nn.Sequential(build_conv(64, 96, stride=2), build_conv(96, 96), nn.AdaptiveAvgPool2d(1))
        self.head = nn.Linear(96, len(MARKER_KINDS) + len(COLOURS))
        self.from_coarse = build_conv(64, 48, kernel=1)
        self.from_middle = build_conv(48, 32)
        self.mask_head = nn.Sequential(build_conv(32, 16), nn.Conv2d(16, 16, 1), nn.PixelShuffle(4))

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Map (batch, 3, 64, 64) centred pixels to kind logits, colour logits and (batch, 64, 64) mask logits."""
        fine = self.fine(crops)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        kinds, colours = self.head(self.embedding(coarse).flatten(1)).split([len(MARKER_KINDS), len(COLOURS)], dim=1)
        middle = middle + upsample_features(self.from_coarse(coarse))
        return kinds, colours, self.mask_head(fine + upsample_features(self.from_middle(middle)))[:, 0]
