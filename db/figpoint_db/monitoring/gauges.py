"""Queries for metrics and health checks that the counters do not answer."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from figpoint_db.monitoring.heartbeats import match_live_processes
from figpoint_db.states import UNFINISHED_STATUSES, JobQueue
from figpoint_db.tables import figures, processes

MAX_COUNTED_JOBS = 20_000  # bounds the cost of a scrape, and is twice what the autoscaler needs


def count_pending(connection: Connection, queues: Sequence[JobQueue], limit: int = MAX_COUNTED_JOBS) -> int:
    """Return the number of queued or running jobs in `queues`, up to `limit`."""
    rows = select(figures.c.lane).where(figures.c.status.in_(UNFINISHED_STATUSES), figures.c.lane.in_(queues))
    return connection.execute(select(func.count()).select_from(rows.limit(limit).subquery())).scalar_one()


def is_role_alive(connection: Connection, role: str, host: str) -> bool:
    """Return whether a process of `role` on the machine or container `host` has a recent heartbeat."""
    query = select(processes.c.name).where(processes.c.role == role, match_live_processes())
    return any(name.rpartition(":")[0] == host for name in connection.execute(query).scalars())
