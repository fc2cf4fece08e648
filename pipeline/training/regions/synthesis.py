"""Samples whose targets are synthetic objects in a real image."""

import cv2
import numpy as np
from numpy.random import Generator

from figpoint.imaging.arrays import Mask, Pixels
from figpoint.results import TargetType
from training.datasets.rows import Row, load_image, shrink_image
from training.regions.lesions import draw_lesion
from training.regions.structures import draw_cluster, draw_curve
from training.regions.targets import Group, Sample, Target, drop_redundant_channels, trim_target
from training.synthesis.randomness import choose_weighted, sample_log_uniform

IMAGE_SIDE = 416  # pixels
SAMPLES_PER_BACKGROUND = 2
OBJECTS_PER_SAMPLE = 6
OBJECT_WEIGHTS = {"lesion": 55, "line": 19, "vessel": 12, "cluster": 14}
# Fractions of the longer side.
LESION_RADII, CLOSE_UP_RADII, CLUSTER_RADII = (0.0045, 0.17), (0.012, 0.42), (0.004, 0.03)
MAX_FOCUS_RADIUS, CURVE_WINDOW_RADIUS = 0.013, 0.23
COLOUR_OVERLAY_FRACTION = 0.05  # of grey images get coloured objects, as in Doppler and fused PET
SITE_ATTEMPT_COUNT = 8


def generate_samples(seed: int, row: Row) -> list[Sample]:
    """Return `SAMPLES_PER_BACKGROUND` samples on the image of `row`, which has no arrows."""
    rng, background = np.random.default_rng(seed), drop_redundant_channels(shrink_image(load_image(row), IMAGE_SIDE))
    return [_generate_sample(rng, background) for _ in range(SAMPLES_PER_BACKGROUND)]


def _generate_sample(rng: Generator, background: Pixels) -> Sample:
    canvas = np.atleast_3d(background).copy()
    if background.ndim == 2 and rng.random() < COLOUR_OVERLAY_FRACTION:
        canvas = canvas.repeat(3, axis=2)
    occupied = np.zeros(background.shape[:2], bool)
    radius_range = CLOSE_UP_RADII if background.ndim == 3 and rng.random() < 0.4 else LESION_RADII
    radii = sorted((sample_log_uniform(rng, *radius_range) for _ in range(OBJECTS_PER_SAMPLE)), reverse=True)
    targets = [target for radius in radii for target in _add_object(rng, canvas, occupied, radius, background)]
    encoded = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
    return Sample(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)), targets, "synthetic")


def _add_object(rng: Generator, canvas: Pixels, occupied: Mask, radius_fraction: float, donor: Pixels) -> list[Target]:
    """Draw one object into `canvas`, unless it would overlap the `occupied` pixels, and return its target."""
    side, kind = max(canvas.shape), choose_weighted(rng, OBJECT_WEIGHTS)
    radius = side * (radius_fraction if kind == "lesion" else sample_log_uniform(rng, *CLUSTER_RADII))
    margin = 4 + int({"lesion": 1.9 * radius, "cluster": 8 * radius}.get(kind, CURVE_WINDOW_RADIUS * side))
    x, y = _choose_site(rng, canvas, occupied, radius)
    left, top = max(x - margin, 0), max(y - margin, 0)
    window = np.s_[top : y + margin, left : x + margin]
    patch, centre = canvas[window].astype(np.float32), (x - left, y - top)
    target_type = TargetType.FOCUS if radius < MAX_FOCUS_RADIUS * side else TargetType.LESION
    if kind == "lesion":
        patch, mask = draw_lesion(rng, patch, centre, radius, donor)
    elif kind == "cluster":
        patch, mask = draw_cluster(rng, patch, centre, radius)
        target_type = TargetType.CELL if donor.ndim == 3 and rng.random() < 0.7 else target_type
    else:
        patch, mask = draw_curve(rng, patch, centre, side, is_vessel=kind == "vessel")
        target_type = TargetType.DEVICE if rng.random() < 0.2 else TargetType(kind)
    if occupied[window][mask].any():
        return []
    canvas[window] = np.where(occupied[window][..., None], canvas[window], patch.clip(0, 255))
    occupied[window] |= mask
    return trim_target(mask, Group.SYNTHETIC, target_type, (left, top))


def _choose_site(rng: Generator, canvas: Pixels, occupied: Mask, radius: float) -> tuple[int, int]:
    """Return an unoccupied position, inside the body if `SITE_ATTEMPT_COUNT` attempts find one."""
    height, width = occupied.shape
    margin = int(radius) + 3
    for _ in range(SITE_ATTEMPT_COUNT):
        x, y = (rng.beta(3.5, 3.5, 2) * (width - 1, height - 1)).astype(int).tolist()
        window = np.s_[max(y - margin, 0) : y + margin : 2, max(x - margin, 0) : x + margin : 2]
        if not occupied[window].any() and 15 < canvas[y, x, 0] < 250 and np.mean(canvas[window] < 8) < 0.15:
            break
    return x, y
