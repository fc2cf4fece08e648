"""Marker rendering: asterisks and stars; circles, ellipses and free-hand loops; boxes."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Grey, Pixels
from figpoint.results import Box, Colour, MarkerKind, Point
from training.synthesis import fonts
from training.synthesis.colours import Rgb, blend_colour, sample_edge_colour, sample_visible_colour
from training.synthesis.polygons import (
    SUBPIXEL_BITS,
    build_disc,
    build_star,
    compute_padded_box,
    downsample_raster,
    mirror_polygon,
    rasterize_polygons,
    rotate_polygon,
    to_fixed_point,
    trace_edge,
)
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform

DINGBATS = "∗✱✲✳✶✷✸✹✺✻✼✽❃❉❊❋★✭✮✯⁎"  # all are in DejaVu Sans
GLYPH_EM = 200  # pixels at which a glyph is traced
CURVE_POINT_COUNT = 96
UNIT_SQUARE = np.array([(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)])


@dataclass(frozen=True)
class DrawnMarker:
    """A rendered marker. `polygons` cover an asterisk's pixels, or the area that a circle or box encloses."""

    kind: MarkerKind
    colour: Colour
    polygons: list[Floats]

    @property
    def extent(self) -> Floats:
        """The centre's x and y, the width and the height, in pixels."""
        points = np.vstack(self.polygons)
        return np.concatenate([(points.max(axis=0) + points.min(axis=0)) / 2, np.ptp(points, axis=0)])


def draw_asterisk(rng: Random, canvas: Pixels, centre: Point, diameter: float) -> DrawnMarker:
    """Draw an asterisk or a star of `diameter` pixels on `canvas` in place, in a colour that is visible there."""
    is_star = rng.random() < 0.33
    polygons = [_sample_star(rng)] if is_star else sample_asterisk_polygons(rng)
    angle = rng.uniform(0, math.tau) if rng.random() < 0.1 else 0.0
    stretch = np.exp(np.array([1, -1]) * rng.normal(0, 0.11 if is_star else 0.025))
    polygons = [rotate_polygon(polygon, angle) * stretch * diameter / 2 + centre for polygon in polygons]
    box, supersampling = compute_padded_box(polygons, 3 + diameter / 10), 5 if diameter < 16 else 3
    raster = rasterize_polygons(polygons, box, supersampling)
    colour, rgb = sample_visible_colour(rng, _read_pixels(canvas, build_disc(*centre, diameter / 3)))
    rendering = choose_weighted(
        rng,
        {
            "plain": 60,
            "edged": (45 if is_star else 7) * (diameter > 9),
            "hollow": 14 * (is_star and diameter > 13),
            "shadowed": 5,
        },
    )
    edge_width = rng.uniform(0.6, max(1.0, diameter / 13)) * supersampling
    if rendering == "hollow":
        raster = trace_edge(raster, edge_width, inside=False)
    alpha = downsample_raster(raster, supersampling)
    if rendering == "edged":
        edge = trace_edge(raster, edge_width * (1 if is_star else 2), inside=False)
        blend_colour(canvas, downsample_raster(raster | edge, supersampling), *box[:2], sample_edge_colour(rng, rgb))
        alpha = downsample_raster(raster & ~edge, supersampling) if is_star and diameter > 14 else alpha
    if rendering == "shadowed":
        _draw_shadow(rng, canvas, alpha, box, rgb)
    if rng.random() < 0.06 and diameter > 9:
        alpha = (alpha > 100) * np.uint8(255)  # no anti-aliasing
    blend_colour(canvas, alpha, *box[:2], rgb)
    return DrawnMarker(MarkerKind.ASTERISK, colour, polygons)


def sample_asterisk_polygons(rng: Random) -> list[Floats]:
    """Return an asterisk of radius 1 around the origin: a font's glyph, a dingbat, or 5, 6 or 8 generated spokes."""
    match choose_weighted(rng, {"glyph": 42, "dingbat": 13, "spokes": 45}):
        case "glyph":
            return _trace_glyph("*", fonts.sample_font(rng))
        case "dingbat" if paths := [path for path in fonts.list_font_files() if path.stem == "DejaVuSans"]:
            return _trace_glyph(choose_item(rng, DINGBATS), paths[0])
    spoke_count = choose_item(rng, (5, 5, 5, 6, 6, 6, 6, 8))
    half_width = rng.uniform(0.07, 0.25) * min(1, 5.5 / spoke_count)
    if rng.random() < 0.45:  # teardrops, as in serif fonts
        profile = [(0, 0.3), (0.3, 0.35), (0.7, 1.15), (0.88, 1.05), (1, 0.35)]
    else:
        profile = [(0, rng.uniform(0.4, 1)), (1, 1)]
    spoke = mirror_polygon(np.array(profile) * (1, half_width))
    rotation = choose_item(rng, (-math.pi / 2, -math.pi / 2, -math.pi / 2, math.pi / 2, 0))
    return [rotate_polygon(spoke, rotation + index * math.tau / spoke_count) for index in range(spoke_count)]


def _sample_star(rng: Random) -> Floats:
    point_count = choose_weighted(rng, {4: 10, 5: 66, 6: 8, 7: 4, 8: 5, 10: 3, 12: 4})
    inner_radius = rng.uniform(0.22, 0.38) if point_count == 4 else rng.uniform(0.33, 0.5 if point_count == 5 else 0.62)
    return build_star(point_count, 1, 0.382 if point_count == 5 and rng.random() < 0.6 else inner_radius)


@cache
def _trace_glyph(character: str, font_path: Path) -> list[Floats]:
    """Return the outer contours of a glyph, centred on the origin and scaled to a radius of 1."""
    mask = (fonts.render_text(character, font_path, GLYPH_EM) > 127).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    left, top, width, height = cv2.boundingRect(mask)
    return [(contour[:, 0] - (left + width / 2, top + height / 2)) * 2 / max(width, height) for contour in contours]


def draw_circle(rng: Random, canvas: Pixels, centre: Point, size: tuple[float, float]) -> DrawnMarker:
    """Draw an ellipse or a free-hand loop of about (width, height) `size` on `canvas`, in place."""
    is_free_hand = rng.random() < 0.25 and min(size) > 20
    turns = rng.uniform(0.95, 1.12) if is_free_hand and rng.random() < 0.5 else 1.0
    angles = np.linspace(0, math.tau * turns, CURVE_POINT_COUNT) + rng.uniform(0, math.tau)
    radii = np.ones(CURVE_POINT_COUNT)
    if is_free_hand:
        amplitude = rng.uniform(0.05, 0.3)
        for frequency in range(2, 9):
            radii += rng.normal(0, amplitude) / frequency**1.3 * np.cos(frequency * angles + rng.uniform(0, math.tau))
        radii += np.linspace(-1, 1, CURVE_POINT_COUNT) * rng.normal(0, 0.04) * (turns != 1)
    curve = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]) * size / 2
    curve = rotate_polygon(curve, rng.uniform(-0.9, 0.9) if rng.random() < 0.3 else 0) + centre
    return DrawnMarker(MarkerKind.CIRCLE, draw_curve(rng, canvas, curve), [curve])


def draw_box(rng: Random, canvas: Pixels, centre: Point, size: tuple[float, float]) -> DrawnMarker:
    """Draw a rectangle of (width, height) `size` on `canvas` in place. Some are rotated or have round corners."""
    corners = UNIT_SQUARE * size / 2
    if rng.random() < 0.1:
        radius = min(size) * rng.uniform(0.08, 0.2)
        arcs = np.roll(build_disc(0, 0, radius, 24), 12, axis=0).reshape(4, 6, 2)
        corners = ((corners - UNIT_SQUARE * radius)[:, None] + arcs).reshape(-1, 2)
    corners = rotate_polygon(corners, rng.uniform(-0.8, 0.8) if rng.random() < 0.1 else 0) + centre
    return DrawnMarker(MarkerKind.BOX, draw_curve(rng, canvas, np.vstack([corners, corners[:1]])), [corners])


def draw_curve(
    rng: Random, canvas: Pixels, polyline: Floats, *, dashed_probability: float = 0.25, max_width: float = 7
) -> Colour:
    """Draw `polyline` on `canvas` in place as a solid, dashed or dotted stroke, and return its colour."""
    extent = float(np.ptp(polyline, axis=0).max())
    width = sample_log_uniform(rng, 0.6, min(max_width, 1.3 + extent / 25))
    supersampling = 4 if extent < 70 else 2
    distances = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(polyline, axis=0), axis=1))])

    def interpolate_points(positions: Floats) -> Floats:
        return np.stack([np.interp(positions, distances, axis) for axis in polyline.T], axis=-1)

    strokes = polyline[None]
    if rng.random() < dashed_probability:
        period = min(max(3.5, width * rng.uniform(2, 8)), distances[-1] / 9)
        dash_length = max(0.3, period * rng.uniform(0.35, 0.8) - width)  # the round caps add `width`
        strokes = interpolate_points(np.arange(0, distances[-1], period)[:, None] + np.linspace(0, dash_length, 4))
    box = compute_padded_box([polyline], width + 3)
    raster = rasterize_polygons([], box, supersampling)
    thickness = max(1, round(width * supersampling) - 1)  # OpenCV draws thick lines one sample wider
    cv2.polylines(raster, list(to_fixed_point(strokes, box, supersampling)), False, (255,), thickness, 8, SUBPIXEL_BITS)
    alpha = downsample_raster(raster, supersampling)
    colour, rgb = sample_visible_colour(
        rng, _read_pixels(canvas, interpolate_points(np.linspace(0, distances[-1], 24)))
    )
    if rng.random() < 0.08:
        _draw_shadow(rng, canvas, alpha, box, rgb)
    blend_colour(canvas, alpha, *box[:2], rgb, rng.uniform(0.7, 1) if rng.random() < 0.1 else 1)
    return colour


def _draw_shadow(rng: Random, canvas: Pixels, alpha: Grey, box: Box, rgb: Rgb) -> None:
    x, y = rng.integers(0, 3, 2).tolist()
    shadow = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.5, 1.5))
    blend_colour(canvas, shadow, box[0] + x, box[1] + y, sample_edge_colour(rng, rgb), rng.uniform(0.5, 1))


def _read_pixels(canvas: Pixels, points: Floats) -> Pixels:
    """Return the (point_count, 3) colours at `points`, which are clipped to the canvas."""
    xs, ys = np.rint(points).astype(int).clip(0, (canvas.shape[1] - 1, canvas.shape[0] - 1)).T
    return canvas[ys, xs]
