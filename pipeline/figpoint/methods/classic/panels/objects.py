"""Sobel edges, Otsu's threshold and object boxes of an illustration (panel paper, section 3.2, steps 1 and 2)."""

from collections.abc import Sequence

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Grey, Mask

SOBEL_KERNEL = np.array(
    [[-0.05, 0, 0.05], [-0.1, 0, 0.1], [-0.05, 0, 0.05]], np.float32
)  # equation 1; dy is its transpose

MAX_NOISE_SIDE = 3  # pixels a side
MIN_OBJECT_SIDE = 0.04  # of the figure's longer side, for both sides of a large box; tuned on figures/train


def detect_sobel_edges(grey: Grey) -> Mask:
    """Return a mask that is 1 where either gradient's magnitude exceeds its Otsu threshold."""
    magnitudes = (
        cv2.convertScaleAbs(cv2.filter2D(grey, cv2.CV_32F, kernel)) for kernel in (SOBEL_KERNEL, SOBEL_KERNEL.T)
    )
    x_edges, y_edges = (cv2.threshold(magnitude, 0, 1, cv2.THRESH_OTSU)[1] for magnitude in magnitudes)
    return cv2.bitwise_or(x_edges, y_edges)


def fill_objects(edges: Mask) -> tuple[Mask, Floats]:
    """Return the mask of objects, hole-filled and denoised, and their boxes as (left, top, right, bottom) rows."""
    contours = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    object_contours: Sequence[Floats] = [
        contour for contour in contours if max(cv2.boundingRect(contour)[2:]) > MAX_NOISE_SIDE
    ]
    boxes = np.array([cv2.boundingRect(contour) for contour in object_contours], int).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return cv2.drawContours(np.zeros_like(edges), object_contours, -1, (1,), cv2.FILLED), boxes


def select_large_boxes(boxes: Floats, longer_side: int) -> Floats:
    """Return the boxes that are larger than a letter or a text line. `longer_side` is the figure's, in pixels."""
    large: Floats = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= MIN_OBJECT_SIDE * longer_side]
    return large


def merge_overlapping_boxes(boxes: Floats) -> Floats:
    """Replace overlapping boxes by their union until none overlap."""
    while True:
        overlaps = compute_box_gaps(boxes, boxes) < 0
        if overlaps.sum() == len(boxes):
            return boxes
        starts = np.where(overlaps[..., None], boxes[:, :2], boxes.max()).min(axis=1)
        ends = np.where(overlaps[..., None], boxes[:, 2:], 0).max(axis=1)
        boxes = np.unique(np.hstack([starts, ends]), axis=0)


def compute_box_gaps(first: Floats, second: Floats) -> Floats:
    """Return the pairwise gaps, in pixels along x or y, between `first` and `second`; negative for an overlap."""
    rows, columns = first[..., :, None, :], second[..., None, :, :]
    axis_gaps = np.maximum(rows[..., :2] - columns[..., 2:], columns[..., :2] - rows[..., 2:])
    distances: Floats = np.maximum(axis_gaps[..., 0], axis_gaps[..., 1])
    return distances
