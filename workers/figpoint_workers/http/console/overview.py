"""The service's health, counts and throughput, and the pause switch."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from figpoint_db import queries
from figpoint_db.counters import Counters
from figpoint_db.jobs import operator_actions
from figpoint_db.monitoring import activity
from figpoint_workers.health import check_health
from figpoint_workers.http.console.rendering import render_page
from figpoint_workers.http.dependencies import ConnectionsDependency

CHART_MINUTES = 30
LATEST_FIGURE_COUNT = 6

router = APIRouter(include_in_schema=False)


@router.get("/")
def show_overview(request: Request, connections: ConnectionsDependency) -> Response:
    """Render the overview."""
    health = check_health(connections)
    with connections.database.read() as connection:
        counters = Counters.load(connection)
        return render_page(
            request,
            "overview",
            health=health,
            service_status=queries.get_status(connection),
            stream_lag=health.stream_lag,
            totals={name: round(counters.get("stored", name)) for name in ("arrows", "markers", "regions")},
            minutes=activity.compute_throughput(connection, CHART_MINUTES, 60),
            stages=activity.compute_stage_times(connection),
            processes=activity.list_processes(connection),
            latest=queries.list_latest_results(connection, LATEST_FIGURE_COUNT),
        )


@router.post("/pause")
@router.post("/resume")
def set_paused(request: Request, connections: ConnectionsDependency) -> Response:
    """Pause or resume dispatch, according to the path."""
    operator_actions.set_paused(connections.database, request.scope["path"] == "/pause", who=request.state.operator)
    connections.wake_dispatcher()
    return RedirectResponse("/", 303)
