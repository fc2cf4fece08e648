"""Attach reviews to a result by their geometry, and build the result that they imply."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from figpoint.enrichment.concepts import link_phrase
from figpoint.evaluation.matching import match_greedily
from figpoint.imaging import geometry
from figpoint.region_fields import derive_region_fields
from figpoint.results import Arrow, Marker, Panel, Pointer, Region, Result, Span
from figpoint.reviews.records import Finding, Review, ReviewStatus

FINDING_ID_LENGTH = 16  # hexadecimal digits
MIN_TIP_TOLERANCE = 5.0  # pixels
TIP_TOLERANCE_FRACTION = 0.25  # of the arrow's longer side; less than the spacing of arrows drawn side by side
MIN_DIRECTION_COSINE = math.cos(math.radians(35))
MIN_MARKER_IOU = 0.4
MIN_PANEL_IOU = 0.7


class Attachment(NamedTuple):
    """Every finding of a result in its reviewed state, and the reviews that no longer apply.

    `findings` lists the models' panels, arrows and markers in their order, and then the pointers that only a review
    has. `outdated` holds the latest review of each finding on another image, or on a panel that is no longer detected.
    """

    findings: list[Finding]
    outdated: list[Review]


def attach_reviews(result: Result, page: int, reviews: Sequence[Review]) -> Attachment:
    """Match `reviews`, oldest first, to the models' `result` for page `page` of its source file."""
    findings = list_model_findings(result, page)
    current_reviews, outdated = [], []
    for review in {review.finding.id: review for review in reviews}.values():
        if (review.sha256, review.page) == (result.sha256, page):
            current_reviews.append(review)
        elif review.finding.status != ReviewStatus.UNREVIEWED:
            outdated.append(review)

    indexes = _match_findings([review.finding for review in current_reviews], findings)
    for review_index, review in enumerate(current_reviews):
        finding, index = review.finding, indexes.get(review_index)
        if finding.status == ReviewStatus.UNREVIEWED:
            if index is not None:
                findings[index] = replace(findings[index], id=finding.id, version=finding.version)
        elif finding.panel is None:
            position = slice(len(findings), None) if index is None else slice(index, index + 1)
            findings[position] = [_relocate_pointer(finding, result)]
        elif index is None:
            outdated.append(review)
        else:
            panel = replace(result.panels[index], modality=finding.panel.modality, modality_score=1.0, reviewed=True)
            findings[index] = replace(finding, panel=panel)
    return Attachment(findings, outdated)


def apply_reviews(result: Result, page: int, reviews: Sequence[Review]) -> Result:
    """Return `result` with the reviewed values in place of the models', or `result` itself if no review applies."""
    findings = attach_reviews(result, page, reviews).findings
    if all(finding.status == ReviewStatus.UNREVIEWED for finding in findings):
        return result
    pointer_findings = [finding for finding in findings if finding.pointer and finding.status != ReviewStatus.REJECTED]
    regions, region_indexes = _merge_regions(pointer_findings)
    pointers = [
        replace(finding.pointer, region=index)
        for finding, index in zip(pointer_findings, region_indexes, strict=True)
        if finding.pointer
    ]
    arrows = tuple(pointer for pointer in pointers if isinstance(pointer, Arrow))
    reviewed_result = replace(
        result,
        panels=tuple(finding.panel for finding in findings if finding.panel),
        arrows=arrows,
        markers=tuple(pointer for pointer in pointers if isinstance(pointer, Marker)),
        regions=tuple(replace(region, phrase=None, phrase_score=None, target_type=None) for region in regions),
        arrows_missing=result.arrows_missing and not arrows,
        reviewed=True,
    )
    reviewed_result = derive_region_fields(reviewed_result)
    # A region whose phrase came from a rejected pointer now has another.
    linked_regions = (
        region if region.phrase == previous.phrase else replace(region, concepts=link_phrase(region.phrase, result))
        for region, previous in zip(reviewed_result.regions, regions, strict=True)
    )
    return replace(reviewed_result, regions=tuple(linked_regions))


def list_model_findings(result: Result, page: int) -> list[Finding]:
    """Return the panels, then the arrows, then the markers of `result` as unreviewed findings."""

    def build_finding(**fields: Panel | Pointer | Region | None) -> Finding:
        finding = replace(Finding(id="", version=0, status=ReviewStatus.UNREVIEWED), **fields)
        return replace(finding, id=compute_finding_id(result, page, finding))

    def get_region(pointer: Pointer) -> Region | None:
        return None if pointer.region is None else result.regions[pointer.region]

    return [
        *(build_finding(panel=panel) for panel in result.panels),
        *(build_finding(arrow=arrow, region=get_region(arrow)) for arrow in result.arrows),
        *(build_finding(marker=marker, region=get_region(marker)) for marker in result.markers),
    ]


def compute_finding_id(result: Result, page: int, finding: Finding) -> str:
    """Hash the image and all of the finding's values, so that nobody can accept values that they have not seen."""
    return hashlib.sha256(msgspec.json.encode((result.sha256, page, finding))).hexdigest()[:FINDING_ID_LENGTH]


def compute_match_cost(a: Finding, b: Finding) -> float | None:
    """Return a distance from 0 to 1 if two findings are the same arrow, marker or panel, and otherwise None."""
    if a.arrow and b.arrow:
        size = min(geometry.compute_longer_side(a.arrow.box), geometry.compute_longer_side(b.arrow.box))
        cost = math.dist(a.arrow.tip, b.arrow.tip) / max(MIN_TIP_TOLERANCE, TIP_TOLERANCE_FRACTION * size)
        is_parallel = geometry.compute_dot_product(a.arrow.direction, b.arrow.direction) >= MIN_DIRECTION_COSINE
        return cost if cost <= 1 and is_parallel else None
    if a.marker and b.marker and (iou := geometry.compute_iou(a.marker.box, b.marker.box)) >= MIN_MARKER_IOU:
        return 1 - iou
    if a.panel and b.panel and (iou := geometry.compute_iou(a.panel.box, b.panel.box)) >= MIN_PANEL_IOU:
        return 1 - iou
    return None


def find_panel(panels: Sequence[Panel], pointer: Pointer) -> int:
    """Return the index of the panel that contains the pointer's tip or centre, or else of the nearest one."""
    x, y = pointer.tip if isinstance(pointer, Arrow) else geometry.compute_centre(pointer.box)

    def compute_distance(index: int) -> tuple[float, bool]:
        left, top, right, bottom = panels[index].box
        return math.hypot(max(left - x, 0, x - right + 1), max(top - y, 0, y - bottom + 1)), index != pointer.panel

    return min(range(len(panels)), key=compute_distance, default=0)


def find_phrase_span(caption: str | None, phrase: str | None, previous_span: Span | None) -> Span | None:
    """Return `previous_span` if it still holds `phrase`, or else the phrase's first occurrence in `caption`."""
    if not caption or not phrase:
        return None
    if previous_span and caption[slice(*previous_span)].split() == phrase.split():
        return previous_span
    start = caption.find(phrase)
    return None if start < 0 else (start, start + len(phrase))


def replace_pointer(finding: Finding, **changes: object) -> Finding:
    """Return `finding` with `changes` made to its arrow or marker."""
    return replace(
        finding,
        arrow=finding.arrow and replace(finding.arrow, **changes),
        marker=finding.marker and replace(finding.marker, **changes),
    )


def _match_findings(reviewed_findings: Sequence[Finding], model_findings: Sequence[Finding]) -> dict[int, int]:
    """Match one to one, nearest first and undone reviews last. Returns model indexes by reviewed index."""

    def compute_cost(reviewed: Finding, model_finding: Finding) -> float | None:
        cost = compute_match_cost(reviewed, model_finding)
        return None if cost is None else cost + (reviewed.status == ReviewStatus.UNREVIEWED)

    return match_greedily(reviewed_findings, model_findings, compute_cost)


def _relocate_pointer(finding: Finding, result: Result) -> Finding:
    """Update a reviewed pointer's panel index and caption offsets, which reprocessing or a revision can change."""
    pointer = finding.pointer
    assert pointer is not None
    panel = find_panel(result.panels, pointer)
    span = find_phrase_span(result.caption, pointer.phrase, pointer.phrase_span)
    finding = replace_pointer(finding, panel=panel, phrase_span=span)
    return replace(finding, region=finding.region and replace(finding.region, panel=panel))


def _merge_regions(findings: Sequence[Finding]) -> tuple[list[Region], list[int | None]]:
    """Return the distinct regions, and each finding's index into them.

    Unreviewed pointers stay grouped as the models grouped them. A reviewed pointer shares a region only if its outline
    and its phrase are the same.
    """
    regions: list[Region] = []
    indexes: list[int | None] = []
    index_by_key: dict[object, int] = {}
    for finding in findings:
        region, pointer = finding.region, finding.pointer
        if region is None or pointer is None:
            indexes.append(None)
            continue
        is_reviewed = finding.status != ReviewStatus.UNREVIEWED
        key = region.polygon, pointer.phrase if is_reviewed else region.phrase
        index = index_by_key.setdefault(key, len(regions))
        if index == len(regions):
            regions.append(region)
        elif is_reviewed and region.score >= regions[index].score:
            regions[index] = region
        indexes.append(index)
    return regions, indexes
