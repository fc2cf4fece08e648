import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from figpoint.errors import FigureError
from figpoint.imaging import geometry
from figpoint.methods.default.markers.arrows import classify_arrows
from figpoint.methods.default.markers.proposals import propose_candidates
from figpoint.results import Panel

HEAD = [0, -18 + 8j, -18 - 8j]
COLOURS = {"white": (255, 255, 255), "black": (0, 0, 0), "yellow": (255, 240, 0), "blue": (30, 70, 230)}


def build_arrow(length):
    return [0, -18 + 8j, -18 + 2j, -length + 2j, -length - 2j, -18 - 2j, -18 - 8j]


def load_background():
    return cv2.cvtColor(data.moon(), cv2.COLOR_GRAY2RGB)


def draw_polygon(pixels, outline, tip, degrees, rgb=COLOURS["white"], scale=1.0):
    """Draw an outline given as complex numbers with its tip at 0, and return it as a polygon."""
    points = complex(*tip) + scale * np.array(outline) * np.exp(1j * math.radians(degrees))
    corners = np.column_stack([points.real, points.imag])
    cv2.fillPoly(pixels, [np.rint(corners * 16).astype(np.int32)], rgb, cv2.LINE_AA, shift=4)
    return geometry.to_polygon(corners)


def detect_arrows(pixels, panels=None):
    panels = panels or (Panel(box=(0, 0, pixels.shape[1], pixels.shape[0])),)
    return classify_arrows(pixels, propose_candidates(pixels, panels))


@settings(max_examples=25)
@given(st.integers(0, 359), st.integers(100, 400), st.integers(100, 400), st.sampled_from(list(COLOURS)))
def test_arrow_is_detected_anywhere_in_any_direction_and_colour(degrees, x, y, colour):
    pixels = load_background()
    draw_polygon(pixels, build_arrow(55), (x, y), degrees, COLOURS[colour])
    (arrow,) = detect_arrows(pixels)
    assert math.dist(arrow.tip, (x, y)) < 4
    assert (
        geometry.compute_dot_product(
            arrow.direction, (math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
        )
        > 0.98
    )
    assert (arrow.kind, arrow.colour) == ("arrow", colour)


@pytest.mark.parametrize(("side", "head_size"), [(150, 8), (512, 6), (512, 110), (3000, 40), (3000, 150)])
def test_heads_of_any_size_are_detected(side, head_size):
    pixels = cv2.resize(load_background(), (side, side), interpolation=cv2.INTER_AREA)
    draw_polygon(pixels, build_arrow(50), (0.7 * side, 0.6 * side), 25, scale=head_size / 18)
    (arrow,) = detect_arrows(pixels)
    assert math.dist(arrow.tip, (0.7 * side, 0.6 * side)) < 2 + head_size / 5


@pytest.mark.parametrize("length", [50, 260])
def test_mask_and_box_cover_the_whole_arrow(length):
    pixels, figure_box = load_background(), (0, 0, 512, 512)
    outline = draw_polygon(pixels, build_arrow(length), (400, 300), 30)
    (arrow,) = detect_arrows(pixels)
    expected, actual = geometry.fill_polygons([outline], figure_box), geometry.fill_polygons(arrow.mask, figure_box)
    assert 2 * (expected & actual).sum() / (expected.sum() + actual.sum()) > 0.75
    assert geometry.compute_iou(arrow.box, geometry.compute_bounding_box(outline)) > 0.8


def test_triangle_is_one_arrowhead():
    pixels = cv2.resize(data.immunohistochemistry(), None, fx=1.2, fy=1.2)
    draw_polygon(pixels, HEAD, (300, 300), 200, COLOURS["black"], scale=1.2)
    assert [(arrow.kind, math.dist(arrow.tip, (300, 300)) < 4) for arrow in detect_arrows(pixels)] == [
        ("arrowhead", True)
    ]


@pytest.mark.parametrize("length", [60, 300])
def test_double_arrow_gives_an_entry_for_each_head(length):
    pixels = load_background()
    draw_polygon(pixels, build_arrow(length - 15), (100 + length, 250), 0)
    draw_polygon(pixels, HEAD, (100, 250), 180)
    assert [arrow.kind for arrow in detect_arrows(pixels)] == ["double", "double"]


def test_arrows_back_to_back_with_a_gap_are_not_a_double():
    pixels = load_background()
    draw_polygon(pixels, build_arrow(50), (400, 250), 0)
    draw_polygon(pixels, build_arrow(50), (100, 250), 180)
    assert [arrow.kind for arrow in detect_arrows(pixels)] == ["arrow", "arrow"]


def test_letters_and_calipers_are_not_arrows():
    pixels = load_background()
    cv2.putText(pixels, "A  LV  RA  Y4", (30, 80), cv2.FONT_HERSHEY_SIMPLEX, 1, COLOURS["white"], 2, cv2.LINE_AA)
    for x, marker in enumerate((cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS, cv2.MARKER_STAR)):
        cv2.drawMarker(pixels, (100 + 100 * x, 300), COLOURS["yellow"], marker, 14, 2)
    assert detect_arrows(pixels) == ()


def test_arrow_belongs_to_the_panel_of_its_tip_and_charts_are_skipped():
    pixels = np.hstack([load_background(), load_background(), load_background()])
    pixels[:, 506:518] = 255
    draw_polygon(pixels, build_arrow(90), (560, 200), 0, COLOURS["yellow"])
    draw_polygon(pixels, build_arrow(50), (1300, 200), 0)
    panels = tuple(
        Panel(box=(512 * n + 6, 0, 512 * n + 506, 512), kind="chart" if n == 2 else "image") for n in range(3)
    )
    assert [arrow.panel for arrow in detect_arrows(pixels, panels)] == [1]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 14), (40, 40)])
def test_blank_or_degenerate_image_has_no_arrows(shape):
    assert detect_arrows(np.full((*shape, 3), 128, np.uint8)) == ()


def test_solid_open_and_dashed_arrows_have_their_styles():
    pixels = load_background()
    draw_polygon(pixels, build_arrow(70), (300, 100), 0)
    outline = np.array([(300, 250), (280, 266), (280, 258), (245, 258), (245, 242), (280, 242), (280, 234)])
    cv2.polylines(pixels, [outline], True, COLOURS["white"], 2, cv2.LINE_AA)
    draw_polygon(pixels, build_arrow(22), (300, 400), 0)
    for left in range(220, 275, 13):
        pixels[399:402, left : left + 7] = 255
    assert [arrow.style for arrow in detect_arrows(pixels)] == ["solid", "open", "dashed"]


def draw_grid(row_count, side):
    """Return a grey square with `row_count` squared arrows, 50 pixels apart."""
    pixels = np.full((side, side, 3), 90, np.uint8)
    for row, column in np.ndindex(row_count, row_count):
        draw_polygon(pixels, build_arrow(40), (44 + 50 * column, 38 + 50 * row), 35)
    return pixels


@pytest.mark.parametrize("side", [750, 3000])
def test_every_arrow_of_a_grid_is_detected_even_if_the_heads_are_small_for_the_panel(side):
    assert len(detect_arrows(draw_grid(15, side))) == 225


def test_grid_past_the_limit_is_rejected():
    with pytest.raises(FigureError, match="576 arrows") as error:
        detect_arrows(draw_grid(24, 3000))
    assert error.value.reason == "too_many_arrows"
