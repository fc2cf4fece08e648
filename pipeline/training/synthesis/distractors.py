"""What authors and scanners draw besides arrows: text, symbols, calipers, scale bars, lines, frames and traces."""

import math
import string
from collections.abc import Callable, Mapping

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Pixels
from training.synthesis import fonts
from training.synthesis.colours import blend_colour, sample_colour
from training.synthesis.polygons import build_disc, build_segment, build_star, build_stroke, rotate_polygon
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform

DISTRACTOR_WEIGHTS = {"text": 40, "symbol": 22, "line": 18, "outline": 12, "gutter": 4, "trace": 4}
WORDS = (
    *("LA", "RA", "LV", "RV", "Ao", "IVC", "PA", "AP", "LAT"),
    *("(A)", "(a)", "A)", "50 µm", "1 cm", "kV", "DAPI", "Y1"),
)
POINTED_GLYPHS = "AAAAVVYKLMNWXZ47147kvyxtfr*+#†×"


def sample_text(rng: Random) -> str:
    """Return a glyph with arrow-like corners, a common label, or random characters."""
    category = choose_weighted(rng, {"glyph": 5, "word": 2, "characters": 3})
    if category == "characters":
        alphabet = choose_item(rng, (string.ascii_uppercase, string.ascii_letters, string.digits + ".:/-% "))
        prefix = "".join(choose_item(rng, alphabet) for _ in range(rng.integers(1, 9)))
        return prefix + choose_item(rng, string.ascii_letters)
    return choose_item(rng, POINTED_GLYPHS if category == "glyph" else WORDS)


def draw_text(rng: Random, canvas: Pixels, left: int, top: int, text: str | None = None) -> None:
    """Draw `text`, or random text, on `canvas` in place, in a random font, size and colour."""
    text = text or sample_text(rng)
    size = int(sample_log_uniform(rng, 8, 56 if len(text) == 1 else 26))
    alpha = fonts.render_text(text, fonts.sample_font(rng), size)
    if rng.random() < 0.1:
        alpha = np.ascontiguousarray(np.rot90(alpha))
    rgb = sample_colour(rng)[1]
    if rng.random() < 0.2:
        background = np.pad(alpha, 3)
        background = cv2.dilate(background, np.ones((3, 3), np.uint8)) if rng.random() < 0.5 else background | 255
        blend_colour(canvas, background, left - 3, top - 3, (0, 0, 0) if max(rgb) > 128 else (255, 255, 255))
    blend_colour(canvas, alpha, left, top, rgb)


def draw_distractor(rng: Random, canvas: Pixels, weights: Mapping[str, float] = DISTRACTOR_WEIGHTS) -> None:
    """Draw one distractor at a random position on `canvas`, in place. `weights` has keys of `DISTRACTOR_WEIGHTS`."""
    x, y = rng.uniform(0, canvas.shape[1]), rng.uniform(0, canvas.shape[0])
    category = choose_weighted(rng, weights)
    if category == "text":
        draw_text(rng, canvas, int(x) - 10, int(y) - 10)
        return
    polygons = _POLYGON_SAMPLERS[category](rng)
    is_axis_aligned = category in ("gutter", "trace") or rng.random() < 0.5
    angle = rng.integers(4) * math.pi / 2 if is_axis_aligned else rng.uniform(0, math.tau)
    raster = np.zeros((canvas.shape[0] * 2, canvas.shape[1] * 2), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(
            raster, [np.rint((rotate_polygon(polygon, angle) + np.array([x, y])) * 2).astype(np.int32)], (255,)
        )
    alpha = cv2.resize(raster, canvas.shape[1::-1], interpolation=cv2.INTER_AREA)
    left, top, width, height = cv2.boundingRect(alpha)
    blend_colour(canvas, alpha[top : top + height, left : left + width], left, top, sample_colour(rng)[1])


def _sample_symbol(rng: Random) -> list[Floats]:
    """Return a star, an asterisk, a caliper cross, a dot or a diamond."""
    radius = sample_log_uniform(rng, 3, 20)
    match choose_weighted(rng, {"star": 3, "spokes": 4, "dot": 1, "diamond": 1}):
        case "star":
            return [build_star(choose_item(rng, (4, 5, 5, 5, 6, 8)), radius, radius * rng.uniform(0.3, 0.55))]
        case "spokes":
            spoke_count, width = choose_item(rng, (4, 4, 5, 6, 8)), radius * rng.uniform(0.08, 0.35)
            return [build_segment(0, 0, x, y, width) for x, y in build_disc(0, 0, radius, spoke_count)]
        case "dot":
            return [build_disc(0, 0, radius / 2)]
    return [np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]) * radius * (0.7, rng.uniform(0.5, 0.7))]


def _sample_line(rng: Random) -> list[Floats]:
    """Return a leader line, a scale bar, a ruler, a distance measurement or an angle."""
    length, width, tick = sample_log_uniform(rng, 14, 200), sample_log_uniform(rng, 0.4, 4), rng.uniform(2.5, 8)
    period = rng.uniform(3, 6) * max(1, width) if rng.random() < 0.3 else length
    dash_length = period * (1 if period == length else 0.55)
    polygons = [build_segment(x, 0, x + dash_length, 0, width) for x in np.arange(0, length, period)]
    ending = choose_weighted(rng, {"plain": 4, "bars": 2, "crosses": 2, "dot": 1, "ruler": 1, "angle": 2, "bracket": 1})
    match ending:
        case "bars" | "bracket" | "ruler":
            positions = np.linspace(0, length, rng.integers(4, 12) if ending == "ruler" else 2)
            polygons += [build_segment(x, -tick if ending == "bars" else 0, x, tick, width) for x in positions]
        case "crosses":
            rotation = rng.uniform(0, math.pi / 2)
            arms = [(tick * math.cos(angle), tick * math.sin(angle)) for angle in (rotation, rotation + math.pi / 2)]
            arm_width = max(0.6, width / 2)
            polygons += [build_segment(x - dx, -dy, x + dx, dy, arm_width) for x in (0, length) for dx, dy in arms]
        case "dot":
            polygons.append(build_disc(0, 0, width + tick / 3))
        case "angle":
            angle, arm_length, start = rng.uniform(0.15, 2.2), rng.uniform(60, 200), choose_item(rng, (0, -0.3))
            arms = [(arm_length * math.cos(angle), arm_length * math.sin(angle)), (arm_length, 0)]
            polygons += [build_segment(x * start, y * start, x, y, width) for x, y in arms]
    return polygons


def _sample_outline(rng: Random) -> list[Floats]:
    """Return a rectangular frame, or a solid or dashed ellipse."""
    x, y, width = sample_log_uniform(rng, 8, 80), sample_log_uniform(rng, 8, 80), sample_log_uniform(rng, 0.5, 3)
    if rng.random() < 0.5:
        sides = ((0, 0, x, 0), (x, 0, x, y), (x, y, 0, y), (0, y, 0, 0))
        return [build_segment(x0, y0, x1, y1, width) for x0, y0, x1, y1 in sides]
    angles = np.linspace(0, math.tau, 49)
    polyline = np.column_stack([x * np.cos(angles), (x + y) / 2 * np.sin(angles)])
    if rng.random() < 0.4:
        return [build_stroke(polyline[index : index + 2], width) for index in range(0, 48, 2)]
    return [build_stroke(polyline, width)]


def _sample_gutter(rng: Random) -> list[Floats]:
    """Return the gap between two panels, or the background of a label."""
    return [build_segment(choose_item(rng, (-300, 0)), 0, 300, 0, sample_log_uniform(rng, 2, 50))]


def _sample_trace(rng: Random) -> list[Floats]:
    """Return an ECG trace."""
    xs = np.cumsum(rng.uniform(2, 6, 50)) - 100
    ys = rng.normal(0, 0.8, 50) + (rng.random(50) < 0.15) * rng.normal(0, 16, 50)
    width = rng.uniform(0.5, 1.8)
    return [build_segment(xs[index], ys[index], xs[index + 1], ys[index + 1], width) for index in range(49)]


_POLYGON_SAMPLERS: dict[str, Callable[[Random], list[Floats]]] = {
    "symbol": _sample_symbol,
    "line": _sample_line,
    "outline": _sample_outline,
    "gutter": _sample_gutter,
    "trace": _sample_trace,
}
