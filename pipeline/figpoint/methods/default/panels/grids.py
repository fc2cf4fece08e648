"""Splits unlabelled grids of images or plots, which the network predicts as the content of a single label."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.panels.candidates import PanelCandidate
from figpoint.methods.default.panels.foreground import Foreground
from figpoint.results import Box

# Tuned on the train figures and on synthetic ones.
MIN_GUTTER_LEVEL = 215  # lower than white, to allow for JPEG artefacts
LINE_SAMPLE_COUNT = 48
MIN_IMAGE_SIZE = 48  # pixels
MIN_BORDER_COVERAGE = 0.7  # the foreground fraction of an image's border
BORDER_DEPTH = 3  # pixels from the gutter at which `MIN_BORDER_COVERAGE` is measured
MAX_IMAGE_ASPECT_RATIO = 5

MIN_AXES_FRACTION = 0.1  # of the candidate's width, and of its height
MIN_AXES_SIZE_RATIO = 0.6  # of the smallest axes' width or height to the largest's
MIN_AXES_AREA_FRACTION = 0.4  # of the candidate, for all axes together
MIN_AXIS_COVERAGE = 0.75  # the foreground fraction of an axis line
MAX_AXES_COVERAGE = 0.75  # a box with more foreground is a blot or a heat map
MAX_AXES_ASPECT_RATIO = 3.5


def _split_at_gutters(pixels: Pixels, box: Box, axis: int) -> list[Box]:
    """Split `box` along `axis` at each white line, if every part has straight borders; else return `[box]`."""
    lines = geometry.crop_image(pixels, box) if axis else geometry.crop_image(pixels, box).swapaxes(0, 1)
    coverages = (lines[:, :: max(1, lines.shape[1] // LINE_SAMPLE_COUNT), 1] < MIN_GUTTER_LEVEL).mean(axis=1)
    if coverages.all():
        return [box]
    spans = np.flatnonzero(np.diff(coverages > 0, prepend=False, append=False)).reshape(-1, 2).tolist()
    if len(spans) < 2 or not all(
        stop - start >= MIN_IMAGE_SIZE
        and min(coverages[start + BORDER_DEPTH], coverages[stop - 1 - BORDER_DEPTH]) > MIN_BORDER_COVERAGE
        for start, stop in spans
    ):
        return [box]
    left, top, right, bottom = box
    if axis:
        return [(left, top + start, right, top + stop) for start, stop in spans]
    return [(left + start, top, left + stop, bottom) for start, stop in spans]


def _find_image_boxes(pixels: Pixels, box: Box) -> list[Box]:
    """Split `box` by recursive XY-cut."""
    for axis in (1, 0):
        if len(parts := _split_at_gutters(pixels, box, axis)) > 1:
            return [image_box for part in parts for image_box in _find_image_boxes(pixels, part)]
    return [box]


def split_image_grid(candidate: PanelCandidate, pixels: Pixels) -> list[PanelCandidate]:
    """Return a candidate for each image if white gutters divide `candidate`, else `[candidate]`."""
    outer_box = geometry.intersect_boxes(candidate.box, (0, 0, pixels.shape[1], pixels.shape[0]))
    boxes = _find_image_boxes(pixels, outer_box) if geometry.compute_area(outer_box) else [outer_box]
    if any(
        geometry.compute_area(box) * MAX_IMAGE_ASPECT_RATIO < max(box[2] - box[0], box[3] - box[1]) ** 2
        for box in boxes
    ):
        return [candidate]
    return [replace(candidate, box=box) for box in boxes]


def _find_axes_boxes(box: Box, foreground: Foreground) -> list[Box]:
    """Return the boxes of the large connected components in `box` that have a vertical and a horizontal axis."""
    rows, columns = foreground.to_slices(box)
    mask, axes_boxes = foreground.mask[rows, columns], []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        if min(width / mask.shape[1], height / mask.shape[0]) < MIN_AXES_FRACTION:
            continue
        component = mask[y : y + height, x : x + width] / 255
        y_axis_coverage = component[:, : width // 3 + 1].mean(axis=0).max()
        x_axis_coverage = component[-height // 3 :].mean(axis=1).max()
        if (
            min(x_axis_coverage, y_axis_coverage) > MIN_AXIS_COVERAGE
            and component.mean() < MAX_AXES_COVERAGE
            and max(width / height, height / width) < MAX_AXES_ASPECT_RATIO
        ):
            axes_boxes.append(foreground.to_box(columns.start + x, rows.start + y, width, height))
    return axes_boxes


def _compute_plot_box(axes: Box, all_axes: Sequence[Box], outer_box: Box) -> Box:
    """Expand `axes` within `outer_box`. It takes most of the gaps to its left and below, where its tick labels are."""
    left, top, right, bottom = outer_box
    for other in all_axes:
        intersection = geometry.intersect_boxes(axes, other)
        is_same_row, is_same_column = intersection[3] > intersection[1], intersection[2] > intersection[0]
        if is_same_row and other[2] <= axes[0]:
            left = max(left, other[2] + (axes[0] - other[2]) // 8)
        if is_same_row and other[0] >= axes[2]:
            right = min(right, axes[2] + (other[0] - axes[2]) // 8)
        if is_same_column and other[3] <= axes[1]:
            top = max(top, axes[1] - (axes[1] - other[3]) // 4)
        if is_same_column and other[1] >= axes[3]:
            bottom = min(bottom, other[1] - (other[1] - axes[3]) // 4)
    return left, top, right, bottom


def split_plot_grid(candidate: PanelCandidate, foreground: Foreground) -> list[PanelCandidate]:
    """Return a candidate for each plot if `candidate` holds several axes of similar size, else `[candidate]`."""
    all_axes = _find_axes_boxes(candidate.box, foreground)
    sizes = [[axes[axis + 2] - axes[axis] for axes in all_axes] for axis in (0, 1)]
    if len(all_axes) < 2 or any(min(lengths) < MIN_AXES_SIZE_RATIO * max(lengths) for lengths in sizes):
        return [candidate]
    area_fraction = sum(map(geometry.compute_area, all_axes)) / geometry.compute_area(candidate.box)
    if not MIN_AXES_AREA_FRACTION < area_fraction < 1:
        return [candidate]
    return [
        replace(candidate, box=foreground.trim_box(_compute_plot_box(axes, all_axes, candidate.box)) or axes)
        for axes in all_axes
    ]


def split_grids(candidates: Sequence[PanelCandidate], pixels: Pixels, foreground: Foreground) -> list[PanelCandidate]:
    """Split the candidates of an unlabelled figure so that each image and each plot is a panel."""
    panels: list[PanelCandidate] = []
    for candidate in candidates:
        panels += split_plot_grid(candidate, foreground) if candidate.is_chart else split_image_grid(candidate, pixels)
    if len(candidates) > 1 and not any(candidate.is_chart for candidate in candidates):
        # The candidates may not be aligned with the grid, so the whole figure is split too.
        return max(panels, split_image_grid(PanelCandidate(foreground.figure_box, 1, 0), pixels), key=len)
    return panels
