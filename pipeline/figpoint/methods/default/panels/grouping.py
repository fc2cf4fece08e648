"""Splits and merges candidates until each is one panel: the content of one label or, without labels, one image."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

from figpoint.imaging import geometry
from figpoint.methods.default.panels.calibration import get_calibration
from figpoint.methods.default.panels.candidates import PanelCandidate, PanelLabel
from figpoint.methods.default.panels.foreground import Foreground
from figpoint.methods.default.panels.label_assignment import Anchor, locate_anchor
from figpoint.results import Box

# Tuned on the train figures and on synthetic ones.
MAX_OVERLAP_FRACTION = 0.25  # of another labelled panel, that a merge may cover
MIN_SEPARATOR_STRENGTH = 0.3
LOW_SUPPORT_PENALTY = 1.5  # added to `MIN_SEPARATOR_STRENGTH` for each unit of support below `low_support`
MIN_HEADING_ASPECT_RATIO = 6
MIN_GRID_SIZE = 4  # candidates; a single image is rarely split into this many
MAX_EXPANSION, MAX_SINGLE_PANEL_EXPANSION = 3, 8  # cells


def _replace_edge(box: Box, edge: int, position: int) -> Box:
    left, top, right, bottom = (position if index == edge else value for index, value in enumerate(box))
    return left, top, right, bottom


def _replace_extent(box: Box, axis: int, start: int, stop: int) -> Box:
    return _replace_edge(_replace_edge(box, axis, start), axis + 2, stop)


def _compute_overlap_fraction(box: Box, covering_box: Box) -> float:
    return geometry.compute_area(geometry.intersect_boxes(box, covering_box)) / (geometry.compute_area(box) or 1)


def _may_hold_markers(candidate: PanelCandidate) -> bool:
    """Return whether `candidate` is an image and not a heading. Such a candidate is kept despite low support."""
    left, top, right, bottom = candidate.box
    shorter_side, longer_side = sorted([right - left, bottom - top])
    return not candidate.is_chart and longer_side < MIN_HEADING_ASPECT_RATIO * shorter_side


def split_at_labels(
    candidates: Sequence[PanelCandidate], labels: Sequence[PanelLabel], anchor: Anchor, foreground: Foreground
) -> list[PanelCandidate]:
    """Split each candidate that contains an unassigned label in the same row or column as its own label."""
    candidates = list(candidates)
    for label in labels:
        is_inside = [geometry.contains_point(candidate.box, label.centre) for candidate in candidates]
        if not any(is_inside) or any(candidate.label == label for candidate in candidates):
            continue
        index = is_inside.index(True)
        candidate = candidates[index]
        if not candidate.label:
            continue
        height = candidate.label.height
        distances = [abs(label.centre[axis] - candidate.label.centre[axis]) for axis in (0, 1)]
        axis = int(distances[1] > distances[0])
        if distances[1 - axis] > 2 * height or distances[axis] < 4 * height:
            continue
        first_label, second_label = sorted([candidate.label, label], key=lambda item: item.centre[axis])
        estimate = second_label.centre[axis] - anchor[axis] * distances[axis] + (2 * anchor[axis] - 1) * 1.5 * height
        radius = 1.2 * height + (0.25 * distances[axis] if anchor[axis] == 0.5 else 0)
        window = _replace_extent(candidate.box, axis, round(estimate - radius), round(estimate + radius))
        _, position = foreground.find_separator(geometry.intersect_boxes(window, candidate.box), axis)
        first_box = foreground.trim_box(_replace_edge(candidate.box, axis + 2, position))
        second_box = foreground.trim_box(_replace_edge(candidate.box, axis, position))
        if first_box and second_box:
            candidates[index] = replace(candidate, box=first_box, label=first_label)
            candidates.append(replace(candidate, box=second_box, label=second_label))
    return candidates


def _compute_attachment_cost(
    panel: PanelCandidate, candidate: PanelCandidate, panels: Sequence[PanelCandidate], anchor: Anchor
) -> float | None:
    """Return the cost of merging `candidate` into `panel`, or None if their union would cover another of `panels`."""
    union = geometry.unite_boxes([panel.box, candidate.box])
    overlap_fraction = max(
        (
            _compute_overlap_fraction(other.box, union) - _compute_overlap_fraction(other.box, panel.box)
            for other in panels
            if other is not panel
        ),
        default=0,
    )
    if overlap_fraction > MAX_OVERLAP_FRACTION:
        return None
    (new_x, new_y), (old_x, old_y) = locate_anchor(union, anchor), locate_anchor(panel.box, anchor)
    anchor_shift = (abs(new_x - old_x) + abs(new_y - old_y)) / ((union[2] - union[0]) + (union[3] - union[1]))
    filled_area = geometry.compute_area(panel.box) + geometry.compute_area(candidate.box)
    empty_fraction = max(1 - filled_area / geometry.compute_area(union), 0)
    is_below = candidate.box[1] > (panel.box[1] + panel.box[3]) / 2
    kind_difference = abs(panel.chart_probability - candidate.chart_probability)
    return 4 * anchor_shift + empty_fraction + 2 * overlap_fraction + 0.15 * is_below + 0.2 * kind_difference


def attach_unlabelled_panels(
    candidates: Sequence[PanelCandidate], anchor: Anchor, missing_label_count: int
) -> list[PanelCandidate]:
    """Merge unlabelled candidates into labelled ones, lowest cost first.

    `missing_label_count` candidates with enough support stay separate, as the panels of labels that were not read.
    """
    low_support = get_calibration().low_support
    panels = [candidate for candidate in candidates if candidate.label]
    unlabelled = [candidate for candidate in candidates if not candidate.label]
    while options := [
        (cost, panel_index, index)
        for (panel_index, panel), (index, candidate) in itertools.product(enumerate(panels), enumerate(unlabelled))
        if candidate.support <= low_support
        or sum(other.support > low_support for other in unlabelled) > missing_label_count
        if (cost := _compute_attachment_cost(panel, candidate, panels, anchor)) is not None
    ]:
        _, panel_index, index = min(options)
        panels[panel_index] = panels[panel_index].merge_with(unlabelled.pop(index))
    return panels + [other for other in unlabelled if other.support > low_support or _may_hold_markers(other)]


def _are_separate(
    first: PanelCandidate, second: PanelCandidate, foreground: Foreground, tolerance: int, high_support: float
) -> bool:
    """Return whether distance, a gutter, a seam or support above `high_support` separates two candidates."""
    intersection = geometry.intersect_boxes(first.box, second.box)
    extents = intersection[2] - intersection[0], intersection[3] - intersection[1]
    axis = int(extents[1] < extents[0])
    support = min(first.support, second.support)
    if support > high_support or extents[1 - axis] < tolerance or extents[axis] < -3 * tolerance:
        return True
    start, stop = sorted(intersection[axis::2])
    window = _replace_extent(intersection, axis, start - tolerance, stop + tolerance)
    strength, _ = foreground.find_separator(window, axis)
    return strength > MIN_SEPARATOR_STRENGTH + LOW_SUPPORT_PENALTY * max(0, get_calibration().low_support - support)


def merge_panels(candidates: Sequence[PanelCandidate], foreground: Foreground, tolerance: int) -> list[PanelCandidate]:
    """Merge the adjacent candidates of an unlabelled figure that nothing separates.

    `tolerance` is the expected error of an edge, in pixels.
    """
    calibration = get_calibration()
    total_area = sum(geometry.compute_area(candidate.box) for candidate in candidates) or 1
    mean_support = sum(geometry.compute_area(other.box) * other.support for other in candidates) / total_area
    if candidates and mean_support < calibration.max_diagram_support and all(other.is_chart for other in candidates):
        return [functools.reduce(PanelCandidate.merge_with, candidates)]
    is_grid = sum(candidate.support > calibration.high_support_in_grid for candidate in candidates) >= MIN_GRID_SIZE
    high_support = calibration.high_support_in_grid if is_grid else calibration.high_support
    panels: list[PanelCandidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.support):
        for index, panel in enumerate(panels):
            if _are_separate(panel, candidate, foreground, tolerance, high_support):
                continue
            union = panel.merge_with(candidate)
            if not any(
                _compute_overlap_fraction(other.box, panel.box) < 0.5 <= _compute_overlap_fraction(other.box, union.box)
                for other in candidates
                if other is not candidate and other.support > high_support
            ):
                panels[index] = union
                break
        else:
            panels.append(candidate)
    if 1 < len(panels) < len(candidates):
        return merge_panels(panels, foreground, tolerance)
    return [panel for panel in panels if panel.support or _may_hold_markers(panel) or len(panels) == 1]


def _measure_clearance(panel: PanelCandidate, panels: Sequence[PanelCandidate], edge: int, max_distance: int) -> int:
    """Return the distance, up to `max_distance`, from an edge of `panel` outwards to the nearest other panel."""
    sign, position, opposite_edge = 1 if edge > 1 else -1, panel.box[edge], (edge + 2) % 4
    strip = _replace_edge(_replace_edge(panel.box, opposite_edge, position), edge, position + sign * max_distance)
    distances = [
        sign * (other.box[opposite_edge] - position)
        for other in panels
        if other is not panel and geometry.compute_area(geometry.intersect_boxes(strip, other.box))
    ]
    return max(0, min([max_distance, *distances]))


def expand_boxes(panels: Sequence[PanelCandidate], foreground: Foreground, tolerance: int) -> list[PanelCandidate]:
    """Expand each box over the foreground that its edges cross and, for a chart, over nearby axis titles.

    `tolerance` is the expected error of an edge, in pixels.
    """
    panels = list(panels)
    if len(panels) == 1:
        (panel,) = panels
        if not panel.label and (panel.is_chart or panel.support < get_calibration().low_support):
            return [replace(panel, box=foreground.trim_box(foreground.figure_box) or panel.box)]
    max_distance = tolerance * (MAX_SINGLE_PANEL_EXPANSION if len(panels) == 1 else MAX_EXPANSION)
    for index, panel in enumerate(panels):
        for edge in range(4):
            clearance = _measure_clearance(panel, panels, edge, max_distance)
            if edge == 3 and panel.label and panel.label.centre[1] > panel.box[3]:  # a label below stays outside
                clearance = min(clearance, round(panel.label.centre[1] - panel.label.height) - panel.box[3])
            if clearance > 1:
                position = foreground.extend_edge(panel.box, edge, clearance, max_gap=tolerance * panel.is_chart)
                panels[index] = panel = replace(panel, box=_replace_edge(panel.box, edge, position))
    return panels
