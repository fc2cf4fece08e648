"""Rectangles in points, with x to the right and y down."""

from collections.abc import Iterable
from typing import NamedTuple


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(0, self.width) * max(0, self.height)

    @property
    def shorter_side(self) -> float:
        return min(self.width, self.height)

    @property
    def longer_side(self) -> float:
        return max(self.width, self.height)

    def measure_x_overlap(self, other: Rect) -> float:
        """Return the length of the shared x range; a gap is negative."""
        return min(self.right, other.right) - max(self.left, other.left)

    def measure_y_overlap(self, other: Rect) -> float:
        """Return the length of the shared y range; a gap is negative."""
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def overlaps(self, other: Rect, min_overlap: float = 0) -> bool:
        """Return whether the overlap exceeds `min_overlap` on both axes. A negative value accepts a gap."""
        return self.measure_y_overlap(other) > min_overlap and self.measure_x_overlap(other) > min_overlap

    def contains(self, other: Rect, tolerance: float = 2) -> bool:
        return (
            self.top - tolerance <= other.top
            and self.left - tolerance <= other.left
            and other.right <= self.right + tolerance
            and other.bottom <= self.bottom + tolerance
        )

    def is_aligned_with(self, other: Rect, tolerance: float) -> bool:
        """Return whether the left edges, the right edges or the centres are within `tolerance` in x."""
        left_offset, right_offset = self.left - other.left, self.right - other.right
        return min(abs(left_offset), abs(right_offset), abs(left_offset + right_offset) / 2) <= tolerance

    def unite(self, other: Rect) -> Rect:
        return Rect(min(self[0], other[0]), min(self[1], other[1]), max(self[2], other[2]), max(self[3], other[3]))

    def intersect(self, other: Rect) -> Rect:
        """Return the shared part, which has a negative width or height if there is none."""
        return Rect(max(self[0], other[0]), max(self[1], other[1]), min(self[2], other[2]), min(self[3], other[3]))

    def rotate(self, quarter_turns: int, page: Rect) -> Rect:
        """Return the rectangle's position after `page`, which starts at the origin, is rotated clockwise."""
        box, width, height = self, page.right, page.bottom
        for _ in range(quarter_turns % 4):
            box, width, height = Rect(height - box.bottom, box.left, height - box.top, box.right), height, width
        return box


def unite_rects(boxes: Iterable[Rect]) -> Rect:
    """Return the bounding box of one or more `boxes`."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Rect(min(lefts), min(tops), max(rights), max(bottoms))
