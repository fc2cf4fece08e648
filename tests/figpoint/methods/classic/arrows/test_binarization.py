import numpy as np
import pytest

from figpoint.imaging import geometry
from figpoint.methods.classic.arrows.binarization import (
    MAX_BLOBS,
    ZFunction,
    compute_2d_histogram,
    find_fuzzy_partition,
    propose_candidates,
    threshold_colour_layers,
    threshold_grey_layers,
)
from figpoint.results import Panel
from tests.support.outlines import BLOCK, generate_texture, paint_shape, transform_shape

WHOLE = [Panel(box=(0, 0, 400, 300))]


def test_the_z_function_falls_from_its_start_to_its_end():
    assert [ZFunction(40, 200).compute_level(membership) for membership in (1, 0.875, 0.5, 0)] == [40, 80, 120, 200]


@pytest.mark.parametrize("middle", [64, 128, 176])
def test_the_fuzzy_partition_crosses_over_in_the_middle_of_a_uniform_histogram(middle):
    ramp = np.tile(np.arange(middle - 48, middle + 48, dtype=np.uint8), (20, 1))
    assert find_fuzzy_partition(compute_2d_histogram(ramp)).compute_level(0.5) == pytest.approx(middle, abs=8)


def test_a_grey_image_has_four_layers_and_no_colour_layer():
    assert (
        len(list(threshold_grey_layers(generate_texture()))),
        len(list(threshold_colour_layers(generate_texture()))),
    ) == (4, 0)


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (220, 80, 80)])
def test_an_arrow_in_several_layers_is_one_blob(colour):
    blobs = propose_candidates(paint_shape(generate_texture(), transform_shape(BLOCK, (200, 150)), colour), WHOLE)
    assert [blob.box for blob in blobs if geometry.compute_iou(blob.box, (140, 138, 201, 163)) > 0.9] == [
        (140, 138, 201, 163)
    ]


def test_blobs_have_the_figures_coordinates_and_charts_have_none():
    pixels = np.full((300, 400, 3), 120, np.uint8)
    for tip in (120, 150), (320, 150):
        paint_shape(pixels, transform_shape(BLOCK, tip), (255, 255, 255))
    blobs = propose_candidates(pixels, [Panel(box=(0, 0, 200, 300), kind="chart"), Panel(box=(200, 50, 400, 300))])
    assert [(blob.panel, blob.box) for blob in blobs] == [(1, (260, 138, 321, 163))]


def test_a_large_panel_is_downscaled_and_its_blobs_scaled_back():
    pixels = paint_shape(
        np.full((900, 2500, 3), 120, np.uint8), transform_shape(BLOCK) * 5 + (2000, 450), (255, 255, 255)
    )
    blobs = propose_candidates(pixels, [Panel(box=(0, 0, 2500, 900))])
    assert max(geometry.compute_iou(blob.box, (1700, 390, 2001, 511)) for blob in blobs) > 0.9


def test_a_noisy_panel_gives_a_bounded_number_of_blobs():
    tile = np.pad(np.full((12, 12), 255, np.uint8), 2)
    assert (
        0
        < len(propose_candidates(np.dstack([np.tile(tile, (40, 40))] * 3), [Panel(box=(0, 0, 640, 640))]))
        <= MAX_BLOBS
    )
