"""Hard negatives for markers: letters, calipers, Doppler windows, insets, frames, round anatomy and charts."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import Box, Point
from training.synthesis import fonts
from training.synthesis.colours import Rgb, blend_colour, sample_colour
from training.synthesis.distractors import draw_text, sample_text
from training.synthesis.markers import UNIT_SQUARE, draw_curve, sample_asterisk_polygons
from training.synthesis.polygons import (
    build_disc,
    build_segment,
    compute_padded_box,
    downsample_raster,
    rasterize_polygons,
    rotate_polygon,
)
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform

SIMILAR_GLYPHS = "OOO00oDQCGU@©®°8B##xxX++××%&§†‡±¤KkRLAHM≠"
STARRED_TEXTS = ("T2*", "T2*WI", "R2*", "*p<0.05", "p<0.01**", "5mm*1.5", "512*512", "*MPR", "SE*12", "FOV 24*24")


def draw_marker_distractor(rng: Random, canvas: Pixels, sample_image: Callable[[], Pixels]) -> tuple[Box, bool]:
    """Draw one shape that resembles a marker on the square `canvas`, in place.

    Args:
        rng: The generator.
        canvas: (side, side, 3) uint8 RGB.
        sample_image: Returns another image of the same size, for an inset.

    Returns:
        The box of the part that resembles a marker, and whether it resembles an asterisk rather than a circle or box.
    """
    x, y = rng.uniform(8, len(canvas) - 8, 2).tolist()
    if rng.random() < 0.1:
        return _draw_inset(rng, canvas, sample_image), False
    draw = choose_weighted(rng, _DISTRACTOR_WEIGHTS)
    box = draw(rng, canvas, (x, y))
    is_small = geometry.compute_longer_side(box) < 40
    return box, draw in (_draw_calipers, _draw_starred_text, _draw_chart) or (is_small and rng.random() < 0.5)


def _fill_polygons(canvas: Pixels, polygons: list[Floats], rgb: Rgb, blur: float = 0, opacity: float = 1) -> Box:
    """Draw anti-aliased `polygons` with a Gaussian `blur` in pixels, and return their bounding box."""
    box = compute_padded_box(polygons, 2 + 2 * blur)
    supersampling = 3 if geometry.compute_longer_side(box) < 90 else 1
    alpha = downsample_raster(rasterize_polygons(polygons, box, supersampling), supersampling)
    blend_colour(canvas, cv2.GaussianBlur(alpha, (0, 0), blur) if blur else alpha, *box[:2], rgb, opacity)
    return compute_padded_box(polygons, 0)


def _draw_centred_text(rng: Random, canvas: Pixels, centre: Point, text: str, size: float, rgb: Rgb) -> Box:
    alpha = fonts.render_text(text, fonts.sample_font(rng), round(size))
    left, top = round(centre[0] - alpha.shape[1] / 2), round(centre[1] - alpha.shape[0] / 2)
    blend_colour(canvas, alpha, left, top, rgb)
    return left, top, left + alpha.shape[1], top + alpha.shape[0]


def _draw_glyph(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a round or a cross-shaped character."""
    size = sample_log_uniform(rng, 8, 50)
    return _draw_centred_text(rng, canvas, centre, choose_item(rng, SIMILAR_GLYPHS), size, sample_colour(rng)[1])


def _draw_label(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw text without an asterisk, with or without a background."""
    left, top = round(centre[0]) - 8, round(centre[1]) - 6
    draw_text(rng, canvas, left, top, sample_text(rng).replace("*", "x"))
    return left, top, left + 12, top + 12


def _draw_starred_text(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a scanner's or a legend's text that contains an asterisk."""
    size = sample_log_uniform(rng, 10, 30)
    text = choose_item(rng, STARRED_TEXTS)
    left, top, right, _ = _draw_centred_text(rng, canvas, centre, text, size, sample_colour(rng)[1])
    x, radius = round(left + (right - left) * (text.index("*") + 0.6) / len(text)), round(size / 5)
    return x - radius, top, x + radius, top + 2 * radius


def _draw_framed_text(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a panel letter in a circle or a square, or a word in a frame."""
    size, is_letter = sample_log_uniform(rng, 10, 36), rng.random() < 0.65
    text = choose_item(rng, "ABCDabcdRLHFP1234") if is_letter else sample_text(rng).replace("*", "x") + " 12"
    half_size = np.array([1 if is_letter else 0.42 * len(text), rng.uniform(0.9, 1.1)]) * size * rng.uniform(0.6, 0.9)
    outline = (build_disc(0, 0, 1, 40) if is_letter and rng.random() < 0.5 else UNIT_SQUARE) * half_size + centre
    rgb = sample_colour(rng)[1]
    if rng.random() < 0.6:
        _fill_polygons(canvas, [outline], (0, 0, 0) if max(rgb) > 128 else (255, 255, 255))
    draw_curve(rng, canvas, np.vstack([outline, outline[:1]]), dashed_probability=0, max_width=2)
    _draw_centred_text(rng, canvas, centre, text, size, rgb)
    return compute_padded_box([outline], 0)


def _draw_calipers(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw one or two crosses, which a dotted line may join and a digit may label."""
    radius, rgb = sample_log_uniform(rng, 2.5, 11), sample_colour(rng)[1]
    end = np.add(centre, rotate_polygon(np.array([sample_log_uniform(rng, 15, 160), 0]), rng.uniform(0, math.tau)))
    has_line = rng.random() < 0.6
    spoke_ends = build_disc(0, 0, radius, 8 if has_line and rng.random() < 0.12 else 4)
    spoke_ends = rotate_polygon(spoke_ends, choose_item(rng, (0, 0, math.pi / 4)))
    width, gap = rng.uniform(0.7, max(1, radius / 3)), choose_item(rng, (0, 0, 0.4))
    cross = [build_segment(gap * x, gap * y, x, y, width) for x, y in spoke_ends]
    _fill_polygons(canvas, [polygon + end for polygon in cross], rgb)
    if has_line:
        dots = np.linspace(centre, end, max(2, int(math.dist(centre, end) / rng.uniform(3, 9))))
        _fill_polygons(canvas, [UNIT_SQUARE * 0.4 + dot for dot in dots], rgb)
    if rng.random() < 0.3:
        position = (centre[0] + 1.5 * radius, centre[1] - radius)
        _draw_centred_text(rng, canvas, position, choose_item(rng, "12AB"), 6 + radius, rgb)
    return _fill_polygons(canvas, [polygon + centre for polygon in cross], rgb)


def _draw_doppler_window(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a rectangle, a parallelogram or an annular sector, with red and blue flow in it."""
    half_size = np.array([sample_log_uniform(rng, 35, 130), sample_log_uniform(rng, 30, 100)])
    shape = choose_weighted(rng, {"rectangle": 3, "parallelogram": 3, "sector": 5})
    if shape == "sector":
        radius = half_size[1] * rng.uniform(1.2, 4)
        angles = np.linspace(-1, 1, 16) * min(0.7, half_size[0] / radius)
        arc = np.column_stack([np.sin(angles), np.cos(angles)])
        outline = np.vstack([arc * (radius + half_size[1]), arc[::-1] * (radius - half_size[1])]) - (0, radius)
    else:
        shear = rng.choice([-1, 1]) * rng.uniform(0.2, 0.45) if shape == "parallelogram" else 0
        outline = UNIT_SQUARE * half_size @ np.array([[1, 0], [shear, 1]])
    for _ in range(rng.integers(3 if shape == "rectangle" else 0, 9)):
        blob = build_disc(0, 0, 1) * rng.uniform(0.5, 1.3, (14, 1)) * half_size * rng.uniform(0.04, 0.35, 2)
        blob = rotate_polygon(blob, rng.uniform(-1, 1)) + centre + half_size * rng.uniform(-0.6, 0.6, 2)
        rgb = choose_item(rng, ((200, 20, 10), (240, 110, 10), (20, 50, 200), (20, 120, 230)))
        _fill_polygons(canvas, [blob], rgb, blur=0.8)
        core = (blob + blob.mean(axis=0)) / 2
        _fill_polygons(canvas, [core], (250, 220, 60) if rgb[0] > 100 else (90, 220, 250), 2, rng.uniform(0, 0.9))
    draw_curve(rng, canvas, np.vstack([outline, outline[:1]]) + centre, dashed_probability=0.1, max_width=2)
    return compute_padded_box([outline + centre], 0)


def _draw_inset(rng: Random, canvas: Pixels, sample_image: Callable[[], Pixels]) -> Box:
    """Paste a magnified part of `canvas`, or another image, usually in a frame."""
    side = len(canvas)
    width = int(sample_log_uniform(rng, 45, 0.7 * side))
    height = int(width * rng.uniform(0.65, 1.35))
    left, top = (choose_item(rng, (2, side - size - 2, int(rng.integers(side - size)))) for size in (width, height))
    source = canvas if rng.random() < 0.4 else sample_image()
    source_side = int(min(width, height) / rng.uniform(1.5, 3)) if source is canvas else side
    x, y = rng.integers(side - source_side + 1, size=2)
    canvas[top : top + height, left : left + width] = cv2.resize(
        source[y : y + source_side, x : x + source_side], (width, height)
    )
    if rng.random() < 0.85:
        corners = (UNIT_SQUARE + 1) * (width / 2, height / 2) + (left - 0.5, top - 0.5)
        draw_curve(rng, canvas, np.vstack([corners, corners[:1]]), dashed_probability=0.03)
    return left, top, left + width, top + height


def _draw_filled_shape(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a filled rectangle, disc, diamond or triangle, such as a redaction or a colour bar."""
    radius = sample_log_uniform(rng, 2.5, 45)
    outline = choose_item(rng, (UNIT_SQUARE, UNIT_SQUARE, *(build_disc(0, 0, 1, count) for count in (3, 4, 30, 30))))
    outline = outline * radius * (1, math.exp(rng.normal(0, 0.6)) if rng.random() < 0.4 else 1) + centre
    box = _fill_polygons(canvas, [outline], sample_colour(rng)[1])
    if rng.random() < 0.3:
        draw_curve(rng, canvas, np.vstack([outline, outline[:1]]), dashed_probability=0, max_width=2)
    return box


def _draw_ring(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a blurred, translucent ring of uneven width, like a vessel wall, a cortex or a membrane."""
    radius = sample_log_uniform(rng, 6, 70)
    angles = np.linspace(0, math.tau, 40)[:, None]
    circle = np.hstack([np.cos(angles), np.sin(angles) * rng.uniform(0.7, 1.3)]) * radius
    width = rng.uniform(0.1, 0.3) * (1 + 0.8 * np.cos(rng.integers(1, 5) * angles + rng.uniform(0, math.tau)))
    ring = np.vstack([circle, (circle * (1 - width))[::-1]]) + centre
    level, blur = choose_item(rng, (0, 255, 255)), rng.uniform(1.2, 2 + radius / 20)
    _fill_polygons(canvas, [circle + centre], (int(rng.integers(200)),) * 3, blur, rng.uniform(0.3, 0.9))
    return _fill_polygons(canvas, [ring], (level, level, level), blur, rng.uniform(0.3, 0.85))


def _draw_open_curve(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw an arc, a bracket, a corner, a triangle or crossing lines."""
    size = sample_log_uniform(rng, 10, 130) * np.exp(rng.normal(0, 0.2, 2))
    match choose_weighted(rng, {"arc": 4, "bracket": 3, "triangle": 1, "crossing": 2}):
        case "arc":
            polyline = build_disc(0, 0, 1, 60)[: rng.integers(14, 38)]
        case "bracket":
            polyline = UNIT_SQUARE * (1, rng.uniform(0.1, 1))
            polyline = polyline[: rng.integers(3, 5)]
        case "triangle":
            polyline = build_disc(0, 0, 1, 3)[[0, 1, 2, 0]]
        case _:
            polyline = np.array([(-1.0, 0), (1, 0), (0, 0), (0, 1), (0, -1)])
    angle = rng.integers(4) * math.pi / 2 if rng.random() < 0.5 else rng.uniform(0, math.tau)
    polyline = rotate_polygon(polyline * size, angle) + centre
    draw_curve(rng, canvas, polyline, max_width=4)
    return compute_padded_box([polyline], 3)


def _draw_chart(rng: Random, canvas: Pixels, centre: Point) -> Box:
    """Draw a white bar chart with significance stars over an error bar or a bracket."""
    unit, black = rng.uniform(4, 9), (0, 0, 0)
    _fill_polygons(canvas, [(UNIT_SQUARE * (9, 8) + (0, 3)) * unit + centre], (255, 255, 255))
    lines: list[tuple[float, float, float, float]] = [(-8, -3, -8, 10), (-8, 10, 8, 10)]
    for x in (-5, 0, 5):
        top = rng.uniform(3, 7) if x else rng.uniform(2.2, 3.5)
        bar = (UNIT_SQUARE * (1.7, (10 - top) / 2) + (x, (10 + top) / 2)) * unit + centre
        _fill_polygons(canvas, [bar], sample_colour(rng)[1])
        lines += [(x, top, x, top - 1), (x - 0.8, top - 1, x + 0.8, top - 1), (x - 1.7, top, x + 1.7, top)]
    if rng.random() < 0.5:
        lines += [(-5, 1, 5, 1), (-5, 1, -5, 1.6), (5, 1, 5, 1.6)]
    _fill_polygons(canvas, [build_segment(*line, 0.6 / unit) * unit + centre for line in lines], black)
    star = [polygon * unit * 0.7 + centre for polygon in sample_asterisk_polygons(rng)]
    for offset in (-1.6, 1.6)[: rng.integers(3)]:
        _fill_polygons(canvas, [polygon + np.array([offset * unit, 0]) for polygon in star], black)
    return _fill_polygons(canvas, star, black)


_DISTRACTOR_WEIGHTS: dict[Callable[[Random, Pixels, Point], Box], float] = {
    _draw_glyph: 18,
    _draw_label: 14,
    _draw_starred_text: 5,
    _draw_framed_text: 8,
    _draw_calipers: 18,
    _draw_doppler_window: 7,
    _draw_filled_shape: 9,
    _draw_ring: 6,
    _draw_open_curve: 12,
    _draw_chart: 2,
}
