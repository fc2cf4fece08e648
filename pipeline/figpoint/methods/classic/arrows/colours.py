"""The colour name of an arrow. The thesis covers only black and white arrows."""

import colorsys

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.results import Colour, Polygon

# The hue, in degrees, at which each name ends.
HUES: tuple[tuple[float, Colour], ...] = (
    (17, Colour.RED),
    (43, Colour.ORANGE),
    (72, Colour.YELLOW),
    (165, Colour.GREEN),
    (198, Colour.CYAN),
    (255, Colour.BLUE),
    (295, Colour.PURPLE),
    (340, Colour.PINK),
    (360, Colour.RED),
)
# Tuned on arrows/train.
MIN_CHROMA = 30  # levels between the strongest and the weakest channel
GREY_LEVELS = (85, 160)  # between black and white
FOREGROUND_FRACTION = 0.3  # of the pixels, those with the highest contrast; the rest are blurred or unfilled
MARGIN = 4  # pixels of surroundings


def classify_colour(pixels: Pixels, outline: Polygon) -> Colour:
    """Return the name of the colour of `pixels` inside `outline`."""
    left, top, right, bottom = geometry.compute_bounding_box(outline)
    box = max(left - MARGIN, 0), max(top - MARGIN, 0), right + MARGIN, bottom + MARGIN
    patch = geometry.crop_image(pixels, box)
    inside = geometry.fill_polygons([outline], box)[: patch.shape[0], : patch.shape[1]]
    surroundings = cv2.dilate(inside, np.ones((2 * MARGIN + 1,) * 2, np.uint8)) - inside
    colours = patch[inside > 0]
    contrast = np.abs(colours - np.array(cv2.mean(patch, surroundings)[:3])).sum(axis=1)
    red, green, blue = np.median(colours[contrast >= np.quantile(contrast, 1 - FOREGROUND_FRACTION)], axis=0).tolist()
    level = max(red, green, blue)
    if level - min(red, green, blue) < MIN_CHROMA:
        return Colour.BLACK if level < GREY_LEVELS[0] else Colour.GREY if level < GREY_LEVELS[1] else Colour.WHITE
    hue = 360 * colorsys.rgb_to_hsv(red, green, blue)[0]
    return next(name for end, name in HUES if hue <= end)
