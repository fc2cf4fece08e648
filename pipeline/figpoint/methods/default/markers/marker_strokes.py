"""Tracing of thin closed strokes of one colour, which gives exact outlines of circles and boxes of any shape."""

import colorsys
import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey, Pixels
from figpoint.results import Box, Colour, MarkerKind, Polygon

# Lengths are in pixels. The thresholds were tuned on synthetic markers, and on train figures without markers.
MAX_SIDE = 1000  # a larger window is reduced to it
TOP_HAT_KERNEL = np.ones((11, 11), np.uint8)  # wider than a stroke
MIN_CONTRAST = 45  # grey levels
MIN_ACHROMATIC_LEVEL = 185  # of a white stroke, or of an inverted black one
MAX_ACHROMATIC_WIDTH = 4.5  # bone and skin are wider
GAP_RADII = (1, 5)  # the dilations that close a solid and a dashed stroke
MIN_SIDE = 14
MIN_COVERAGE = 0.5  # the fraction of the outline that is on the stroke
MAX_NETWORK_RATIO = 1.9  # the size of the connected strokes divided by that of the enclosed area
MAX_BACKGROUND_STEP = 0.5  # between the two sides of the stroke, relative to the stroke's contrast
CLUTTER_BAND = (7, 12)  # distances from the outline
MAX_CLUTTER = 0.1  # the fraction of that band that has the stroke's colour
MAX_LEVEL_SPREAD = 0.45  # the interquartile range of the stroke's level along the outline, relative to its median
MAX_PERIMETER_RATIO = 1.25  # to the convex hull's
MIN_BOX_EXTENT = 0.9  # the fraction of its bounding rectangle that a box fills; an ellipse fills 0.79
HUE_LIMITS = (15, 43, 72, 163, 197, 252, 296, 344)  # degrees
HUE_COLOURS = tuple(map(Colour, ("red", "orange", "yellow", "green", "cyan", "blue", "purple", "pink", "red")))


@dataclass(frozen=True)
class ClosedStroke:
    """A traced circle or box. `outline` follows the stroke, in figure coordinates."""

    kind: MarkerKind
    box: Box
    colour: Colour
    outline: Polygon


def trace_closed_strokes(pixels: Pixels, window: Box) -> Iterator[ClosedStroke]:
    """Yield the closed strokes in `window` of the figure `pixels`, solid ones first. One may be yielded repeatedly."""
    image = geometry.crop_image(pixels, window)
    scale = max(1, max(image.shape) / MAX_SIDE)
    if scale > 1:
        size = (math.ceil(image.shape[1] / scale), math.ceil(image.shape[0] / scale))
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    layers = []
    for levels, colour in _split_colour_layers(image):
        mask = cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, TOP_HAT_KERNEL) > MIN_CONTRAST
        mask = mask & (levels > MIN_ACHROMATIC_LEVEL) if colour else mask
        layers.append((levels * mask, colour))
    for radius in GAP_RADII:
        for levels, colour in layers:
            for contour in _find_enclosed_contours(levels, radius):
                rgb = _measure_stroke_colour(image, levels, contour, is_achromatic=colour is not None)
                if rgb is not None:
                    points = cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0]
                    outline = geometry.to_polygon((points + 0.5) * scale - 0.5 + window[:2])
                    is_box = cv2.contourArea(contour) > MIN_BOX_EXTENT * math.prod(cv2.minAreaRect(contour)[1])
                    yield ClosedStroke(
                        MarkerKind.BOX if is_box else MarkerKind.CIRCLE,
                        geometry.compute_bounding_box(outline),
                        colour or _name_hue(rgb),
                        outline,
                    )


def _split_colour_layers(image: Pixels) -> Iterator[tuple[Grey, Colour | None]]:
    """Yield the image's whiteness, blackness and, with None for a name, its amount of each of six hues."""
    channels = cv2.split(image)
    yield cv2.min(cv2.min(channels[0], channels[1]), channels[2]), Colour.WHITE
    yield 255 - cv2.max(cv2.max(channels[0], channels[1]), channels[2]), Colour.BLACK
    for index, channel in enumerate(channels):
        first, second = channels[index - 1], channels[index - 2]
        for levels in (cv2.subtract(channel, cv2.max(first, second)), cv2.subtract(cv2.min(first, second), channel)):
            if levels.max() > MIN_CONTRAST:
                yield levels, None


def _dilate(image: Grey, radius: int) -> Grey:
    return cv2.dilate(image, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1)))


def _find_enclosed_contours(levels: Grey, radius: int) -> Iterator[Floats]:
    """Yield the contour of each area that the non-zero `levels` enclose, across gaps of up to twice `radius`.

    An area that is one cell of a larger network of lines is skipped.
    """
    contours, hierarchy = cv2.findContours(_dilate(levels, radius), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, contour in enumerate(contours):
        left, top, width, height = cv2.boundingRect(contour)
        parent_index = hierarchy[0, index, 3]
        if parent_index < 0 or min(width, height) < MIN_SIDE:
            continue
        network_size = sum(cv2.boundingRect(contours[parent_index])[2:])
        if network_size <= MAX_NETWORK_RATIO * (width + height + 4 * radius):
            margin = radius + 1  # undoes the dilation, and reaches the middle of a typical stroke
            hole = np.zeros((height + 2 * margin, width + 2 * margin), np.uint8)
            cv2.fillPoly(hole, [contour], (1,), offset=(margin - left, margin - top))
            area, offset = _dilate(hole, margin), (left - margin, top - margin)
            outlines, _ = cv2.findContours(area, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=offset)
            yield outlines[0].clip(0, (levels.shape[1] - 1, levels.shape[0] - 1)).astype(np.int32)


def _measure_stroke_colour(image: Pixels, levels: Grey, contour: Floats, *, is_achromatic: bool) -> Floats | None:
    """Return the RGB colour of the stroke along `contour`, or None if it does not look drawn.

    A drawn stroke is smooth, thin, even, and apart from other things of its colour. Unlike a band of a colour map or
    the wall of an organ, it has about the same background on both sides.
    """
    perimeter = cv2.arcLength(cv2.approxPolyDP(contour, 1.5, closed=True), closed=True)
    if perimeter > MAX_PERIMETER_RATIO * cv2.arcLength(cv2.convexHull(contour), closed=True):
        return None
    box = geometry.compute_bounding_box(
        [contour.min(axis=0)[0] - CLUTTER_BAND[1], contour.max(axis=0)[0] + CLUTTER_BAND[1]]
    )
    box = geometry.intersect_boxes(box, (0, 0, levels.shape[1], levels.shape[0]))
    image, levels = geometry.crop_image(image, box), geometry.crop_image(levels, box)
    is_inside = geometry.fill_polygons([geometry.to_polygon(contour)], box) > 0
    line = cv2.drawContours(np.ones_like(levels), [contour], 0, (0,), offset=(-box[0], -box[1]))
    distances = cv2.distanceTransform(line, cv2.DIST_L2, 3)
    peaks = _dilate(levels, 2)[distances == 0]
    coverage = np.count_nonzero(peaks) / len(peaks)
    if coverage < MIN_COVERAGE:
        return None
    lower, median, upper = np.percentile(peaks[peaks > 0], (25, 50, 75))
    is_near = distances < CLUTTER_BAND[0]
    is_band = ~is_near & (distances < CLUTTER_BAND[1])
    width = np.count_nonzero(levels[is_near]) / perimeter / coverage
    if (
        upper - lower > MAX_LEVEL_SPREAD * median
        or np.count_nonzero(levels[is_band] > 0.7 * median) > MAX_CLUTTER * is_band.sum()
        or (is_achromatic and width > MAX_ACHROMATIC_WIDTH)
    ):
        return None
    is_background = is_near & (_dilate(levels, 1) == 0)
    sides = image[is_background & is_inside], image[is_background & ~is_inside]
    if not all(map(len, sides)):
        return None
    inside, outside, stroke = (np.median(part, axis=0) for part in (*sides, image[is_near & (levels >= lower)]))
    contrast = min(math.dist(stroke, inside), math.dist(stroke, outside))
    rgb: Floats = stroke
    return rgb if math.dist(inside, outside) < MAX_BACKGROUND_STEP * contrast else None


def _name_hue(rgb: Floats) -> Colour:
    return HUE_COLOURS[bisect(HUE_LIMITS, 360 * colorsys.rgb_to_hsv(*rgb)[0])]
