"""Polygon primitives and anti-aliased rasterization. A polygon is a (point_count, 2) array of x and y in pixels."""

import math

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey
from figpoint.results import Box

SUBPIXEL_BITS = 4


def build_stroke(polyline: Floats, widths: Floats | float) -> Floats:
    """Return the polygon of a stroke along `polyline`, with one width or a width for each point."""
    tangents = np.gradient(polyline, axis=0)
    normals = tangents[:, ::-1] * (1, -1) / np.linalg.norm(tangents, axis=1, keepdims=True)
    offsets = normals * np.reshape(widths, (-1, 1)) / 2
    return np.vstack([polyline + offsets, (polyline - offsets)[::-1]])


def build_segment(x0: float, y0: float, x1: float, y1: float, width: float) -> Floats:
    """Return the polygon of a straight stroke from (`x0`, `y0`) to (`x1`, `y1`)."""
    return build_stroke(np.array([(x0, y0), (x1, y1)]), width)


def build_disc(x: float, y: float, radius: float, point_count: int = 14) -> Floats:
    """Return a regular polygon around (`x`, `y`)."""
    angles = np.linspace(0, math.tau, point_count, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def build_star(point_count: int, outer_radius: float, inner_radius: float) -> Floats:
    """Return a star around the origin with one point upwards."""
    indexes = np.arange(2 * point_count)
    angles, radii = indexes * math.pi / point_count, np.where(indexes % 2, inner_radius, outer_radius)
    return np.column_stack([radii * np.sin(angles), -radii * np.cos(angles)])


def mirror_polygon(half: Floats) -> Floats:
    """Return the polygon that consists of the polyline `half` and its reflection in the x axis."""
    return np.vstack([half, (half * (1, -1))[::-1]])


def rotate_polygon(polygon: Floats, angle: float) -> Floats:
    """Return `polygon` rotated about the origin by `angle` radians, from x towards y."""
    rotated: Floats = polygon @ np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    return rotated


def compute_padded_box(polygons: list[Floats], margin: float) -> Box:
    """Return the bounding box of `polygons`, extended by `margin` pixels on each side."""
    points = np.vstack(polygons)
    return geometry.compute_bounding_box([tuple(points.min(axis=0) - margin), tuple(points.max(axis=0) + margin)])


def to_fixed_point(polygon: Floats, box: Box, supersampling: int) -> Floats:
    """Return `polygon` in the coordinates of a supersampled raster of `box`, shifted left by `SUBPIXEL_BITS`."""
    points: Floats = np.rint(((polygon - box[:2] + 0.5) * supersampling - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
    return points


def rasterize_polygons(polygons: list[Floats], box: Box, supersampling: int) -> Grey:
    """Return a raster of `box` with `supersampling` samples a pixel on each axis: 255 in `polygons`, 0 elsewhere."""
    raster = np.zeros(((box[3] - box[1]) * supersampling, (box[2] - box[0]) * supersampling), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(raster, [to_fixed_point(polygon, box, supersampling)], (255,), shift=SUBPIXEL_BITS)
    return raster


def downsample_raster(raster: Grey, supersampling: int) -> Grey:
    """Return the alpha channel that results from averaging the samples of each pixel."""
    size = (raster.shape[1] // supersampling, raster.shape[0] // supersampling)
    return cv2.resize(raster, size, interpolation=cv2.INTER_AREA)


def trace_edge(raster: Grey, width: float, *, inside: bool) -> Grey:
    """Return a stroke of `width` samples along a shape's contour: inside it, with sharp corners, or centred on it."""
    contours, _ = cv2.findContours(raster, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    simplified = [cv2.approxPolyDP(contour, 0.8, closed=True) for contour in contours]
    thickness = max(1, round(width * (2 if inside else 1)))
    edge: Grey = cv2.polylines(np.zeros_like(raster), simplified, True, (255,), thickness)
    return edge & raster if inside else edge
