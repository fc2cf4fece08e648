"""Recent activity of the service. The cost of these queries does not grow with the number of figures."""

import statistics
import time
from typing import NamedTuple, TypedDict

from sqlalchemy import Connection, func, select

from figpoint_db.monitoring import heartbeats
from figpoint_db.rows import convert_rows, group_rows
from figpoint_db.states import AttemptOutcome
from figpoint_db.tables import attempts, processes

SAMPLED_RUN_COUNT = 200


class Period(NamedTuple):
    """The numbers of figures that ended in the time interval that begins at `start`."""

    start: float
    done: int
    failed: int


class StageTime(NamedTuple):
    """A stage's duration, in seconds."""

    median: float
    p95: float


class ProcessRow(TypedDict):
    """A process and its last heartbeat."""

    name: str
    role: str
    seen_at: float
    alive: bool


def compute_throughput(connection: Connection, period_count: int, period_seconds: float) -> list[Period]:
    """Return the last `period_count` intervals of `period_seconds` each, oldest first. The last one ends now."""
    now = time.time()
    starts = [now - period_seconds * index for index in range(period_count, 0, -1)]
    counts = (
        select(func.count())
        .where(attempts.c.outcome == outcome, attempts.c.at > start, attempts.c.at <= start + period_seconds)
        .scalar_subquery()
        for start in starts
        for outcome in (AttemptOutcome.DONE, AttemptOutcome.FAILED)
    )
    row = connection.execute(select(*counts)).one()
    return [Period(*period) for period in zip(starts, row[::2], row[1::2], strict=True)]


def compute_stage_times(connection: Connection) -> dict[str, StageTime]:
    """Return the duration of each stage in the last `SAMPLED_RUN_COUNT` successful runs."""
    query = select(attempts.c.seconds).where(attempts.c.outcome == AttemptOutcome.DONE).order_by(attempts.c.at.desc())
    runs = connection.execute(query.limit(SAMPLED_RUN_COUNT)).scalars()
    samples_by_stage = group_rows((sample for run in runs for sample in (run or {}).items()), lambda sample: sample[0])
    durations_by_stage = {
        stage: sorted(seconds for _, seconds in samples) for stage, samples in samples_by_stage.items()
    }
    return {
        stage: StageTime(statistics.median(durations), durations[int(0.95 * len(durations))])
        for stage, durations in durations_by_stage.items()
    }


def list_processes(connection: Connection) -> list[ProcessRow]:
    """Return the processes that sent a heartbeat in the last hour: the live ones first, and then by role."""
    alive = heartbeats.match_live_processes().label("alive")
    query = select(processes, alive).order_by(alive.desc(), processes.c.role.desc(), processes.c.name)
    return convert_rows(connection.execute(query), ProcessRow)
