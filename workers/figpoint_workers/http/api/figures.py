"""The service's status, figures by id or in pages, and the change feed."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import Struct

from figpoint.results import Failure, Result
from figpoint_db import changes, queries
from figpoint_db.errors import CursorError
from figpoint_db.states import FigureStatus
from figpoint_workers.health import Problem, Verdict, build_status_report
from figpoint_workers.http.api import schemas
from figpoint_workers.http.dependencies import ConnectionsDependency, IncludeHiddenQuery

MAX_PAGE_SIZE = 1000

PageSizeQuery = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
TimeQuery = Annotated[datetime | None, Query(description="Unix seconds or ISO 8601; UTC unless it has an offset.")]

router = APIRouter(prefix="/v1")


class ChildFigure(Struct):
    """A figure of an article, or a later page of a file."""

    id: str
    status: FigureStatus
    hidden: bool


class FigureDetails(Struct, kw_only=True):
    """A figure or an article. While a revision is in progress or has failed, `result` is that of an earlier one."""

    id: str
    status: FigureStatus
    revision: int
    attempts: int
    hidden: bool
    parent: str | None
    note: str | None
    error: Failure | None
    result: Result | None
    figures: list[ChildFigure]


class ServiceStatus(Struct):
    """The number of figures in each status, and the health verdict."""

    queued: int
    running: int
    done: int
    failed: int
    oldest_waiting_seconds: float
    paused: bool
    workers: int
    stream_lag: int | None
    health: Verdict
    problems: list[Problem]


_NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"description": "Nothing has this id, or it was deleted."}}
_LISTING_RESPONSE = {
    "description": "With `id`, the figure or article. Otherwise a page; pass its `next_after` as `after`.",
    "content": {
        "application/json": {
            "schema": {
                "anyOf": [
                    schemas.describe_content(body_type)["application/json"]["schema"]
                    for body_type in (FigureDetails, queries.FigurePage)
                ]
            }
        }
    },
}


@router.get("/status", responses={200: schemas.describe_response("The counts and the verdict.", ServiceStatus)})
def get_status(connections: ConnectionsDependency) -> Response:
    """Count the figures in each status, and check the service's health."""
    return schemas.build_json_response(build_status_report(connections))


@router.get("/figures", responses={200: _LISTING_RESPONSE} | _NOT_FOUND)
def list_figures(
    connections: ConnectionsDependency,
    figure_id: Annotated[str | None, Query(alias="id", description="Only this figure, in full.")] = None,
    article: Annotated[str | None, Query(description="A DOI, in any spelling, or a PMCID.")] = None,
    status: FigureStatus | None = None,
    since: TimeQuery = None,
    until: TimeQuery = None,
    include_hidden: IncludeHiddenQuery = False,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: PageSizeQuery = 100,
) -> Response:
    """List figures in order of arrival, by article, status and time."""
    if figure_id is not None:
        return get_figure(connections, figure_id)
    selection = queries.FigureSelection(
        article=article,
        status=status,
        since=_to_unix_seconds(since),
        until=_to_unix_seconds(until),
        include_hidden=include_hidden,
    )
    with connections.database.read() as connection:
        return schemas.build_json_response(queries.list_figures(connection, selection, after, limit))


@router.get(
    "/figures/{figure_id:path}",
    responses={200: schemas.describe_response("The figure or article.", FigureDetails)} | _NOT_FOUND,
)
def get_figure(connections: ConnectionsDependency, figure_id: str) -> Response:
    """Get a figure's status, with its result or error. An article's lists its figures. Percent-encode the id."""
    with connections.database.read() as connection:
        row = queries.get_figure(connection, figure_id)
        if row is None:
            is_deleted = FigureStatus.DELETED in queries.get_statuses(connection, [figure_id]).values()
            raise HTTPException(404, "This id was deleted." if is_deleted else "No figure or article has this id.")
        children = queries.list_children(connection, figure_id)
    error = {"stage": row["stage"], "reason": row["reason"], "message": row["message"]}
    return schemas.build_json_response(
        {name: value for name, value in row.items() if name in FigureDetails.__struct_fields__}
        | {
            "note": row["message"] if row["status"] == FigureStatus.EXPANDED else None,
            "error": error if row["status"] == FigureStatus.FAILED else None,
            "figures": children,
        }
    )


@router.get(
    "/changes",
    responses={
        200: schemas.describe_response("A page. Resume from its `cursor`, also if it is empty.", changes.ChangePage),
        410: {"description": "The cursor has expired. Start again without one."},
        422: {"description": "`after` is not a cursor of this database."},
    },
)
def list_changes(
    connections: ConnectionsDependency,
    after: Annotated[str, Query(description="A cursor. Without one, the feed covers every figure.")] = "",
    limit: PageSizeQuery = MAX_PAGE_SIZE,
) -> Response:
    """List results, failures, hidings and deletions in commit order."""
    try:
        return schemas.build_json_response(changes.list_changes(connections.database, after or None, limit))
    except CursorError as error:
        raise HTTPException(410 if error.reason == "cursor_expired" else 422, error.message) from error


def _to_unix_seconds(time: datetime | None) -> float | None:
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()
