"""Low-variance lines, gray-drop edges and recursive cutting of a regular figure (panel paper, sections 2 and 3.1)."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey, Mask
from figpoint.results import Box

MAX_DEVIATION = 10.0  # grey levels along a line; tuned on figures/train and plates/train

MIN_DROP, MAX_DROP = 10, 25  # grey levels, as in the paper
DROP_DISTANCE = 2  # pixels across the edge; resampling spreads a drop over more than one

# Tuned on figures/train and plates/train.
MIN_PANEL_SIDE = 0.1  # of the figure's longer side, for a panel
MIN_EDGE = 0.45  # the fraction of a line's pixels that are gray-drop edges, for a boundary
MIN_FAINT_EDGE = 0.03  # the same, where the caption names more panels than the boundaries give
MIN_BACKGROUND_LEVEL = 225  # the grey level from which a uniform line is white background
BLANK_STRENGTH = 0.5  # of a uniform line that is not white, which may be an image's own background


def find_low_variance_lines(grey: Grey, axis: int) -> tuple[Floats, Floats]:
    """Return the mean of each column (`axis` 0) or row (`axis` 1), and whether its variance is low (step 2)."""
    mean, square = (
        cv2.reduce(grey, axis, total, dtype=cv2.CV_32F).ravel() / grey.shape[axis]
        for total in (cv2.REDUCE_SUM, cv2.REDUCE_SUM2)
    )
    return mean, square - np.square(mean) <= MAX_DEVIATION**2


def detect_gray_drop_edges(grey: Grey) -> tuple[Mask, Mask]:
    """Return masks of vertical and horizontal edges: uniform along the edge, with a drop across it (step 3)."""
    padded = np.pad(grey, 1, mode="edge")
    x_change = cv2.absdiff(padded[1:-1, DROP_DISTANCE:], padded[1:-1, :-DROP_DISTANCE])
    y_change = cv2.absdiff(padded[DROP_DISTANCE:, 1:-1], padded[:-DROP_DISTANCE, 1:-1])
    vertical = (x_change > MAX_DROP) & (y_change < MIN_DROP)
    horizontal = (y_change > MAX_DROP) & (x_change < MIN_DROP)
    return vertical.view(np.uint8), horizontal.view(np.uint8)


@dataclass(frozen=True)
class _Cut:
    strength: float
    parts: tuple[Box, Box]


def iterate_splits(
    grey: Grey, edges: tuple[Mask, Mask] | None = None, min_edge: float = MIN_EDGE
) -> Iterator[list[Box]]:
    """Yield the panel boxes after 0, 1, 2, ... cuts, strongest cut first. The last item is the complete split.

    Boundaries are the low-variance lines (the paper's image_1), or those and the gray-drop `edges` (image_2).
    """
    content_box = _trim_margins(grey, (0, 0, grey.shape[1], grey.shape[0]))
    cuts = {content_box: _find_strongest_cut(grey, edges, min_edge, content_box)}
    yield [content_box]
    while candidates := [(cut.strength, box, cut.parts) for box, cut in cuts.items() if cut]:
        _, box, parts = max(candidates)
        del cuts[box]
        cuts |= {part: _find_strongest_cut(grey, edges, min_edge, part) for part in parts}
        yield list(cuts)


def _find_strongest_cut(grey: Grey, edges: tuple[Mask, Mask] | None, min_edge: float, box: Box) -> _Cut | None:
    min_length = max(2, round(MIN_PANEL_SIDE * max(grey.shape)))
    cuts = []
    for axis in 0, 1:
        length = box[2 + axis] - box[axis]
        if length < 2 * min_length:
            continue
        mean, is_uniform = find_low_variance_lines(geometry.crop_image(grey, box), axis)
        strength = is_uniform * (BLANK_STRENGTH + (mean >= MIN_BACKGROUND_LEVEL))
        if edges:
            fraction = cv2.reduce(geometry.crop_image(edges[axis], box), axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
            fraction = fraction / (box[3 - axis] - box[1 - axis])
            strength = np.maximum(strength, fraction * (fraction >= min_edge))
        content = np.cumsum(~is_uniform)
        strength[(content < min_length) | (content[-1] - content < min_length)] = 0
        # Prefer the central one of equally strong lines, since panels tend to have equal sizes.
        strength *= 1 - np.abs(np.arange(length) / length - 0.5) / 2
        if strength.any():
            first, second = list(box), list(box)
            first[2 + axis] = second[axis] = box[axis] + int(strength.argmax())
            parts = _trim_margins(grey, _to_box(first)), _trim_margins(grey, _to_box(second))
            cuts.append(_Cut(float(strength.max()), parts))
    return max(cuts, key=lambda cut: cut.strength, default=None)


def _trim_margins(grey: Grey, box: Box) -> Box:
    """Return `box` without its blank margins and the thin strips, such as a panel label's, in them."""
    sides = list(box)
    for axis in 1, 0:
        mean, is_uniform = find_low_variance_lines(geometry.crop_image(grey, _to_box(sides)), axis)
        start, end = _find_content_range(
            ~(is_uniform & (mean >= MIN_BACKGROUND_LEVEL)), MIN_PANEL_SIDE * max(grey.shape) / 2
        )
        sides[axis], sides[2 + axis] = sides[axis] + start, sides[axis] + end
    return _to_box(sides)


def _find_content_range(filled: Floats, min_length: float) -> tuple[int, int]:
    """Return the range from the first to the last run of `min_length` `filled` lines; all lines if there is none."""
    runs = np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2)
    long_runs = runs[runs[:, 1] - runs[:, 0] >= min_length]
    return (int(long_runs[0, 0]), int(long_runs[-1, 1])) if len(long_runs) else (0, len(filled))


def _to_box(sides: list[int]) -> Box:
    return sides[0], sides[1], sides[2], sides[3]
