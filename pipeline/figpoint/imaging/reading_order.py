"""Sorts boxes into reading order by recursive XY-cut."""

from collections.abc import Sequence

from figpoint.results import Box


def _group_into_bands(boxes: Sequence[Box], indexes: list[int], axis: int) -> list[list[int]]:
    """Group `indexes` into columns (axis 0) or rows (axis 1). Adjacent bands may overlap by a quarter of a box."""
    bands: list[list[int]] = []
    band_stop = 0.0
    for index in sorted(indexes, key=lambda index: boxes[index][axis]):
        start, stop = boxes[index][axis], boxes[index][axis + 2]
        if not bands or start + (stop - start) / 4 >= band_stop:
            bands.append([])
        bands[-1].append(index)
        band_stop = max(band_stop, stop)
    return bands


def _sort_indexes(boxes: Sequence[Box], indexes: list[int]) -> list[int]:
    for axis in (1, 0):
        bands = _group_into_bands(boxes, indexes, axis)
        if len(bands) > 1:
            return [index for band in bands for index in _sort_indexes(boxes, band)]
    return sorted(indexes, key=lambda index: (boxes[index][1], boxes[index][0]))


def sort_reading_order(boxes: Sequence[Box]) -> list[int]:
    """Return the indexes of `boxes` row by row, and column by column within a row."""
    return _sort_indexes(boxes, list(range(len(boxes))))
