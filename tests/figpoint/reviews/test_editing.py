import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from figpoint.results import Panel
from figpoint.reviews.merging import attach_reviews
from figpoint.reviews.records import Edit, ReviewConflictError, ReviewError
from tests.support.reviews import CAPTION, Reviewer, build_sample_result, build_square

LIVER_SPAN = (CAPTION.index("liver"), CAPTION.index("liver") + 5)


@pytest.fixture
def reviewer():
    return Reviewer()


def test_accepting_confirms_the_scores_and_keeps_the_region_shared(reviewer):
    reviewer.edit_finding(1, "accept")
    result = reviewer.get_reviewed_result()
    assert [(arrow.reviewed, arrow.phrase_score, arrow.region) for arrow in result.arrows] == [
        (True, 1, 0),
        (False, 0.6, 0),
    ]
    assert [(region.id, region.score) for region in result.regions] == [
        (reviewer.result.regions[0].id, 1),
        (reviewer.result.regions[1].id, 0.5),
    ]


def test_a_corrected_phrase_splits_a_shared_region_and_is_linked_to_concepts(reviewer):
    reviewer.edit_finding(1, "correct", phrase_span=LIVER_SPAN)
    result = reviewer.get_reviewed_result()
    corrected, other = (result.regions[arrow.region] for arrow in result.arrows)
    assert (corrected.phrase, corrected.phrase_score, corrected.score, other.phrase) == ("liver", 1, 0.5, "two cysts")
    assert "liver" in [concept.label for concept in corrected.concepts]
    assert corrected.id != other.id


def test_rejecting_removes_a_region_with_its_last_pointer(reviewer):
    reviewer.edit_finding(1, "reject")
    assert len(reviewer.get_reviewed_result().regions) == 2
    reviewer.edit_finding(2, "reject")
    result = reviewer.get_reviewed_result()
    assert (result.arrows, result.markers[0].region, result.regions) == ((), 0, reviewer.result.regions[1:])


@pytest.mark.parametrize("scale", [1, 2])
def test_a_redrawn_outline_is_measured_in_displayed_pixels(reviewer, scale):
    reviewer.pixels = reviewer.pixels[::scale, ::scale].copy()
    polygon = build_square(60, 100, 19)
    region = reviewer.edit_finding(3, "correct", polygon=polygon).region
    assert region.embedding
    assert (region.polygon, region.box, region.area, region.intensity.mean) == (polygon, (60, 100, 80, 120), 400, 200)


def test_an_added_arrow_gets_a_proposed_region_and_is_not_duplicated_by_a_later_model(reviewer):
    edit = Edit(action="add", tail=(20, 110), tip=(57, 110))
    finding = reviewer.save_edit(edit)
    assert finding.region.box == pytest.approx((60, 100, 80, 120), abs=4)
    with pytest.raises(ReviewConflictError, match="already has an arrow"):
        reviewer.save_edit(edit)
    detected = replace(finding.arrow, tip=(59.0, 111.0), reviewed=False, region=None)
    reviewer.result = replace(reviewer.result, arrows=(detected,))
    assert [(arrow.tip, arrow.reviewed) for arrow in reviewer.get_reviewed_result().arrows] == [((57, 110), True)]


def test_reviews_attach_to_other_models_results_by_geometry(reviewer):
    reviewer.edit_finding(0, "correct", modality="ct")
    reviewer.edit_finding(1, "reject")
    reviewer.edit_finding(2, "correct", phrase_span=LIVER_SPAN)
    reviewer.edit_finding(3, "accept")
    later = build_sample_result(shift=2, caption=f"Figure 1. {CAPTION}")
    reviewer.result = replace(later, arrows=later.arrows[::-1], markers=(), regions=later.regions[:1])
    result = reviewer.get_reviewed_result()
    (arrow,) = result.arrows
    assert (arrow.tip, result.caption[slice(*arrow.phrase_span)], result.panels[0].modality) == (
        (58, 58),
        "liver",
        "ct",
    )
    assert [marker.reviewed for marker in result.markers] == [True]


@pytest.mark.parametrize(
    ("changes", "page", "outdated_count"),
    [({"sha256": "b" * 64}, 1, 2), ({}, 2, 2), ({"panels": (Panel(box=(0, 0, 100, 160)),)}, 1, 1)],
)
def test_reviews_of_another_image_or_a_vanished_panel_are_outdated(reviewer, changes, page, outdated_count):
    reviewer.edit_finding(0, "correct", modality="ct")
    reviewer.edit_finding(1, "reject")
    findings, outdated = attach_reviews(replace(reviewer.result, **changes), page, reviewer.reviews)
    assert outdated == reviewer.reviews[:outdated_count]
    assert sum(finding.status != "unreviewed" for finding in findings) == 2 - outdated_count


def test_an_edit_based_on_an_earlier_state_is_a_conflict(reviewer):
    _, first, second, _ = reviewer.list_findings()
    reviewer.edit_finding(1, "reject")
    with pytest.raises(ReviewConflictError, match="version 1, not 0"):
        reviewer.save_edit(Edit(action="accept", finding=first.id))
    reviewer.result = replace(reviewer.result, regions=build_sample_result(shift=9).regions)
    with pytest.raises(ReviewConflictError, match="reprocessed"):
        reviewer.save_edit(Edit(action="accept", finding=second.id))
    with pytest.raises(ReviewConflictError, match="other words"):
        reviewer.edit_finding(2, "correct", phrase_span=LIVER_SPAN, phrase="spleen")


@pytest.mark.parametrize(
    ("index", "action", "fields", "message"),
    [
        (1, "correct", {}, "`correct` needs"),
        (1, "accept", {"phrase": "cyst"}, "takes only"),
        (1, "correct", {"phrase_span": (5, 999)}, "phrase_span"),
        (1, "correct", {"modality": "ct"}, "belongs to a panel"),
        (1, "correct", {"polygon": build_square(900, 900)}, "encloses no area"),
        (1, "undo", {}, "no review to undo"),
        (0, "reject", {}, "Only the `modality`"),
        (0, "add", {"tip": (500, 5), "tail": (5, 5)}, "outside"),
        (0, "add", {"tip": (5, 5), "tail": (5, 6)}, "apart"),
    ],
)
def test_an_invalid_edit_names_its_cause(reviewer, index, action, fields, message):
    with pytest.raises(ReviewError, match=message):
        reviewer.edit_finding(index, action, **fields)


_EDITS = st.sampled_from(
    [
        ("accept", {}),
        ("reject", {}),
        ("correct", {"phrase": None}),
        ("correct", {"phrase_span": LIVER_SPAN}),
        ("correct", {"polygon": build_square(60, 100)}),
    ]
)


@given(st.lists(st.tuples(st.integers(1, 3), _EDITS), max_size=6))
def test_undoing_edits_in_reverse_restores_each_earlier_result(edits):
    reviewer, results = Reviewer(), []
    for index, (action, fields) in edits:
        results.append(reviewer.get_reviewed_result())
        reviewer.edit_finding(index, action, **fields)
    for index, _ in reversed(edits):
        result = reviewer.get_reviewed_result()
        pointers = (*result.arrows, *result.markers)
        assert {pointer.region for pointer in pointers} == set(range(len(result.regions)))
        assert all(pointer.phrase == result.regions[pointer.region].phrase for pointer in pointers)
        reviewer.edit_finding(index, "undo")
        assert reviewer.get_reviewed_result() == results.pop()
    assert len(reviewer.reviews) == 2 * len(edits)
