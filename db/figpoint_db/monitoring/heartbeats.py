"""The heartbeats of the service's processes."""

import time

from sqlalchemy import ColumnElement, Connection, delete, func, select

from figpoint_db.database import Transaction
from figpoint_db.tables import processes

HEARTBEAT_INTERVAL_SECONDS = 5
HEARTBEAT_TIMEOUT_SECONDS = 3 * HEARTBEAT_INTERVAL_SECONDS
HEARTBEAT_RETENTION_SECONDS = 3600


def record_heartbeat(transaction: Transaction, role: str, name: str) -> None:
    """Record that the process `name` is alive in `role`."""
    transaction.upsert(processes, {"name": name, "role": role, "seen_at": time.time()})


def delete_heartbeat(transaction: Transaction, role: str, name: str) -> None:
    """Record that the process `name` has stopped, so that health checks need not wait for the timeout."""
    transaction.execute(delete(processes).where(processes.c.name == name, processes.c.role == role))


def delete_old_heartbeats(transaction: Transaction) -> None:
    """Delete the heartbeats that are older than `HEARTBEAT_RETENTION_SECONDS`."""
    transaction.execute(delete(processes).where(processes.c.seen_at < time.time() - HEARTBEAT_RETENTION_SECONDS))


def match_live_processes() -> ColumnElement[bool]:
    """Return the condition for the processes whose last heartbeat is within the timeout."""
    return processes.c.seen_at > time.time() - HEARTBEAT_TIMEOUT_SECONDS


def count_live_processes(connection: Connection) -> dict[str, int]:
    """Return the number of live processes of each role."""
    query = select(processes.c.role, func.count()).where(match_live_processes()).group_by(processes.c.role)
    return {row[0]: row[1] for row in connection.execute(query)}
