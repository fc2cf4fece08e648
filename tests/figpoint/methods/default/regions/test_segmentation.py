import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from skimage import data

from figpoint.imaging import geometry
from figpoint.methods.default.regions.segmentation import segment_regions
from figpoint.results import Arrow, Marker, Panel

SIDE = 512
IMAGE_BOX = (0, 0, SIDE, SIDE)


def generate_tissue(width=SIDE, height=SIDE):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 18, (height, width)), (0, 0), 1.2)
    return np.dstack([(90 + noise).astype(np.uint8)] * 3)


def draw_lesion(pixels, centre, radius, contrast=(55, 55, 55)):
    mask = cv2.circle(np.zeros(pixels.shape[:2], np.uint8), centre, radius, 1, cv2.FILLED)
    pixels[mask > 0] = np.clip(pixels[mask > 0] + np.array(contrast), 0, 255)
    return mask


def draw_arrowhead(pixels, tip, direction, *, panel=0, phrase=None, target_type=None):
    """Draw a white arrowhead and describe it."""
    direction = geometry.normalize_vector(*direction)
    corners = (
        np.array([(0, 0, 1), (-20, 7, 1), (-20, -7, 1)]) @ geometry.build_upright_transform(tip, direction, 1, (0, 0)).T
    )
    cv2.fillPoly(pixels, [np.rint(corners).astype(np.int32)], (255, 255, 255))
    polygon = geometry.to_polygon(corners)
    box = geometry.compute_bounding_box(polygon)
    return Arrow(
        panel=panel,
        tip=tip,
        direction=direction,
        box=box,
        kind="arrowhead",
        colour="white",
        score=1,
        mask=(polygon,),
        phrase=phrase,
        target_type=target_type,
    )


def segment_image(pixels, *arrows):
    return segment_regions(pixels, [Panel(box=(0, 0, pixels.shape[1], pixels.shape[0]))], arrows)


def compute_dice(region, mask):
    predicted = geometry.fill_polygons([region.polygon], (0, 0, mask.shape[1], mask.shape[0]))
    return 2 * (predicted & mask).sum() / (predicted.sum() + mask.sum())


@pytest.mark.parametrize("radius", [5, 16, 50, 128])
@pytest.mark.parametrize("contrast", [(55, 55, 55), (-45, -45, -45), (45, -20, -25)], ids=["bright", "dark", "red"])
def test_targets_from_a_nodule_to_half_the_panel_are_outlined(radius, contrast):
    pixels = generate_tissue()
    mask = draw_lesion(pixels, (270, 250), radius, contrast)
    (arrow,), (region,) = segment_image(pixels, draw_arrowhead(pixels, (270 - radius - 5, 250), (1, 0)))
    assert arrow.region == 0
    assert compute_dice(region, mask) > 0.8
    assert region.centroid == pytest.approx((270, 250), abs=1 + radius / 10)


@pytest.mark.parametrize("gap", [-15, 0, 14])
@pytest.mark.parametrize("direction", [(0, 1), (-0.6, -0.8)])
def test_the_tip_may_be_inside_on_or_short_of_the_target(gap, direction):
    pixels = generate_tissue()
    mask = draw_lesion(pixels, (256, 256), 40)
    tip = tuple(256 - (40 + gap) * step for step in direction)
    _, (region,) = segment_image(pixels, draw_arrowhead(pixels, tip, direction))
    assert compute_dice(region, mask) > 0.85


def test_one_coin_is_segmented_in_a_photograph_of_many():
    pixels = cv2.cvtColor(data.coins(), cv2.COLOR_GRAY2RGB)
    _, (region,) = segment_image(pixels, draw_arrowhead(pixels, (311, 160), (1, 0.75)))
    assert geometry.compute_iou(region.box, (315, 156, 380, 218)) > 0.75


def test_arrows_that_surround_a_mass_share_its_region_and_another_target_gets_its_own():
    pixels = generate_tissue()
    mass, nodule = draw_lesion(pixels, (200, 250), 60), draw_lesion(pixels, (420, 100), 12)
    poses = [((135, 250), (1, 0)), ((420, 118), (0, -1)), ((200, 185), (0, 1)), ((246, 296), (-1, -1))]
    arrows, regions = segment_image(pixels, *(draw_arrowhead(pixels, *pose) for pose in poses))
    assert [arrow.region for arrow in arrows] == [0, 1, 0, 0]
    assert compute_dice(regions[0], mass) > 0.9
    assert compute_dice(regions[1], nodule) > 0.8


def test_facing_arrows_at_two_targets_keep_them_apart():
    pixels = generate_tissue()
    left, right = draw_lesion(pixels, (170, 256), 14), draw_lesion(pixels, (340, 256), 14)
    _, regions = segment_image(
        pixels, draw_arrowhead(pixels, (151, 256), (1, 0)), draw_arrowhead(pixels, (359, 256), (-1, 0))
    )
    assert [compute_dice(region, mask) > 0.8 for region, mask in zip(regions, (left, right), strict=True)] == [
        True,
        True,
    ]


@pytest.mark.parametrize("depth", [10, 32])
def test_a_region_excludes_an_arrow_that_enters_it_or_lies_wholly_inside(depth):
    pixels = generate_tissue()
    mask = draw_lesion(pixels, (256, 256), 80, (-55, -55, -55))
    arrow = draw_arrowhead(pixels, (176 + depth, 256), (1, 0))
    _, (region,) = segment_image(pixels, arrow)
    assert not (
        geometry.fill_polygons([region.polygon], IMAGE_BOX) & geometry.fill_polygons(arrow.mask, IMAGE_BOX)
    ).any()
    assert region.intensity.max < 200
    assert compute_dice(region, mask) > 0.85


def test_a_region_stays_in_its_own_panel():
    pixels = generate_tissue(2 * SIDE)
    draw_lesion(pixels, (SIDE + 20, 256), 60)
    panels = [Panel(box=IMAGE_BOX), Panel(box=(SIDE, 0, 2 * SIDE, SIDE))]
    _, (region,) = segment_regions(pixels, panels, [draw_arrowhead(pixels, (SIDE + 85, 256), (-1, 0), panel=1)])
    assert region.panel == 1
    assert region.box[0] >= SIDE
    assert geometry.compute_iou(region.box, (SIDE, 196, SIDE + 81, 317)) > 0.8


def test_an_arrow_at_nothing_scores_well_below_one_at_a_clear_target():
    pixels = generate_tissue()
    draw_lesion(pixels, (120, 120), 30)
    _, (clear,) = segment_image(pixels, draw_arrowhead(pixels, (85, 120), (1, 0)))
    _, noise_regions = segment_image(pixels, draw_arrowhead(pixels, (350, 380), (1, 0)))
    assert clear.score > 0.8
    assert all(region.score < 0.6 for region in noise_regions)


def test_no_arrows_give_no_regions():
    assert segment_image(generate_tissue()) == ((), ())


@given(
    st.integers(1, 90),
    st.integers(1, 90),
    st.lists(st.tuples(st.floats(0, 110), st.floats(0, 110), st.floats(0, 6.28)), min_size=1, max_size=3),
)
def test_any_arrows_in_or_near_any_panel_give_consistent_regions(width, height, poses):
    pixels = generate_tissue(110, 110)
    panel_box = (10, 10, 10 + width, 10 + height)
    input_arrows = [draw_arrowhead(pixels, (x, y), (np.cos(angle), np.sin(angle))) for x, y, angle in poses]
    arrows, regions = segment_regions(pixels, [Panel(box=panel_box)], input_arrows)
    assert [arrow.tip for arrow in arrows] == [arrow.tip for arrow in input_arrows]
    assert {arrow.region for arrow in arrows} - {None} == set(range(len(regions)))
    for region in regions:
        assert geometry.intersect_boxes(region.box, panel_box) == region.box
        assert 0 < region.area <= geometry.compute_area(region.box)
        assert 0 <= region.score <= 1


def test_arrows_with_different_phrases_share_no_region_even_through_a_third():
    pixels = generate_tissue()
    draw_lesion(pixels, (256, 256), 60)
    arrows, _ = segment_image(
        pixels,
        draw_arrowhead(pixels, (191, 256), (1, 0), phrase="mass"),
        draw_arrowhead(pixels, (256, 191), (0, 1)),
        draw_arrowhead(pixels, (321, 256), (-1, 0), phrase="cyst"),
    )
    assert arrows[0].region != arrows[2].region
    assert arrows[1].region in (arrows[0].region, arrows[2].region)


def test_arrows_at_several_cysts_in_one_organ_get_a_cyst_each():
    pixels = generate_tissue()
    draw_lesion(pixels, (256, 256), 150)
    centres = [(190, 200), (320, 220), (250, 330)]
    cysts = [draw_lesion(pixels, centre, 15, (-90, -90, -90)) for centre in centres]
    poses = [((170, 200), (1, 0)), ((340, 220), (-1, 0)), ((250, 350), (0, -1))]
    _, regions = segment_image(pixels, *(draw_arrowhead(pixels, *pose, phrase="cysts") for pose in poses))
    assert min(compute_dice(region, cyst) for region, cyst in zip(regions, cysts, strict=True)) > 0.8


def test_an_arrow_at_a_line_gets_a_thin_stretch_of_it():
    pixels = generate_tissue()
    cv2.line(pixels, (256, 60), (256, 450), (190, 190, 190), 3)
    _, (region,) = segment_image(pixels, draw_arrowhead(pixels, (250, 256), (1, 0), phrase="wire", target_type="line"))
    left, top, right, bottom = region.box
    assert left < 256 < right < left + 16
    assert 30 < bottom - top < 130


def test_an_asterisk_gets_the_object_that_it_lies_on():
    pixels = generate_tissue()
    mask = draw_lesion(pixels, (200, 300), 55, (-50, -50, -50))
    for angle in np.radians([30, 90, 150]):
        offset = 7 * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(
            pixels, np.int32(np.add((210, 290), offset)), np.int32(np.subtract((210, 290), offset)), (255, 255, 255), 2
        )
    asterisk = Marker(panel=0, kind="asterisk", box=(203, 283, 218, 298), colour="white", score=1)
    (marker,), (region,) = segment_image(pixels, asterisk)
    assert marker.region == 0
    assert compute_dice(region, mask) > 0.85


def test_a_box_gets_what_it_encloses():
    outline = ((40, 50), (99, 50), (99, 79), (40, 79))
    box = Marker(panel=0, kind="box", box=(40, 50, 100, 80), colour="red", score=0.9, outline=outline)
    (marker,), (region,) = segment_image(generate_tissue(), box)
    assert (marker.region, region.box, region.area, region.score) == (0, box.box, 60 * 30, 0.9)


@pytest.mark.parametrize(("phrase", "expected_region"), [(None, None), ("mass", 0)])
def test_a_double_arrow_gets_a_region_only_with_a_phrase(phrase, expected_region):
    pixels = generate_tissue()
    draw_lesion(pixels, (256, 256), 40)
    (arrow,), _ = segment_image(
        pixels, replace(draw_arrowhead(pixels, (211, 256), (1, 0), phrase=phrase), kind="double")
    )
    assert arrow.region == expected_region
