"""Layouts of synthetic figures. A layout is an array of cell boxes in the unit square, and an aspect ratio."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np

from figpoint.imaging.arrays import Floats
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform

MAX_PANEL_COUNT = 20
SEAM_TOLERANCE = 0.03  # of the figure's size; closer edges are merged


def _close_gutters(boxes: Floats) -> Floats:
    """Merge the nearby edges of `boxes` in place, so that synthesis can choose the gutter width."""
    for axis in (0, 1):
        edges = boxes[:, axis::2]
        values = np.unique(edges)
        for group in np.split(values, np.flatnonzero(np.diff(values) > SEAM_TOLERANCE) + 1):
            edges[np.isin(edges, group)] = group.mean()
        edges[:] = (edges - edges.min()) / max(np.ptp(edges), 1e-6)
    return boxes


def load_real_layouts(data_directory: Path) -> list[tuple[Floats, float]]:
    """Return each real layout whose panels fill the figure without overlap."""
    layouts = []
    for file in sorted((data_directory / "layouts").glob("*.jsonl")):
        for line in file.read_text("utf-8").splitlines():
            boxes = np.array([panel["box"] for panel in json.loads(line)["panels"]], float)
            if not 2 <= len(boxes) <= MAX_PANEL_COUNT:
                continue
            width, height = boxes[:, 2:].max(axis=0)
            cells = _close_gutters(boxes / (width, height, width, height))
            sides = cells[:, 2:] - cells[:, :2]
            intersections = np.minimum(cells[:, None, 2:], cells[:, 2:]) - np.maximum(cells[:, None, :2], cells[:, :2])
            is_disjoint = (intersections.clip(0).prod(axis=2) > 1e-6).sum() == len(cells)
            if is_disjoint and sides.min() > 0.09 and sides.prod(axis=1).sum() > 0.65 and 0.35 < width / height < 4:
                layouts.append((cells[np.lexsort((cells[:, 0], cells[:, 1]))], width / height))
    return layouts


def _sample_intervals(rng: Random, count: int, *, is_uniform: bool) -> list[tuple[float, float]]:
    widths = np.ones(count) if is_uniform else rng.uniform(1, 2.5, count)
    return list(pairwise([0, *np.cumsum(widths) / widths.sum()]))


def sample_grid(rng: Random) -> tuple[Floats, float]:
    """Return a layout with aligned rows and columns."""
    row_count, column_count = choose_weighted(
        rng, {(1, 2): 9, (2, 1): 3, (1, 3): 4, (3, 1): 1, (2, 2): 5, (2, 3): 3, (3, 2): 2, (1, 4): 1, (0, 0): 4}
    )
    row_count, column_count = row_count or int(rng.integers(2, 6)), column_count or int(rng.integers(2, 6))
    column_intervals = _sample_intervals(rng, column_count, is_uniform=rng.random() < 0.6)
    cells = [
        (left, top, right, bottom)
        for top, bottom in _sample_intervals(rng, row_count, is_uniform=True)
        for left, right in column_intervals
    ]
    return np.array(cells), float(np.clip(column_count / row_count * sample_log_uniform(rng, 0.7, 1.6), 0.35, 4.5))


def sample_irregular_layout(rng: Random) -> tuple[Floats, float]:
    """Return a layout of rows or columns with different numbers of cells, some of them subdivided."""
    cells, row_count, max_column_count = (
        [],
        choose_item(rng, (1, 2, 2, 2, 3, 3, 3, 4, 4, 5)),
        choose_item(rng, (2, 3, 3, 4, 5)),
    )
    for top, bottom in _sample_intervals(rng, row_count, is_uniform=False):
        for left, right in _sample_intervals(
            rng, int(rng.integers(1 + (row_count == 1), max_column_count + 1)), is_uniform=rng.random() < 0.3
        ):
            parts = _sample_intervals(rng, 2 if row_count < 4 and rng.random() < 0.17 else 1, is_uniform=False)
            cells += [(left, top + (bottom - top) * start, right, top + (bottom - top) * stop) for start, stop in parts]
    aspect_ratio = float(np.clip((len(cells) / row_count**2) ** 0.5 * sample_log_uniform(rng, 0.8, 1.7), 0.55, 3))
    return (
        (np.array(cells), aspect_ratio)
        if rng.random() < 0.8
        else (np.array(cells)[:, [1, 0, 3, 2]], 1.2 / aspect_ratio)
    )
