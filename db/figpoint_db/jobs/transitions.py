"""The end of a run. A function that takes a lease changes nothing, and reports that, if the lease is lost."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import insert, select

from figpoint import captions
from figpoint.results import Failure, Result
from figpoint_db import files
from figpoint_db.articles import visibility
from figpoint_db.articles.completion import schedule_completion_check
from figpoint_db.changes import record_figure_states
from figpoint_db.database import LockName, Transaction
from figpoint_db.jobs.fetch_queue import redact_reference
from figpoint_db.jobs.leases import LOCK_LEASED_JOB, UPDATE_LEASED_JOB, Lease
from figpoint_db.jobs.retry import FailureClass, RetryPolicy
from figpoint_db.jobs.submissions import is_article_reference
from figpoint_db.results import storage
from figpoint_db.rows import AnyRow
from figpoint_db.states import AttemptOutcome, FigureStatus, JobQueue, match_status
from figpoint_db.tables import attempts, figures, results
from figpoint_db.tombstones import TombstoneKind, find_tombstones

DELETED_REASON = "deleted"
DELETED_MESSAGE = "This image or its article was deleted. Lift the tombstone to ingest it again."


_FINISH_JOB = UPDATE_LEASED_JOB.values(
    status=FigureStatus.DONE, token=None, stage=None, attempts=figures.c.attempts + 1
).returning(
    *figures.c["key", "id", "revision", "attempts", "lane", "queued_at", "sha256", "page", "hidden", "article_key"]
)
_INSERT_ATTEMPT = insert(attempts)


class ExpiredJob(NamedTuple):
    """A job's columns at the time that its lease expired."""

    id: str
    attempts: int
    stage: str | None


def complete_job(
    transaction: Transaction, lease: Lease, result: Result, worker: str, seconds: Mapping[str, float]
) -> bool:
    """Store `result` and mark its job done. `seconds` holds the time spent so far in each stage."""
    now = time.time()
    row = transaction.execute(_FINISH_JOB, lease.parameters | {"finished_at": now, "worker": worker}).first()
    if row is None:
        return False
    previous_revision = storage.save_result(transaction, row.key, row.revision, row.page, result)
    record_figure_states(transaction, [row.key])
    if row.revision > 1 and previous_revision != row.revision:
        visibility.update_page_visibility(transaction, row.id, row.sha256, hidden=row.hidden)
        _set_pages_stale(transaction, row.id, False)
    seconds = {**seconds, "persist": seconds.get("persist", 0.0) + time.time() - now}
    _record_attempt(transaction, row, row.attempts, AttemptOutcome.DONE, worker=worker, seconds=seconds)

    counters = transaction.counters
    counters.count_transition(FigureStatus.RUNNING, FigureStatus.DONE)
    if captions.mentions_arrows(result.caption):
        counters.add("captioned", "found" if result.arrows else "missing")
    if previous_revision != row.revision:  # otherwise it was reprocessed
        for name in storage.PART_NAMES:
            counters.add("found", name, amount=len(getattr(result, name)))
        counters.observe("latency", seconds=max(time.time() - row.queued_at, 0.0))
    schedule_completion_check(transaction, [row.article_key], has_ended=previous_revision != row.revision)
    return True


def complete_fetch(transaction: Transaction, lease: Lease, sha256: str) -> bool:
    """Queue a job for analysis now that its file `sha256` is stored, and remove the credentials from its URL."""
    transaction.lock(LockName.INGESTION)
    row = transaction.execute(LOCK_LEASED_JOB, lease.parameters).first()
    is_file_deleted = bool(find_tombstones(transaction.connection, TombstoneKind.FILE, [sha256]))
    if row is None or is_file_deleted:
        files.queue_removals(transaction, [sha256])
        failure = Failure(stage="fetch", reason=DELETED_REASON, message=DELETED_MESSAGE)
        return fail_job(transaction, lease, failure, FailureClass.PERMANENT, policy=RetryPolicy(), worker=None)
    values: dict[str, Any] = {
        "status": FigureStatus.QUEUED,
        "lane": JobQueue.LIVE,
        "token": None,
        "stage": None,
        "due_at": time.time(),
    }
    values |= {"attempts": 0, "setbacks": 0, "sha256": sha256, "reference": redact_reference(row.reference)}
    transaction.execute(UPDATE_LEASED_JOB, lease.parameters | values)
    transaction.counters.count_transition(FigureStatus.RUNNING, FigureStatus.QUEUED)
    files.release_reservations(transaction, [(row.id, sha256)])
    return True


def fail_job(
    transaction: Transaction,
    lease: Lease,
    failure: Failure,
    failure_class: FailureClass,
    *,
    policy: RetryPolicy,
    worker: str | None,
    seconds: Mapping[str, float] | None = None,
    retry_after: float = 0.0,
) -> bool:
    """Record a run that produced no result, and then queue the job again or fail it, as `policy` decides.

    The next run waits at least `retry_after` seconds.
    """
    row = transaction.execute(LOCK_LEASED_JOB, lease.parameters).first()
    if row is None:
        return False
    now = time.time()
    decision = policy.decide_retry(failure_class, attempt_count=row.attempts, interruption_count=row.setbacks)
    values: dict[str, Any] = {"attempts": row.attempts + 1} if decision.uses_attempt else {"setbacks": row.setbacks + 1}
    if decision.delay_seconds is None:
        outcome = AttemptOutcome.FAILED
        values |= asdict(failure) | {"status": FigureStatus.FAILED, "finished_at": now, "worker": worker}
    else:
        outcome = AttemptOutcome.RETRIED if decision.uses_attempt else AttemptOutcome.INTERRUPTED
        retry_queue = JobQueue.ISOLATED if decision.isolate else JobQueue.RETRY
        queue = row.lane if row.lane in (JobQueue.FETCH, JobQueue.ISOLATED) else retry_queue
        due_at = now + max(decision.delay_seconds, retry_after)
        values |= {"status": FigureStatus.QUEUED, "lane": queue, "due_at": due_at, "stage": None, "worker": None}
    transaction.execute(UPDATE_LEASED_JOB, lease.parameters | values | {"token": None})
    transaction.counters.count_transition(FigureStatus.RUNNING, values["status"])
    _record_attempt(transaction, row, row.attempts + 1, outcome, worker=worker, seconds=seconds, failure=failure)
    if outcome is AttemptOutcome.FAILED:
        _finish_failure(transaction, row)
    return True


def record_rejection(transaction: Transaction, figure_id: str, failure: Failure) -> None:
    """Record the failure of a figure that was just ingested with the status `failed`, and so never runs."""
    row = transaction.execute(select(figures).where(figures.c.id == figure_id)).one()
    _record_attempt(transaction, row, 1, AttemptOutcome.FAILED, failure=failure)
    _finish_failure(transaction, row)


def expire_lease(
    transaction: Transaction,
    lease: Lease,
    policy: RetryPolicy,
    *,
    in_grace_period: bool = False,
) -> ExpiredJob | None:
    """Revoke `lease` if it has expired, and return its job; otherwise return None.

    `attempts` is incremented only if a worker disappeared inside a marked stage, and not `in_grace_period`.
    """
    row = transaction.execute(LOCK_LEASED_JOB, lease.parameters).first()
    if row is None or row.due_at > time.time():
        return None
    if row.stage and not in_grace_period:
        failure_class, reason = FailureClass.CRASH, "worker_lost"
        message = "The worker stopped responding while it ran this figure."
    else:
        failure_class, reason = FailureClass.LOST, "lease_expired"
        message = "The figure's message or worker was lost."
    failure = Failure(stage=row.stage or "dispatch", reason=reason, message=message)
    fail_job(transaction, lease, failure, failure_class, policy=policy, worker=row.worker)
    return ExpiredJob(row.id, row.attempts, row.stage)


def _finish_failure(transaction: Transaction, row: AnyRow) -> None:
    """Mark the result of an earlier revision as stale, and publish the failure."""
    query = select(*results.c["revision", "stale"]).where(results.c.figure_key == row.key)
    result_row = transaction.execute(query).first()
    if result_row and result_row.revision < row.revision and not result_row.stale:
        storage.rewrite_results(transaction, [row.key], stale=True)
        _set_pages_stale(transaction, row.id, True)
    record_figure_states(transaction, [row.key])
    was_reprocessed = result_row is not None and result_row.revision == row.revision
    has_ended = not was_reprocessed and not is_article_reference(row.reference)
    schedule_completion_check(transaction, [row.article_key], has_ended=has_ended)


def _set_pages_stale(transaction: Transaction, figure_id: str, stale: bool) -> None:
    """Set `stale` on the results of the figure's later pages: if true, of those that come from an earlier file."""
    current_sha256 = select(figures.c.sha256).where(figures.c.id == figure_id).correlate(None).scalar_subquery()
    is_earlier_file = figures.c.sha256.is_distinct_from(current_sha256)
    query = (
        select(figures.c.key)
        .join_from(figures, results)
        .where(visibility.match_later_pages(figure_id), match_status(FigureStatus.DONE), results.c.stale != stale)
        .where((is_earlier_file if stale else ~is_earlier_file).self_group().is_(True))
        .with_for_update(of=figures)
    )
    if keys := transaction.execute(query).scalars().all():
        storage.rewrite_results(transaction, keys, stale=stale)
        record_figure_states(transaction, keys)


def _record_attempt(
    transaction: Transaction,
    row: AnyRow,
    number: int,
    outcome: AttemptOutcome,
    *,
    worker: str | None = None,
    seconds: Mapping[str, float] | None = None,
    failure: Failure | None = None,
) -> None:
    rounded_seconds = seconds and {stage: round(value, 5) for stage, value in seconds.items()}
    values = {"figure_key": row.key, "revision": row.revision, "number": number, "outcome": outcome, "worker": worker}
    values |= {"at": time.time(), "seconds": rounded_seconds} | (asdict(failure) if failure else {})
    transaction.execute(_INSERT_ATTEMPT, values)
    counters = transaction.counters
    counters.add("outcomes", outcome)
    if failure:
        counters.add("failures" if outcome is AttemptOutcome.FAILED else "retries", failure.stage, failure.reason)
    for stage, value in (seconds or {}).items():
        counters.observe("stage", stage, seconds=value)
