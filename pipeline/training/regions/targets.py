"""The training examples' types: an image with the targets that an arrow could point at."""

from dataclasses import dataclass
from enum import StrEnum, auto

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Grey, Mask, Pixels

MIN_AREA = 9  # pixels


class Group(StrEnum):
    """The origin of an example, which sets its sampling weight."""

    REAL_ARROW = auto()  # a model-labelled outline, prompted by the figure's own arrow
    OUTLINE = auto()  # a model-labelled outline, prompted by a synthetic arrow
    PSEUDO_LABEL = auto()  # the same from pseudo_labels.jsonl, with no target type
    MASK = auto()  # a mask from a public data set
    SYNTHETIC = auto()  # an object drawn into a real image


@dataclass(frozen=True)
class RealArrow:
    """`poses` is (count, 4): tip and direction of an arrow, then of its related arrows."""

    poses: Floats
    phrase_type: str | None


@dataclass(frozen=True)
class Target:
    """A `mask` of 0 to 255 whose top left pixel is at `origin` in its image, and the image's own `arrows` at it."""

    mask: Mask
    origin: tuple[int, int]
    group: Group
    target_type: str | None
    arrows: tuple[RealArrow, ...] = ()


@dataclass(frozen=True)
class Sample:
    """An `image`, (height, width) or (height, width, 3) uint8, from the data set `source`."""

    image: Pixels
    targets: list[Target]
    source: str
    is_held_out: bool = False


def trim_target(
    mask: Mask,
    group: Group,
    target_type: str | None,
    origin: tuple[int, int] = (0, 0),
    arrows: tuple[RealArrow, ...] = (),
) -> list[Target]:
    """Return the target for the non-zero pixels of `mask` at `origin`, or nothing if they are fewer than `MIN_AREA`."""
    binary = (mask > 0).view(np.uint8)
    left, top, width, height = cv2.boundingRect(binary)
    trimmed = binary[top : top + height, left : left + width] * 255
    if np.count_nonzero(trimmed) < MIN_AREA:
        return []
    return [Target(trimmed, (origin[0] + left, origin[1] + top), group, target_type, arrows)]


def to_grey(pixels: Pixels) -> Grey:
    """Return an RGB or grey image as (height, width)."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def drop_redundant_channels(pixels: Pixels) -> Pixels:
    """Return an RGB image as (height, width) if it has no colour, which saves memory, and otherwise unchanged."""
    return to_grey(pixels) if np.percentile(np.ptp(pixels[::4, ::4], axis=2), 99.9) < 12 else pixels
