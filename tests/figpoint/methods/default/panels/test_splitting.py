import itertools
import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from figpoint.imaging import decoding, geometry
from figpoint.methods.default.panels.splitting import detect_panels
from tests.support.compound import SAMPLE_IMAGES, build_grid, compose_figure, draw_chart, load_sample_image


def assert_boxes(panels, boxes, min_iou=0.95):
    assert len(panels) == len(boxes)
    assert min(geometry.compute_iou(panel.box, box) for panel, box in zip(panels, boxes, strict=True)) >= min_iou


def list_labels(panels):
    return [panel.label for panel in panels]


@pytest.mark.parametrize("letters", ["", "ABCDEF"])
@pytest.mark.parametrize(("gutter", "background"), [(30, "white"), (2, "white"), (0, "white"), (6, "black")])
def test_a_grid_is_split_for_any_gutter(gutter, background, letters):
    boxes = build_grid(2, 3, gutter)
    panels = detect_panels(compose_figure(boxes, letters, background=background), None)
    assert_boxes(panels, boxes, 0.9 if background == "black" else 0.97)
    assert list_labels(panels) == (list(letters) or [None] * 6)
    assert {panel.kind for panel in panels} == {"image"}


def test_boxes_end_exactly_at_white_gutters():
    boxes = build_grid(2, 2, 14)
    assert [panel.box for panel in detect_panels(compose_figure(boxes), None)] == boxes


def test_an_uneven_layout_is_in_reading_order():
    boxes = [(0, 0, 420, 508), (428, 0, 760, 250), (428, 258, 760, 508), (0, 516, 760, 800)]
    assert_boxes(detect_panels(compose_figure(boxes), None), boxes)


@pytest.mark.parametrize("letters", ["", "ABCD"])
def test_images_and_charts_are_classified(letters):
    boxes = build_grid(2, 2, 30)
    panels = detect_panels(compose_figure(boxes, letters, chart_indexes=(1, 2)), None)
    assert_boxes(panels, boxes, 0.9)
    assert [panel.kind for panel in panels] == ["image", "chart", "chart", "image"]


@pytest.mark.parametrize(
    ("printed_labels", "expected_labels"),
    [
        ("a b c d", "a b c d"),
        ("(a) (b) (c) (d)", "a b c d"),
        ("A A' B B'", "A A' B B'"),
        ("i ii iii iv", "i ii iii iv"),
        ("1 2 3 4", "1 2 3 4"),
        ("E F G H", "E F G H"),
    ],
)
def test_letters_are_read_in_every_style(printed_labels, expected_labels):
    assert (
        list_labels(detect_panels(compose_figure(build_grid(2, 2), printed_labels.split()), None))
        == expected_labels.split()
    )


@pytest.mark.parametrize("label_position", ["bottom right", "below"])
def test_letters_are_read_at_other_anchors_and_one_below_is_outside_the_box(label_position):
    boxes = build_grid(2, 2, 60)
    panels = detect_panels(compose_figure(boxes, ["(a)", "(b)", "(c)", "(d)"], label_position=label_position), None)
    assert_boxes(panels, boxes)
    assert list_labels(panels) == list("abcd")


def test_column_major_labels_set_the_order():
    boxes = build_grid(2, 2)
    panels = detect_panels(compose_figure(boxes, "ACBD"), "(A) One. (B) Two. (C) Three. (D) Four.")
    assert list_labels(panels) == list("ABCD")
    assert_boxes(panels, [boxes[index] for index in (0, 2, 1, 3)])


def test_images_under_one_letter_are_one_panel():
    boxes = build_grid(2, 3)
    panels = detect_panels(compose_figure(boxes, ["A", "", "", "B", "", "C"]), None)
    assert_boxes(panels, [geometry.unite_boxes(boxes[:3]), geometry.unite_boxes(boxes[3:5]), boxes[5]])


def test_a_missing_label_is_interpolated_from_its_neighbours():
    panels = detect_panels(
        compose_figure(build_grid(2, 2), ["A", "", "C", "D"]), "(A) One. (B) Two. (C) Three. (D) Four."
    )
    assert list_labels(panels) == list("ABCD")


def test_a_caption_alone_does_not_split_an_image():
    assert list_labels(detect_panels(np.asarray(load_sample_image(1)), "(A) One. (B) Two.")) == [None]


def test_an_inset_belongs_to_its_image():
    boxes = build_grid(1, 2)
    pixels = compose_figure(boxes).copy()
    pixels[176:, 596:] = 255
    pixels[178:, 598:] = np.asarray(load_sample_image(1).crop((120, 70, 212, 162)))
    assert_boxes(detect_panels(pixels, None), boxes)


def test_a_figure_of_the_largest_working_size_is_split():
    boxes = build_grid(2, 3, 6, (996, 800))
    panels = detect_panels(compose_figure(boxes, "ABCDEF", chart_indexes=(4,), label_height=64), None)
    assert_boxes(panels, boxes)
    assert list_labels(panels) == list("ABCDEF")


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (2, 2), (5, 4)])
def test_a_grid_of_plots_without_letters_gives_a_panel_each(rows, columns):
    boxes = build_grid(rows, columns, 8, (280, 220))
    assert_boxes(detect_panels(compose_figure(boxes, chart_indexes=range(len(boxes))), None), boxes, 0.8)


@pytest.mark.parametrize(("rows", "columns", "gutter"), [(4, 4, 6), (4, 5, 2), (5, 6, 6), (10, 10, 4)])
def test_many_small_images_are_all_found(rows, columns, gutter):
    boxes = build_grid(rows, columns, gutter, (200, 160))
    assert_boxes(detect_panels(compose_figure(boxes), None), boxes, 0.9)


@pytest.mark.parametrize("index", range(len(SAMPLE_IMAGES)))
def test_a_single_image_is_left_whole(index):
    (panel,) = detect_panels(np.asarray(load_sample_image(index)), None)
    assert (panel.box, panel.kind) == ((0, 0, *load_sample_image(index).size), "image")


@pytest.mark.parametrize("index", range(2))
def test_a_single_plot_keeps_its_axis_titles(index):
    pixels = np.pad(draw_chart(index), ((40, 40), (40, 40), (0, 0)), constant_values=255)
    (panel,) = detect_panels(pixels, None)
    assert panel.kind == "chart"
    assert_boxes([panel], [(40, 40, pixels.shape[1] - 40, pixels.shape[0] - 40)])


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize(("width", "height"), [(1, 1), (3000, 2), (33, 33), (40, 3000), (600, 400)])
def test_a_blank_figure_is_one_panel(width, height, level):
    assert [panel.box for panel in detect_panels(np.full((height, width, 3), level, np.uint8), None)] == [
        (0, 0, width, height)
    ]


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(20, 900), st.integers(20, 900), st.sampled_from([None, "(A) x. (B) y."]))
def test_any_part_of_a_figure_gives_valid_panels(seed, width, height, caption):
    rng = np.random.default_rng(seed)
    figure = compose_figure(
        build_grid(2, 3, int(rng.integers(30)), (170, 130)),
        "ABCDEF",
        chart_indexes=rng.integers(6, size=3),
        label_height=16,
    )
    pixels = cv2.resize(figure[rng.integers(150) :, rng.integers(300) :], (width, height))
    panels = detect_panels(pixels, caption)
    assert panels
    assert all(0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height for x0, y0, x1, y1 in (panel.box for panel in panels))
    assert all(a.label is None or a.label != b.label for a, b in itertools.combinations(panels, 2))


def test_real_plates_are_split_and_labelled(shared_data):
    matches = []
    for line in (shared_data / "plates" / "dev.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        panels = detect_panels(
            decoding.decode_image((shared_data / "plates" / row["image"]).read_bytes()).pixels, row["caption"]
        )
        matches += [
            any(
                geometry.compute_iou(panel.box, expected["box"]) >= 0.75 and panel.label == expected["label"]
                for panel in panels
            )
            for expected in row["panels"]
        ]
    assert np.mean(matches) > 0.85
