"""The statuses and queues of a job, and the outcomes of its runs."""

from enum import StrEnum, auto
from typing import Any

from sqlalchemy import ColumnElement

from figpoint_db.tables import figures


class FigureStatus(StrEnum):
    """The status of an id."""

    QUEUED = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    EXPANDED = auto()  # an article's own row, once its figures are recorded
    DELETED = auto()  # a tombstoned id, which has no row


UNFINISHED_STATUSES = (FigureStatus.QUEUED, FigureStatus.RUNNING)
STATUSES = (*UNFINISHED_STATUSES, FigureStatus.DONE, FigureStatus.FAILED)  # those that `figpoint status` counts


class AttemptOutcome(StrEnum):
    """How a run ended."""

    DONE = auto()
    FAILED = auto()
    RETRIED = auto()
    INTERRUPTED = auto()  # retried without incrementing `attempts`
    REPLAYED = auto()  # not a run: it marks an operator's replay in the history


class JobQueue(StrEnum):
    """The queue of a job, stored in the column `lane`."""

    ISOLATED = auto()  # suspected of crashing workers, so only one runs at a time
    RETRY = auto()
    LIVE = auto()
    BACKGROUND = auto()  # reprocessing
    FETCH = auto()  # the source file is not in the store yet


RETRY_QUEUES = (JobQueue.ISOLATED, JobQueue.RETRY)
ANALYSIS_QUEUES = (*RETRY_QUEUES, JobQueue.LIVE, JobQueue.BACKGROUND)  # in order of priority


def build_queued_values(queue: JobQueue | ColumnElement[str], now: float) -> dict[str, Any]:
    """Return the column values of a job that enters `queue` at the time `now`, with its attempt counts reset."""
    cleared = dict.fromkeys(("finished_at", "token", "worker", "stage", "reason", "message"))
    counts = {"attempts": 0, "setbacks": 0}
    return cleared | counts | {"status": FigureStatus.QUEUED, "lane": queue, "queued_at": now, "due_at": now}


def match_status(status: FigureStatus) -> ColumnElement[bool]:
    """Return a status condition that uses no index, to combine with a more selective condition.

    Given a plain equality, SQLite may scan every row that has `status`.
    """
    return (figures.c.status == status).self_group().is_(True)
