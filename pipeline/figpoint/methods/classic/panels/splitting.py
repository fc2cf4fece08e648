"""The `split` stage: boundary lines and the selector for regular figures, object boxes and PSO for illustrations."""

import math

import cv2
import numpy as np

from figpoint import captions
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Grey, Pixels
from figpoint.imaging.reading_order import sort_reading_order
from figpoint.methods.classic.panels import selector
from figpoint.methods.classic.panels.boundaries import iterate_splits
from figpoint.methods.classic.panels.clustering import cluster_boxes
from figpoint.methods.classic.panels.objects import (
    compute_box_gaps,
    detect_sobel_edges,
    fill_objects,
    merge_overlapping_boxes,
    select_large_boxes,
)
from figpoint.results import Box, Panel, PanelKind

SAMPLE_SIDE = 250  # pixels; about this many are sampled along the longer side

# Tuned on the panels of figures/train and plates/train, and on arrows/train and clean/train.
MIN_WHITE_LEVEL = 240  # grey level
SHADING_RANGE = (3, 49)  # grey levels across three pixels: neither a flat fill nor a drawn edge
MIN_WHITE = 0.3  # fractions of the pixels
MAX_SHADED = 0.2

REGULAR_SIDE = 1500  # pixels; a larger figure is downscaled to this, which preserves thin gutters
ILLUSTRATION_SIDE = 600


def is_illustration(grey: Grey) -> bool:
    """Return whether `grey` is a chart or diagram: a white background with little continuous shading.

    The panel paper sorted its figures by hand, so this rule is not from the paper.
    """
    step = max(1, max(grey.shape) // SAMPLE_SIDE)
    sampled = grey[::step, ::step]
    change = cv2.morphologyEx(sampled, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    white = sampled >= MIN_WHITE_LEVEL
    shaded = (change >= SHADING_RANGE[0]) & (change <= SHADING_RANGE[1]) & ~white
    return bool(white.mean() > MIN_WHITE and shaded.mean() < MAX_SHADED)


def split_illustration(grey: Grey, count: int) -> list[Box]:
    """Return at most `count` panel boxes (section 3.2). Small boxes, such as labels, join the nearest panel."""
    objects, boxes = fill_objects(detect_sobel_edges(grey))
    large = merge_overlapping_boxes(select_large_boxes(boxes, max(grey.shape)))
    if count == 1 or not len(large):
        return [geometry.unite_boxes(boxes.tolist() or [(0, 0, grey.shape[1], grey.shape[0])])]
    panels = cluster_boxes(objects, large, count) if len(large) > count else large
    nearest = compute_box_gaps(boxes, panels).argmin(axis=1)
    return [
        geometry.unite_boxes([panel, *boxes[nearest == index].tolist()]) for index, panel in enumerate(panels.tolist())
    ]


def detect_panels(pixels: Pixels, caption: str | None) -> tuple[Panel, ...]:
    """Return the panels in reading order, with the caption's labels if there is one for each panel."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    labels = captions.list_panel_labels(caption)
    unordered_boxes = _find_panel_boxes(grey, max(len(labels), 1) if caption else None)
    boxes = [unordered_boxes[index] for index in sort_reading_order(unordered_boxes)]
    return tuple(
        Panel(
            box=box,
            label=labels[index] if len(labels) == len(boxes) else None,
            kind=PanelKind.CHART if is_illustration(geometry.crop_image(grey, box)) else PanelKind.IMAGE,
        )
        for index, box in enumerate(boxes)
    )


def _find_panel_boxes(grey: Grey, count: int | None) -> list[Box]:
    """Return the panel boxes. `count` is the caption's panel count, or None if there is no caption."""
    if is_illustration(grey):
        small = _downscale(grey, ILLUSTRATION_SIDE)
        boxes = split_illustration(small, count or len(list(iterate_splits(small))))
    else:
        small = _downscale(grey, REGULAR_SIDE)
        estimates = selector.estimate_splits(small, count or 1)
        boxes = selector.select_split(small, estimates, selector.predict_choice(estimates))
    if len(boxes) == 1:  # keep the margins, since an arrow may start in them
        return [(0, 0, grey.shape[1], grey.shape[0])]
    y_scale, x_scale = (full / reduced for full, reduced in zip(grey.shape, small.shape, strict=True))
    return [
        (round(left * x_scale), round(top * y_scale), round(right * x_scale), round(bottom * y_scale))
        for left, top, right, bottom in boxes
    ]


def _downscale(grey: Grey, max_side: int) -> Grey:
    height, width = (math.ceil(length * min(1, max_side / max(grey.shape))) for length in grey.shape)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
