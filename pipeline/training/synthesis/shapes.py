"""Arrow shapes as polygons. The tip is at the origin, and the arrow points along +x."""

import math
from dataclasses import dataclass, replace

import numpy as np

from figpoint.imaging.arrays import Floats
from figpoint.results import ArrowKind
from training.synthesis.polygons import build_disc, build_stroke, mirror_polygon
from training.synthesis.randomness import Random, choose_weighted, sample_log_uniform

KIND_WEIGHTS = {ArrowKind.ARROW: 66, ArrowKind.ARROWHEAD: 26, ArrowKind.CURVED: 4, ArrowKind.DOUBLE: 4}
MIN_STROKE_WIDTH = 0.7  # pixels
# The intervals of a head's length divided by its width.
ARROW_ASPECTS = {"solid": (0.7, 2.1), "swept": (0.8, 1.9), "open": (0.5, 1.4), "block": (0.42, 1.0)}
ARROWHEAD_ASPECTS = {
    "long": (0.97, 2.2),
    "needle": (2.0, 4.0),
    "equilateral": (0.76, 1.0),
    "flat": (0.5, 0.72),
    "swept": (0.8, 1.9),
}


@dataclass(frozen=True)
class ArrowShape:
    """An arrow's geometry, in pixels.

    Attributes:
        polygons: Its parts.
        kind: Its kind.
        head_size: The larger of the head's length and width.
        length: From the tip to the tail.
        stroke_width: The width of the thinnest part.
        is_equilateral: Whether it is a triangle with nearly equal sides, which has a direction only if axis-aligned.
    """

    polygons: list[Floats]
    kind: ArrowKind
    head_size: float
    length: float
    stroke_width: float
    is_equilateral: bool = False


def sample_shape(rng: Random, head_size: float, kind: ArrowKind | None = None) -> ArrowShape:
    """Return a random arrow whose head measures `head_size` pixels, of `kind` or of a random kind."""
    kind = kind or choose_weighted(rng, KIND_WEIGHTS)
    shape = _sample_arrowhead(rng, head_size) if kind == ArrowKind.ARROWHEAD else _sample_arrow(rng, head_size, kind)
    shear = rng.normal(0, 0.15) if rng.random() < 0.2 else 0.0  # as in a figure that was scaled along one axis
    return replace(shape, polygons=[polygon @ np.array([[1, 0], [shear, 1]]) for polygon in shape.polygons])


def _sample_arrow(rng: Random, head_size: float, kind: ArrowKind) -> ArrowShape:
    design = choose_weighted(rng, {"solid": 34, "swept": 16, "open": 24, "block": 26})
    aspect = sample_log_uniform(rng, *ARROW_ASPECTS[design])
    if design == "block" and rng.random() < 0.5:
        aspect = 0.5  # the default block arrow of office suites
    elif design in ("solid", "swept") and rng.random() < 0.08:
        aspect = rng.uniform(2, 3.5)
    head_length, head_width = _compute_head_dimensions(head_size, aspect)
    if design == "block":
        stroke_width = head_width * (0.5 if aspect == 0.5 else rng.uniform(0.3, 0.72))
        length = head_length + head_size * sample_log_uniform(rng, 0.25, 4)
    else:
        stroke_fraction = sample_log_uniform(rng, 0.06, 0.27 if design == "open" else 0.55)
        stroke_width = max(MIN_STROKE_WIDTH, head_width * stroke_fraction)
        length = head_length + head_size * sample_log_uniform(rng, 0.4, 5 if rng.random() < 0.75 else 16)
    if design == "open":
        polygons = _sample_open_head(rng, head_length, head_width, stroke_width)
        shaft_offset = min(head_length * 0.6, stroke_width * head_length / head_width + 0.3)
    else:
        notch = rng.uniform(0.12, 0.42) if design == "swept" else 0.0
        polygons = [_sample_solid_head(rng, head_length, head_width, notch)]
        shaft_offset = head_length * (1 - notch) * 0.85
    if kind == ArrowKind.DOUBLE:
        length = max(length, 2 * head_length + head_size * rng.uniform(0.3, 2))
        polygons += [polygon * (-1, 1) - (length, 0) for polygon in polygons]
    if kind == ArrowKind.CURVED:
        length = head_length + head_size * rng.uniform(1.3, 4)
    shaft_length = (length - shaft_offset if kind == ArrowKind.DOUBLE else length) - shaft_offset
    shaft = _sample_shaft(rng, kind, shaft_offset, shaft_length, stroke_width, head_length)
    return ArrowShape(polygons + shaft, kind, head_size, length, stroke_width)


def _compute_head_dimensions(head_size: float, aspect: float) -> tuple[float, float]:
    """Return the length and the width of a head."""
    return (head_size, head_size / aspect) if aspect > 1 else (head_size * aspect, head_size)


def _sample_arrowhead(rng: Random, head_size: float) -> ArrowShape:
    """Return a head with no shaft."""
    design = choose_weighted(
        rng, {"long": 44, "needle": 10, "equilateral": 12, "flat": 3, "swept": 33, "open": 8, "chevron": 5}
    )
    if design == "open":
        length, width = _compute_head_dimensions(head_size, rng.uniform(0.65, 1.5))
        stroke_width = max(1.0, width * rng.uniform(0.1, 0.25))
        polygons = _sample_open_head(rng, length, width, stroke_width)
    elif design == "chevron":
        length, width = _compute_head_dimensions(head_size, rng.uniform(0.7, 1.3))
        depth = length * rng.uniform(0.35, 0.55)
        polygons = [mirror_polygon(np.array([(0, 0), (depth - length, width / 2), (-length, width / 2), (-depth, 0)]))]
        stroke_width = depth / 2
    else:
        length, width = _compute_head_dimensions(head_size, sample_log_uniform(rng, *ARROWHEAD_ASPECTS[design]))
        notch = rng.uniform(0.1, 0.42) if design == "swept" or (design == "needle" and rng.random() < 0.5) else 0.0
        polygons, stroke_width = [_sample_solid_head(rng, length, width, notch)], width / 2
    return ArrowShape(polygons, ArrowKind.ARROWHEAD, head_size, length, stroke_width, design == "equilateral")


def _sample_solid_head(rng: Random, length: float, width: float, notch: float) -> Floats:
    """Return a triangle whose base is indented by the fraction `notch` of `length`. Some have concave sides."""
    fractions = np.linspace(0, 1, 6)
    exponent = rng.uniform(1.1, 1.55) if rng.random() < 0.22 else 1.0
    side = np.column_stack([-length * fractions, width / 2 * fractions**exponent])
    return mirror_polygon(np.vstack([side, [(-length * (1 - notch), 0)]]))


def _sample_open_head(rng: Random, length: float, width: float, stroke_width: float) -> list[Floats]:
    """Return two strokes in a V, with a mitred or a round join."""
    stroke_width *= rng.uniform(0.8, 1.15)
    if rng.random() < 0.6:
        depth = min(stroke_width / math.sin(math.atan2(width / 2, length)), length * 0.65)
        outer = (-length + stroke_width * 0.25, width / 2)
        inner = (-length - stroke_width * 0.25, max(width / 2 - stroke_width, width / 5))
        return [mirror_polygon(np.array([(0, 0), outer, inner, (-depth, 0)]))]
    radius = stroke_width / 2
    ends = [(radius - length, sign * (width / 2 - radius)) for sign in (1, -1)]
    strokes = [build_stroke(np.array([(-radius, 0), end]), stroke_width) for end in ends]
    return [*strokes, *(build_disc(x, y, radius) for x, y in [(-radius, 0), *ends])]


def _sample_shaft(
    rng: Random, kind: ArrowKind, offset: float, length: float, width: float, head_length: float
) -> list[Floats]:
    """Return a straight or curved shaft from `offset` behind the tip: one polygon, or one for each dash."""
    is_curved = kind == ArrowKind.CURVED
    fractions = np.linspace(0, 1, 24 if is_curved else 2)
    total_angle = rng.choice([-1, 1]) * rng.uniform(0.9, 2.8) if is_curved else 0.0
    angles = total_angle * np.clip(fractions - 0.4 * head_length / length, 0, 1)[1:]
    steps = np.column_stack([-np.cos(angles), np.sin(angles)]) * length / len(angles)
    polyline = np.vstack([(0, 0), np.cumsum(steps, axis=0)]) - (offset, 0)
    design = choose_weighted(rng, {"plain": 82, "tapered": 30 if is_curved else 5, "dashed": 8, "notched": 3})
    if design == "tapered" and kind != ArrowKind.DOUBLE:
        return [build_stroke(polyline, width * (1 + fractions * rng.uniform(-0.9, 0.8)))]
    if design == "dashed" and length > 5 * width:
        period = max(3.0, width * rng.uniform(2, 6))
        starts = np.arange(0, length - 0.5, period)
        ends = np.minimum(starts + period * rng.uniform(0.45, 0.75), length)
        return [
            build_stroke(np.column_stack([np.interp(dash, fractions, axis) for axis in polyline.T]), width)
            for dash in np.column_stack([starts, ends]) / length
        ]
    if design == "notched" and kind == ArrowKind.ARROW:
        tail = -offset - length
        return [mirror_polygon(np.array([(-offset, width / 2), (tail, width / 2), (tail + width / 2, 0)]))]
    return [build_stroke(polyline, width)]
