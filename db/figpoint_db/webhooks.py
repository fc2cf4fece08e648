"""The delivery state of outgoing webhooks. Each endpoint has its own position in the change feed, and its own queue.

A delivery's row is deleted once it succeeds. The changes of one id are delivered in order, and others independently.
"""

import hashlib
import time
from collections.abc import Collection
from enum import StrEnum, auto

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Row, delete, exists, func, insert, select, update

from figpoint_db import changes, tables
from figpoint_db.audit import ActionType, record_action
from figpoint_db.changes import Change
from figpoint_db.database import Database, LockName, Transaction
from figpoint_db.rows import AnyRow
from figpoint_db.tables import webhook_deliveries as deliveries
from figpoint_db.tables import webhook_endpoints as endpoints_table

RETRY_DELAYS_SECONDS = (5, 10, 30, 60, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 10 * 3600)  # 27.6 hours in total
LOOKBACK_SECONDS = 600  # a new endpoint gets changes this old, so the start order of the roles does not matter
ENQUEUE_BATCH_SIZE = 1000  # changes for each endpoint in one call
MAX_COUNTED_DELIVERIES = 100_000  # bounds the cost of a metrics scrape
MAX_MESSAGE_LENGTH = 500

_IS_ACTIVE = endpoints_table.c.suspended_at.is_(None)
_SELECT_ACTIVE_ENDPOINTS = select(endpoints_table.c.name).where(_IS_ACTIVE)


class DeliveryStatus(StrEnum):
    """The status of an undelivered change."""

    PENDING = auto()
    FAILED = auto()


class Delivery(Struct, frozen=True):
    """A change to send to an endpoint. `webhook_id` is constant across attempts; `attempts` counts the failed ones."""

    endpoint: str
    webhook_id: str
    change: Change
    attempts: int


class FailedDelivery(Delivery, frozen=True):
    """A delivery whose retries are exhausted. `message` describes its last attempt."""

    message: str
    failed_at: float


class EndpointStatus(Struct, frozen=True):
    """An endpoint's backlog. Each count is capped at `MAX_COUNTED_DELIVERIES`."""

    endpoint: str
    pending_count: int
    failed_count: int
    oldest_pending_seconds: float


def enqueue_deliveries(database: Database, endpoints: Collection[str]) -> int:
    """Create deliveries of the next changes for each of `endpoints`, and return how many were created."""
    created_count = 0
    for endpoint in endpoints:
        sequence = _get_or_create_position(database, endpoint)
        if not (rows := changes.read_change_rows(database, sequence, ENQUEUE_BATCH_SIZE)):
            continue
        is_unmoved = (endpoints_table.c.name == endpoint) & (endpoints_table.c.sequence == sequence)
        initial_values = {"endpoint": endpoint, "status": DeliveryStatus.PENDING, "attempts": 0, "due_at": time.time()}
        # A process with older settings may have suspended the endpoint since this one started.
        endpoint_values = {"sequence": rows[-1].sequence, "suspended_at": None}
        with database.write() as transaction:
            transaction.lock(LockName.WEBHOOKS)
            if transaction.execute(update(endpoints_table).where(is_unmoved), endpoint_values).rowcount:
                transaction.execute(insert(deliveries), [row._asdict() | initial_values for row in rows])
                created_count += len(rows)
    return created_count


def claim_deliveries(database: Database, endpoint: str, limit: int, lease_seconds: float) -> list[Delivery]:
    """Lease up to `limit` due deliveries of `endpoint`. They are due again after `lease_seconds`."""
    now, earlier = time.time(), deliveries.alias("earlier")
    has_predecessor = exists().where(
        earlier.c.id == deliveries.c.id,
        earlier.c.endpoint == endpoint,
        earlier.c.status == DeliveryStatus.PENDING,
        earlier.c.sequence < deliveries.c.sequence,
    )
    query = (
        select(deliveries)
        .where(_match_deliveries(endpoint, DeliveryStatus.PENDING), deliveries.c.due_at <= now, ~has_predecessor)
        .order_by(deliveries.c.due_at, deliveries.c.sequence)
    )
    with database.read() as connection:
        if connection.execute(query.limit(1)).first() is None:
            return []
    with database.write() as transaction:
        rows = transaction.execute(query.limit(limit).with_for_update(skip_locked=True, of=deliveries)).all()
        is_claimed = (deliveries.c.endpoint == endpoint) & deliveries.c.sequence.in_([row.sequence for row in rows])
        transaction.execute(update(deliveries).where(is_claimed).values(due_at=now + lease_seconds))
    return [Delivery(endpoint, _compute_webhook_id(row), changes.build_change(row), row.attempts) for row in rows]


def complete_delivery(transaction: Transaction, delivery: Delivery) -> None:
    """Record a successful delivery. Earlier failed ones of the same id are dropped, since a replay would undo it."""
    if transaction.execute(delete(deliveries).where(_match_delivery(delivery))).rowcount:
        transaction.counters.add("webhooks", "delivered")
    is_superseded = (deliveries.c.id == delivery.change.id) & (deliveries.c.sequence < delivery.change.sequence)
    is_failed = _match_deliveries(delivery.endpoint, DeliveryStatus.FAILED)
    transaction.execute(delete(deliveries).where(is_failed, is_superseded))


def fail_delivery(transaction: Transaction, delivery: Delivery, message: str, retry_after: float = 0.0) -> bool:
    """Record a failed attempt, and return whether it was the last. The next waits at least `retry_after` seconds."""
    is_final = delivery.attempts >= len(RETRY_DELAYS_SECONDS)
    delay = 0.0 if is_final else max(RETRY_DELAYS_SECONDS[delivery.attempts], retry_after)
    values = {
        "status": DeliveryStatus.FAILED if is_final else DeliveryStatus.PENDING,
        "attempts": delivery.attempts + 1,
        "due_at": time.time() + delay,
        "message": message[:MAX_MESSAGE_LENGTH],
    }
    statement = update(deliveries).where(_match_delivery(delivery), deliveries.c.attempts == delivery.attempts)
    if transaction.execute(statement.values(values)).rowcount:
        transaction.counters.add("webhooks", "failed" if is_final else "retried")
    return is_final


def list_failed_deliveries(connection: Connection, limit: int | None = None, offset: int = 0) -> list[FailedDelivery]:
    """Return the deliveries whose retries are exhausted, latest first."""
    query = select(deliveries).where(_match_active_failures())
    query = query.order_by(deliveries.c.due_at.desc(), deliveries.c.sequence.desc()).limit(limit).offset(offset)
    return [
        FailedDelivery(
            row.endpoint, _compute_webhook_id(row), changes.build_change(row), row.attempts, row.message, row.due_at
        )
        for row in connection.execute(query)
    ]


def replay_deliveries(
    transaction: Transaction, *, who: str, endpoint: str | None = None, webhook_ids: Collection[str] = ()
) -> int:
    """Queue failed deliveries again: all, or those of `endpoint` and `webhook_ids`. Return how many were queued."""
    condition = _match_active_failures()
    if endpoint is not None:
        condition &= deliveries.c.endpoint == endpoint
    if webhook_ids:
        rows = transaction.execute(select(deliveries).where(condition))
        condition &= deliveries.c.sequence.in_(
            {row.sequence for row in rows if _compute_webhook_id(row) in webhook_ids}
        )
    values = {"status": DeliveryStatus.PENDING, "attempts": 0, "due_at": time.time()}
    count = transaction.execute(update(deliveries).where(condition).values(values)).rowcount
    record_action(transaction, ActionType.REDELIVER, who, {"endpoint": endpoint, "ids": list(webhook_ids)}, count)
    return count


def get_endpoint_statuses(connection: Connection) -> list[EndpointStatus]:
    """Return the backlog of each active endpoint."""

    def summarize_deliveries(endpoint: str, status: DeliveryStatus) -> Row[int, float]:
        query = select(deliveries.c.time).where(_match_deliveries(endpoint, status)).limit(MAX_COUNTED_DELIVERIES)
        return connection.execute(select(func.count(), func.min(query.subquery().c.time))).one()

    statuses = []
    for endpoint in connection.execute(_SELECT_ACTIVE_ENDPOINTS.order_by("name")).scalars().all():
        pending_count, oldest_time = summarize_deliveries(endpoint, DeliveryStatus.PENDING)
        failed_count, _ = summarize_deliveries(endpoint, DeliveryStatus.FAILED)
        age_seconds = max(time.time() - oldest_time, 0.0) if pending_count else 0.0
        statuses.append(EndpointStatus(endpoint, pending_count, failed_count, age_seconds))
    return statuses


def set_active_endpoints(transaction: Transaction, endpoints: Collection[str]) -> None:
    """Resume `endpoints` and suspend all others.

    A suspended endpoint keeps its position and its deliveries, but no status, metric or failure list reports it.
    """
    transaction.lock(LockName.WEBHOOKS)
    is_listed, statement = endpoints_table.c.name.in_(endpoints), update(endpoints_table)
    transaction.execute(statement.where(is_listed).values(suspended_at=None))
    transaction.execute(statement.where(~is_listed, _IS_ACTIVE).values(suspended_at=time.time()))


def remove_suspended_endpoints(transaction: Transaction, cutoff_time: float) -> None:
    """Delete the position and the deliveries of every endpoint that was suspended before `cutoff_time`."""
    transaction.lock(LockName.WEBHOOKS)
    statement = delete(endpoints_table).where(endpoints_table.c.suspended_at < cutoff_time)
    if removed_names := transaction.execute(statement.returning(endpoints_table.c.name)).scalars().all():
        transaction.execute(delete(deliveries).where(deliveries.c.endpoint.in_(removed_names)))


def _get_or_create_position(database: Database, endpoint: str) -> int:
    query = select(endpoints_table.c.sequence).where(endpoints_table.c.name == endpoint)
    with database.read() as connection:
        if (sequence := connection.execute(query).scalar()) is not None:
            return int(sequence)
    changes.publish_all_changes(database)
    feed = tables.changes.c
    last_old_change = select(feed.sequence).where(feed.time < time.time() - LOOKBACK_SECONDS)
    with database.write() as transaction:
        sequence = transaction.execute(last_old_change.order_by(feed.sequence.desc()).limit(1)).scalar() or 0
        transaction.insert_missing(endpoints_table, [{"name": endpoint, "sequence": sequence}])
        return int(transaction.execute(query).scalar_one())


def _compute_webhook_id(row: AnyRow) -> str:
    """Hash more than the sequence number, which is reused after a restore from a backup."""
    return "msg_" + hashlib.sha256(f"{row.sequence} {row.time:.3f} {row.type} {row.id}".encode()).hexdigest()[:32]


def _match_delivery(delivery: Delivery) -> ColumnElement[bool]:
    return (deliveries.c.endpoint == delivery.endpoint) & (deliveries.c.sequence == delivery.change.sequence)


def _match_deliveries(endpoint: str, status: DeliveryStatus) -> ColumnElement[bool]:
    return (deliveries.c.endpoint == endpoint) & (deliveries.c.status == status)


def _match_active_failures() -> ColumnElement[bool]:
    return deliveries.c.endpoint.in_(_SELECT_ACTIVE_ENDPOINTS) & (deliveries.c.status == DeliveryStatus.FAILED)
