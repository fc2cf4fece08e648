"""Boxes, vectors, polygons and affine transforms, in pixels."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Mask, Pixels
from figpoint.results import Box, Point, Polygon, Rectangle


def compute_area[Number: (int, float)](box: tuple[Number, Number, Number, Number]) -> Number:
    """Return the pixel count of `box`, or 0 if it is inverted."""
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def compute_longer_side(box: Box) -> int:
    """Return the larger of the width and height of `box`."""
    return max(box[2] - box[0], box[3] - box[1])


def compute_centre(box: Rectangle) -> Point:
    """Return the centre of `box` in pixel-centre coordinates."""
    return (box[0] + box[2] - 1) / 2, (box[1] + box[3] - 1) / 2


def intersect_boxes[Number: float](
    a: tuple[Number, Number, Number, Number], b: tuple[Number, Number, Number, Number]
) -> tuple[Number, Number, Number, Number]:
    """Return the intersection of two boxes. Its area is 0 if they are disjoint."""
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def unite_boxes(boxes: Iterable[Box]) -> Box:
    """Return the smallest box that contains all of `boxes`, of which there is at least one."""
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right), max(bottom)


def compute_iou(a: Rectangle, b: Rectangle) -> float:
    """Return the intersection over union of two boxes."""
    overlap_area = compute_area(intersect_boxes(a, b))
    return overlap_area / (compute_area(a) + compute_area(b) - overlap_area or 1)


def contains_point(box: Box, point: Point) -> bool:
    """Return whether `point` is in `box`, whose right and bottom edges are excluded."""
    return box[0] <= point[0] < box[2] and box[1] <= point[1] < box[3]


def crop_image(pixels: Pixels, box: Box) -> Pixels:
    """Return a view of `box` in a (height, width, ...) array."""
    return pixels[box[1] : box[3], box[0] : box[2]]


def compute_bounding_box(points: Iterable[Point]) -> Box:
    """Return the smallest box that contains the pixels at `points`."""
    xs, ys = zip(*points, strict=True)
    return round(min(xs)), round(min(ys)), round(max(xs)) + 1, round(max(ys)) + 1


def normalize_vector(x: float, y: float) -> Point:
    """Return (x, y) scaled to unit length. The zero vector gives (1, 0)."""
    length = math.hypot(x, y)
    return (float(x / length), float(y / length)) if length else (1.0, 0.0)


def compute_dot_product(a: Point, b: Point) -> float:
    """Return the dot product, which for unit vectors is the cosine of the angle between them."""
    return a[0] * b[0] + a[1] * b[1]


def to_polygon(points: Floats) -> Polygon:
    """Convert an array of (x, y) rows, such as an OpenCV contour, to a polygon."""
    coordinates = points.astype(float).ravel().tolist()
    return tuple(zip(coordinates[::2], coordinates[1::2], strict=True))


def fill_polygons(polygons: Iterable[Polygon], box: Box) -> Mask:
    """Return a uint8 mask of `box` that is 1 on and inside `polygons`."""
    mask = np.zeros((box[3] - box[1], box[2] - box[0]), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.rint(polygon).astype(np.int32)], (1,), offset=(-box[0], -box[1]))
    return mask


def build_upright_transform(tip: Point, direction: Point, step: float, anchor: Point) -> Floats:
    """Return the (2, 3) affine transform from an upright crop of an arrow to the figure.

    Args:
        tip: The arrow's tip in the figure.
        direction: The arrow's unit direction in the figure. In the crop it is (1, 0).
        step: Figure pixels per crop pixel.
        anchor: The tip's position in the crop.
    """
    x, y = step * direction[0], step * direction[1]
    return np.array([(x, -y, tip[0] - x * anchor[0] + y * anchor[1]), (y, x, tip[1] - y * anchor[0] - x * anchor[1])])


def transform_point(transform: Floats, point: Point) -> Point:
    """Apply a (2, 3) affine `transform` to `point`."""
    (a, b, x), (c, d, y) = transform.tolist()
    return a * point[0] + b * point[1] + x, c * point[0] + d * point[1] + y
