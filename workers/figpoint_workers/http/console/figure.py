"""A figure's page, with its viewer and review controls, and the review queue that steps through such pages."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Annotated, NamedTuple

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from figpoint.results import ArrowKind, Box, Colour, Modality, Result
from figpoint.reviews.records import Finding, ReviewStatus
from figpoint_db import queries
from figpoint_db.rows import group_rows
from figpoint_db.search.hits import build_article_url
from figpoint_workers.http.api import reviews
from figpoint_workers.http.api.search import SearchParameters, SearchParametersDependency
from figpoint_workers.http.console.rendering import render_page
from figpoint_workers.http.dependencies import ConnectionsDependency, IdQuery
from figpoint_workers.protocol.urls import build_url

MAX_CHILD_COUNT = 1000
OVERVIEW_SIDE = 2400  # pixels of the JPEG that the viewer shows until it is zoomed

router = APIRouter(include_in_schema=False)


class QueueLinks(NamedTuple):
    """Where the queue leads from the finding `finding_id`, once it is reviewed or skipped."""

    finding_id: str
    next_url: str
    skip_url: str
    gallery_url: str


@router.get("/figure")
def show_figure(
    request: Request,
    connections: ConnectionsDependency,
    parameters: SearchParametersDependency,
    figure_id: IdQuery,
    finding: str | None = None,
    arrow: int | None = None,
    marker: int | None = None,
    queued: Annotated[str | None, Query(description="The finding that the review queue opened.")] = None,
) -> Response:
    """Render a figure. `finding`, or an `arrow` or `marker` index, selects one of its findings."""
    with connections.database.read() as connection:
        row = queries.get_figure(connection, figure_id)
        if row is None:
            raise HTTPException(404, f"No figure has the id {figure_id}.")
        related_figures = queries.find_figures_by_name(connection, figure_id, MAX_CHILD_COUNT)
        figure_reviews = reviews.read_figure_reviews(connection, figure_id)
        page = queries.get_page_number(connection, figure_id)
    result = msgspec.convert(row["result"], Result | None)
    findings = figure_reviews.findings if figure_reviews else []
    pointer_findings = [finding for finding in findings if finding.pointer]
    for pointer_type, position in (("arrow", arrow), ("marker", marker)):
        if position is not None and (selected := reviews.find_pointer_finding(findings, pointer_type, position)):
            finding = selected.id
    run_timings = [attempt["seconds"] for attempt in row["history"] if attempt["outcome"] == "done"]
    return render_page(
        request,
        "figure",
        row=row,
        page=page,
        result=result,
        children=[figure for figure in related_figures if figure["id"] != figure_id],
        panel_findings=[finding for finding in findings if finding.panel],
        pointer_findings=pointer_findings,
        outlines=group_rows(
            (finding for finding in findings if finding.region),
            lambda finding: finding.region and finding.region.polygon,
        ),
        reviews=figure_reviews.reviews if figure_reviews else [],
        outdated_reviews=figure_reviews.outdated if figure_reviews else [],
        selected_id=finding or queued,
        queue=queued and _build_queue_links(queued, parameters),
        caption_parts=split_caption((result.caption if result else row["caption"]) or "", pointer_findings),
        stage_seconds=run_timings[-1] if run_timings and result else None,
        article_url=build_article_url(row["article"]),
        compute_focus_box=_compute_focus_box,
        overview_side=OVERVIEW_SIDE,
        modalities=Modality,
        colours=Colour,
        arrow_kinds=ArrowKind,
    )


@router.get("/review")
def open_next_finding(
    request: Request, connections: ConnectionsDependency, parameters: SearchParametersDependency
) -> Response:
    """Redirect to the least certain unreviewed finding of a search, after `offset` skipped ones."""
    with connections.database.read() as connection:
        queued_findings = reviews.list_queued_findings(connection, parameters, 1)
    if not queued_findings:
        first_page = asdict(replace(parameters, offset=0))
        return render_page(request, "review_done", skipped_count=parameters.offset, parameters=first_page)
    entry = queued_findings[0]
    return RedirectResponse(build_url("/figure", id=entry.id, queued=entry.finding.id, **asdict(parameters)), 303)


def split_caption(caption: str, findings: Sequence[Finding]) -> list[tuple[str, list[str]]]:
    """Split `caption` wherever a phrase starts or ends. Each part comes with the ids of the findings that it names."""
    spans = {
        finding.id: finding.pointer.phrase_span
        for finding in findings
        if finding.pointer and finding.pointer.phrase_span and finding.status != ReviewStatus.REJECTED
    }
    boundaries = sorted({0, len(caption), *(offset for span in spans.values() for offset in span)})
    return [
        (caption[start:end], [finding_id for finding_id, span in spans.items() if span[0] <= start < span[1]])
        for start, end in pairwise(boundaries)
    ]


def _build_queue_links(finding_id: str, parameters: SearchParameters) -> QueueLinks:
    def build_link(path: str, offset: int) -> str:
        return build_url(path, **asdict(replace(parameters, offset=offset)))

    offset = parameters.offset
    return QueueLinks(
        finding_id, build_link("/review", offset), build_link("/review", offset + 1), build_link("/gallery", 0)
    )


def _compute_focus_box(finding: Finding) -> Box:
    """Return what the viewer zooms to: the region with the arrow's tip, or else the pointer itself."""
    from figpoint.imaging import geometry  # it imports OpenCV

    assert finding.pointer is not None
    if finding.region is None:
        return finding.pointer.box
    anchor_box = geometry.compute_bounding_box([finding.arrow.tip]) if finding.arrow else finding.pointer.box
    return geometry.unite_boxes([finding.region.box, anchor_box])
