"""Turn an edit into the next review of a finding."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import UNSET
from msgspec.structs import replace

from figpoint import captions, limits
from figpoint.draft import Draft
from figpoint.enrichment.concepts import link_phrase
from figpoint.enrichment.regions import enrich_regions
from figpoint.finish import build_result
from figpoint.imaging import geometry
from figpoint.imaging.decoding import DecodedImage
from figpoint.methods.measurement import measure_region
from figpoint.pipeline import STAGES
from figpoint.results import Arrow, Box, Point, Polygon, Region, Result, Stage
from figpoint.reviews import merging
from figpoint.reviews.records import (
    MAX_PHRASE_CHARACTERS,
    Edit,
    Finding,
    Review,
    ReviewAction,
    ReviewConflictError,
    ReviewError,
    ReviewStatus,
)

CONFIRMED_SCORE = 1.0
MIN_ARROW_LENGTH = 3.0  # pixels
ARROW_HALF_WIDTH_FRACTION = 0.2  # of an added arrow's length


@dataclass(frozen=True, kw_only=True)
class ReviewTarget:
    """A figure under review.

    Attributes:
        result: The models' own result.
        page: The page of its source file, from 1.
        reviews: Its earlier reviews, oldest first.
        decode_source: Decodes a source file, given its SHA-256 and page. Only a new outline or arrow needs it.
    """

    result: Result
    page: int
    reviews: Sequence[Review]
    decode_source: Callable[[str, int], DecodedImage]

    def load_image(self) -> DecodedImage:
        """Decode the figure."""
        return self.decode_source(self.result.sha256 or "", self.page)


def build_review(target: ReviewTarget, edit: Edit, who: str) -> Review:
    """Return the review that records `edit`.

    Raises:
        ReviewConflictError: The finding is gone, or is no longer at `edit.version`.
        ReviewError: The edit does not fit the finding or the figure.
    """
    findings = merging.attach_reviews(target.result, target.page, target.reviews).findings
    _check_fields(edit)
    undo_version: int | None
    if edit.action == ReviewAction.ADD:
        finding = _add_arrow(target, findings, edit)
        undo_version = version = finding.version
    else:
        finding = _find_current_finding(findings, edit)
        undo_version = version = finding.version
        if edit.action == ReviewAction.UNDO:
            finding, undo_version = _restore_finding(target.reviews, finding)
        elif finding.panel:
            finding = _review_panel(finding, edit)
        else:
            finding = _review_pointer(target, finding, edit)
    return Review(
        action=edit.action,
        who=who,
        at=time.time(),
        sha256=target.result.sha256,
        page=target.page,
        finding=replace(finding, version=version + 1),
        undo_version=undo_version,
    )


def _check_fields(edit: Edit) -> None:
    has_values = edit.phrase is not UNSET or any((edit.phrase_span, edit.polygon, edit.modality))
    if edit.action == ReviewAction.CORRECT and not has_values:
        raise ReviewError("`correct` needs `phrase`, `phrase_span`, `polygon` or `modality`.")
    if edit.action not in (ReviewAction.CORRECT, ReviewAction.ADD) and has_values:
        raise ReviewError(f"`{edit.action}` takes only `finding` and `version`. Use `correct` to change a value.")
    if edit.action != ReviewAction.ADD and (edit.finding is None or edit.tip or edit.tail):
        raise ReviewError(f"`{edit.action}` needs `finding`, and takes no `tip` or `tail`.")


def _find_current_finding(findings: Sequence[Finding], edit: Edit) -> Finding:
    finding = next((finding for finding in findings if finding.id == edit.finding), None)
    if finding is None:
        raise ReviewConflictError(
            f"The figure has no finding {edit.finding!r}. It may have been revised or reprocessed: read it again."
        )
    if finding.version != edit.version:
        raise ReviewConflictError(
            f"Another review changed this finding: it is at version {finding.version}, not {edit.version}."
        )
    return finding


def _restore_finding(reviews: Sequence[Review], finding: Finding) -> tuple[Finding, int | None]:
    """Return the finding as it was before its latest review, and the version that a further undo restores."""
    history = {review.finding.version: review for review in reviews if review.finding.id == finding.id}
    undo_version = history[finding.version].undo_version if history else None
    if undo_version is None:
        raise ReviewError("This finding has no review to undo.")
    if undo_version == 0:
        return replace(finding, status=ReviewStatus.UNREVIEWED), None
    return history[undo_version].finding, history[undo_version].undo_version


def _review_panel(finding: Finding, edit: Edit) -> Finding:
    assert finding.panel is not None
    modality = edit.modality or finding.panel.modality
    if edit.action == ReviewAction.REJECT or edit.phrase is not UNSET or edit.phrase_span or edit.polygon:
        raise ReviewError("Only the `modality` of a panel can be reviewed.")
    if modality is None:
        raise ReviewError("The panel has no modality to accept. Set one with `correct`.")
    panel = replace(finding.panel, modality=modality, modality_score=CONFIRMED_SCORE, reviewed=True)
    return replace(finding, panel=panel, status=_get_next_status(finding, edit))


def _review_pointer(target: ReviewTarget, finding: Finding, edit: Edit) -> Finding:
    if edit.modality:
        raise ReviewError("`modality` belongs to a panel, not to an arrow or marker.")
    if edit.action == ReviewAction.REJECT:
        return replace(finding, status=ReviewStatus.REJECTED)
    if edit.action == ReviewAction.ACCEPT:
        finding = replace(finding, is_phrase_confirmed=True, is_outline_confirmed=True)
    if edit.phrase_span or edit.phrase is not UNSET:
        finding = _set_phrase(finding, target.result.caption or "", edit)
    if edit.polygon:
        finding = replace(finding, region=_measure_polygon(target, finding, edit.polygon), is_outline_confirmed=True)

    pointer, region = finding.pointer, finding.region
    assert pointer is not None
    phrase_score = CONFIRMED_SCORE if finding.is_phrase_confirmed and pointer.phrase else pointer.phrase_score
    finding = merging.replace_pointer(finding, score=CONFIRMED_SCORE, phrase_score=phrase_score, reviewed=True)
    if region:
        region = replace(
            region,
            score=CONFIRMED_SCORE if finding.is_outline_confirmed else region.score,
            phrase=pointer.phrase,
            phrase_score=phrase_score,
            target_type=pointer.target_type,
            concepts=link_phrase(pointer.phrase, target.result),
            reviewed=True,
        )
    return replace(finding, region=region, status=_get_next_status(finding, edit))


def _get_next_status(finding: Finding, edit: Edit) -> ReviewStatus:
    if finding.status in (ReviewStatus.ADDED, ReviewStatus.CORRECTED):
        return finding.status
    return ReviewStatus.ACCEPTED if edit.action == ReviewAction.ACCEPT else ReviewStatus.CORRECTED


def _set_phrase(finding: Finding, caption: str, edit: Edit) -> Finding:
    assert finding.pointer is not None
    phrase = None if edit.phrase is UNSET else " ".join((edit.phrase or "").split()) or None
    if edit.phrase_span:
        start, end = edit.phrase_span
        if not 0 <= start < end <= min(len(caption), start + MAX_PHRASE_CHARACTERS) or caption[start:end].isspace():
            raise ReviewError(
                f"`phrase_span` must cover 1 to {MAX_PHRASE_CHARACTERS} of the caption's {len(caption):,} characters, "
                f"and is [{start}, {end}]."
            )
        selection = " ".join(caption[start:end].split())
        if edit.phrase is not UNSET and phrase != selection:
            raise ReviewConflictError("The caption has other words at `phrase_span`. It may have been revised.")
        phrase = selection
    finding = merging.replace_pointer(
        finding,
        phrase=phrase,
        phrase_span=merging.find_phrase_span(caption, phrase, edit.phrase_span),
        phrase_score=None,
        target_type=finding.pointer.target_type if phrase == finding.pointer.phrase else None,
    )
    return replace(finding, is_phrase_confirmed=True)


def _measure_polygon(target: ReviewTarget, finding: Finding, outline: Polygon) -> Region:
    """Build the region inside `outline`. Its statistics and embedding come from the decoded pixels."""
    assert finding.pointer is not None
    polygon = tuple(_clamp_point(point, target.result) for point in outline)
    image = target.load_image()
    height, width = image.pixels.shape[:2]
    decoded_polygon = tuple(_decode_point(point, image.scale) for point in polygon)
    box = geometry.intersect_boxes(geometry.compute_bounding_box(decoded_polygon), (0, 0, width, height))
    mask = geometry.fill_polygons([decoded_polygon], box)
    region = measure_region(image.pixels, mask, box, panel=finding.pointer.panel, score=CONFIRMED_SCORE)
    if region is None:
        raise ReviewError("`polygon` encloses no area of the figure.")
    draft = Draft(regions=enrich_regions(image.pixels, [region], (), ""))
    (region,) = build_result(draft, target.result, image.scale).regions
    return replace(region, polygon=polygon, box=geometry.compute_bounding_box(polygon))


def _add_arrow(target: ReviewTarget, findings: Sequence[Finding], edit: Edit) -> Finding:
    """Build the arrow from `edit.tail` to `edit.tip`, with the phrase and the region that the models propose for it."""
    result = target.result
    arrow = _build_arrow(result, edit)
    finding = Finding(id="", version=0, status=ReviewStatus.ADDED, arrow=arrow)
    active_findings = [other for other in findings if other.arrow and other.status != ReviewStatus.REJECTED]
    if any(merging.compute_match_cost(finding, other) is not None for other in active_findings):
        raise ReviewConflictError("The figure already has an arrow with this tip and direction.")
    if len(active_findings) >= limits.MAX_ARROWS:
        raise ReviewError(f"The figure has {len(active_findings):,} arrows; the limit is {limits.MAX_ARROWS:,}.")

    other_arrows = tuple(other.arrow for other in active_findings if other.arrow)
    arrow = captions.assign_phrases(result.caption, result.panels, (*other_arrows, arrow))[0][-1]
    # The count of earlier reviews keeps the id apart from that of the same arrow, added before and then rejected.
    finding_id = merging.compute_finding_id(result, target.page, replace(finding, version=len(target.reviews)))
    region = None if edit.polygon else _propose_region(target, arrow)
    return _review_pointer(target, replace(finding, id=finding_id, arrow=arrow, region=region), edit)


def _build_arrow(result: Result, edit: Edit) -> Arrow:
    if edit.tip is None or edit.tail is None:
        raise ReviewError("`add` needs the arrow's `tip` and `tail`.")
    figure_box = (0, 0, result.width, result.height)
    if not geometry.contains_point(figure_box, (edit.tip[0] + 0.5, edit.tip[1] + 0.5)):
        raise ReviewError(f"`tip` {list(edit.tip)} is outside the figure's {result.width} x {result.height} pixels.")
    tip, tail = _clamp_point(edit.tip, result), _clamp_point(edit.tail, result)
    length = math.dist(tip, tail)
    if length < MIN_ARROW_LENGTH:
        raise ReviewError(f"`tip` and `tail` must be at least {MIN_ARROW_LENGTH:g} pixels apart.")
    x, y = geometry.normalize_vector(tip[0] - tail[0], tip[1] - tail[1])
    half_width = ARROW_HALF_WIDTH_FRACTION * length
    middle_x, middle_y = (tip[0] + tail[0]) / 2, (tip[1] + tail[1]) / 2
    barbs = [(middle_x - offset * y, middle_y + offset * x) for offset in (-half_width, half_width)]
    arrow = Arrow(
        panel=0,
        tip=tip,
        direction=(round(x, 3), round(y, 3)),
        box=geometry.intersect_boxes(geometry.compute_bounding_box([tip, tail, *barbs]), figure_box),
        kind=edit.kind,
        colour=edit.colour,
        score=CONFIRMED_SCORE,
    )
    return replace(arrow, panel=merging.find_panel(result.panels, arrow))


def _propose_region(target: ReviewTarget, arrow: Arrow) -> Region | None:
    """Run the `grow` stage of the result's method on `arrow` alone."""
    result, image = target.result, target.load_image()
    draft = Draft(
        method=result.method,
        caption=result.caption,
        panels=tuple(replace(panel, box=_decode_box(panel.box, image.scale)) for panel in result.panels),
        arrows=(replace(arrow, tip=_decode_point(arrow.tip, image.scale), box=_decode_box(arrow.box, image.scale)),),
    )
    return next(iter(build_result(STAGES[Stage.GROW](image.pixels, draft), result, image.scale).regions), None)


def _clamp_point(point: Point, result: Result) -> Point:
    x, y = point
    return round(min(max(x, 0.0), result.width - 1.0), 1), round(min(max(y, 0.0), result.height - 1.0), 1)


def _decode_point(point: Point, scale: float) -> Point:
    """Map a displayed point to decoded pixels, of which each covers `scale` displayed ones."""
    return (point[0] + 0.5) / scale - 0.5, (point[1] + 0.5) / scale - 0.5


def _decode_box(box: Box, scale: float) -> Box:
    left, top, right, bottom = (round(value / scale) for value in box)
    return left, top, max(right, left + 1), max(bottom, top + 1)
