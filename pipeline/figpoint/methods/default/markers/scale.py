"""The scale at which a panel is searched."""

import math

from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Pixels
from figpoint.results import Box

# The size of a typical train figure, and the zoom at which the proposer was trained on it.
TYPICAL_SIZE = 540  # pixels
TYPICAL_ZOOM = 0.85


def compute_zoom(box: Box) -> float:
    """Return the factor by which to resize a panel. Annotations grow with about the square root of a panel's size."""
    return TYPICAL_ZOOM * math.sqrt(TYPICAL_SIZE / compute_mean_side(box))


def compute_mean_side(box: Box) -> float:
    """Return the geometric mean of the width and the height of `box`, and at least 1."""
    return math.sqrt(max(1, geometry.compute_area(box)))


def zoom_image(pixels: Pixels, zoom: float) -> Pixels:
    """Return `pixels` resized by the factor `zoom`."""
    return resampling.resize_image(pixels, (round(pixels.shape[1] * zoom), round(pixels.shape[0] * zoom)))
