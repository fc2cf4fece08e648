"""Annotation colours and alpha blending."""

import colorsys

import cv2
import numpy as np

from figpoint.imaging.arrays import Grey, Pixels
from figpoint.results import Colour
from training.synthesis.randomness import Random, choose_weighted

type Rgb = tuple[int, int, int]
type Interval = tuple[float, float]

# For each colour: its sampling weight, then the intervals of its hue in degrees, saturation and value.
PALETTE: dict[Colour, tuple[float, Interval, Interval, Interval]] = {
    Colour.WHITE: (34, (0, 360), (0, 0.03), (0.86, 1.15)),
    Colour.BLACK: (24, (0, 360), (0, 0.15), (-0.1, 0.16)),
    Colour.GREY: (2.5, (0, 360), (0, 0.04), (0.33, 0.7)),
    Colour.RED: (10, (-10, 9), (0.62, 1.3), (0.6, 1.2)),
    Colour.ORANGE: (3.5, (20, 39), (0.6, 1.2), (0.85, 1.1)),
    Colour.YELLOW: (8, (47, 65), (0.42, 1.4), (0.82, 1.2)),
    Colour.GREEN: (4, (80, 155), (0.5, 1.2), (0.5, 1.1)),
    Colour.CYAN: (3, (170, 192), (0.3, 1.2), (0.75, 1.1)),
    Colour.BLUE: (7, (203, 242), (0.42, 1.1), (0.55, 1.05)),
    Colour.PURPLE: (1.5, (262, 292), (0.45, 1.0), (0.45, 0.9)),
    Colour.PINK: (1.5, (300, 338), (0.3, 1.0), (0.88, 1.1)),
}
MIN_CONTRAST = 42  # grey levels between an annotation and its background
MAX_COLOUR_ATTEMPTS = 30


def sample_colour(rng: Random) -> tuple[Colour, Rgb]:
    """Return a colour's name and an RGB value of it, distributed as in published annotations."""
    name = choose_weighted(rng, {name: entry[0] for name, entry in PALETTE.items()})
    hue, saturation, value = (rng.uniform(*interval) for interval in PALETTE[name][1:])
    red, green, blue = colorsys.hsv_to_rgb(hue / 360 % 1, min(saturation, 1), min(max(value, 0), 1))
    return name, (round(255 * red), round(255 * green), round(255 * blue))


def sample_visible_colour(rng: Random, background: Pixels) -> tuple[Colour, Rgb]:
    """Return a colour that contrasts with three quarters of `background`, a (pixel_count, 3) array."""
    for _ in range(MAX_COLOUR_ATTEMPTS):
        name, rgb = sample_colour(rng)
        difference = np.abs(background - np.array(rgb))
        if np.mean(difference @ (0.2, 0.4, 0.08) + 0.32 * difference.max(axis=1) > MIN_CONTRAST) > 0.75:
            break
    return name, rgb


def sample_edge_colour(rng: Random, fill: Rgb) -> Rgb:
    """Return a colour for the edge or the shadow of a shape that is filled with `fill`."""
    if rng.random() < 0.15:
        return sample_colour(rng)[1]
    if max(fill) < 70 or (max(fill) - min(fill) > 60 and rng.random() < 0.2):
        return 255, 255, 255
    factor = rng.uniform(0.5, 0.75) if rng.random() < 0.4 else 0
    return int(fill[0] * factor), int(fill[1] * factor), int(fill[2] * factor)


def blend_colour(canvas: Pixels, alpha: Grey, left: int, top: int, rgb: Rgb, opacity: float = 1.0) -> None:
    """Blend `rgb` into `canvas` in place through `alpha`, placed at (`left`, `top`) and clipped to the canvas."""
    patch = canvas[max(top, 0) : max(top + alpha.shape[0], 0), max(left, 0) : max(left + alpha.shape[1], 0)]
    if patch.size:
        weights = alpha[max(-top, 0) :, max(-left, 0) :][: patch.shape[0], : patch.shape[1]] * np.float32(opacity / 255)
        foreground = cv2.merge([np.full(weights.shape, level, np.uint8) for level in rgb])
        patch[:] = cv2.blendLinear(foreground, patch, weights, 1 - weights)
