"""The steps of panel detection that do not run a network."""

import numpy as np
import pytest

from figpoint.methods.default.panels.candidates import PanelCandidate, PanelLabel
from figpoint.methods.default.panels.foreground import Foreground
from figpoint.methods.default.panels.grids import split_plot_grid
from figpoint.methods.default.panels.grouping import merge_panels, split_at_labels
from figpoint.methods.default.panels.label_assignment import TOP_LEFT, assign_labels, filter_labels
from figpoint.methods.default.panels.label_reading import STEMS, SUFFIXES, UPPERCASE, LabelReading
from figpoint.methods.default.panels.label_sequence import select_sequence
from figpoint.methods.default.panels.snapping import snap_box

LEFT_BOX, RIGHT_BOX = (0, 0, 100, 100), (110, 0, 210, 100)


def select_texts(stems, caption_labels="", probability=0.9):
    stem_vectors, suffix_vectors = np.eye(len(STEMS)), np.eye(len(SUFFIXES))
    readings = [
        LabelReading((100 * index, 10), 10, probability, stem_vectors[STEMS.index(stem)], suffix_vectors[0])
        for index, stem in enumerate(stems)
    ]
    return "".join(label.text for label in select_sequence(readings, tuple(caption_labels)))


def build_label(rank, x, y):
    return PanelLabel(UPPERCASE, rank, "", (x, y), 8, 1)


def draw_boxes(*boxes):
    """Return a white 210 x 210 image with noise of a different mean in each box."""
    pixels = np.full((210, 210, 3), 255, np.uint8)
    for index, (left, top, right, bottom) in enumerate(boxes):
        noise = np.random.default_rng(index).integers(0, 8, (bottom - top, right - left, 1))
        pixels[top:bottom, left:right] = noise + 40 + 80 * index
    return pixels


@pytest.mark.parametrize(
    ("stems", "expected"),
    [("BAC", "ABC"), ("ABR", "AB"), ("ABD", "ABD"), ("abC", "abc"), ("ABabcd", "AB"), ("R", ""), ("LR", ""), ("", "")],
)
def test_the_label_sequence_excludes_unrelated_letters(stems, expected):
    assert select_texts(stems) == expected


def test_the_caption_selects_the_alphabet_and_lowers_the_score_threshold():
    assert select_texts("ABab", caption_labels="ab") == "ab"
    assert select_texts("ABC", probability=0.05) == ""
    assert select_texts("ABC", caption_labels="ABC", probability=0.05) == "ABC"


def test_a_label_between_two_panels_is_assigned_by_the_common_anchor():
    candidates = [PanelCandidate((0, 0, 100, 90), 1, 0), PanelCandidate((0, 110, 100, 200), 1, 0)]
    candidates, anchor = assign_labels(candidates, [build_label(0, 50, 101), build_label(1, 50, 211)])
    assert ([candidate.label.text for candidate in candidates], anchor) == (["A", "B"], (0.5, 1))


def test_letters_that_annotate_structures_are_filtered_out():
    labels = [build_label(0, 200, 150), build_label(1, 260, 240)]
    candidates, anchor = assign_labels([PanelCandidate((0, 0, 400, 400), 1, 0)], labels)
    assert filter_labels(candidates, labels, anchor, ()) == []


def test_a_candidate_with_two_labels_is_split_at_its_gutter():
    labels = [build_label(0, 10, 10), build_label(1, 120, 10)]
    foreground = Foreground(draw_boxes(LEFT_BOX, RIGHT_BOX), 210, 210)
    panels = split_at_labels([PanelCandidate((0, 0, 210, 100), 1, 0, labels[0])], labels, TOP_LEFT, foreground)
    assert [(panel.box, panel.label.text) for panel in panels] == [(LEFT_BOX, "A"), (RIGHT_BOX, "B")]


def test_candidates_with_medium_support_are_merged_unless_a_seam_separates_them():
    boxes = [(0, 0, 105, 210), (105, 0, 210, 210)]
    candidates = [PanelCandidate(box, 0.45, 0) for box in boxes]
    gradient = np.repeat(np.arange(210, dtype=np.uint8), 210 * 3).reshape(210, 210, 3)
    assert len(merge_panels(candidates, Foreground(gradient, 210, 210), 8)) == 1
    assert len(merge_panels(candidates, Foreground(draw_boxes(*boxes), 210, 210), 8)) == 2


def test_an_image_outside_every_box_is_reported_as_uncovered():
    (box,) = Foreground(draw_boxes(LEFT_BOX, RIGHT_BOX), 210, 210).find_uncovered_boxes([LEFT_BOX])
    assert box == pytest.approx(RIGHT_BOX, abs=4)


def test_axes_of_equal_size_are_separate_plots():
    pixels = draw_boxes()
    for left in (10, 120):
        pixels[10:90, left] = pixels[90, left : left + 80] = 0
    plots = split_plot_grid(PanelCandidate((0, 0, 210, 100), 1, 1), Foreground(pixels, 210, 210))
    assert sorted(plot.box for plot in plots) == [(10, 10, 90, 91), (120, 10, 200, 91)]


def test_edges_snap_to_the_background_and_to_seams():
    pixels = draw_boxes((20, 20, 100, 120), (100, 20, 200, 120))
    assert snap_box(pixels, (15, 24, 105, 117), 8) == pytest.approx((20, 20, 100, 120), abs=1)
