"""Finds the box inside an image's uniform margins, whatever their width and colour."""

from collections.abc import Sequence

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.panels.foreground import MIN_WHITE_LEVEL
from figpoint.results import Box

type ColourRange = tuple[tuple[float, ...], tuple[float, ...]]  # the inclusive bounds of each channel

WHITE_RANGE: ColourRange = (MIN_WHITE_LEVEL,) * 3, (255,) * 3
COLOUR_TOLERANCE = 12  # levels in each channel
MAX_MARGIN_COUNT = 4  # nested margins of different colours, such as a frame inside a page
MIN_CONTENT_SIZE = 32  # pixels
RINGING_WIDTH = 15  # pixels; JPEG artefacts extend this far into a margin. It is under half of `MIN_CONTENT_SIZE`.
MIN_COVERAGE_STEP = 0.4  # the rise in foreground fraction, over two lines, that marks a straight boundary
MAX_BACKGROUND_FRACTION = 0.3  # of the content's longer side; a scan's own background is narrower on every side


def _slice_lines(pixels: Pixels, edge: int, start: int, stop: int) -> Pixels:
    """Return the lines from `start` to `stop`, counted inwards from an edge of `pixels`, in their stored order."""
    size = pixels.shape[1 - edge % 2]
    lines = slice(max(0, size - stop), size - start) if edge > 1 else slice(start, stop)
    return pixels[lines] if edge % 2 else pixels[:, lines]


def _measure_coverages(pixels: Pixels, edge: int, start: int, stop: int, colour_range: ColourRange) -> Floats:
    """Return for each line of `_slice_lines`, outermost first, the fraction that is outside `colour_range`."""
    mask = cv2.inRange(_slice_lines(pixels, edge, start, stop), *colour_range)
    counts = cv2.reduce(mask, edge % 2, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
    coverages: Floats = 1 - counts / (255 * mask.shape[edge % 2])
    return coverages[::-1] if edge > 1 else coverages


def _measure_margin(pixels: Pixels, edge: int, colour_range: ColourRange) -> int:
    """Return the number of lines at an edge of `pixels` that lie within `colour_range`."""
    size, start = int(pixels.shape[1 - edge % 2]), 0
    while start < size:
        stop = 2 * start + 8
        if (indexes := np.flatnonzero(_measure_coverages(pixels, edge, start, stop, colour_range))).size:
            return start + int(indexes[0])
        start = stop
    return size


def _find_margin_range(pixels: Pixels) -> ColourRange | None:
    """Return the colour range of the first border line of `pixels` that is uniform, or None."""
    for edge in range(4):
        line = _slice_lines(pixels, edge, 0, 1)
        colour = cv2.mean(line)[:3]
        colour_range = WHITE_RANGE
        if min(colour) < MIN_WHITE_LEVEL + COLOUR_TOLERANCE / 2:
            colour_range = (
                tuple(level - COLOUR_TOLERANCE for level in colour),
                tuple(level + COLOUR_TOLERANCE for level in colour),
            )
        if cv2.inRange(line, *colour_range).all():
            return colour_range
    return None


def _find_straight_boundary(content: Pixels, edge: int, colour_range: ColourRange) -> int | None:
    """Return the distance from an edge of `content` at which its foreground starts abruptly, or None."""
    coverages = np.concatenate([[0, 0], _measure_coverages(content, edge, 0, RINGING_WIDTH, colour_range)])
    if (coverages[2:] - coverages[:-2]).max() < MIN_COVERAGE_STEP:
        return None
    return int(np.argmax(coverages[2:] > coverages.max() / 2))


def _shrink_box(box: Box, distances: Sequence[int]) -> Box:
    return box[0] + distances[0], box[1] + distances[1], box[2] - distances[2], box[3] - distances[3]


def _remove_margin(pixels: Pixels, box: Box) -> Box | None:
    """Return `box` without its outermost margin, or None if it has none."""
    image = geometry.crop_image(pixels, box)
    if not (colour_range := _find_margin_range(image)):
        return None
    margins = [_measure_margin(image, edge, colour_range) for edge in range(4)]
    box = _shrink_box(box, margins)
    if min(box[2] - box[0], box[3] - box[1]) < MIN_CONTENT_SIZE:
        return None
    if colour_range == WHITE_RANGE:
        return box
    # Any other colour may be the background of a scan, which is part of its panel. A margin is wider than that, or
    # encloses a rectangle.
    is_wide = max(margins) > MAX_BACKGROUND_FRACTION * geometry.compute_longer_side(box)
    if not (is_wide or all(margins)):
        return None
    insets = [_find_straight_boundary(geometry.crop_image(pixels, box), edge, colour_range) for edge in range(4)]
    return _shrink_box(box, [inset or 0 for inset in insets]) if is_wide or insets.count(None) <= 1 else None


def trim_margins(pixels: Pixels) -> Box:
    """Return the box inside the uniform margins of `pixels`. That of a blank image is the whole image."""
    box = 0, 0, pixels.shape[1], pixels.shape[0]
    for _ in range(MAX_MARGIN_COUNT):
        if not (inner_box := _remove_margin(pixels, box)):
            break
        box = inner_box
    return box
