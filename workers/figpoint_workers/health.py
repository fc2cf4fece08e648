"""The service's one health verdict. `/readyz`, the metrics and alerts, `figpoint status` and the console report it."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct

from figpoint_db import queries, webhooks
from figpoint_db.monitoring import gauges, heartbeats
from figpoint_db.states import JobQueue
from figpoint_workers.runtime import logs, stream
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections
from figpoint_workers.settings import UsageError

DEPENDENCIES = ("database", "redis", "store")
ROLE_CONSEQUENCES = {
    "intake": "Events stay in the stream.",
    "dispatcher": "Queued figures do not reach the workers.",
    "worker": "No figure is analysed.",
    "fetcher": "Downloads are waiting.",
    "notifier": "Outgoing webhooks are waiting.",
}


class Verdict(StrEnum):
    """`degraded` means that figures finish but outgoing webhooks wait. A problem takes precedence over `paused`."""

    OK = auto()
    PAUSED = auto()
    DEGRADED = auto()
    FAILING = auto()


class Problem(Struct, frozen=True):
    """`component` is one of `DEPENDENCIES`, or a role."""

    component: str
    message: str


class Health(Struct, frozen=True):
    """`stream_lag` is None while Redis is unavailable. While the database is, the roles are not checked."""

    verdict: Verdict
    problems: list[Problem]
    stream_lag: int | None

    def has_problem(self, component: str) -> bool:
        """Return whether `component` is unavailable or missing."""
        return any(problem.component == component for problem in self.problems)


def check_health(connections: Connections) -> Health:
    """Check that each dependency can be written, and that each role that is needed has a recent heartbeat."""
    problems: list[Problem] = []
    stream_lag, is_paused = None, False

    def check_redis() -> None:
        nonlocal stream_lag
        stream_lag = stream.get_lag(connections.redis)
        connections.check_redis()

    def check_database() -> None:
        nonlocal is_paused
        connections.check_database()
        with connections.database.read() as connection:
            is_paused = queries.get_status(connection)["paused"]
            is_needed = {
                "fetcher": gauges.count_pending(connection, [JobQueue.FETCH], limit=1) > 0,
                "notifier": any(endpoint.pending_count for endpoint in webhooks.get_endpoint_statuses(connection))
                or bool(connections.settings.notify_urls),
            }
            problems.extend(_find_missing_roles(heartbeats.count_live_processes(connection), is_needed))

    for name, check in zip(DEPENDENCIES, (check_database, check_redis, connections.check_store), strict=True):
        try:
            check()
        except (*OUTAGE_ERRORS, UsageError) as error:
            problems.append(Problem(name, f"The {name} check failed: {logs.redact_secrets(str(error))}"))

    if any(problem.component != "notifier" for problem in problems):
        return Health(Verdict.FAILING, problems, stream_lag)
    return Health(Verdict.DEGRADED if problems else Verdict.PAUSED if is_paused else Verdict.OK, problems, stream_lag)


def build_status_report(connections: Connections) -> dict[str, Any]:
    """Return the figure counts with the health verdict. An unavailable database raises `OutageError`."""
    health = check_health(connections)  # it reads the stream first, so an event in transit is counted twice, not never
    with connections.database.read() as connection:
        status = queries.get_status(connection)
    return {**status, "stream_lag": health.stream_lag, "health": health.verdict, "problems": health.problems}


def _find_missing_roles(process_counts: Mapping[str, int], is_needed: Mapping[str, bool]) -> list[Problem]:
    """A role that `is_needed` does not list is always needed."""
    return [
        Problem(role, f"No {role} is running. {consequence}")
        for role, consequence in ROLE_CONSEQUENCES.items()
        if is_needed.get(role, True) and not process_counts.get(role)
    ]
