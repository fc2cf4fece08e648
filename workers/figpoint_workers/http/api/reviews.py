"""`/v1/reviews`: a figure's findings, edits to them, and the queue of unreviewed ones."""

from itertools import islice
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct
from sqlalchemy import Connection

from figpoint.errors import FigureError
from figpoint.results import Result
from figpoint.reviews.records import Edit, Finding, Review, ReviewConflictError, ReviewError, ReviewStatus
from figpoint_db import reviews
from figpoint_db.search import regions
from figpoint_workers.http.api import schemas
from figpoint_workers.http.api.search import SearchParameters, SearchParametersDependency
from figpoint_workers.http.dependencies import ConnectionsDependency, IdQuery, read_limited_body

MAX_EDIT_BYTES = 2**20
MAX_QUEUE_PAGE_SIZE = 200

_NO_RESULT = "No figure with this id has a result."

router = APIRouter(prefix="/v1/reviews")


class FigureReviews(Struct):
    """A figure's findings in their reviewed state, its reviews oldest first, and the result before any review.

    `outdated` holds the reviews that are not applied, because the image or its panels have changed.
    """

    findings: list[Finding]
    reviews: list[Review]
    outdated: list[Review]
    model_result: Result


class QueuedFinding(Struct):
    """An unreviewed finding of the figure `id`."""

    id: str
    finding: Finding


class ReviewQueue(Struct):
    """A page of the review queue."""

    findings: list[QueuedFinding]


@router.get(
    "", responses={200: schemas.describe_response("The findings.", FigureReviews), 404: {"description": _NO_RESULT}}
)
def get_reviews(connections: ConnectionsDependency, figure_id: IdQuery) -> Response:
    """List a figure's findings and reviews."""
    with connections.database.read() as connection:
        figure_reviews = read_figure_reviews(connection, figure_id)
    if figure_reviews is None:
        raise HTTPException(404, _NO_RESULT)
    return schemas.build_json_response(figure_reviews)


@router.post(
    "",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": schemas.describe_content(Edit)}},
    responses={
        201: schemas.describe_response("The review. Search, exports and the change feed have it.", Review),
        404: {"description": _NO_RESULT},
        409: {"description": "The finding has changed since `version`, or is gone. Read it again."},
        422: {"description": "The edit is invalid."},
    },
)
async def add_review(request: Request, connections: ConnectionsDependency, figure_id: IdQuery) -> Response:
    """Accept, reject, correct or add a finding, or undo its latest review."""
    try:
        edit = msgspec.json.decode(await read_limited_body(request, MAX_EDIT_BYTES), type=Edit)
    except (ValueError, RecursionError) as error:
        raise HTTPException(422, f"The edit cannot be read: {error}.") from error

    def save_edit() -> list[Review] | None:
        from figpoint_workers import reviewing  # it imports the models, which many servers never need

        return reviewing.save_edits(connections, figure_id, lambda _: [edit], who=request.state.operator)

    try:
        new_reviews = await run_in_threadpool(save_edit)
    except (ReviewError, FigureError) as error:
        raise HTTPException(409 if isinstance(error, ReviewConflictError) else 422, str(error)) from error
    if new_reviews is None:
        raise HTTPException(404, _NO_RESULT)
    return schemas.build_json_response(new_reviews[0], 201)


@router.get("/queue", responses={200: schemas.describe_response("The findings.", ReviewQueue)})
def get_queue(
    connections: ConnectionsDependency,
    parameters: SearchParametersDependency,
    limit: Annotated[int, Query(ge=1, le=MAX_QUEUE_PAGE_SIZE)] = 20,
) -> Response:
    """List the unreviewed arrows and markers that a search or its filters select, least certain first."""
    with connections.database.read() as connection:
        return schemas.build_json_response(ReviewQueue(list_queued_findings(connection, parameters, limit)))


def read_figure_reviews(connection: Connection, figure_id: str) -> FigureReviews | None:
    """Return the figure's findings and reviews, or None if it has no result."""
    from figpoint.reviews.merging import attach_reviews  # it imports OpenCV

    state = reviews.get_review_state(connection, figure_id)
    if state is None:
        return None
    findings, outdated = attach_reviews(state.result, state.page, state.reviews)
    return FigureReviews(findings, state.reviews, outdated, state.result)


def find_pointer_finding(findings: list[Finding], pointer_type: str, position: int) -> Finding | None:
    """Return the finding at `position` in the reviewed result's arrows or markers, which omit rejected ones."""
    candidates = [
        finding for finding in findings if getattr(finding, pointer_type) and finding.status != ReviewStatus.REJECTED
    ]
    return candidates[position] if 0 <= position < len(candidates) else None


def list_queued_findings(connection: Connection, parameters: SearchParameters, limit: int) -> list[QueuedFinding]:
    """Return `limit` findings of the review queue, from `parameters.offset`."""
    result_filter, include_hidden = parameters.result_filter, parameters.include_hidden
    region_ids = None
    query = parameters.query
    if query.text or query.example or query.concept_ids:
        hit_count = regions.MIN_NEIGHBOUR_COUNT if query.example else regions.MAX_HITS
        hits = regions.search_regions(connection, query, limit=hit_count).hits
        region_ids = [hit.region_id for hit in hits if hit.region_id]
    entries = reviews.iterate_queue(connection, result_filter, include_hidden=include_hidden, region_ids=region_ids)
    queued_findings = []
    for entry in islice(entries, parameters.offset, parameters.offset + limit):
        figure_reviews = read_figure_reviews(connection, entry.figure_id)
        findings = figure_reviews.findings if figure_reviews else []
        if finding := find_pointer_finding(findings, entry.pointer_type, entry.position):
            queued_findings.append(QueuedFinding(entry.figure_id, finding))
    return queued_findings
