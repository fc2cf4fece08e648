"""The selection of a figure's findings: the regions that share a panel and a phrase."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

from figpoint import licenses
from figpoint.filters import Filter
from figpoint.results import Pointer, Region, Result


class Exclusion(StrEnum):
    """Why an arrow or marker has no row. The value is its description in the data set card."""

    LICENSE = "licence not selected"
    NO_DERIVATIVES = "licence forbids sharing modified images"
    NO_PHRASE = "no phrase"
    NO_REGION = "no region"
    REGION_SCORE = "region score below the threshold"
    PHRASE_SCORE = "phrase score below the threshold, or unknown"
    OTHER_FILTER = "another filter"
    INCOMPLETE = "another instance of its phrase was left out"
    IMAGE_UNAVAILABLE = "image unavailable"


@dataclass(frozen=True)
class Finding:
    """Every instance of one phrase in one panel: at least one pointer, and their distinct regions."""

    panel: int
    phrase: str
    pointers: list[Pointer]
    regions: list[Region]


def select_findings(result: Result, result_filter: Filter) -> tuple[list[Finding], list[Exclusion]]:
    """Return the findings whose every instance passes the filter, and a reason for each pointer that is left out.

    A mask that lacked one of the phrase's instances would teach a model that the instance is background.
    """
    groups: dict[tuple[int, str], list[Pointer]] = defaultdict(list)
    all_pointers: tuple[Pointer, ...] = (*result.arrows, *result.markers)
    for pointer in all_pointers:
        groups[pointer.panel, " ".join((pointer.phrase or "").casefold().split())].append(pointer)
    figure_exclusion = _find_figure_exclusion(result, result_filter) if groups else None
    findings, exclusions = [], []
    for (panel, _), pointers in groups.items():
        reasons = [figure_exclusion or _find_pointer_exclusion(pointer, result, result_filter) for pointer in pointers]
        if any(reasons):
            exclusions += [reason or Exclusion.INCOMPLETE for reason in reasons]
            continue
        region_indexes = sorted({pointer.region for pointer in pointers if pointer.region is not None})
        regions = [result.regions[index] for index in region_indexes]
        findings.append(Finding(panel, pointers[0].phrase or "", pointers, regions))
    return findings, exclusions


def _find_figure_exclusion(result: Result, result_filter: Filter) -> Exclusion | None:
    if not result_filter.accepts_license(result):
        return Exclusion.LICENSE
    if result_filter.commercial and "-ND" in (licenses.get_license_id(result) or ""):
        return Exclusion.NO_DERIVATIVES
    return None if result_filter.accepts_figure(result) else Exclusion.OTHER_FILTER


def _find_pointer_exclusion(pointer: Pointer, result: Result, result_filter: Filter) -> Exclusion | None:
    if not pointer.phrase:
        return Exclusion.NO_PHRASE
    if pointer.region is None:
        return Exclusion.NO_REGION
    if result.regions[pointer.region].score < result_filter.min_region_score:
        return Exclusion.REGION_SCORE
    if (pointer.phrase_score or 0) < result_filter.min_phrase_score:
        return Exclusion.PHRASE_SCORE
    is_accepted = result_filter.accepts_pointer(pointer, result) and result_filter.accepts_panel(
        result.panels[pointer.panel]
    )
    return None if is_accepted else Exclusion.OTHER_FILTER
