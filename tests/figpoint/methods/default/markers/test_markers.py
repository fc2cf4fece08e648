import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from figpoint.imaging import geometry
from figpoint.methods.default.markers.classification import classify_candidates
from figpoint.methods.default.markers.marker_strokes import trace_closed_strokes
from figpoint.methods.default.markers.proposals import propose_candidates
from figpoint.results import Marker, Panel

COLOURS = {"white": (255, 255, 255), "black": (0, 0, 0), "yellow": (255, 240, 0), "red": (230, 20, 20)}
FIGURE_BOX = (0, 0, 512, 512)


def load_background():
    return cv2.cvtColor(data.moon(), cv2.COLOR_GRAY2RGB)


def draw_asterisk(pixels, centre, radius=9, rgb=COLOURS["white"]):
    for angle in np.radians([30, 90, 150]):
        offset = radius * np.array([math.cos(angle), math.sin(angle)])
        start, end = np.rint(16 * np.array([centre - offset, centre + offset])).astype(int).tolist()
        cv2.line(pixels, start, end, rgb, max(1, radius // 4), cv2.LINE_AA, shift=4)


def detect_markers(pixels, caption=None, panels=None):
    panels = panels or [Panel(box=(0, 0, pixels.shape[1], pixels.shape[0]))]
    pointers = classify_candidates(pixels, propose_candidates(pixels, panels), caption)
    return [pointer for pointer in pointers if isinstance(pointer, Marker)]


@settings(max_examples=15, derandomize=True)
@given(st.integers(100, 400), st.integers(100, 400), st.integers(6, 20), st.sampled_from(list(COLOURS)))
def test_asterisk_is_detected_at_any_position_size_and_colour(x, y, radius, colour):
    pixels = load_background()
    draw_asterisk(pixels, (x, y), radius, COLOURS[colour])
    (marker,) = detect_markers(pixels)
    assert (marker.kind, marker.colour) == ("asterisk", colour)
    assert geometry.compute_iou(marker.box, (x - radius, y - radius, x + radius + 1, y + radius + 1)) > 0.55


def test_star_is_an_asterisk():
    pixels = load_background()
    angles, radii = np.arange(10) * math.pi / 5, np.tile([14, 5.5], 5)
    points = np.column_stack([300 + radii * np.sin(angles), 250 - radii * np.cos(angles)])
    cv2.fillPoly(pixels, [np.rint(points).astype(np.int32)], COLOURS["white"], cv2.LINE_AA)
    assert [marker.kind for marker in detect_markers(pixels)] == ["asterisk"]


@pytest.mark.parametrize(("axes", "dash_degrees"), [((18, 18), 20), ((70, 45), 20), ((70, 45), 10), ((170, 150), 20)])
def test_outline_of_a_solid_or_dashed_circle_follows_its_stroke(axes, dash_degrees):
    pixels = load_background()
    for start in range(0, 360, 20):
        cv2.ellipse(pixels, (250, 260), axes, 0, start, start + dash_degrees, COLOURS["yellow"], 2, cv2.LINE_AA)
    (marker,) = detect_markers(pixels)
    expected = cv2.ellipse(np.zeros((512, 512), np.uint8), (250, 260), axes, 0, 0, 360, 1, cv2.FILLED)
    actual = geometry.fill_polygons([marker.outline], FIGURE_BOX)
    assert (marker.kind, marker.colour) == ("circle", "yellow")
    assert (expected & actual).sum() / (expected | actual).sum() > 0.85


def test_concave_loop_that_the_caption_names_is_traced_exactly():
    pixels = load_background()
    angles = np.linspace(0, math.tau, 60)
    radii = 70 + 22 * np.cos(2 * angles) + 16 * np.sin(3 * angles)
    loop = np.column_stack([250 + radii * np.cos(angles), 250 + radii * np.sin(angles)])
    cv2.polylines(pixels, [np.rint(loop).astype(np.int32)], True, COLOURS["red"], 1, cv2.LINE_AA)
    (marker,) = detect_markers(pixels, "A mass (circled).")
    expected, actual = (geometry.fill_polygons([outline], FIGURE_BOX) for outline in (loop, marker.outline))
    assert (marker.kind, marker.colour) == ("circle", "red")
    assert (expected & actual).sum() / (expected | actual).sum() > 0.93


def test_bands_of_a_colour_map_and_cells_of_a_grid_are_not_closed_strokes():
    xs, ys = np.mgrid[-256:256, -256:256]
    pixels = cv2.applyColorMap((255 * np.exp(-(xs**2 + ys**2) / 1200)).astype(np.uint8), cv2.COLORMAP_JET)
    grid = load_background()
    grid[::40], grid[:, ::40] = COLOURS["yellow"], COLOURS["yellow"]
    assert [*trace_closed_strokes(pixels, FIGURE_BOX), *trace_closed_strokes(grid, FIGURE_BOX)] == []


def test_box_and_the_asterisk_in_it_are_both_detected():
    pixels = cv2.rectangle(load_background(), (200, 180), (330, 280), COLOURS["red"], 2)
    draw_asterisk(pixels, (260, 230))
    box, asterisk = detect_markers(pixels)
    assert (box.kind, asterisk.kind) == ("box", "asterisk")
    assert geometry.compute_iou(box.box, (200, 180, 331, 281)) > 0.85


def test_letters_calipers_an_inset_and_the_panel_border_are_not_markers():
    pixels = load_background()
    cv2.putText(pixels, "AO  LV  X 80", (30, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.8, COLOURS["white"], 2, cv2.LINE_AA)
    for x, shape in ((100, cv2.MARKER_CROSS), (200, cv2.MARKER_TILTED_CROSS)):
        cv2.drawMarker(pixels, (x, 300), COLOURS["yellow"], shape, 12, 1)
    pixels[350:500, 350:500] = data.immunohistochemistry()[:150, :150]
    cv2.rectangle(pixels, (350, 350), (500, 500), COLOURS["white"], 2)
    cv2.rectangle(pixels, (2, 2), (509, 509), COLOURS["white"], 2)
    assert detect_markers(pixels) == []


def test_markers_belong_to_their_panel_and_charts_are_skipped():
    pixels = np.hstack([load_background()] * 2)
    for x in (250, 750):
        draw_asterisk(pixels, (x, 250))
    panels = [Panel(box=FIGURE_BOX, kind="chart"), Panel(box=(512, 0, 1024, 512))]
    assert [(marker.panel, marker.box[0] > 512) for marker in detect_markers(pixels, panels=panels)] == [(1, True)]


def test_caption_shifts_the_score_but_does_not_hide_a_clear_marker():
    pixels = load_background()
    draw_asterisk(pixels, (250, 250))
    captions = ("A crater (asterisk).", None, "A crater.")
    (named,), (uncaptioned,), (unnamed,) = (detect_markers(pixels, caption) for caption in captions)
    assert named.score > uncaptioned.score > unnamed.score


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 14), (40, 40), (512, 512)])
def test_caption_alone_gives_no_marker(shape):
    pixels = cv2.resize(load_background(), shape)
    assert detect_markers(pixels, "A cyst (asterisk) and a mass (circle).") == []
