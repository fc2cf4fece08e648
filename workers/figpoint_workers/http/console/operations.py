"""Deletion, tombstones and failed outgoing webhooks."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from figpoint_db import deletion, queries, webhooks
from figpoint_workers.http.api.deletion import delete_existing
from figpoint_workers.http.console.failures import MAX_ACTION_COUNT, PAGE_SIZE, CountQuery
from figpoint_workers.http.console.rendering import format_count, redirect_with_message, render_page
from figpoint_workers.http.dependencies import ConnectionsDependency
from figpoint_workers.protocol.urls import build_url

PATH = "/operations"

_OptionalIdQuery = Annotated[str, Query(alias="id")]

router = APIRouter(include_in_schema=False)


@router.get(PATH)
def show_operations(request: Request, connections: ConnectionsDependency, offset: CountQuery = 0) -> Response:
    """Render the delete forms, a page of tombstones from `offset`, and the state of outgoing webhooks."""
    with connections.database.read() as connection:
        tombstones = deletion.list_tombstones(connection, PAGE_SIZE + 1, offset)
        return render_page(
            request,
            "operations",
            tombstones=tombstones[:PAGE_SIZE],
            previous_url=offset and build_url(PATH, offset=max(offset - PAGE_SIZE, 0)),
            next_url=len(tombstones) > PAGE_SIZE and build_url(PATH, offset=offset + PAGE_SIZE),
            endpoints=webhooks.get_endpoint_statuses(connection),
            failed_deliveries=webhooks.list_failed_deliveries(connection, PAGE_SIZE),
            actions=queries.list_recent_actions(connection, MAX_ACTION_COUNT),
        )


@router.get("/delete")
def confirm_deletion(
    request: Request, connections: ConnectionsDependency, figure_id: _OptionalIdQuery = "", article: str = ""
) -> Response:
    """Render what deleting a figure or an article would remove."""
    report = delete_existing(connections, figure_id, article, operator=request.state.operator, dry_run=True)
    return render_page(
        request, "delete", figure_id=figure_id, article=article, report=report, max_listed_count=PAGE_SIZE
    )


@router.post("/delete")
def delete_confirmed(
    request: Request, connections: ConnectionsDependency, figure_id: _OptionalIdQuery = "", article: str = ""
) -> Response:
    """Delete a figure or an article."""
    report = delete_existing(connections, figure_id, article, operator=request.state.operator, dry_run=False)
    return redirect_with_message(PATH, f"{format_count(len(report.figure_ids), 'figure')} deleted.")


@router.post("/tombstones/lift")
def lift_tombstone(
    request: Request, connections: ConnectionsDependency, figure_id: _OptionalIdQuery = "", article: str = ""
) -> Response:
    """Lift the tombstone of a figure or an article."""
    ids, articles = ([name] if name else [] for name in (figure_id, article))
    with connections.database.write() as transaction:
        names = deletion.lift_tombstones(transaction, ids, articles, who=request.state.operator)
    return redirect_with_message(PATH, f"{format_count(len(names), 'tombstone')} lifted.")


@router.post("/webhooks/replay")
def replay_deliveries(
    request: Request, connections: ConnectionsDependency, endpoint: str | None = None, webhook_id: str | None = None
) -> Response:
    """Queue one failed delivery again, or all of them."""
    with connections.database.write() as transaction:
        count = webhooks.replay_deliveries(
            transaction, who=request.state.operator, endpoint=endpoint, webhook_ids=[webhook_id] if webhook_id else []
        )
    return redirect_with_message(PATH, f"{format_count(count, 'webhook')} queued again.")
