"""Assigns labels to panel candidates, and recovers the labels that the finder missed.

A figure prints every label at the same anchor point of its panel, which resolves the ambiguous cases.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from figpoint.imaging.arrays import Pixels
from figpoint.imaging.reading_order import sort_reading_order
from figpoint.methods.default.panels.candidates import PanelCandidate, PanelLabel
from figpoint.methods.default.panels.label_reading import read_labels
from figpoint.methods.default.panels.label_sequence import HIGH_LABEL_SCORE, extend_sequence
from figpoint.results import Box, Point

type Anchor = tuple[float, float]  # a point of a box, as fractions of its width and height

TOP_LEFT: Anchor = (0, 0)
ANCHORS: tuple[Anchor, ...] = (TOP_LEFT, (0.5, 1), (0, 1), (1, 0), (1, 1), (0.5, 0))
# Distances are in capital heights.
MAX_ANCHOR_DISTANCE = 7.0  # a label that is further from the anchor point is not anchored
MAX_ASSIGNMENT_COST = 12.0
PROBE_OFFSETS = ((0, 0), (0.45, 0.3), (-0.45, -0.3), (0.3, -0.45), (-0.3, 0.45))
MAX_PROBED_CANDIDATES = 12
MIN_PROBE_SCORE = 0.6


def locate_anchor(box: Box, anchor: Anchor) -> Point:
    """Return the point of `box` at `anchor`."""
    return box[0] + anchor[0] * (box[2] - box[0]), box[1] + anchor[1] * (box[3] - box[1])


def compute_assignment_cost(label: PanelLabel, box: Box, anchor: Anchor) -> float:
    """Return the label's distance outside `box` plus its capped distance from the anchor point, in capital heights."""
    (x, y), (anchor_x, anchor_y) = label.centre, locate_anchor(box, anchor)
    is_centred = anchor[0] == 0.5
    x_outside, y_outside = max(box[0] - x, 0, x - box[2]), max(box[1] - y, 0, y - box[3])
    outside_distance = (x_outside + y_outside * (0.2 if is_centred else 1)) / label.height
    anchor_distance = (abs(x - anchor_x) * (0.4 if is_centred else 1) + abs(y - anchor_y)) / label.height
    return outside_distance + min(anchor_distance, MAX_ANCHOR_DISTANCE + 0.02 * anchor_distance)


def _match_labels(
    candidates: Sequence[PanelCandidate], labels: Sequence[PanelLabel], anchor: Anchor
) -> tuple[float, dict[int, PanelLabel]]:
    """Match greedily by cost. Return the matching's score, and the label for each matched candidate index."""
    costs = sorted(
        (compute_assignment_cost(label, candidate.box, anchor), candidate_index, label_index)
        for candidate_index, candidate in enumerate(candidates)
        for label_index, label in enumerate(labels)
    )
    score, matches = 0.0, dict[int, PanelLabel]()
    for cost, candidate_index, label_index in costs:
        label = labels[label_index]
        if cost < MAX_ASSIGNMENT_COST and candidate_index not in matches and label not in matches.values():
            matches[candidate_index] = label
            score += MAX_ASSIGNMENT_COST - cost
    return score, matches


def assign_labels(
    candidates: Sequence[PanelCandidate], labels: Sequence[PanelLabel]
) -> tuple[list[PanelCandidate], Anchor]:
    """Return `candidates` with their labels set, and the anchor that fits the figure best."""
    score, matches = _match_labels(candidates, labels, TOP_LEFT)
    best_anchor = TOP_LEFT
    if score < (MAX_ASSIGNMENT_COST - 3) * len(labels):
        matchings = {anchor: _match_labels(candidates, labels, anchor) for anchor in ANCHORS}
        best_anchor = max(ANCHORS, key=lambda anchor: matchings[anchor][0] + len(labels) * (anchor == TOP_LEFT))
        matches = matchings[best_anchor][1]
    return [replace(candidate, label=matches.get(index)) for index, candidate in enumerate(candidates)], best_anchor


def filter_labels(
    candidates: Sequence[PanelCandidate], labels: Sequence[PanelLabel], anchor: Anchor, caption_labels: Sequence[str]
) -> list[PanelLabel]:
    """Return the labels that name panels. Letters that annotate structures are not anchored, and are dropped."""
    anchored_labels = [
        candidate.label
        for candidate in candidates
        if candidate.label and compute_assignment_cost(candidate.label, candidate.box, anchor) < MAX_ANCHOR_DISTANCE
    ]
    if not caption_labels and 2 * len(anchored_labels) <= len(labels):
        return []
    caption_texts = {text.lower() for text in caption_labels}
    return [
        label
        for label in labels
        if label in anchored_labels
        or label.text.lower() in caption_texts
        or (label.score > HIGH_LABEL_SCORE and not caption_labels)
    ]


def probe_missing_labels(
    pixels: Pixels, candidates: Sequence[PanelCandidate], anchor: Anchor, labels: Sequence[PanelLabel]
) -> list[PanelLabel]:
    """Read near the anchor point of each candidate that has none of `labels`, and return the new labels."""
    offsets = [
        np.subtract(candidate.label.centre, locate_anchor(candidate.box, anchor))
        for candidate in candidates
        if candidate.label and candidate.label in labels
    ]
    points = [locate_anchor(candidate.box, anchor) for candidate in candidates if candidate.label not in labels]
    if not offsets or not points:
        return []
    median_offset = [median(offset[axis] for offset in offsets) for axis in (0, 1)]
    height = median(label.height for label in labels)
    centres = np.array(points[:MAX_PROBED_CANDIDATES])[:, None] + median_offset + height * np.array(PROBE_OFFSETS)
    centres = centres.reshape(-1, 2)
    readings = read_labels(pixels, np.column_stack([centres, np.tile((height, 1), (len(centres), 1))]))
    return extend_sequence(readings, labels, MIN_PROBE_SCORE)


def interpolate_labels(candidates: Sequence[PanelCandidate], caption_labels: Sequence[str]) -> list[PanelCandidate]:
    """Sort `candidates` into reading order, and fill each gap in their labels that has one candidate per letter.

    A gap after the last label that was read is filled only up to the length of `caption_labels`.
    """
    ordered = [candidates[index] for index in sort_reading_order([candidate.box for candidate in candidates])]
    labels = [candidate.label for candidate in ordered if candidate.label]
    if not labels:
        return ordered
    template, used_ranks = labels[0], {label.rank for label in labels}
    indexed_ranks = [(index, candidate.label.rank) for index, candidate in enumerate(ordered) if candidate.label]
    if 0 < len(caption_labels) <= len(template.alphabet):
        indexed_ranks.append((len(ordered), len(caption_labels)))
    for (start, first_rank), (stop, last_rank) in pairwise([(-1, -1), *indexed_ranks]):
        missing_ranks = range(first_rank + 1, last_rank)
        if stop - start == last_rank - first_rank and used_ranks.isdisjoint(missing_ranks):
            used_ranks.update(missing_ranks)
            for index, rank in enumerate(missing_ranks, start + 1):
                label = replace(template, rank=rank, suffix="", centre=ordered[index].box[:2], score=0)
                ordered[index] = replace(ordered[index], label=label)
    return ordered


def count_missing_labels(candidates: Sequence[PanelCandidate], caption_labels: Sequence[str]) -> int:
    """Return the number of letters, of the sequence or of `caption_labels`, that no candidate has."""
    ranks = {candidate.label.rank for candidate in candidates if candidate.label}
    return max(len(caption_labels), max(ranks) - min(ranks) + 1) - len(ranks) if ranks else len(caption_labels)
