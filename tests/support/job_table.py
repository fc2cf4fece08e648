"""Operations on the job table, one transaction each, for tests that start no service."""

import json
import time

from sqlalchemy import func, literal, select, text, update

from figpoint.results import Arrow, ArrowKind, Colour, Failure, Intensity, Panel, Region, Result
from figpoint_db import changes, queries, tables
from figpoint_db.jobs import ingestion, leases, transitions
from figpoint_db.jobs.ingestion import Submission
from figpoint_db.jobs.retry import FailureClass, RetryPolicy
from figpoint_db.states import ANALYSIS_QUEUES, STATUSES, FigureStatus
from figpoint_db.tables import figures

POLICY = RetryPolicy(max_attempts=4)

_METADATA_FIELDS = ("sha256", "caption", "article", "license", "source")

# Of every ten figures, three are queued, one is being reprocessed, one has failed and five are done.
_INSERT_FIGURES = text("""
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rows)
INSERT INTO figures
    (id, revision, fingerprint, sha256, caption, hidden, status, lane, attempts, setbacks, queued_at, due_at)
SELECT :prefix || CAST(n + 10000000 AS text), 1, 'f', 's', 'Axial CT shows a nodule (arrow).', false,
    CASE WHEN n % 10 < 4 THEN 'queued' WHEN n % 10 = 4 THEN 'failed' ELSE 'done' END,
    CASE WHEN n % 10 = 3 THEN 'background' ELSE 'live' END, 0, 0, n, n
FROM numbers
""")


def build_submission(figure_id, **fields):
    return Submission(id=figure_id, **{"sha256": "0" * 64} | fields)


def build_result(figure_id, phrase="nodule", **fields):
    """Return a result with one panel, one arrow and one region."""
    arrow = Arrow(
        panel=0,
        tip=(10.5, 20.0),
        direction=(0.707, 0.707),
        box=(0, 10, 11, 21),
        kind=ArrowKind.ARROW,
        colour=Colour.WHITE,
        score=0.99,
        phrase=phrase,
        region=0,
    )
    region = Region(
        panel=0,
        box=(12, 22, 30, 40),
        polygon=((12.0, 22.0), (29.0, 22.0), (29.0, 39.0)),
        score=0.9,
        area=162,
        centroid=(23.3, 27.7),
        intensity=Intensity(mean=100.0, std=2.0, min=90, max=110),
    )
    panel = Panel(box=(0, 0, 64, 48), label="A")
    return Result(id=figure_id, width=64, height=48, panels=(panel,), arrows=(arrow,), regions=(region,), **fields)


class JobTable:
    def __init__(self, database):
        self.database = database

    def write(self, function, *arguments, **options):
        """Call `function` with a transaction as its first argument."""
        with self.database.write() as transaction:
            return function(transaction, *arguments, **options)

    def read(self, function, *arguments, **options):
        """Call `function` with a connection as its first argument."""
        with self.database.read() as connection:
            return function(connection, *arguments, **options)

    def ingest(self, *submissions):
        """Ingest submissions; a string stands for a figure with that id."""
        submissions = [build_submission(item) if isinstance(item, str) else item for item in submissions]
        return self.write(ingestion.ingest_submissions, submissions)

    def fill(self, row_count):
        """Insert `row_count` figures, a multiple of ten, with one statement."""
        with self.database.write() as transaction:
            transaction.execute(_INSERT_FIGURES, {"rows": row_count, "prefix": f"{row_count}-"})
            for status, tenths in {"queued": 4, "failed": 1, "done": 5}.items():
                transaction.counters.count_transition(None, status, row_count // 10 * tenths)

    def fill_changes(self):
        """Record a change for each figure, with one statement."""
        with self.database.write() as transaction:
            table = tables.changes if transaction.is_sqlite else tables.pending_changes
            rows = select(literal("figure.done"), figures.c.id, literal(time.time())).order_by(figures.c.key)
            transaction.execute(table.insert().from_select(["type", "id", "time"], rows))

    def claim(self, limit=100, queues=ANALYSIS_QUEUES):
        return self.write(leases.claim_jobs, self.read(leases.list_due_queues, queues), limit, 30)

    def complete(self, claim, **fields):
        result = build_result(claim.id, **fields)
        return self.write(transitions.complete_job, claim.lease, result, "tester", {"split": 0.01})

    def complete_all(self):
        """Complete every due job, with a result that has its claim's metadata."""
        for claim in self.claim():
            self.complete(claim, **{name: getattr(claim, name) for name in _METADATA_FIELDS})

    def fail(self, claim, failure_class=FailureClass.PERMANENT, stage="split", reason="bad_image"):
        failure = Failure(stage=stage, reason=reason, message="It went wrong.")
        return self.write(transitions.fail_job, claim.lease, failure, failure_class, policy=POLICY, worker="tester")

    def expire(self, claim, **options):
        return self.write(transitions.expire_lease, claim.lease, POLICY, **options)

    def advance_clock(self):
        """End every backoff and every lease."""
        with self.database.write() as transaction:
            transaction.execute(update(figures).values(due_at=figures.c.due_at - 3600))

    def get_figure(self, figure_id):
        return self.read(queries.get_figure, figure_id)

    def list_rows(self, table):
        with self.database.read() as connection:
            return connection.execute(select(table)).all()

    def list_changes(self, after=None):
        """Return the type and id of each change after the cursor `after`."""
        return [(change.type, change.id) for change in changes.iterate_changes(self.database, after)]

    def export_results(self, **options):
        return {row["id"]: row for row in map(json.loads, queries.iterate_documents(self.database, **options))}

    def count_statuses(self):
        """Return the number of rows in each status, after checking that the counters agree with the rows."""
        with self.database.read() as connection:
            row_counts = dict(connection.execute(select(figures.c.status, func.count()).group_by("status")).all())
            status = queries.get_status(connection)
        row_counts.pop(FigureStatus.EXPANDED, None)
        assert {name: status[name] for name in STATUSES if status[name]} == row_counts
        return row_counts
