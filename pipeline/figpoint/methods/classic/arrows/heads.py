"""The convexity defect-based detector: head cropping, dominant points and DTW (thesis, sections 3.2.2 and 5.1.1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats
from figpoint.results import ArrowKind

TIP_DEPTH = 0.75  # pixels behind the foremost point that count as the tip, which centres the tip of a blunt head

MIN_CANVAS = 80  # pixels; a shape is enlarged to this, and at least doubled, or its head would be a few pixels

# How deep the shallower of a tail's two defects must be; tuned on arrows/train and plates/train.
MIN_DEPTH = 0.8  # pixels; less is aliasing on a slanted edge
MIN_DEPTH_WIDTH = 0.1  # of the shape's width

POLYGON_TOLERANCE = 0.04  # of the perimeter, by which the polygon may deviate from the outline; tuned on arrows/train

APEX_ANGLES = (20, 35, 50, 65, 80, 95)  # degrees
NOTCHES = (0.0, 0.3, 0.65)  # of the head's length: a triangle, a dart and an open V

# All tuned on arrows/train and plates/train.
MIN_HEAD_WIDTH = 0.4  # of the whole shape's; a narrower piece is the end of the tail
MIN_TWIN_AREA = 0.45  # of the larger head of a double arrow, for the smaller
MAX_TWIN_DISTANCE = 0.15  # from the templates, for each head of a double arrow
MIN_BEND = 0.04  # of a curved arrow's length, by which its centroid lies outside it


@dataclass(frozen=True)
class HeadPose:
    """An arrowhead's `tip`, in pixels, and the unit vector of its `direction`."""

    tip: Floats
    direction: Floats


def compute_centroid(outline: Floats) -> Floats:
    """Return the centroid of the area inside `outline`, or the mean of its points if the area is 0."""
    moments = cv2.moments(outline.astype(np.float32))
    centroid: Floats = (
        np.array([moments["m10"], moments["m01"]]) / moments["m00"] if moments["m00"] else outline.mean(0)
    )
    return centroid


def estimate_pose(head: Floats, start: Floats, through: Floats) -> HeadPose:
    """Return the direction from `start` to `through`, and the extreme point of `head` in it (section 5.1.1)."""
    direction = np.array(geometry.normalize_vector(*(through - start)))
    projections = head @ direction
    return HeadPose(head[projections >= projections.max() - TIP_DEPTH].mean(axis=0), direction)


def find_convexity_defects(contour: Floats) -> list[tuple[float, Floats]]:
    """Return the depth and points of each contour segment between convex hull vertices, deepest first."""
    corners: Floats = np.sort(cv2.convexHull(contour, returnPoints=False).ravel())
    loop = np.concatenate([contour[corners[0] :], contour[: corners[0] + 1]])
    corners = np.concatenate([corners - corners[0], [len(contour)]])
    edge = np.repeat(np.arange(len(corners) - 1), np.diff(corners))
    chord, offset = np.diff(loop[corners], axis=0)[edge], loop[:-1] - loop[corners[edge]]
    distances = np.abs(chord[:, 0] * offset[:, 1] - chord[:, 1] * offset[:, 0]) / np.maximum(np.hypot(*chord.T), 1)
    depths = np.maximum.reduceat(distances, corners[:-1])
    return [(float(depths[index]), loop[corners[index] : corners[index + 1] + 1]) for index in np.argsort(-depths)]


def crop_heads(outline: Floats) -> list[Floats]:
    """Subtract the hull of the two deepest convexity defects, which flank an arrow's tail (section 3.2.2.1).

    Returns:
        The outlines of at most two remaining pieces, largest first; none if the shape has no tail.
    """
    origin, size = outline.min(axis=0) - 1, np.ptp(outline, axis=0) + 2
    zoom = 2 * math.ceil(MIN_CANVAS / 2 / size.max())
    canvas = np.zeros(np.ceil(size[::-1] * zoom).astype(int) + 1, np.uint8)
    polygon = np.rint((outline - origin) * zoom).astype(np.int32)
    cv2.fillPoly(canvas, [polygon], (1,))
    cv2.polylines(canvas, [polygon], True, (1,), zoom)  # an outline runs through its pixels' centres
    contour = _find_contours(canvas)[0]
    (_, first), (depth, second), *_ = find_convexity_defects(contour)
    if depth < max(MIN_DEPTH * zoom, MIN_DEPTH_WIDTH * min(cv2.minAreaRect(contour)[1])):
        return []
    cv2.fillConvexPoly(canvas, cv2.convexHull(np.concatenate([first, second])), (0,))
    return [piece / zoom + origin for piece in _find_contours(canvas)[:2] if cv2.contourArea(piece) > 0]


def _find_contours(canvas: Floats) -> list[Floats]:
    contours = cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [contour[:, 0] for contour in sorted(contours, key=cv2.contourArea, reverse=True)]


def find_dominant_points(outline: Floats) -> Floats:
    """Return the vertices of the outline's Douglas-Peucker polygon, clockwise on screen (section 3.2.2.2)."""
    contour = outline.astype(np.float32)
    corners = cv2.approxPolyDP(contour, POLYGON_TOLERANCE * cv2.arcLength(contour, closed=True), closed=True)[:, 0]
    return corners if cv2.contourArea(contour, oriented=True) > 0 else corners[::-1]


def compute_edge_angles(corners: Floats, direction: Floats) -> Floats:
    """Return the angle of each edge, starting at the tip, in radians from `direction`.

    The angles are invariant to scale and rotation. They accumulate the turn at each vertex, so they do not wrap.
    """
    points = (corners[:, 0] + 1j * corners[:, 1]) / complex(*direction)
    tip = points.real.argmax()
    edges = np.diff(np.concatenate([points[tip:], points[: tip + 1]]))
    turns = np.angle(edges[1:] * edges[:-1].conj())
    return np.cumsum([np.angle(edges[0]) % (2 * np.pi), *turns])


def compute_dtw_distance(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the minimum sum of squared differences along a warping path, divided by the path's length."""
    previous_row = [(0.0, 0)] + [(math.inf, 0)] * len(second)
    for value in first:
        row = [(math.inf, 0)]
        for column, other in enumerate(second):
            cost, step_count = min(previous_row[column], previous_row[column + 1], row[column])
            row.append((cost + (value - other) ** 2, step_count + 1))
        previous_row = row
    cost, step_count = previous_row[-1]
    return cost / step_count


def compute_template_distance(angles: Floats) -> float:
    """Return the DTW distance, in square radians, from edge `angles` to the nearest arrowhead template."""
    sequence = angles.tolist()
    return min(compute_dtw_distance(sequence, template) for template in _build_templates())


@cache
def _build_templates() -> list[list[float]]:
    templates = []
    for apex in APEX_ANGLES:
        barb = math.tan(math.radians(apex / 2))
        for notch in NOTCHES:
            corners = [(1, 0), (0, barb), *([(notch, 0)] if notch else []), (0, -barb)]
            templates.append(compute_edge_angles(np.array(corners), np.array([1, 0])).tolist())
    return templates


@dataclass(frozen=True)
class HeadFit:
    """An outline fitted as an arrow: a pose for each head, and the largest of their template distances."""

    kind: ArrowKind
    poses: tuple[HeadPose, ...]
    distance: float


def fit_heads(outline: Floats) -> HeadFit:
    """Return the best fit of `outline`, (x, y) rows, as an arrow. A large `distance` means that it is not one."""
    return _fit_with_tail(outline) or _fit_without_tail(outline)


def _fit_with_tail(outline: Floats) -> HeadFit | None:
    centroid = compute_centroid(outline)
    pieces = [(piece, estimate_pose(piece, centroid, compute_centroid(piece))) for piece in crop_heads(outline)]
    head_pieces = [
        (piece, pose)
        for piece, pose in pieces
        if _measure_width(piece, pose) >= MIN_HEAD_WIDTH * _measure_width(outline, pose)
    ]
    if not head_pieces:
        return None
    poses = tuple(pose for _, pose in head_pieces)
    distances = [
        compute_template_distance(compute_edge_angles(find_dominant_points(piece), pose.direction))
        for piece, pose in head_pieces
    ]
    areas = [cv2.contourArea(piece.astype(np.float32)) for piece, _ in head_pieces]
    if len(head_pieces) == 2 and areas[1] >= MIN_TWIN_AREA * areas[0]:
        if max(distances) <= MAX_TWIN_DISTANCE:
            return HeadFit(ArrowKind.DOUBLE, poses, max(distances))
        best_index = int(np.argmin(distances))
    else:
        best_index = 0
    centroid_offset = -cv2.pointPolygonTest(outline.astype(np.float32), tuple(centroid), measureDist=True)
    is_curved = centroid_offset > MIN_BEND * np.ptp(outline, axis=0).max()
    return HeadFit(ArrowKind.CURVED if is_curved else ArrowKind.ARROW, (poses[best_index],), distances[best_index])


def _fit_without_tail(outline: Floats) -> HeadFit:
    """Fit a shape whose two centroids coincide: the vertex that best matches a template gives the direction."""
    hull = cv2.convexHull(outline.astype(np.float32))
    triangle = cv2.minEnclosingTriangle(hull)[1].reshape(3, 2)
    corners = find_dominant_points(outline)
    poses = [estimate_pose(outline, compute_centroid(hull[:, 0]), corner) for corner in triangle]
    distances = [compute_template_distance(compute_edge_angles(corners, pose.direction)) for pose in poses]
    best_index = int(np.argmin(distances))
    return HeadFit(ArrowKind.ARROWHEAD, (poses[best_index],), distances[best_index])


def _measure_width(outline: Floats, pose: HeadPose) -> float:
    return float(np.ptp(outline @ (-pose.direction[1], pose.direction[0])))
