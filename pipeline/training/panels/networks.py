"""The networks: the panel detector's finder and voter, which are exported separately, and the letter reader."""

import torch
from torch import Tensor, nn

from figpoint.methods.default.panels.label_reading import CROP_SIZE, STEMS, SUFFIXES
from training.core.layers import Residual, build_conv, upsample_features

FEATURE_COUNT = 48
WHITE_LEVEL = 255  # subtracted from the finder's input, so that zero padding is white


class Finder(nn.Module):
    """Maps an image to features and, for each cell of 8 pixels, to a label's logit, offset and height."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            build_conv(3, 32, kernel=6, stride=4),
            build_conv(32, FEATURE_COUNT, stride=2),
            build_conv(FEATURE_COUNT, FEATURE_COUNT),
        )
        self.coarse = nn.Sequential(
            build_conv(FEATURE_COUNT, 64, stride=2), Residual(64), build_conv(64, FEATURE_COUNT, kernel=1)
        )
        self.head = nn.Sequential(build_conv(FEATURE_COUNT, 32), output_layer := nn.Conv2d(32, 4, 1))
        assert output_layer.bias is not None
        output_layer.bias.data = torch.tensor([-4.0, 0, 0, 0])

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(view)
        features = fine + upsample_features(self.coarse(fine))
        return features, self.head(features)


class StripPooling(nn.Module):
    """Adds to each cell the mean features of its row and its column, since gutters and labels are aligned."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rows = nn.Conv2d(width, width, (3, 1), padding=(1, 0))
        self.columns = nn.Conv2d(width, width, (1, 3), padding=(0, 1))

    def forward(self, features: Tensor) -> Tensor:
        context: Tensor = self.rows(features.mean(3, keepdim=True)) + self.columns(features.mean(2, keepdim=True))
        return features + context


class Voter(nn.Module):
    """Maps features and label hints to each cell's vote: four edge distances, their quality, and a chart logit."""

    def __init__(self) -> None:
        super().__init__()
        self.hint = nn.Conv2d(1, FEATURE_COUNT, 3, padding=1, bias=False)
        self.middle = nn.Sequential(build_conv(FEATURE_COUNT, 64, stride=2), StripPooling(64), build_conv(64, 64))
        self.coarse = nn.Sequential(
            build_conv(64, 80, stride=2),
            Residual(80),
            StripPooling(80),
            Residual(80),
            Residual(80),
            build_conv(80, 64, kernel=1),
        )
        self.decoder = nn.Sequential(Residual(64), build_conv(64, FEATURE_COUNT, kernel=1))
        self.head = nn.Sequential(build_conv(FEATURE_COUNT, 32), output_layer := nn.Conv2d(32, 6, 3, padding=1))
        assert output_layer.bias is not None
        output_layer.bias.data = torch.tensor([1.2, 1.2, 1.2, 1.2, 0, 0])

    def forward(self, features: Tensor, hints: Tensor) -> Tensor:
        fine = features + self.hint(16 * hints)
        middle = self.middle(fine)
        middle = middle + upsample_features(self.coarse(middle))
        votes: Tensor = self.head(fine + upsample_features(self.decoder(middle)))
        return votes


class Reader(nn.Module):
    """Maps crops to stem and suffix probabilities (logits in training), and to the label's offset and log2 scale."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            build_conv(3, 32, kernel=4, stride=2),
            build_conv(32, 32),
            build_conv(32, 64, stride=2),
            build_conv(64, 64),
            build_conv(64, 96, stride=2),
            nn.Flatten(),
            nn.Linear(96 * (CROP_SIZE // 8) ** 2, 128, bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(),
            nn.Linear(128, len(STEMS) + len(SUFFIXES) + 3),
        )

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centred = crops - crops.mean((2, 3), keepdim=True)
        contrast = centred.square().mean((1, 2, 3), keepdim=True).sqrt() + 12
        stems, suffixes, shifts = self.layers(centred / contrast).float().split([len(STEMS), len(SUFFIXES), 3], dim=1)
        return (stems, suffixes, shifts) if self.training else (stems.softmax(1), suffixes.softmax(1), shifts)
