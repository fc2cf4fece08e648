"""A pretrained MobileNetV4 that returns pooled features from several depths."""

from pathlib import Path

import timm
import torch
from onnxruntime import InferenceSession, SessionOptions
from torch import Tensor, nn
from torchvision.models.feature_extraction import create_feature_extractor

from training.core.pretrained import locate_pretrained

BACKBONE_ID = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
PIXEL_CENTRE = 116
IMAGENET_MEAN, IMAGENET_STD = (123.7, 116.3, 103.5), 57.6
# The activations that are pooled, with their channel counts. Early ones describe texture, and late ones shape.
POOLED_LAYERS = {
    "blocks.0.0.bn1": 32,
    "blocks.1.0.bn1": 96,
    "blocks.2.0.pw_exp": 192,
    "blocks.2.2.pw_exp": 192,
    "blocks.2.4.pw_exp": 192,
    "blocks.3.0.pw_exp": 576,
    "blocks.3.3.pw_exp": 384,
    "blocks.4.0": 960,
}
FEATURE_COUNT = sum(POOLED_LAYERS.values())


def centre_pixels(pixels: Tensor) -> Tensor:
    """Convert (batch, height, width, 3) uint8 RGB to the input of `PooledBackbone`."""
    return pixels.permute(0, 3, 1, 2).float() - PIXEL_CENTRE


def open_session(path: Path, thread_count: int) -> InferenceSession:
    """Open an exported backbone, which extracts features several times faster than torch on a CPU."""
    options = SessionOptions()
    options.intra_op_num_threads = thread_count
    return InferenceSession(path, options)


class PooledBackbone(nn.Module):
    """Maps the output of `centre_pixels` to (batch, FEATURE_COUNT) square roots of mean activations."""

    def __init__(self) -> None:
        super().__init__()
        location = locate_pretrained(BACKBONE_ID)
        network = timm.create_model(
            f"{'hf-hub' if location == BACKBONE_ID else 'local-dir'}:{location}", pretrained=True
        )
        # The first batch normalisation absorbs the input normalisation, so that an exported network can read bytes.
        offsets = torch.tensor(IMAGENET_MEAN) - PIXEL_CENTRE
        biases = network.get_parameter("conv_stem.weight").detach().sum((2, 3)) @ offsets
        network.get_buffer("bn1.running_mean").mul_(IMAGENET_STD).add_(biases)
        network.get_buffer("bn1.running_var").mul_(IMAGENET_STD**2)
        self.network = create_feature_extractor(
            network, list(POOLED_LAYERS), tracer_kwargs={"leaf_modules": [timm.layers.BatchNormAct2d]}
        )

    def forward(self, images: Tensor) -> Tensor:
        means = [activations.mean((2, 3)) for activations in self.network(images).values()]
        return (torch.cat(means, dim=1) + 0.01).sqrt()
