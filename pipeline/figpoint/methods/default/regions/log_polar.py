"""The log-polar grid around a pointer's tip: rings that widen with distance, and rays that are densest straight ahead.

A target covers about the same number of cells whatever its size, so one small grid serves a nodule and half a panel.
Lengths are fractions of the panel's longer side. In upright coordinates the tip is the origin and the arrow points
along +x.
"""

from collections.abc import Iterable
from itertools import groupby

import cv2
import numpy as np

from figpoint.imaging import resampling
from figpoint.imaging.arrays import Floats, Pixels

RING_COUNT = 64
RAY_COUNT = 64
MAX_RADIUS = 0.9
CORE_RADIUS = 0.02  # rings are evenly spaced within about this radius, and widen geometrically beyond it
ANGULAR_WARP = 0.45  # 0 spaces the rays evenly; 1 would put nearly all of them straight ahead
PYRAMID_LEVEL_COUNT = 5
RELATED_SPOT_SIZE = 0.1  # of a related arrow's distance from the origin
RELATED_SPOT_LEAD = 2.5  # spot sizes between a related arrow's tip and the spot ahead of it

_RING_GROWTH = float(np.log1p(MAX_RADIUS / CORE_RADIUS)) / RING_COUNT
_HALF_TURNS = (np.arange(RAY_COUNT) + 0.5) * 2 / RAY_COUNT - 1
ANGLES = np.pi * ((1 - ANGULAR_WARP) * _HALF_TURNS + ANGULAR_WARP * _HALF_TURNS**3)
RADII = CORE_RADIUS * np.expm1(_RING_GROWTH * (np.arange(RING_COUNT) + 0.5))
RING_WIDTHS = np.gradient(RADII)
CELL_AREAS = np.outer(RADII * RING_WIDTHS, np.gradient(ANGLES)).astype(np.float32)
UPRIGHT_POINTS = np.dstack([np.outer(RADII, np.cos(ANGLES)), np.outer(RADII, np.sin(ANGLES))]).astype(np.float32)

_RAY_BY_DECIDEGREE = np.interp(np.radians(np.arange(3601) / 10 - 180), ANGLES, np.arange(RAY_COUNT)).astype(np.float32)


def build_pyramid(pixels: Pixels) -> list[Pixels]:
    """Return the image followed by its successive halvings, `PYRAMID_LEVEL_COUNT` in all."""
    levels = [pixels]
    while len(levels) < PYRAMID_LEVEL_COUNT:
        levels.append(resampling.halve_image(levels[-1]))
    return levels


def sample_log_polar(pyramid: list[Pixels], points: Floats, longer_side: float) -> Pixels:
    """Sample each ring from the pyramid level whose pixels are about its width. Outside the image is black.

    Args:
        pyramid: The result of `build_pyramid`.
        points: (rings, rays, 2): each cell's (x, y) in the pixels of the first level.
        longer_side: The panel's longer side in those pixels.

    Returns:
        (rings, rays, 3) uint8.
    """
    ring_levels = np.log2(RING_WIDTHS * longer_side).astype(int).clip(0, len(pyramid) - 1)
    bands, start = [], 0
    for level, rings in groupby(ring_levels.tolist()):
        stop = start + len(list(rings))
        bands.append(cv2.remap(pyramid[level], (points[start:stop] + 0.5) * 0.5**level - 0.5, None, cv2.INTER_LINEAR))
        start = stop
    return np.concatenate(bands)


def invert_log_polar(cells: Floats, xs: Floats, ys: Floats) -> Floats:
    """Interpolate (rings, rays) `cells` at the upright points (`xs`, `ys`), two float32 arrays of one 2D shape."""
    radii, degrees = cv2.cartToPolar(-xs, -ys, angleInDegrees=True)
    rings = np.log1p(radii / CORE_RADIUS) / _RING_GROWTH - 0.5
    rays = _RAY_BY_DECIDEGREE[(degrees * 10 + 0.5).astype(np.intp)]
    return cv2.remap(cells, rays, rings, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def draw_related_arrows(poses: Iterable[Floats]) -> Floats:
    """Return (2, rings, rays) planes: a spot on each related arrow's tip, and a spot just ahead of it.

    Each of `poses` is (2, 2): an arrow's upright tip and direction.
    """
    planes = np.zeros((2, RING_COUNT, RAY_COUNT), np.float32)
    for tip, direction in poses:
        size = RELATED_SPOT_SIZE * (float(np.hypot(*tip)) + CORE_RADIUS)
        for plane, (x, y) in zip(planes, (tip, tip + RELATED_SPOT_LEAD * size * direction), strict=True):
            squared_distances = (UPRIGHT_POINTS[..., 0] - float(x)) ** 2 + (UPRIGHT_POINTS[..., 1] - float(y)) ** 2
            np.maximum(plane, 1 - squared_distances / (2 * size) ** 2, out=plane)
    return planes
