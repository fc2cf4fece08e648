"""The list of failed figures, and their replay."""

import time
from dataclasses import asdict, dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from figpoint_db import queries
from figpoint_db.jobs import operator_actions
from figpoint_db.jobs.operator_actions import FailureSelection
from figpoint_workers.http.console.rendering import format_count, redirect_with_message, render_page
from figpoint_workers.http.dependencies import ConnectionsDependency, IdQuery
from figpoint_workers.protocol.urls import build_url
from figpoint_workers.runtime.connections import Connections

PAGE_SIZE = 50
MAX_ACTION_COUNT = 20
TIME_RANGES = {1: "Last hour", 24: "Last 24 hours", 168: "Last 7 days", 720: "Last 30 days"}  # by hours

_CodeQuery = Annotated[str, Query(pattern=r"^\w*$")]
CountQuery = Annotated[int, Query(ge=0, le=10**9)]

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class FailureFilters:
    """The page's query parameters. An empty or zero value matches everything."""

    stage: _CodeQuery = ""
    reason: _CodeQuery = ""
    hours: CountQuery = 0

    @property
    def selection(self) -> FailureSelection:
        since = time.time() - self.hours * 3600 if self.hours else None
        return FailureSelection(stage=self.stage or None, reason=self.reason or None, since=since)


FiltersDependency = Annotated[FailureFilters, Depends()]


@router.get("/failures")
def show_failures(
    request: Request, connections: ConnectionsDependency, filters: FiltersDependency, offset: CountQuery = 0
) -> Response:
    """Render a page of failures. An `offset` past the end shows the last page, since a replay shortens the list."""
    selection = filters.selection
    with connections.database.read() as connection:
        groups = queries.list_failure_groups(connection, FailureSelection(since=selection.since))
        matching_groups = [
            group
            for group in groups
            if filters.stage in ("", group["stage"]) and filters.reason in ("", group["reason"])
        ]
        failure_count = sum(group["count"] for group in matching_groups)
        offset = min(offset, max(failure_count - 1, 0) // PAGE_SIZE * PAGE_SIZE)
        rows = queries.list_failures(connection, selection, PAGE_SIZE, offset)
        histories = queries.list_attempts(connection, [row["id"] for row in rows])
        actions = queries.list_recent_actions(connection, MAX_ACTION_COUNT)
    return render_page(
        request,
        "failures",
        filters=asdict(filters),
        time_ranges=TIME_RANGES,
        groups=groups,
        matching_groups=matching_groups,
        failure_count=failure_count,
        rows=rows,
        histories=histories,
        actions=actions,
        offset=offset,
        page_size=PAGE_SIZE,
    )


@router.post("/failures/replay-matching")
def replay_matching(
    request: Request, connections: ConnectionsDependency, filters: FiltersDependency, offset: CountQuery = 0
) -> Response:
    """Replay every failure that matches `filters`, on any page."""
    return _redirect_to_list(filters, offset, _replay_selection(request, connections, filters.selection))


@router.post("/failures/replay")
def replay_selected(
    request: Request,
    connections: ConnectionsDependency,
    filters: FiltersDependency,
    offset: CountQuery = 0,
    figure: Annotated[str, Form()] = "",
    selected: Annotated[tuple[str, ...], Form()] = (),
) -> Response:
    """Replay the row whose button was pressed, or else the selected ones. Forms alter line ends, so ids are encoded."""
    ids = tuple(map(unquote, (figure,) if figure else selected))
    count = _replay_selection(request, connections, FailureSelection(ids=ids)) if ids else 0
    return _redirect_to_list(filters, offset, count)


@router.post("/figure/replay")
def replay_figure(request: Request, connections: ConnectionsDependency, figure_id: IdQuery) -> Response:
    """Replay one figure from its own page."""
    _replay_selection(request, connections, FailureSelection(ids=(figure_id,)))
    return RedirectResponse(build_url("/figure", id=figure_id), 303)


def _replay_selection(request: Request, connections: Connections, selection: FailureSelection) -> int:
    count = len(operator_actions.replay_failures(connections.database, selection, who=request.state.operator))
    connections.wake_dispatcher()
    return count


def _redirect_to_list(filters: FailureFilters, offset: int, replayed_count: int) -> Response:
    message = f"{format_count(replayed_count, 'figure')} queued again."
    return redirect_with_message(build_url("/failures", **asdict(filters), offset=offset), message)
