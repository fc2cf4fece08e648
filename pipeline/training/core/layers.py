"""Layers that the networks share. Plain convolutions run fastest in ONNX Runtime on a CPU."""

from torch import Tensor, nn
from torch.nn import functional


def build_conv(input_channels: int, output_channels: int, *, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Return convolution, batch normalisation and ReLU, which export fuses. The output is 1/`stride` of the size."""
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


def upsample_features(features: Tensor) -> Tensor:
    """Double the height and width of (batch, channels, height, width) `features` by nearest neighbour."""
    return functional.interpolate(features, scale_factor=2.0)


class Residual(nn.Module):
    """Two convolutions of `width` channels, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = build_conv(width, width)
        self.second = build_conv(width, width)[:2]

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = features + self.second(self.first(features))
        return total.relu()
