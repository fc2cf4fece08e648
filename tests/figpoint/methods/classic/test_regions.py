import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.methods.classic.regions import segment_regions
from figpoint.results import Arrow, Panel
from tests.support.outlines import BLOCK, compute_direction, paint_shape, transform_shape

WHOLE = (0, 0, 500, 400)
WHITE = (255, 255, 255)


def generate_background():
    return np.dstack([np.random.default_rng(0).normal(70, 4, (400, 500)).astype(np.uint8)] * 3)


def draw_arrow(pixels, tip, degrees, panel=0):
    outline = transform_shape(BLOCK, tip, degrees)
    paint_shape(pixels, outline, WHITE)
    mask = geometry.to_polygon(outline)
    box, direction = geometry.compute_bounding_box(mask), tuple(compute_direction(degrees))
    return Arrow(
        panel=panel, tip=tip, direction=direction, box=box, kind="arrow", colour="white", score=1, mask=(mask,)
    )


def test_the_lesion_ahead_is_chosen_and_not_the_organ_around_it():
    pixels = cv2.circle(generate_background(), (270, 200), 85, (110, 110, 110), -1)
    cv2.circle(pixels, (250, 200), 20, (190, 190, 190), -1)
    (arrow,), (region,) = segment_regions(pixels, [Panel(box=WHOLE)], [draw_arrow(pixels, (222, 200), 0)])
    assert arrow.region == 0
    assert geometry.compute_iou(region.box, (230, 180, 271, 221)) > 0.8


def test_two_arrows_at_one_lesion_share_its_region():
    pixels = cv2.circle(generate_background(), (250, 200), 20, (190, 190, 190), -1)
    arrows, regions = segment_regions(
        pixels, [Panel(box=WHOLE)], [draw_arrow(pixels, (226, 200), 0), draw_arrow(pixels, (250, 224), 270)]
    )
    assert ([arrow.region for arrow in arrows], len(regions)) == ([0, 0], 1)


def test_a_region_never_holds_the_arrow_that_touches_it():
    pixels = cv2.circle(generate_background(), (250, 200), 30, WHITE, -1)
    arrow = draw_arrow(pixels, (224, 200), 0)
    _, (region,) = segment_regions(pixels, [Panel(box=WHOLE)], [arrow])
    assert region.area > 2000
    assert not (geometry.fill_polygons([region.polygon], WHOLE) & geometry.fill_polygons(arrow.mask, WHOLE)).any()


def test_a_region_stays_in_its_panel():
    pixels = cv2.circle(generate_background(), (250, 200), 30, (190, 190, 190), -1)
    panels = [Panel(box=(0, 0, 250, 400)), Panel(box=(250, 0, 500, 400))]
    _, (region,) = segment_regions(pixels, panels, [draw_arrow(pixels, (285, 200), 180, panel=1)])
    assert (region.panel, region.box[0]) == (1, 250)


def test_an_arrow_at_uniform_background_or_out_of_the_image_has_no_region():
    pixels = np.full((400, 500, 3), 70, np.uint8)
    arrows, regions = segment_regions(
        pixels, [Panel(box=WHOLE)], [draw_arrow(pixels, (200, 200), 0), draw_arrow(pixels, (499, 50), 0)]
    )
    assert ([arrow.region for arrow in arrows], regions) == ([None, None], ())
