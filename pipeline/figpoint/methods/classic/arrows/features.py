"""Orientation normalisation, Npen++ features and Radon features of outlines (thesis, section 4.2.1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats

OUTLINE_POINT_COUNT = 192  # along each outline
MAX_ASPECT = 2.0  # a slimmer shape is widened to this, or a long arrow's head would fall between two samples

NPEN_POINT_COUNT = 48  # points along the contour
VICINITY = 2  # points on each side, for aspect and curliness
POSITION_UNIT = 16  # pixels of vertical position per input unit
EPSILON = 1e-6

RADON_SIDE = 32  # pixels of the square that a shape is drawn in
ANGLE_COUNT = 16  # over 180 degrees
BEAM_COUNT = 40  # one pixel apart
INTEGRAL_UNIT = 16  # pixels of line integral per input unit


@dataclass(frozen=True)
class NormalizedOutlines:
    """Outlines as rows of x + iy, clockwise from the right end, in a square from -0.5 to 0.5.

    `lengths` are the shapes' sizes in pixels.
    """

    points: Floats
    lengths: Floats


def normalize_orientation(outlines: Sequence[Floats]) -> NormalizedOutlines:
    """Rotate each outline of (x, y) rows so that its major axis is the x-axis and its heavier end is on the right."""
    points = resample_paths([outline[:, 0] + 1j * outline[:, 1] for outline in outlines], OUTLINE_POINT_COUNT)
    points -= points.mean(axis=1, keepdims=True)
    points *= np.exp(-0.5j * np.angle((points * points).sum(axis=1, keepdims=True)))
    points *= np.where((points.real * points.imag**2).sum(axis=1, keepdims=True) < 0, -1, 1)
    clockwise = (points.conj() * np.roll(points, -1, axis=1)).imag.sum(axis=1, keepdims=True) >= 0
    order = points.real.argmax(axis=1, keepdims=True) + np.where(clockwise, 1, -1) * np.arange(OUTLINE_POINT_COUNT)
    points = np.take_along_axis(points, order % OUTLINE_POINT_COUNT, axis=1)
    (x, length), (y, width) = _centre_rows(points.real), _centre_rows(points.imag)
    length = np.maximum(length, width)
    return NormalizedOutlines(x / length + 1j * y / np.minimum(length, MAX_ASPECT * width), length[:, 0])


def resample_paths(paths: Sequence[Floats] | Floats, count: int) -> Floats:
    """Return (paths, `count`) evenly spaced points along closed paths of complex points x + iy."""
    joined = np.concatenate([part for path in paths for part in (path, path[:1])])
    arc_lengths = np.concatenate([[0], np.cumsum(np.abs(np.diff(joined)))])
    ends = np.cumsum([len(path) + 1 for path in paths])
    first, last = arc_lengths[np.concatenate([[0], ends[:-1]])], arc_lengths[ends - 1]
    points: Floats = np.interp(np.linspace(first, last, count, endpoint=False, axis=1), arc_lengths, joined)
    return points


def _centre_rows(values: Floats) -> tuple[Floats, Floats]:
    """Return each row minus the midpoint of its range, and the row's extent in pixels."""
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    return values - (low + high) / 2, high - low + 1


def compute_npen_features(normalized: NormalizedOutlines) -> Floats:
    """Return (shapes, NPEN_POINT_COUNT, 7) Npen++ features (section 4.2.1.1).

    They are the vertical position, the cosine and sine of orientation and of curvature, aspect and curliness.
    """
    points = resample_paths(normalized.points, NPEN_POINT_COUNT)
    above_baseline = (points.imag.max(axis=1, keepdims=True) - points.imag) * normalized.lengths[:, None]

    chord = np.roll(points, 1, axis=1) - np.roll(points, -1, axis=1)
    orientation = chord / (np.abs(chord) + EPSILON)  # equations 4.1 to 4.5
    # Equations 4.6 and 4.7. The thesis prints a plus in 4.7, which gives the sine of the angles' sum, not of the turn.
    curvature = np.roll(orientation, 1, axis=1).conj() * np.roll(orientation, -1, axis=1)

    neighbours = np.stack([np.roll(points, shift, axis=1) for shift in range(-VICINITY, VICINITY + 1)])
    width, height = np.ptp(neighbours.real, axis=0), np.ptp(neighbours.imag, axis=0)
    aspect = (height - width) / (height + width + EPSILON)  # equation 4.8
    curliness = (
        np.abs(np.diff(neighbours, axis=0)).sum(axis=0) / (np.maximum(width, height) + EPSILON) - 2
    )  # equation 4.9

    position = np.log1p(above_baseline / POSITION_UNIT)
    features = position, orientation.real, orientation.imag, curvature.real, curvature.imag, aspect, curliness
    return np.stack(features, axis=-1, dtype=np.float32)


def compute_radon_features(normalized: NormalizedOutlines) -> Floats:
    """Return (shapes, ANGLE_COUNT, BEAM_COUNT) logarithms of each beam's length inside the shape (section 4.2.1.2)."""
    canvases = np.zeros((len(normalized.points), 2 * RADON_SIDE, 2 * RADON_SIDE), np.uint8)
    polygons = ((np.stack([normalized.points.real, normalized.points.imag], axis=-1) + 0.5) * 2 * RADON_SIDE).astype(
        np.int32
    )
    for canvas, polygon in zip(canvases, polygons, strict=True):
        cv2.fillPoly(canvas, [polygon], (4,))
    masks = cv2.resize(canvases.reshape(-1, 2 * RADON_SIDE), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    integrals = (masks.reshape(len(canvases), -1) / np.float32(4)) @ _build_radon_matrix()
    in_pixels = integrals * (normalized.lengths[:, None] / RADON_SIDE).astype(np.float32)
    features: Floats = np.log1p(in_pixels / INTEGRAL_UNIT).reshape(-1, ANGLE_COUNT, BEAM_COUNT)
    return features


@cache
def _build_radon_matrix() -> Floats:
    """Return equation 4.10 as a matrix from pixels to beams, with linear interpolation between adjacent beams."""
    y, x = np.indices((RADON_SIDE, RADON_SIDE)).reshape(2, -1, 1) - (RADON_SIDE - 1) / 2
    angles = np.arange(ANGLE_COUNT) * np.pi / ANGLE_COUNT
    beam_offsets = (x * np.cos(angles) + y * np.sin(angles) + (BEAM_COUNT - 1) / 2).astype(np.float32)
    weights: Floats = np.maximum(0, 1 - np.abs(beam_offsets[..., None] - np.arange(BEAM_COUNT, dtype=np.float32)))
    return weights.reshape(RADON_SIDE * RADON_SIDE, -1)
