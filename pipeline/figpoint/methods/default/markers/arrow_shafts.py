"""Tracing of a straight shaft beyond the verifier's crop."""

import math

import cv2
import numpy as np

from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Mask, Pixels
from figpoint.methods.default.markers.arrow_verifier import CROP_ANCHOR, CROP_HEAD_SIZE, CROP_SIZE

# Lengths are in crop pixels.
MAX_SHAFT_LENGTH = int(40 * CROP_HEAD_SIZE)
SEED_LENGTH = 24  # the part of the shaft at the crop's left edge, which gives its colour and width
MAX_GAP_LENGTH = 9  # between dashes, or where the shaft crosses a background of its colour
STRIP_HALF_HEIGHT = 30
SLOPES = np.linspace(-0.03, 0.03, 13)


def trace_shaft(pixels: Pixels, mask: Mask, to_figure: Floats) -> Floats | None:
    """Return the (4, 2) corners of the shaft that leaves the crop's left edge, or None if it ends inside the crop.

    Args:
        pixels: The figure.
        mask: The arrow's pixels in the verifier's crop.
        to_figure: The 2x3 transform from the crop to the figure.
    """
    rows, columns = np.nonzero(mask[:, :SEED_LENGTH])
    if len(rows) < SEED_LENGTH // 3 or columns.min() > 4:
        return None
    seed_centre = np.array([columns.mean(), rows.mean()])
    width = min(len(rows) / np.count_nonzero(np.bincount(columns)), CROP_HEAD_SIZE)
    x, y = to_figure @ (*seed_centre, 1)
    direction = geometry.normalize_vector(*to_figure[:, :2] @ (seed_centre - CROP_ANCHOR))
    scale = math.hypot(*to_figure[:, 0])
    length = int(min(MAX_SHAFT_LENGTH, math.hypot(*pixels.shape[:2]) / scale)) + SEED_LENGTH
    strip_to_figure = geometry.build_upright_transform((x, y), direction, scale, (SEED_LENGTH // 2, STRIP_HALF_HEIGHT))
    colour = np.median(resampling.crop_upright(pixels, to_figure, (SEED_LENGTH, CROP_SIZE[1]))[rows, columns], axis=0)
    strip = resampling.crop_upright(pixels, strip_to_figure, (length, 2 * STRIP_HALF_HEIGHT + 1))
    positions = np.arange(length)
    line_rows = np.rint(STRIP_HALF_HEIGHT + np.outer(SLOPES, positions)).astype(int)
    xs, ys = strip_to_figure @ (positions, np.full(length, STRIP_HALF_HEIGHT), np.ones(length))
    in_figure = (xs >= 0) & (ys >= 0) & (xs < pixels.shape[1]) & (ys < pixels.shape[0])
    on_shaft = _detect_ridge(strip, colour, width)[line_rows, positions] & in_figure
    on_shaft[:, :SEED_LENGTH] = True
    ends = _find_run_ends(on_shaft)
    best_index = int(np.argmax((on_shaft & (positions < ends[:, None])).sum(axis=1) - np.abs(SLOPES)))
    start, end = SEED_LENGTH - 2, ends[best_index]
    offset = SLOPES[best_index] * end
    corners = np.array([(start, -width / 2), (end, offset - width / 2), (end, offset + width / 2), (start, width / 2)])
    shaft: Floats = cv2.transform(corners[None] + (0, STRIP_HALF_HEIGHT), strip_to_figure)[0]
    return shaft


def _detect_ridge(strip: Pixels, colour: Floats, width: float) -> Mask:
    """Return where `strip` is clearly closer to `colour` than it is above and below a line of `width`."""
    distances = cv2.transform(cv2.absdiff(strip, np.append(colour, 0)), np.full((1, 3), 1 / 3))
    offset = round(width / 2 + 2.5)
    background_distances: Floats = np.minimum(np.roll(distances, offset, axis=0), np.roll(distances, -offset, axis=0))
    ridge: Mask = distances < cv2.convertScaleAbs(cv2.subtract(background_distances, np.array([9.0])), alpha=0.7)
    return ridge


def _find_run_ends(on_shaft: Mask) -> Floats:
    """Return, for each row, the last true column before the first gap longer than `MAX_GAP_LENGTH`."""
    positions = np.arange(on_shaft.shape[1])
    last_positions = np.maximum.accumulate(np.where(on_shaft, positions, 0), axis=1)
    after_gap = np.logical_or.accumulate(positions - last_positions > MAX_GAP_LENGTH, axis=1)
    ends: Floats = np.where(after_gap, 0, last_positions).max(axis=1)
    return ends
