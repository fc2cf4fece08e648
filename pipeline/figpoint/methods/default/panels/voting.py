"""Reduces the boxes that the network predicts for each cell to panel candidates."""

import math
from dataclasses import dataclass

import numpy as np

from figpoint.imaging.arrays import Floats
from figpoint.methods.default.panels.calibration import get_calibration
from figpoint.methods.default.panels.candidates import PanelCandidate

MIN_AGREEMENT_IOU = 0.6  # two votes with a higher IoU are for the same box
MAX_OVERLAP_FRACTION = 0.35  # of the smaller of two candidates
MAX_VOTER_COUNT = 150  # votes are compared pairwise, so the cells are subsampled to about this many
SAMPLING_STEPS = (1, 2, 3, 5, 7)


@dataclass(frozen=True)
class Votes:
    """The voter's output.

    Attributes:
        boxes: (4, rows, columns): the left, top, right and bottom of each cell's panel, in cells.
        distances: (4, rows, columns): the distance from each cell to those edges, in cells.
        quality: (rows, columns): the predicted squared IoU of each box.
        chart_probability: (rows, columns).
        cell_size: A cell's width and height, in figure pixels.
    """

    boxes: Floats
    distances: Floats
    quality: Floats
    chart_probability: Floats
    cell_size: Floats


def _compute_areas(boxes: Floats) -> Floats:
    return np.asarray((boxes[2] - boxes[0]) * (boxes[3] - boxes[1]) + 1e-3)


def _compute_intersection_areas(first: Floats, second: Floats) -> Floats:
    widths = np.minimum(first[2], second[2]) - np.maximum(first[0], second[0])
    heights = np.minimum(first[3], second[3]) - np.maximum(first[1], second[1])
    return np.asarray(np.maximum(widths, 0) * np.maximum(heights, 0))


def _compute_ious(first: Floats, second: Floats) -> Floats:
    intersections = _compute_intersection_areas(first, second)
    return np.asarray(intersections / (_compute_areas(first) + _compute_areas(second) - intersections))


def _refine_box(votes: Votes, box: Floats) -> tuple[Floats, float]:
    """Average the votes inside `box`, weighting each edge by proximity. Return the box and its chart probability."""
    cells = slice(max(0, int(box[1])), math.ceil(box[3])), slice(max(0, int(box[0])), math.ceil(box[2]))
    boxes = votes.boxes[:, *cells]
    cell_weights = votes.quality[cells] * np.maximum(_compute_ious(boxes, box) - 0.4, 1e-6)
    edge_weights = cell_weights / np.square(votes.distances[:, *cells] + 1)
    refined_box = (edge_weights * boxes).sum(axis=(1, 2)) / edge_weights.sum(axis=(1, 2))
    return refined_box, (cell_weights * votes.chart_probability[cells]).sum() / cell_weights.sum()


def select_boxes(votes: Votes) -> list[PanelCandidate]:
    """Return the boxes with the highest support, by non-maximum suppression, in figure pixels."""
    calibration = get_calibration()
    rows, columns = np.indices(votes.quality.shape)
    is_eligible = votes.quality > calibration.min_vote_quality
    eligible_count = np.count_nonzero(is_eligible)
    step = next((step for step in SAMPLING_STEPS if eligible_count <= step * MAX_VOTER_COUNT), SAMPLING_STEPS[-1])
    is_voter = is_eligible & ((columns + (2 if step > 3 else 1) * rows) % step == 0)
    boxes, quality = votes.boxes[:, is_voter], votes.quality[is_voter]
    areas, ious = _compute_areas(boxes), _compute_ious(boxes[:, :, None], boxes[:, None])
    supports = (ious * (ious > MIN_AGREEMENT_IOU)) @ quality * step / (areas + 2 * step)
    candidates, selected_boxes = [], list[Floats]()
    while supports.max(initial=0) > calibration.min_support:
        index = supports.argmax()
        box, chart_probability = _refine_box(votes, boxes[:, index])
        support, supports[index] = float(supports[index]), 0
        area = _compute_areas(box)
        if any(
            _compute_intersection_areas(box, other) > MAX_OVERLAP_FRACTION * min(area, _compute_areas(other))
            for other in selected_boxes
        ):
            supports[ious[index] > MIN_AGREEMENT_IOU] = 0
            continue
        supports[_compute_intersection_areas(boxes, box) > 0.5 * np.minimum(areas, area)] = 0
        selected_boxes.append(box)
        left, top, right, bottom = np.rint(box * np.tile(votes.cell_size, 2)).astype(int).tolist()
        candidates.append(PanelCandidate((left, top, right, bottom), support, float(chart_probability)))
    return candidates
