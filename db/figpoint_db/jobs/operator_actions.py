"""Operator actions on jobs: replay, reprocess, pause and resume. Each is recorded in the audit log."""

import time
from collections.abc import Iterator, Sequence
from itertools import batched

from msgspec import Struct
from sqlalchemy import ColumnElement, case, delete, insert, select, update

from figpoint_db.audit import ActionType, record_action, update_action_count
from figpoint_db.database import BATCH_SIZE, Database, Transaction
from figpoint_db.jobs.leases import PAUSE_NAME
from figpoint_db.rows import AnyRow
from figpoint_db.states import AttemptOutcome, FigureStatus, JobQueue, build_queued_values
from figpoint_db.tables import attempts, figures, results, state

IS_REPLAYABLE = figures.c.sha256.is_not(None) | figures.c.reference.is_not(None)


class FailureSelection(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The failed figures that match every field that is set. `since` is the earliest failure time."""

    ids: tuple[str, ...] = ()
    stage: str | None = None
    reason: str | None = None
    since: float | None = None

    @property
    def condition(self) -> ColumnElement[bool]:
        """The selection as a condition on `figures`."""
        condition = figures.c.status == FigureStatus.FAILED
        if self.ids:
            condition &= figures.c.id.in_(self.ids)
        if self.stage is not None:
            condition &= figures.c.stage == self.stage
        if self.reason is not None:
            condition &= figures.c.reason == self.reason
        if self.since is not None:
            condition &= figures.c.finished_at >= self.since
        return condition


def replay_failures(database: Database, selection: FailureSelection, *, who: str, dry_run: bool = False) -> list[str]:
    """Queue the selected failures again, and return their ids. Those with neither a file nor a URL are skipped."""
    condition = selection.condition & IS_REPLAYABLE
    if dry_run:
        with database.read() as connection:
            return list(connection.execute(select(figures.c.id).where(condition).order_by(figures.c.key)).scalars())
    ids: list[str] = []
    queue = case((figures.c.sha256.is_(None), JobQueue.FETCH.value), else_=JobQueue.LIVE.value)
    batches = _requeue_in_batches(database, condition, FigureStatus.FAILED, queue, ActionType.REPLAY, who, selection)
    for transaction, rows in batches:
        mark = {"number": 0, "outcome": AttemptOutcome.REPLAYED, "worker": who, "at": time.time()}
        if rows:
            transaction.execute(
                insert(attempts), [mark | {"figure_key": row.key, "revision": row.revision} for row in rows]
            )
        ids += (row.id for row in rows)
    return ids


def reprocess_figures(database: Database, *, unless_by: str | None, who: str, dry_run: bool = False) -> int:
    """Queue done figures in the background queue, except those from the analyser `unless_by`. Return their count."""
    analyser = select(results.c.analyser).where(results.c.figure_key == figures.c.key).scalar_subquery()
    condition = (figures.c.status == FigureStatus.DONE) & ~figures.c.hidden & (analyser != (unless_by or ""))
    if dry_run:
        return len(_list_keys(database, condition))
    batches = _requeue_in_batches(
        database, condition, FigureStatus.DONE, JobQueue.BACKGROUND, ActionType.REPROCESS, who, {"unless_by": unless_by}
    )
    return sum(len(rows) for _, rows in batches)


def set_paused(database: Database, paused: bool, *, who: str) -> None:
    """Pause or resume dispatch. Events are still ingested, and dispatched jobs finish."""
    with database.write() as transaction:
        if paused:
            transaction.upsert(state, {"name": PAUSE_NAME, "value": who})
        else:
            transaction.execute(delete(state).where(state.c.name == PAUSE_NAME))
        record_action(transaction, ActionType.PAUSE if paused else ActionType.RESUME, who)


def _list_keys(database: Database, condition: ColumnElement[bool]) -> list[int]:
    with database.read() as connection:
        return sorted(connection.execute(select(figures.c.key).where(condition)).scalars())


def _requeue_in_batches(
    database: Database,
    condition: ColumnElement[bool],
    old_status: FigureStatus,
    queue: JobQueue | ColumnElement[str],
    action: ActionType,
    who: str,
    selection: object,
) -> Iterator[tuple[Transaction, Sequence[AnyRow]]]:
    """Queue the matching jobs, and yield each batch's rows with its open transaction.

    The keys are read first, so a job that fails again is not queued twice. Short transactions do not block live jobs.
    """
    action_key, count = None, 0
    for keys in batched(_list_keys(database, condition), BATCH_SIZE, strict=False):
        with database.write() as transaction:
            # Without IS TRUE, SQLite scans the status index for each batch.
            statement = update(figures).where(figures.c.key.in_(keys), condition.self_group().is_(True))
            statement = statement.values(build_queued_values(queue, time.time()))
            rows = sorted(transaction.execute(statement.returning(*figures.c["key", "id", "revision"])))
            transaction.counters.count_transition(old_status, FigureStatus.QUEUED, len(rows))
            count += len(rows)
            action_key = action_key or record_action(transaction, action, who, selection)
            update_action_count(transaction, action_key, count)
            yield transaction, rows
