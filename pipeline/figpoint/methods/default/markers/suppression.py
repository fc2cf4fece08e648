"""Greedy non-maximum suppression that compares only nearby items, so that its time is linear in their number."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from figpoint.results import Point


class SpatialIndex[T]:
    """A uniform grid of items. A query returns all items within `radius` pixels, and some that are further away."""

    def __init__(self, radius: float) -> None:
        self._cell_size = 2 * radius
        self._cells: defaultdict[tuple[int, int], list[T]] = defaultdict(list)

    def add_item(self, point: Point, item: T) -> None:
        """Store `item` in the four cells that the neighbourhood of `point` overlaps."""
        column, row = math.floor(point[0] / self._cell_size - 0.5), math.floor(point[1] / self._cell_size - 0.5)
        for key in ((column, row), (column + 1, row), (column, row + 1), (column + 1, row + 1)):
            self._cells[key].append(item)

    def get_neighbours(self, point: Point) -> list[T]:
        """Return the items near `point`."""
        return self._cells[math.floor(point[0] / self._cell_size), math.floor(point[1] / self._cell_size)]


def suppress_duplicates[T](
    items: Iterable[T], get_point: Callable[[T], Point], radius: float, is_duplicate: Callable[[T, T], bool]
) -> list[T]:
    """Return `items` in order, without those that duplicate an earlier item that was returned.

    Args:
        items: In descending order of priority.
        get_point: Returns an item's position.
        radius: The greatest distance between duplicates, in pixels; positive.
        is_duplicate: Takes an item and an earlier one.
    """
    index, unique_items = SpatialIndex[T](radius), []
    for item in items:
        point = get_point(item)
        if not any(is_duplicate(item, other) for other in index.get_neighbours(point)):
            index.add_item(point, item)
            unique_items.append(item)
    return unique_items
