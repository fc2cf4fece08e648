import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from figpoint.exports import Filter
from figpoint.results import Result
from tests.support.results import ASTERISK, DONE, EMPTY, FAILED, RED_ARROWHEAD

RESULTS = [FAILED, EMPTY, DONE]


@pytest.mark.parametrize(
    "result_filter",
    [
        Filter(min_score=0.8),
        Filter(kinds=["arrowhead"]),
        Filter(colours=["red", "blue"]),
        Filter(min_phrase_score=0.97),
        Filter(min_region_score=0.5, kinds=["arrow", "arrowhead"]),
    ],
)
def test_selected_pointers_keep_only_their_regions(result_filter):
    (result,) = result_filter.apply(RESULTS)
    assert (result.arrows, result.markers) == ((replace(RED_ARROWHEAD, region=0),), ())
    assert (result.regions, result.panels) == (DONE.regions[1:2], DONE.panels)


def test_modality_keeps_its_panels_and_renumbers_them():
    (result,) = Filter(modalities=["mri"]).apply(RESULTS)
    assert (result.panels, result.arrows) == (DONE.panels[1:], ())
    assert result.markers == (replace(ASTERISK, panel=0, region=0),)
    assert result.regions == (replace(DONE.regions[2], panel=0),)


@pytest.mark.parametrize(
    ("result_filter", "expected"),
    [
        (Filter(), RESULTS),
        (Filter(licenses=["cc-by"]), [DONE]),
        (Filter(licenses=["CC-BY-NC-4.0"]), [EMPTY]),
        (Filter(commercial=True), [DONE]),
        (Filter(arrows_missing=True), [EMPTY]),
        (Filter(arrows_missing=False), [DONE]),
        (Filter(kinds=["arrow"], colours=["red"]), []),
        (Filter(modalities=["xray"]), []),
    ],
)
def test_figure_must_meet_every_condition(result_filter, expected):
    assert list(result_filter.apply(RESULTS)) == expected


def test_removal_passes_every_filter():
    removal = Result(id="a", status="deleted")
    assert list(Filter(min_score=1, licenses=["CC0"]).apply([removal])) == [removal]


def test_unknown_license_is_rejected():
    with pytest.raises(ValueError, match="'commercial' is not a known licence"):
        Filter(licenses=["commercial"]).apply(RESULTS)


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 1), st.sets(st.sampled_from(["ct", "mri"])))
def test_filter_is_idempotent_and_keeps_indexes_consistent(score, region_score, phrase_score, modalities):
    result_filter = Filter(
        min_score=score, min_region_score=region_score, min_phrase_score=phrase_score, modalities=modalities
    )
    results = list(result_filter.apply([DONE]))
    assert list(result_filter.apply(results)) == results
    for result in results:
        for pointer in (*result.arrows, *result.markers):
            region = result.regions[pointer.region]
            assert (region.panel, region.phrase) == (pointer.panel, pointer.phrase)
