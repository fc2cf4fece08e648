"""Leases: a job is dispatched with a token, which every later write for that run must present."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    bindparam,
    exists,
    literal,
    select,
    union_all,
    update,
)

from figpoint.results import Source
from figpoint_db.database import Transaction
from figpoint_db.rows import AnyRow
from figpoint_db.states import FigureStatus, JobQueue
from figpoint_db.tables import figures, state

PAUSE_NAME = "paused"  # a row of `state` with this name stops dispatch


class Lease(Struct, frozen=True):
    """The right to run a job. A revision, a deletion, expiry or the end of the run revokes it."""

    key: int
    token: str

    def __str__(self) -> str:
        return f"{self.key}-{self.token}"

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters of `UPDATE_LEASED_JOB` and `LOCK_LEASED_JOB`."""
        return {"lease_key": self.key, "lease_token": self.token}


class Claim(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A job as it was dispatched. If it is `watched`, an earlier run failed, so its worker marks each stage.

    The field names are serialised in queued messages.
    """

    lease: Lease
    id: str
    revision: int
    attempt: int
    watched: bool = False
    reference: dict[str, str] | None = None
    sha256: str | None = None
    page: int | None = None
    caption: str | None = None
    article: str | None = None
    license: str | None = None
    source: Source | None = None

    def get_log_fields(self, stage: str) -> dict[str, str | int]:
        """Return the fields that identify this run in a log line."""
        return {"figure": self.id, "attempt": self.attempt, "stage": stage}


_IS_LEASED = (figures.c.key == bindparam("lease_key")) & (figures.c.token == bindparam("lease_token"))
UPDATE_LEASED_JOB = update(figures).where(_IS_LEASED)
LOCK_LEASED_JOB = select(figures).where(_IS_LEASED).with_for_update()
IS_PAUSED = exists().where(state.c.name == PAUSE_NAME)


def _match_due_jobs(queue: JobQueue | BindParameter[str]) -> ColumnElement[bool]:
    is_queued = (figures.c.status == FigureStatus.QUEUED) & (figures.c.lane == queue)
    return is_queued & (figures.c.due_at <= bindparam("now"))


_CLAIM_COLUMNS = ("id", "revision", "reference", "sha256", "page", "caption", "article", "license")
_IS_ISOLATED_JOB_RUNNING = exists().where(figures.c.status == FigureStatus.RUNNING, figures.c.lane == JobQueue.ISOLATED)
_DUE_QUEUES = union_all(
    *(
        select(literal(queue.value)).where(
            # Unlike EXISTS, ORDER BY with LIMIT makes PostgreSQL use the index.
            select(figures.c.key).where(_match_due_jobs(queue)).order_by(figures.c.due_at).limit(1).scalar_subquery()
            > 0,
            ~IS_PAUSED,
            *([~_IS_ISOLATED_JOB_RUNNING] if queue is JobQueue.ISOLATED else []),
        )
        for queue in JobQueue
    )
)
_LOCK_NEXT_JOBS = (
    select(figures)
    .where(_match_due_jobs(bindparam("queue")))
    .order_by(figures.c.due_at, figures.c.key)
    .limit(bindparam("limit"))
    .with_for_update(skip_locked=True)
)
_LOCK_NEXT_HOST_JOBS = _LOCK_NEXT_JOBS.where(figures.c.host == bindparam("host"))
_UPDATE_JOBS = update(figures).where(figures.c.key.in_(bindparam("keys", expanding=True)))
_EXPIRING_LEASES = select(*figures.c["key", "token", "due_at"]).where(
    figures.c.status == FigureStatus.RUNNING, figures.c.due_at < bindparam("before")
)


def list_due_queues(connection: Connection, queues: Iterable[JobQueue]) -> list[JobQueue]:
    """Return those of `queues` that have a due job; none while dispatch is paused. No lock is acquired."""
    due_queues = set(connection.execute(_DUE_QUEUES, {"now": time.time()}).scalars())
    return [queue for queue in queues if queue in due_queues]


def claim_jobs(transaction: Transaction, queues: Iterable[JobQueue], limit: int, lease_seconds: float) -> list[Claim]:
    """Lease up to `limit` due jobs: from `queues` in order, and the oldest of each first."""
    rows: list[AnyRow] = []
    for queue in queues:
        if free_slot_count := limit - len(rows):
            queue_limit = 1 if queue is JobQueue.ISOLATED else free_slot_count
            rows += transaction.execute(_LOCK_NEXT_JOBS, {"queue": queue, "now": time.time(), "limit": queue_limit})
    return _start_jobs(transaction, rows, lease_seconds)


def claim_host_jobs(transaction: Transaction, host: str, limit: int, lease_seconds: float) -> list[Claim]:
    """Lease up to `limit` due jobs that fetch from `host`."""
    parameters = {"queue": JobQueue.FETCH, "host": host, "now": time.time(), "limit": limit}
    return _start_jobs(transaction, transaction.execute(_LOCK_NEXT_HOST_JOBS, parameters).all(), lease_seconds)


def is_lease_held(transaction: Transaction, lease: Lease) -> bool:
    """Return whether `lease` is valid. If it is, it stays valid until the transaction ends."""
    return transaction.execute(LOCK_LEASED_JOB, lease.parameters).first() is not None


def renew_leases(transaction: Transaction, leases: Sequence[Lease], lease_seconds: float) -> None:
    """Make those of `leases` that are valid expire `lease_seconds` from now."""
    if leases:
        due_at = time.time() + lease_seconds
        ordered_leases = sorted(leases, key=lambda lease: lease.key)  # the lock order of ingestion
        transaction.execute(UPDATE_LEASED_JOB, [lease.parameters | {"due_at": due_at} for lease in ordered_leases])


def mark_stage(transaction: Transaction, lease: Lease, stage: str | None, worker: str, lease_seconds: float) -> bool:
    """Record that `worker` starts `stage` or, with None, that it finished one. Return False if `lease` is lost.

    A lease that expires while a stage is marked increments `attempts`.
    """
    values = {"stage": stage, "worker": worker, "due_at": time.time() + lease_seconds}
    return transaction.execute(UPDATE_LEASED_JOB, lease.parameters | values).rowcount > 0


def release_leases(transaction: Transaction, leases: Iterable[Lease]) -> None:
    """Return jobs to their original positions in their queues, without recording a run."""
    statement = UPDATE_LEASED_JOB.values(status=FigureStatus.QUEUED, token=None, stage=None, due_at=figures.c.queued_at)
    for lease in leases:
        count = transaction.execute(statement, lease.parameters).rowcount
        transaction.counters.count_transition(FigureStatus.RUNNING, FigureStatus.QUEUED, count)


def list_expiring_leases(connection: Connection, before: float) -> dict[Lease, float]:
    """Return the expiry time of each lease that expires before the time `before`."""
    rows = connection.execute(_EXPIRING_LEASES, {"before": before})
    return {Lease(key, token): due_at for key, token, due_at in rows}


def _start_jobs(transaction: Transaction, rows: Sequence[AnyRow], lease_seconds: float) -> list[Claim]:
    token = secrets.token_hex(8)
    if rows:
        values = {"status": FigureStatus.RUNNING, "token": token, "due_at": time.time() + lease_seconds}
        transaction.execute(_UPDATE_JOBS, values | {"keys": [row.key for row in rows]})
        transaction.counters.count_transition(FigureStatus.QUEUED, FigureStatus.RUNNING, len(rows))
    return [
        Claim(
            lease=Lease(row.key, token),
            attempt=row.attempts + 1,
            watched=row.attempts + row.setbacks > 0,
            source=msgspec.convert(row.source, Source | None),
            **{name: getattr(row, name) for name in _CLAIM_COLUMNS},
        )
        for row in rows
    ]
