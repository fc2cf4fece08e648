"""Finds the figure in a screenshot or a scan of a page, by connected-component layout analysis.

Boxes here are rows of arrays, in the pixels of a reduced copy of the page. Distances are in text line heights.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Mask, Pixels
from figpoint.results import Box

WORKING_SIZE = 900  # pixels on the longer side
MIN_PAGE_SIZE = 150  # pixels on the shorter side
MIN_ROW_STROKE_COUNT = 50
MIN_BACKGROUND_FRACTION = 0.3
MIN_BACKGROUND_LEVEL = 16  # a darker background is a scan's
MIN_CONTRAST = 32  # grey levels
COLUMN_WIDTH = 4  # pixels; pooling columns of this width joins letters, and a closing then joins words
MIN_LINE_HEIGHT, MAX_LINE_HEIGHT = 3, 30  # pixels
MIN_LINE_LENGTH, MIN_WORD_LENGTH = 16, 2.5
MIN_STROKE_DENSITY = 0.9  # strokes that a text line's middle row crosses, per line height
MAX_LINE_GAP, MAX_INDENT = 1.3, 3.0
MIN_PARAGRAPH_LINE_COUNT = 4  # on the whole page
MIN_GRAPHIC_SIZE = 3.0
MIN_GRAPHIC_AREA_FRACTION = 0.05  # of the largest graphic; a smaller one that is not near a graphic is a logo
MAX_LETTERING_DISTANCE = 4.5
MAX_TOOLBAR_FRACTION = 0.2  # of the page's width or height


@dataclass(frozen=True)
class PageLayout:
    """The box of a page's figure, and the boxes of the body text, in the page's pixels."""

    figure_box: Box
    text_boxes: list[Box]
    background: tuple[int, ...]

    def crop_figure(self, pixels: Pixels) -> Pixels:
        """Return a copy of `figure_box` from the page `pixels`, with any body text in it erased."""
        figure = geometry.crop_image(pixels, self.figure_box).copy()
        x, y = self.figure_box[:2]
        for left, top, right, bottom in self.text_boxes:
            cv2.rectangle(figure, (left - x, top - y), (right - x, bottom - y), self.background, cv2.FILLED)
        return figure


def _find_components(mask: Mask) -> Floats:
    """Return the boxes of the connected components of `mask`, with the words of a line joined."""
    pooled = cv2.resize(mask, None, fx=1 / COLUMN_WIDTH, fy=1, interpolation=cv2.INTER_AREA)
    joined = cv2.morphologyEx((pooled > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 3), np.uint8))
    x, y, width, height = cv2.connectedComponentsWithStats(joined)[2][1:, :4].T
    return np.column_stack([x * COLUMN_WIDTH, y, (x + width) * COLUMN_WIDTH, y + height])


def _is_text_line(mask: Mask, box: Box) -> bool:
    left, top, right, bottom = box
    row = mask[(top + bottom) // 2, left:right]
    return bool(np.count_nonzero(row[1:] > row[:-1]) > MIN_STROKE_DENSITY * (right - left) / (bottom - top))


def _compute_gaps(boxes: Floats, others: Floats) -> Floats:
    """Return the x and y gap between each of `boxes` and of `others`, negative for overlap: (boxes, others, 2)."""
    return np.asarray(np.maximum(boxes[:, None, :2] - others[:, 2:], others[:, :2] - boxes[:, None, 2:]))


def _find_adjacent_lines(boxes: Floats, lines: Floats) -> Mask:
    """Return for each of `boxes` whether it is directly above or below one of `lines`, and starts where that does."""
    heights, gaps = lines[:, 3] - lines[:, 1], _compute_gaps(boxes, lines)[..., 1]
    is_aligned = np.abs(boxes[:, :1] - lines[:, 0]) <= MAX_INDENT * heights
    is_as_high = boxes[:, 3:] - boxes[:, 1:2] < 1.5 * heights
    return np.asarray((is_aligned & is_as_high & (gaps >= 0) & (gaps <= MAX_LINE_GAP * heights)).any(axis=1))


def _extend_paragraphs(boxes: Floats, is_line: Mask, line_height: float) -> Mask:
    """Return which of `boxes` are body text: the long lines, the short lines that continue them, and punctuation."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    is_text, is_new = is_line.copy(), is_line
    while is_new.any():
        is_new = ~is_text & (sizes[:, 0] > MIN_WORD_LENGTH * line_height) & _find_adjacent_lines(boxes, boxes[is_new])
        is_text |= is_new
    is_touching = _compute_gaps(boxes, boxes[is_text]).max(axis=2).min(axis=1) < line_height / 3
    return np.asarray(is_text | (is_touching & (sizes[:, 1] < 1.5 * line_height)))


def _select_figure(boxes: Floats, line_height: float) -> Floats | None:
    """Return the bounding box of the large graphics among `boxes` and of the lettering near them, or None."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    areas = sizes.prod(axis=1) * (sizes.min(axis=1) > MIN_GRAPHIC_SIZE * line_height)
    if not areas.any():
        return None
    is_selected = areas >= MIN_GRAPHIC_AREA_FRACTION * areas.max()
    while True:
        figure_box = np.concatenate([boxes[is_selected, :2].min(axis=0), boxes[is_selected, 2:].max(axis=0)])
        distances = _compute_gaps(boxes, figure_box[None]).max(axis=(1, 2))
        is_near = distances < MAX_LETTERING_DISTANCE * line_height
        if (is_near == is_selected).all():
            return figure_box
        is_selected = is_near


def _find_page_background(pixels: Pixels, step: int) -> tuple[int, ...] | None:
    """Return the dominant colour of `pixels` if several rows cross many strokes on it, else None.

    This rejects most figures at a tenth of the cost of the layout analysis. `step` is the distance between samples.
    """
    samples = pixels[:: max(1, len(pixels) // 24), :: max(1, pixels.shape[1] // 24)].reshape(-1, 3)
    level = int(np.bincount(samples[:, 1]).argmax())
    if level < MIN_BACKGROUND_LEVEL or (np.abs(samples[:, 1].astype(int) - level) < 4).mean() < MIN_BACKGROUND_FRACTION:
        return None
    rows = np.ascontiguousarray(pixels[:: 4 * step, ::step, 1])
    is_background = cv2.inRange(rows, np.array(level - MIN_CONTRAST), np.array(level + MIN_CONTRAST))
    stroke_counts = (
        cv2.reduce(cv2.subtract(is_background[:, 1:], is_background[:, :-1]), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
        // 255
    )
    if np.count_nonzero(stroke_counts >= MIN_ROW_STROKE_COUNT) < MIN_PARAGRAPH_LINE_COUNT:
        return None
    return tuple(samples[samples[:, 1] == level][0].tolist())


def find_page_layout(pixels: Pixels) -> PageLayout | None:
    """Return the layout of `pixels` if they hold paragraphs of text and a graphic, else None."""
    height, width = pixels.shape[:2]
    scale = min(1, WORKING_SIZE / max(width, height))
    if scale * min(width, height) < MIN_PAGE_SIZE or not (
        background := _find_page_background(pixels, round(1 / scale))
    ):
        return None
    reduced = cv2.resize(pixels, None, fx=scale, fy=scale)
    colour_range = np.subtract(background, MIN_CONTRAST), np.add(background, MIN_CONTRAST)
    mask = cv2.bitwise_not(cv2.inRange(reduced, *colour_range))
    boxes = _find_components(mask)
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    is_line = (heights >= MIN_LINE_HEIGHT) & (heights <= MAX_LINE_HEIGHT) & (widths > MIN_LINE_LENGTH * heights)
    is_line[is_line] = [_is_text_line(mask, box) for box in boxes[is_line].tolist()]
    lines = boxes[is_line]
    lines = lines[_find_adjacent_lines(lines, lines)]
    if len(lines) < MIN_PARAGRAPH_LINE_COUNT:
        return None
    line_height = float(np.median(lines[:, 3] - lines[:, 1]))
    is_text = _extend_paragraphs(boxes, is_line, line_height)
    # A toolbar or a scroll bar lies along a whole border. A frame around the page or the figure encloses the text.
    fractions = np.column_stack([widths / mask.shape[1], heights / mask.shape[0]])
    is_toolbar = (fractions.max(axis=1) > 0.98) & (fractions.min(axis=1) < MAX_TOOLBAR_FRACTION)
    is_frame = (_compute_gaps(boxes, lines).max(axis=2) < -line_height / 2).mean(axis=1) > 0.5
    figure_box = _select_figure(boxes[~(is_text | is_toolbar | is_frame)], line_height)
    if figure_box is None:
        return None
    is_outside = _compute_gaps(lines, figure_box[None]).max(axis=(1, 2)) >= 0
    if np.count_nonzero(is_outside) < MIN_PARAGRAPH_LINE_COUNT:  # the text is part of the figure
        return None
    figure, *text_boxes = (
        np.rint((np.vstack([figure_box, boxes[is_text]]) + np.array([-1, -1, 1, 1])) / scale).astype(int).tolist()
    )
    return PageLayout(
        geometry.intersect_boxes(tuple(figure), (0, 0, width, height)), list(map(tuple, text_boxes)), background
    )
