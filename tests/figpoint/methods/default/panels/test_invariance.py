"""The panels of a figure do not depend on its margins, the page around it or its rotation."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from figpoint.imaging import geometry
from figpoint.methods.default.panels.margins import trim_margins
from figpoint.methods.default.panels.pages import find_page_layout
from figpoint.methods.default.panels.single_scan import is_single_scan
from figpoint.methods.default.panels.splitting import detect_panels
from tests.support.compound import build_grid, compose_figure, compose_page, load_sample_image

grid_shapes = st.sampled_from([(1, 2), (1, 3), (2, 2), (2, 3)])
colours = st.sampled_from([(255, 255, 255), (0, 0, 0)]) | st.tuples(*[st.integers(0, 255)] * 3)


def assert_panels(panels, boxes, labels, offset=(0, 0), min_iou=0.9):
    assert [panel.label for panel in panels] == list(labels or [None] * len(boxes))[: len(boxes)]
    for panel, box in zip(panels, boxes, strict=True):
        assert geometry.compute_iou(panel.box, np.add(box, offset * 2)) >= min_iou


@settings(max_examples=25)
@given(grid_shapes, st.sampled_from(["", "ABCDEF"]), colours, st.tuples(*[st.integers(1, 900)] * 4), st.booleans())
def test_margins_of_any_width_and_colour_only_translate_the_panels(shape, labels, colour, margins, is_jpeg):
    boxes, (left, top, right, bottom) = build_grid(*shape), margins
    pixels = cv2.copyMakeBorder(
        compose_figure(boxes, labels), top, bottom, left, right, cv2.BORDER_CONSTANT, value=colour
    )
    if is_jpeg:
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels)[1], cv2.IMREAD_COLOR)
    assert_panels(detect_panels(pixels, None), boxes, labels, (left, top), min_iou=0.8)


def test_nested_margins_are_all_trimmed():
    pixels = np.pad(load_sample_image(1), ((30, 30), (30, 30), (0, 0)), constant_values=255)
    pixels = np.pad(pixels, ((5, 90), (70, 5), (0, 0)), constant_values=40)
    assert trim_margins(pixels) == (100, 35, 100 + load_sample_image(1).width, 35 + load_sample_image(1).height)


def test_the_black_background_of_a_scan_is_not_a_margin():
    pixels = cv2.circle(np.zeros((500, 500, 3), np.uint8), (250, 250), 190, (150, 150, 150), cv2.FILLED)
    assert [panel.box for panel in detect_panels(pixels, None)] == [(0, 0, 500, 500)]


@settings(max_examples=15)
@given(grid_shapes, st.sampled_from(["", "ABCDEF"]), st.integers(0, 999), st.integers(1, 2), st.booleans())
def test_the_text_of_a_page_is_not_a_panel(shape, labels, seed, column_count, has_toolbar):
    boxes = build_grid(*shape)
    page, offset = compose_page(compose_figure(boxes, labels), seed, column_count, has_toolbar)
    assert_panels(detect_panels(page, None), boxes, labels, offset)


def test_a_grid_of_plots_is_not_a_page():
    assert find_page_layout(compose_figure(build_grid(3, 3), chart_indexes=range(9))) is None


@settings(max_examples=12)
@given(grid_shapes, st.sampled_from(["ABCDEF", "abcdef"]), st.sampled_from([1, 3]))
def test_a_figure_turned_sideways_has_the_same_labelled_panels(shape, labels, turn_count):
    boxes = build_grid(*shape)
    figure = compose_figure(boxes, labels)
    expected_boxes = []
    for box in boxes:
        mask = np.zeros(figure.shape[:2], np.uint8)
        geometry.crop_image(mask, box)[:] = 1
        x, y, width, height = cv2.boundingRect(np.rot90(mask, turn_count).copy())
        expected_boxes.append((x, y, x + width, y + height))
    assert_panels(detect_panels(np.rot90(figure, turn_count).copy(), None), expected_boxes, labels)


@pytest.mark.parametrize(
    ("boxes", "labels", "expected"),
    [([(0, 0, 400, 400)], "", True), ([(0, 0, 400, 400)], "A", False), (build_grid(2, 2, 0), "", False)],
)
def test_only_one_unlabelled_grey_image_skips_the_panel_search(boxes, labels, expected):
    grey = cv2.cvtColor(compose_figure(boxes, labels), cv2.COLOR_RGB2GRAY)
    assert is_single_scan(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)) == expected
