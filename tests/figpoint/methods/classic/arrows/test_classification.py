import math

import cv2
import numpy as np
import pytest

from figpoint.draft import Blob
from figpoint.imaging import geometry
from figpoint.methods.classic.arrows.binarization import propose_candidates
from figpoint.methods.classic.arrows.classification import (
    BATCH_SIZE,
    classify_candidates,
    classify_sequentially,
    combine_parallel,
    combine_weighted_average,
    predict_arrow_probabilities,
)
from figpoint.results import Panel
from tests.support.outlines import (
    BLOCK,
    OPEN,
    TRIANGLE,
    compute_direction,
    generate_texture,
    paint_shape,
    trace_shape,
    transform_shape,
)

CROSS = [
    (0, 4),
    (-16, 4),
    (-16, 20),
    (-24, 20),
    (-24, 4),
    (-40, 4),
    (-40, -4),
    (-24, -4),
    (-24, -20),
    (-16, -20),
    (-16, -4),
    (0, -4),
]


def build_blob(outline):
    polygon = geometry.to_polygon(outline)
    return Blob(panel=0, box=geometry.compute_bounding_box(polygon), outline=polygon)


def detect_arrows(pixels):
    return classify_candidates(pixels, propose_candidates(pixels, [Panel(box=(0, 0, 400, 300))]))


def test_each_blstm_tells_arrows_from_other_shapes_across_batches():
    outlines = [trace_shape(BLOCK, 30), trace_shape(CROSS), trace_shape(OPEN, 200)] * (BATCH_SIZE // 3 + 2)
    assert ((predict_arrow_probabilities(outlines) > 0.5) == [True, False, True] * (len(outlines) // 3)).all()


def test_the_more_confident_classifier_wins_and_the_average_is_weighted():
    npen, radon = np.array([0.9, 0.7]), np.array([0.4, 0.1])
    assert combine_parallel(npen, radon).tolist() == [0.9, 0.1]
    assert combine_weighted_average(npen, radon, 0.75) == pytest.approx([0.775, 0.55])


@pytest.mark.parametrize(
    ("shape", "probability", "is_detected"),
    [(BLOCK, 0.01, False), (BLOCK, 0.4, True), (CROSS, 0.6, False), (CROSS, 0.99, True)],
)
def test_only_low_confidence_falls_through_to_the_convexity_defects(shape, probability, is_detected):
    assert bool(list(classify_sequentially([build_blob(trace_shape(shape))], np.array([probability])))) is is_detected


@pytest.mark.parametrize(
    ("shape", "kind", "rgb", "colour"),
    [
        (BLOCK, "arrow", (255, 255, 255), "white"),
        (OPEN, "arrow", (0, 0, 0), "black"),
        (TRIANGLE, "arrowhead", (230, 20, 20), "red"),
        (BLOCK, "arrow", (70, 120, 190), "blue"),
    ],
)
def test_an_arrow_is_found_once_with_its_tip_kind_colour_and_mask(shape, kind, rgb, colour):
    (arrow,) = detect_arrows(
        cv2.GaussianBlur(paint_shape(generate_texture(), transform_shape(shape, (200, 150), 140), rgb), (0, 0), 0.6)
    )
    assert (arrow.kind, arrow.colour) == (kind, colour)
    assert math.dist(arrow.tip, (200, 150)) < 4
    assert compute_direction(140) @ arrow.direction > 0.97
    assert geometry.compute_bounding_box(arrow.mask[0]) == arrow.box


def test_slanted_arrows_side_by_side_are_not_suppressed_as_duplicates():
    pixels = generate_texture()
    for tip in (200, 150), (220, 130):
        paint_shape(pixels, transform_shape(BLOCK, tip, 45), (255, 255, 255))
    assert len(detect_arrows(pixels)) == 2


def test_letters_and_an_empty_list_give_no_arrow():
    pixels = cv2.putText(generate_texture(), "RV LA 5 cm", (40, 150), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (255, 255, 255), 3)
    assert detect_arrows(pixels) == classify_candidates(pixels, ()) == ()
