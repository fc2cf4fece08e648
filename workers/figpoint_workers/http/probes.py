"""The routes that need no authentication. They hold no figure's text, and no error message."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from figpoint_workers.health import Verdict, check_health
from figpoint_workers.http.dependencies import ConnectionsDependency
from figpoint_workers.http.metrics import ServiceCollector

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
async def check_liveness() -> dict[str, str]:
    """Answer 200 while this process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
def check_readiness(connections: ConnectionsDependency) -> Response:
    """Answer 200 if figures can finish, and otherwise 503 with the components that prevent it."""
    health = check_health(connections)
    if health.verdict != Verdict.FAILING:
        return JSONResponse({"status": "ready"})
    return JSONResponse({"status": health.verdict, "problems": [problem.component for problem in health.problems]}, 503)


@router.get("/metrics")
def get_metrics(connections: ConnectionsDependency) -> Response:
    """Return the metrics in Prometheus's text format."""
    return Response(generate_latest(ServiceCollector(connections)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
