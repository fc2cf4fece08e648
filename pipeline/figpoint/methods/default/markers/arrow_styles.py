"""Classification of an arrow as solid, open or dashed, from the verifier's crop and mask."""

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Mask, Pixels
from figpoint.methods.default.markers.arrow_verifier import CROP_ANCHOR, CROP_HEAD_SIZE
from figpoint.results import ArrowStyle

# Lengths are in crop pixels. The thresholds were tuned on synthetic arrows and on train figures.
DILATION_KERNEL = np.ones((5, 5), np.uint8)
EDGE_WIDTH = 2.1
MIN_INTERIOR_AREA = 8
MAX_OPEN_CONTRAST_RATIO = 0.4  # the interior's contrast with the background divided by the edge's
SHAFT_END = int(CROP_ANCHOR[0] - 0.8 * CROP_HEAD_SIZE)
MIN_SHAFT_LENGTH = 7
MIN_CONTRAST = 25  # grey levels
MIN_SHAFT_OPACITY = 0.3
DASH_OPACITY = 0.8  # relative to the most opaque part of the shaft
GAP_OPACITY = 0.42
MIN_GAP_COUNT = 2


def classify_style(crop: Pixels, mask: Mask) -> ArrowStyle:
    """Return the style of the arrow in the verifier's `crop`. The uint8 `mask` includes an open arrow's interior."""
    colours = crop.astype(np.float32)
    surroundings = colours[cv2.dilate(mask, DILATION_KERNEL, iterations=2) > cv2.dilate(mask, DILATION_KERNEL)]
    if not len(surroundings):  # the mask is empty or fills the crop
        return ArrowStyle.SOLID
    background = surroundings.mean(axis=0)
    foreground, depths = colours[mask > 0], cv2.distanceTransform(mask, cv2.DIST_L2, 3)[mask > 0]
    contrasts = _measure_distances(foreground, background)
    if _is_open(contrasts, depths):
        return ArrowStyle.OPEN
    gap_count = _count_shaft_gaps(colours, mask, foreground[contrasts.argsort()[int(0.9 * len(contrasts))]])
    return ArrowStyle.DASHED if gap_count >= MIN_GAP_COUNT else ArrowStyle.SOLID


def _measure_distances(first: Floats, second: Floats) -> Floats:
    """Return the greatest difference in any channel between the colours `first` and `second`."""
    distances: Floats = np.abs(first - second).max(axis=-1)
    return distances


def _compute_quantile(values: Floats, fraction: float) -> float:
    """Return a quantile without interpolation, several times faster than `np.quantile` on a small array."""
    return float(np.sort(values)[int(fraction * len(values))])


def _is_open(contrasts: Floats, depths: Floats) -> bool:
    """Return whether the mask's interior has much less contrast with the background than its edge has."""
    interior = contrasts[depths > max(EDGE_WIDTH, 0.6 * depths.max())]
    if len(interior) < MIN_INTERIOR_AREA:
        return False
    edge_contrast = _compute_quantile(contrasts[depths <= EDGE_WIDTH + 1], 0.8)
    return _compute_quantile(interior, 0.5) < MAX_OPEN_CONTRAST_RATIO * edge_contrast


def _count_shaft_gaps(colours: Floats, mask: Mask, arrow_colour: Floats) -> int:
    """Return the number of gaps between dashes on the shaft's centre line, where it contrasts with the background."""
    widths = mask[:, :SHAFT_END].sum(axis=0)
    (mask_columns,) = np.nonzero(widths)
    if len(mask_columns) < MIN_SHAFT_LENGTH:
        return 0
    columns = np.arange(mask_columns[0], SHAFT_END)
    centres = np.arange(len(mask)) @ mask[:, mask_columns] / widths[mask_columns]
    offset = _compute_quantile(widths[mask_columns], 0.5) / 2 + 2.5
    rows = np.interp(columns, mask_columns, centres) + np.array([-1, 0, 1, -offset, offset])[:, None]
    samples = colours[rows.round().astype(int).clip(0, len(mask) - 1), columns]
    distances = _measure_distances(samples, arrow_colour)
    is_visible = distances[3:].min(axis=0) > MIN_CONTRAST
    if is_visible.sum() < MIN_SHAFT_LENGTH:
        return 0
    opacities = 1 - distances[:3, is_visible].min(axis=0) / distances[3:, is_visible].mean(axis=0)
    opacities /= max(_compute_quantile(opacities, 0.85), MIN_SHAFT_OPACITY)
    is_dash = opacities[(opacities > DASH_OPACITY) | (opacities < GAP_OPACITY)] > DASH_OPACITY
    return int(np.count_nonzero(is_dash[:-1] & ~is_dash[1:]))
