"""Aligns the edges of a predicted box with gutters and seams, at full resolution."""

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Grey, Pixels
from figpoint.methods.default.panels.foreground import measure_seams
from figpoint.results import Box

MIN_BACKGROUND_LEVEL = 232
MIN_SEAM_SCORE = 0.25  # the fraction of a line that is a grey-level step, less the mean of its neighbours


def _extract_lines(pixels: Pixels, box: Box, edge: int, start: int, stop: int) -> Grey:
    """Return the lines from `start` to `stop` that are parallel to an edge of `box` and as long, as rows."""
    strip = pixels[start:stop, box[0] : box[2]] if edge % 2 else pixels[box[1] : box[3], start:stop]
    grey = cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY)
    return grey if edge % 2 else cv2.transpose(grey)


def _snap_edge(pixels: Pixels, box: Box, edge: int, search_radius: int) -> int:
    axis, position, is_far_edge = edge % 2, box[edge], edge > 1
    figure_size = pixels.shape[1 - axis]
    search_radius = min(search_radius, (box[axis + 2] - box[axis]) // 4)
    start, stop = max(0, position - search_radius), min(figure_size, position + search_radius)
    if stop - start < 3:
        return position
    lines = _extract_lines(pixels, box, edge, start, stop)
    has_foreground = np.concatenate([[start > 0], lines.min(axis=1) < MIN_BACKGROUND_LEVEL, [stop < figure_size]])
    before, after = has_foreground[:-1], has_foreground[1:]
    transitions = np.flatnonzero(before & ~after if is_far_edge else ~before & after) + start
    transitions = transitions[(transitions > start) if is_far_edge else (transitions < stop)]
    if len(transitions):
        return int(transitions[np.abs(transitions - position).argmin()])
    if not has_foreground[1:-1].all():
        return position
    seams, positions = measure_seams(lines), np.arange(start + 1, stop - 1)
    scores = (seams - seams.mean()) * (1 - 0.5 * np.abs(positions - position) / search_radius)
    return int(positions[scores.argmax()]) if scores.max() > MIN_SEAM_SCORE else position


def snap_box(pixels: Pixels, box: Box, search_radius: int) -> Box:
    """Clip `box` to the figure, and move each edge by up to `search_radius` pixels to its panel's boundary."""
    box = geometry.intersect_boxes(box, (0, 0, pixels.shape[1], pixels.shape[0]))
    left, top, right, bottom = (_snap_edge(pixels, box, edge, search_radius) for edge in range(4))
    return left, top, right, bottom
