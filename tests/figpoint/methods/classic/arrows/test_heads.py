import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint.methods.classic.arrows.classification import MAX_TEMPLATE_DISTANCE
from figpoint.methods.classic.arrows.heads import (
    compute_dtw_distance,
    compute_edge_angles,
    compute_template_distance,
    crop_heads,
    find_convexity_defects,
    find_dominant_points,
    fit_heads,
)
from tests.support.outlines import BLOCK, DART, DOUBLE, OPEN, TRIANGLE, compute_direction, trace_shape, transform_shape


def test_the_deepest_defect_comes_first_with_its_depth():
    depth, points = find_convexity_defects(np.array(DART, np.int32))[0]
    assert depth == 10
    assert [-22, 0] in points.tolist()


def test_cropping_leaves_an_arrows_head_and_nothing_of_a_triangle():
    head = crop_heads(transform_shape(BLOCK))[0]
    assert [*head.min(axis=0), *head.max(axis=0)] == pytest.approx([-20, -12, 0, 12], abs=1.5)
    assert crop_heads(trace_shape(TRIANGLE, 20)) == []


def test_dtw_ignores_repeated_values_and_averages_over_its_path():
    assert compute_dtw_distance([1, 2, 3], [1, 1, 2, 3, 3]) == 0
    assert compute_dtw_distance([0, 4], [1, 1, 2]) == pytest.approx((1 + 1 + 4) / 3)


def test_a_triangle_matches_a_template_and_a_square_does_not():
    triangle = compute_edge_angles(find_dominant_points(trace_shape(TRIANGLE, 70)), compute_direction(70))
    square = compute_edge_angles(
        find_dominant_points(transform_shape([(0, 0), (-9, 9), (-18, 0), (-9, -9)])), compute_direction(0)
    )
    assert len(triangle) == 3
    assert compute_template_distance(triangle) < MAX_TEMPLATE_DISTANCE < compute_template_distance(square)


@given(
    st.sampled_from([(BLOCK, "arrow"), (OPEN, "arrow"), (TRIANGLE, "arrowhead"), (DART, "arrowhead")]),
    st.integers(0, 359),
)
def test_the_tip_direction_and_kind_are_found_at_any_angle(example, degrees):
    heads = fit_heads(trace_shape(example[0], degrees))
    (pose,) = heads.poses
    assert heads.kind == example[1]
    assert math.dist(pose.tip, (100, 100)) < 2.5
    assert pose.direction @ compute_direction(degrees) > 0.97


def test_a_double_arrow_has_two_opposite_heads():
    heads = fit_heads(trace_shape(DOUBLE))
    assert heads.kind == "double"
    assert sorted(pose.tip[0] for pose in heads.poses) == pytest.approx([10, 100], abs=1)
    assert heads.poses[0].direction @ heads.poses[1].direction < -0.99


def test_an_arrow_with_a_bent_tail_is_curved():
    bent = [*BLOCK[:3], (-42, 4), (-62, 42), (-68, 39), (-47, -3), *BLOCK[5:]]
    assert fit_heads(trace_shape(bent)).kind == "curved"


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=3, max_size=12, unique=True))
def test_any_outline_gets_a_finite_fit(points):
    heads = fit_heads(np.array(points, float))
    assert np.isfinite([heads.distance, *heads.poses[0].tip]).all()
    assert np.hypot(*heads.poses[0].direction) == pytest.approx(1)
