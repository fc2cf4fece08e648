import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

import figpoint
from figpoint.imaging import geometry
from figpoint.methods.classic.panels import clustering, selector
from figpoint.methods.classic.panels.boundaries import detect_gray_drop_edges
from figpoint.methods.classic.panels.clustering import WDD_SECTION_COUNT, ObjectMeasures, compute_wdd_features
from figpoint.methods.classic.panels.objects import fill_objects, merge_overlapping_boxes
from figpoint.methods.classic.panels.splitting import detect_panels
from tests.support.outlines import generate_texture

TWO = "(A) Before. (B) After."
FOUR = "(A) One. (B) Two. (C) Three. (D) Four."
GRID = [(0, 0, 200, 150), (210, 0, 410, 150), (0, 160, 200, 310), (210, 160, 410, 310)]


def draw_grid(gutter):
    pixels = np.full((310, 410, 3), gutter, np.uint8)
    for seed, box in enumerate(GRID):
        geometry.crop_image(pixels, box)[:] = (generate_texture(150, 200, seed) - 60) * 2
    return pixels


def draw_charts():
    """Two bar charts side by side, each of three loose bars."""
    pixels = np.full((260, 640, 3), 255, np.uint8)
    for left in 30, 370:
        for bar, top in enumerate((40, 120, 80)):
            cv2.rectangle(pixels, (left + 85 * bar, top), (left + 85 * bar + 65, 230), (0, 0, 0), 2)
    return pixels


def has_boxes(panels, boxes, min_iou=0.85):
    return all(geometry.compute_iou(panel.box, box) > min_iou for panel, box in zip(panels, boxes, strict=True))


@pytest.mark.parametrize("gutter", [255, 0])
def test_a_grid_is_split_at_its_gutters_and_lettered_in_reading_order(gutter):
    panels = detect_panels(draw_grid(gutter), FOUR)
    assert has_boxes(panels, GRID)
    assert [(panel.label, panel.kind) for panel in panels] == [(letter, "image") for letter in "ABCD"]


def test_a_uniform_grid_needs_no_caption_and_then_has_no_letters():
    assert [(panel.box, panel.label) for panel in detect_panels(draw_grid(255), None)] == [(box, None) for box in GRID]


def test_touching_images_are_split_by_the_gray_drop_alone():
    pixels = np.hstack([generate_texture(200, 260) - 70, generate_texture(200, 200, 1) + 70])
    estimates = selector.estimate_splits(pixels[..., 0].copy(), 2)
    assert selector.compute_features(estimates) == pytest.approx([2, 1, 0, 30 / 230, 1], abs=0.01)
    assert has_boxes(detect_panels(pixels, TWO), [(0, 0, 260, 200), (260, 0, 460, 200)], 0.98)


def test_a_gray_drop_must_be_steep_across_and_even_along():
    vertical, horizontal = detect_gray_drop_edges(np.array([[0, 0, 0, 90, 90, 110, 110]] * 3, np.uint8))
    assert vertical[1].tolist() == [0, 0, 1, 1, 0, 0, 0]
    assert not horizontal.any()


@pytest.mark.parametrize("choice", [selector.Choice.CAPTION, selector.Choice.NONE])
def test_the_captions_count_or_none_takes_the_split_nearest_to_that_count(choice):
    grey = draw_grid(255)[..., 0].copy()
    assert [len(selector.select_split(grey, selector.estimate_splits(grey, count), choice)) for count in (1, 2, 4)] == [
        1,
        2,
        4,
    ]


def test_a_single_image_is_left_whole():
    assert [panel.box for panel in detect_panels(generate_texture(), "Axial CT of the liver.")] == [(0, 0, 400, 300)]


def test_an_illustrations_boxes_are_clustered_into_the_captions_count():
    panels = detect_panels(draw_charts(), TWO)
    assert has_boxes(panels, [(30, 40, 266, 231), (370, 40, 606, 231)])
    assert {panel.kind for panel in panels} == {"chart"}
    assert detect_panels(draw_charts(), TWO) == panels


def test_an_illustration_is_whole_if_its_caption_names_no_panel():
    assert len(detect_panels(draw_charts(), "Survival by group.")) == 1


def test_boxes_are_merged_until_none_overlap():
    boxes = np.array([(0, 0, 10, 4), (8, 0, 12, 12), (0, 8, 3, 11), (20, 0, 30, 9)])
    assert merge_overlapping_boxes(boxes).tolist() == [[0, 0, 12, 12], [20, 0, 30, 9]]


def test_a_clusters_features_are_those_of_its_objects_taken_as_one_region():
    edges = cv2.circle(cv2.rectangle(np.zeros((100, 200), np.uint8), (10, 10), (60, 40), 1), (130, 60), 30, 1)
    mask, boxes = fill_objects(edges)
    box, size, shape = (
        values[0, 0] for values in ObjectMeasures(mask, boxes).compute_features(np.ones((1, 1, 2), bool))
    )
    (region,) = regionprops(mask)
    assert box.tolist() == [10, 10, 161, 91]
    assert size[:4] * 200 == pytest.approx([151, 81, region.axis_major_length, region.axis_minor_length], rel=0.01)
    assert shape[0] == pytest.approx(region.solidity, abs=0.04)
    assert shape[1] == pytest.approx(region.extent)
    assert (len(size), len(shape)) == (5, 14)


def test_the_odd_wdd_features_change_sign_when_a_shape_is_upside_down():
    wedge = np.linspace(0, 1, WDD_SECTION_COUNT)
    upright, upside_down = compute_wdd_features(np.array([wedge, wedge[::-1]]))[:, :6]
    assert upside_down == pytest.approx(upright * [1, -1, -1, 1, 1, -1])
    assert abs(upright[1]) > 0.1


def test_the_swarm_improves_on_a_poor_start(monkeypatch):
    mask = np.zeros((80, 400), np.uint8)
    for left in 10, 55, 100, 260, 305, 350:
        mask[20:60, left : left + 40] = 1
    starts = iter(np.tile(np.eye(6)[[0, 1, 4, 5]], (clustering.PARTICLE_COUNT, 1)))
    monkeypatch.setattr(clustering, "_sample_initial_position", lambda *_: next(starts))
    assert sorted(clustering.cluster_boxes(*fill_objects(mask), 2).tolist()) == [[10, 20, 140, 60], [260, 20, 390, 60]]


@given(
    st.integers(1, 90),
    st.integers(1, 90),
    st.integers(1, 15),
    st.floats(0, 1),
    st.sampled_from([None, "CT.", TWO, FOUR]),
)
def test_any_image_goes_through_every_stage_to_panels_inside_it(height, width, grain, white, caption):
    rng = np.random.default_rng(height * width)
    cells = np.where(rng.random((height, width, 1)) < white, 255, rng.integers(0, 256, (height, width, 3)))
    pixels = cells[np.arange(height) // grain][:, np.arange(width) // grain].astype(np.uint8)
    panels = figpoint.analyze(np.ascontiguousarray(pixels), caption, method="classic").panels
    assert panels
    assert all(
        0 <= left < right <= width and 0 <= top < bottom <= height
        for left, top, right, bottom in (panel.box for panel in panels)
    )
