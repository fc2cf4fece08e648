"""Arrow rendering: filled, hollow, edged or shadowed, with or without anti-aliasing."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Grey, Pixels
from figpoint.results import ArrowKind, Box, Colour, Point
from training.synthesis.colours import Rgb, blend_colour, sample_edge_colour, sample_visible_colour
from training.synthesis.polygons import (
    build_disc,
    compute_padded_box,
    downsample_raster,
    rasterize_polygons,
    trace_edge,
)
from training.synthesis.randomness import Random, choose_weighted
from training.synthesis.shapes import ArrowShape


@dataclass(frozen=True)
class DrawnArrow:
    """A rendered arrow. `heads` holds each tip with its direction, and `alpha` covers `box`, from 0 to 255."""

    heads: list[tuple[Point, Point]]
    kind: ArrowKind
    colour: Colour
    head_size: float
    box: Box
    alpha: Grey


def draw_arrow(rng: Random, canvas: Pixels, tip: Point, direction: Point, shape: ArrowShape) -> DrawnArrow:
    """Draw `shape` on `canvas` in place, in a random style and a colour that contrasts with the background.

    Args:
        rng: The generator.
        canvas: (height, width, 3) uint8 RGB.
        tip: A point on the canvas.
        direction: A unit vector.
        shape: The arrow's geometry.
    """
    size = shape.head_size
    polygons = _transform_polygons(shape.polygons, tip, direction)
    canvas_box = (0, 0, canvas.shape[1], canvas.shape[0])
    box = geometry.intersect_boxes(compute_padded_box(polygons, 3 + int(size / 7)), canvas_box)
    supersampling = 1 if rng.random() < 0.1 and size > 9 else 4 if size < 16 else 3 if size < 30 else 2
    raster = rasterize_polygons(polygons, box, supersampling)
    alpha = fill_alpha = downsample_raster(raster, supersampling)
    under_head = resampling.crop_upright(
        canvas, geometry.build_upright_transform(tip, direction, size / 4, (6, 1)), (7, 3)
    )
    colour, rgb = sample_visible_colour(rng, under_head.reshape(-1, 3))
    if rng.random() < 0.16 and size > 9:
        _draw_adjacent_blob(rng, canvas, tip, direction, size, rgb)
    is_wide = shape.stroke_width >= 3.2 and size >= 10
    rendering = choose_weighted(
        rng, {"plain": 68, "edged": 26 if is_wide else 7, "hollow": 16 if is_wide else 0, "shadowed": 6}
    )
    if rendering == "shadowed":
        shadow = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.5, 1 + size / 14))
        x, y = np.rint(rng.uniform(-1, 1, 2) * (1 + size / 12)).astype(int)
        blend_colour(canvas, shadow, box[0] + x, box[1] + y, sample_edge_colour(rng, rgb), rng.uniform(0.4, 1))
    if rendering in ("edged", "hollow"):
        edge_width = rng.uniform(0.7, max(1.2, min(shape.stroke_width / 3.5, size / 9)))
        edge = trace_edge(raster, edge_width * supersampling, inside=is_wide and rng.random() < 0.6)
        alpha, edge = downsample_raster(raster | edge, supersampling), downsample_raster(edge, supersampling)
        if rendering == "hollow":
            blend_colour(canvas, edge, *box[:2], rgb)
        else:
            blend_colour(canvas, alpha, *box[:2], sample_edge_colour(rng, rgb))
            blend_colour(canvas, cv2.subtract(alpha, edge) if is_wide else fill_alpha, *box[:2], rgb)
    else:
        blend_colour(canvas, alpha, *box[:2], rgb, rng.uniform(0.7, 1) if rng.random() < 0.1 else 1)
    heads = [(tip, direction)]
    if shape.kind == ArrowKind.DOUBLE:
        tail = (tip[0] - direction[0] * shape.length, tip[1] - direction[1] * shape.length)
        heads.append((tail, (-direction[0], -direction[1])))
    return DrawnArrow(heads, shape.kind, colour, size, box, alpha)


def _draw_adjacent_blob(rng: Random, canvas: Pixels, tip: Point, direction: Point, head_size: float, rgb: Rgb) -> None:
    """Draw a blurred blob of nearly the arrow's colour that touches its head, like bone next to a white arrow."""
    radius, angle = head_size * rng.uniform(0.2, 0.9), rng.uniform(-1.3, 1.3)
    x, y = 0.9 * radius * math.cos(angle), math.sin(angle) * (radius + 0.3 * head_size)
    outline = build_disc(0, 0, radius) * rng.uniform(0.65, 1.2, (14, 1)) + (x - abs(angle) * 0.4 * head_size, y)
    polygons = _transform_polygons([outline], tip, direction)
    box = compute_padded_box(polygons, 4)
    alpha = cv2.GaussianBlur(rasterize_polygons(polygons, box, 1), (0, 0), rng.uniform(0.6, 1.5))
    blend_colour(canvas, alpha, *box[:2], rgb, rng.uniform(0.7, 1))


def _transform_polygons(polygons: list[Floats], tip: Point, direction: Point) -> list[Floats]:
    """Map `polygons` from an arrow's coordinates to the canvas."""
    to_canvas = geometry.build_upright_transform(tip, direction, 1, (0, 0))
    return [polygon @ to_canvas[:, :2].T + to_canvas[:, 2] for polygon in polygons]
