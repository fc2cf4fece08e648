"""Synthetic lines, vessels and clusters of foci, blended into real images."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from figpoint.imaging.arrays import Floats, Mask
from training.regions.lesions import compute_soft_step, sample_colour, sample_smooth_noise
from training.synthesis.randomness import sample_log_uniform

# Fractions of the image's longer side, from the outlines of arrows/train.
STRETCH_LENGTH = 0.12  # the part of a long structure that an arrow means
LINE_LABEL_WIDTHS = (0.009, 0.017)
CURVE_POINT_COUNT = 65


def _sample_curve(rng: Generator, centre: Floats, length: float, tortuosity: float) -> Floats:
    """Return (CURVE_POINT_COUNT, 2) evenly spaced points of a smooth curve whose midpoint is `centre`."""
    position = np.linspace(-1, 1, CURVE_POINT_COUNT)
    waves = sum(
        rng.normal(0, tortuosity / order) * np.sin(order * 1.5 * position + rng.uniform(0, math.tau))
        for order in (1, 2, 4)
    )
    angles = rng.uniform(0, math.tau) + waves
    points = np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0) * length / CURVE_POINT_COUNT
    curve: Floats = points - points[CURVE_POINT_COUNT // 2] + centre
    return curve


def _compute_distances(curve: Floats, shape: tuple[int, ...]) -> Floats:
    """Return each pixel's distance from `curve`."""
    canvas = cv2.polylines(np.ones(shape[:2], np.uint8), [np.rint(curve).astype(np.int32)], False, (0,))
    return cv2.distanceTransform(canvas, cv2.DIST_L2, 5)


def draw_curve(
    rng: Generator, patch: Floats, centre: tuple[int, int], side: int, *, is_vessel: bool
) -> tuple[Floats, Mask]:
    """Return `patch` with a line or vessel through `centre`, and the mask of the stretch there.

    `side` is the image's longer side in pixels. Some curves get a branch or a neighbour, which the mask excludes.
    """
    half_width = side * (sample_log_uniform(rng, 0.004, 0.024) if is_vessel else sample_log_uniform(rng, 0.0007, 0.005))
    length = side * sample_log_uniform(rng, 0.08, 0.4)
    curve = _sample_curve(rng, np.array(centre), length, sample_log_uniform(rng, 0.05, 0.8))
    distances = _compute_distances(curve, patch.shape)
    radii = half_width * np.exp(rng.uniform(0, 0.25) * sample_smooth_noise(rng, distances.shape, 0.05 * side))
    depth = radii - distances
    for _ in range(rng.poisson(0.7)):
        start = curve[rng.integers(CURVE_POINT_COUNT)]
        branch = _sample_curve(rng, start, length, 0.4)[CURVE_POINT_COUNT // 2 :]
        neighbour = branch if is_vessel else curve + rng.normal(0, 0.04 * side, 2)
        depth = np.maximum(depth, radii * rng.uniform(0.3, 0.8) - _compute_distances(neighbour, patch.shape))
    surroundings = patch[distances < half_width + 0.01 * side]
    contrast = sample_colour(rng, surroundings) - np.median(surroundings, axis=0)
    opacity = (0.8 + 0.2 * sample_smooth_noise(rng, distances.shape, 0.03 * side)).clip(0.2, 1)[..., None]
    alpha = compute_soft_step(depth, 0.6 + half_width * rng.uniform(0.05, 0.6)) * opacity
    flattening = rng.uniform(0, 1) * is_vessel * (np.median(surroundings, axis=0) - patch)
    half_count = round(CURVE_POINT_COUNT / 2 * min(1, STRETCH_LENGTH * rng.uniform(0.7, 1.15) * side / length))
    stretch = curve[max(0, CURVE_POINT_COUNT // 2 - half_count) : CURVE_POINT_COUNT // 2 + half_count + 1]
    label_radii = np.maximum(radii, rng.uniform(*LINE_LABEL_WIDTHS) * side / 2)
    return patch + alpha * (contrast + flattening), _compute_distances(stretch, patch.shape) <= label_radii


def draw_cluster(rng: Generator, patch: Floats, centre: tuple[int, int], radius: float) -> tuple[Floats, Mask]:
    """Return `patch` with several similar small ellipses, such as cysts or cells, and the mask of that at `centre`."""
    shape = patch.shape[:2]
    xs, ys = np.meshgrid(np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32))
    roughness = np.exp(rng.uniform(0.03, 0.2) * sample_smooth_noise(rng, shape, radius))
    positions = [np.array(centre, float)]
    for position in centre + rng.normal(0, 4 * radius, (rng.integers(1, 14), 2)):
        if min(math.dist(position, other) for other in positions) > 2.2 * radius:
            positions.append(position)
    depths = []
    for x, y in positions:
        angle, aspect = rng.uniform(0, math.pi), math.exp(rng.normal(0, 0.2))
        axial = (xs - x) * math.cos(angle) + (ys - y) * math.sin(angle)
        lateral = (ys - y) * math.cos(angle) - (xs - x) * math.sin(angle)
        depths.append(radius * rng.uniform(0.7, 1.15) - np.hypot(axial * aspect, lateral / aspect) * roughness)
    colour = sample_colour(rng, patch[depths[0] > -radius])
    alpha = compute_soft_step(np.max(depths, axis=0), 0.6 + radius * rng.uniform(0.02, 0.3)) * rng.uniform(0.6, 1)
    return patch + alpha * (colour - patch), depths[0] > -0.5
