"""Queries on a figure's foreground, which is every pixel that is not white.

Throughout the package, `axis` is 0 for x and 1 for y, and `edge` indexes a box: left, top, right, bottom.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey, Pixels
from figpoint.results import Box

MIN_WHITE_LEVEL = 240
MAX_BLACK_LEVEL = 24
MIN_SEAM_STEP = 10  # grey levels
MAX_UNIFORM_SPREAD = 4  # grey levels; a line or box that varies less is uniform
MIN_SOLID_COVERAGE = 220  # of 255; a line with more foreground belongs to a frame or an image, not to text
MIN_UNCOVERED_FRACTION = 0.012  # of the figure's area


def measure_seams(lines: Grey) -> Floats:
    """Return, for each row of `lines` but the outer two, the fraction of its length that is a grey-level step."""
    is_step = cv2.compare(cv2.absdiff(lines[2:], lines[:-2]), np.array([MIN_SEAM_STEP], float), cv2.CMP_GT)
    return np.asarray(cv2.reduce(is_step, 1, cv2.REDUCE_AVG).ravel() / 255)


class Foreground:
    """The foreground of a `width` by `height` figure, from a reduced copy. Boxes are in figure pixels."""

    def __init__(self, reduced_pixels: Pixels, width: int, height: int) -> None:
        self.grey = cv2.cvtColor(reduced_pixels, cv2.COLOR_RGB2GRAY)
        self.mask = cv2.threshold(self.grey, MIN_WHITE_LEVEL - 1, 255, cv2.THRESH_BINARY_INV)[1]
        self.figure_box: Box = (0, 0, width, height)
        self._scales = reduced_pixels.shape[1] / width, reduced_pixels.shape[0] / height

    def to_slices(self, box: Box) -> tuple[slice, slice]:
        """Return the rows and columns of `grey` and `mask` that `box` covers."""
        left, top, right, bottom = (max(0, coordinate) for coordinate in box)
        x_scale, y_scale = self._scales
        rows = slice(int(top * y_scale), math.ceil(bottom * y_scale))
        return rows, slice(int(left * x_scale), math.ceil(right * x_scale))

    def to_box(self, x: float, y: float, width: float, height: float) -> Box:
        """Convert a rectangle of `grey` or `mask` to a box in figure pixels."""
        x_scale, y_scale = self._scales
        return round(x / x_scale), round(y / y_scale), round((x + width) / x_scale), round((y + height) / y_scale)

    def trim_box(self, box: Box) -> Box | None:
        """Return `box` without its white margins, or None if it is uniform."""
        rows, columns = self.to_slices(box)
        mask = self.mask[rows, columns]
        x, y, width, height = cv2.boundingRect(mask) if mask.size else (0, 0, 0, 0)
        min_level, max_level = cv2.minMaxLoc(self.grey[rows, columns])[:2] if min(width, height) > 3 else (0, 0)
        if max_level - min_level <= MAX_UNIFORM_SPREAD:
            return None
        return self.to_box(columns.start + x, rows.start + y, width, height)

    def measure_fraction(self, box: Box) -> float:
        """Return the fraction of `box` that is foreground."""
        mask = self.mask[self.to_slices(box)]
        return cv2.countNonZero(mask) / mask.size if mask.size else 0

    def find_separator(self, box: Box, axis: int) -> tuple[float, int]:
        """Find the gutter or seam that best divides `box` along `axis`.

        Returns:
            Its strength, from 0 to about 1, and its coordinate on `axis`.
        """
        grey = self.grey[self.to_slices(box)]
        if min(grey.shape) < 5:
            return 0, (box[axis] + box[axis + 2]) // 2
        lines = grey if axis else cv2.transpose(grey)
        seams = measure_seams(lines)
        is_uniform = lines[1:-1].std(axis=1, dtype=np.float32) < MAX_UNIFORM_SPREAD
        is_white = lines[1:-1].min(axis=1) >= MIN_WHITE_LEVEL
        baseline = np.sort(seams)[len(seams) // 3]
        strengths = np.maximum((seams - baseline) / (1.1 - baseline), is_uniform) + 0.1 * is_white
        index = len(strengths) - 1 - strengths[::-1].argmax()
        return float(strengths[index]), box[axis] + round((index + 1.5) / self._scales[axis])

    def extend_edge(self, box: Box, edge: int, max_distance: int, *, max_gap: int) -> int:
        """Return the coordinate at which the foreground that crosses an edge of `box` ends.

        Args:
            box: The box to extend.
            edge: The index of the edge in `box`.
            max_distance: The edge does not move if the foreground continues beyond this many pixels.
            max_gap: Background gaps of up to this many pixels are bridged.
        """
        axis, sign, position = edge % 2, 1 if edge > 1 else -1, box[edge]
        start, stop = sorted([position, position + sign * max_distance])
        slices = self.to_slices((box[0], start, box[2], stop) if axis else (start, box[1], stop, box[3]))
        mask, scale = self.mask[slices], self._scales[axis]
        if min(mask.shape) < 2:
            return position
        coverages = cv2.reduce(mask, axis, cv2.REDUCE_AVG).ravel()[::sign].tolist()
        is_at_border = start <= 0 if sign < 0 else slices[1 - axis].stop >= self.mask.shape[1 - axis]
        open_length = closed_length = 0  # up to the last foreground line, and to the last one followed by background
        for index, coverage in enumerate([*coverages, *[0] * is_at_border]):
            gap = index - open_length
            if not coverage:
                closed_length = open_length
            elif gap and (gap > max_gap * scale or coverage > MIN_SOLID_COVERAGE):
                break
            else:
                open_length = index + 1
        return position + sign * round(float(closed_length / scale))

    def find_uncovered_boxes(self, boxes: Sequence[Box]) -> list[Box]:
        """Return the boxes of the large foreground components that lie outside `boxes`."""
        if any(geometry.compute_iou(box, self.figure_box) > 1 - 2 * MIN_UNCOVERED_FRACTION for box in boxes):
            return []
        uncovered = self.mask.copy()
        for box in boxes:
            uncovered[self.to_slices(box)] = 0
        if cv2.countNonZero(uncovered) < 0.1 * MIN_UNCOVERED_FRACTION * uncovered.size:
            return []
        non_black = cv2.bitwise_and(uncovered, cv2.inRange(self.grey, np.array(MAX_BLACK_LEVEL), np.array(255)))
        if cv2.countNonZero(non_black) < cv2.countNonZero(uncovered) / 2:  # the background is black
            uncovered = non_black
        coarse = cv2.resize(uncovered, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        components = cv2.morphologyEx((coarse > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        components = cv2.morphologyEx(components, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        return [
            self.to_box(4 * x, 4 * y, 4 * width, 4 * height)
            for x, y, width, height, area in cv2.connectedComponentsWithStats(components)[2][1:].tolist()
            if area > max(MIN_UNCOVERED_FRACTION * components.size, 0.4 * width * height)
        ]
