import numpy as np
import pytest

from figpoint.methods.classic.arrows.features import (
    INTEGRAL_UNIT,
    NPEN_POINT_COUNT,
    compute_npen_features,
    compute_radon_features,
    normalize_orientation,
    resample_paths,
)
from tests.support.outlines import BLOCK, TRIANGLE, transform_shape

CIRCLE = 40 * np.column_stack([np.cos(np.arange(360) * np.pi / 180), np.sin(np.arange(360) * np.pi / 180)])


def test_each_path_of_a_batch_is_resampled_evenly_on_its_own():
    points = resample_paths([np.array([0, 2, 2 + 2j, 2j]), np.array([10, 14])], 8)
    assert points.tolist() == [[0, 1, 2, 2 + 1j, 2 + 2j, 1 + 2j, 2j, 1j], [10, 11, 12, 13, 14, 13, 12, 11]]


@pytest.mark.parametrize("features", [compute_npen_features, compute_radon_features])
@pytest.mark.parametrize("degrees", [37, 90, 180, 301])
def test_features_do_not_depend_on_rotation_position_or_winding(features, degrees):
    outlines = [
        transform_shape(BLOCK),
        transform_shape(BLOCK[:1] + BLOCK[:0:-1], (300, 80), degrees),
        transform_shape(TRIANGLE),
    ]
    upright, rotated, other = features(normalize_orientation(outlines))
    assert np.abs(upright - rotated).mean() < 0.05 * np.abs(upright - other).mean()


def test_a_circle_turns_by_the_same_angle_at_every_point():
    cosine, sine = compute_npen_features(normalize_orientation([CIRCLE]))[0, :, 3:5].T
    assert np.arctan2(sine, cosine) == pytest.approx(2 * 2 * np.pi / NPEN_POINT_COUNT, abs=0.01)


def test_a_straight_horizontal_segment_has_minimal_aspect_and_curliness():
    features = compute_npen_features(normalize_orientation([transform_shape(BLOCK)]))[0]
    assert features[:, 5:].min(axis=0) == pytest.approx([-1, -1], abs=0.01)


def test_a_discs_longest_beam_is_its_diameter_at_every_angle():
    lengths = np.expm1(compute_radon_features(normalize_orientation([CIRCLE]))[0]) * INTEGRAL_UNIT
    assert lengths.max(axis=1) == pytest.approx(80, rel=0.1)
