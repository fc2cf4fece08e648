"""Read-only queries of figures, failures and results."""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple, TypedDict

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, func, select, true

from figpoint.licenses import identify_license
from figpoint.results import Failure, Method, Result, ResultStatus
from figpoint_db import changes
from figpoint_db.articles.identity import match_articles, normalize_article_name
from figpoint_db.changes import Change, ChangeType
from figpoint_db.counters import Counters
from figpoint_db.database import BATCH_SIZE, Database
from figpoint_db.jobs.fetch_queue import redact_reference
from figpoint_db.jobs.leases import IS_PAUSED
from figpoint_db.jobs.operator_actions import IS_REPLAYABLE, FailureSelection
from figpoint_db.monitoring import heartbeats
from figpoint_db.rows import AnyRow, convert_row, convert_rows, group_rows
from figpoint_db.states import UNFINISHED_STATUSES, AttemptOutcome, FigureStatus, JobQueue, match_status
from figpoint_db.tables import actions, attempts, figures, results
from figpoint_db.tombstones import TombstoneKind, find_tombstones

EXPORT_BATCH_SIZE = 1000
KEY_SCAN_FACTOR = 10  # a listing by time scans this many keys for each row of a page before it uses the time index
MAX_KEY = 2**63 - 1


class ServiceStatus(TypedDict):
    """The number of figures in each status, the age of the backlog, and the number of live worker processes."""

    queued: int
    running: int
    done: int
    failed: int
    oldest_waiting_seconds: float
    paused: bool
    workers: int


class FailureRow(TypedDict):
    """A failed figure. `attempts` restarts at each replay, and `run_count` does not."""

    id: str
    stage: str | None
    reason: str | None
    message: str | None
    attempts: int
    finished_at: float | None
    run_count: int
    replayable: bool


class FailureGroup(TypedDict):
    """The failures of one reason and stage: their count, the count of replayable ones, and the latest time."""

    reason: str | None
    stage: str | None
    count: int
    replayable: int
    latest: float | None


class AttemptRow(TypedDict):
    """A run or a replay. `number` restarts at each replay or revision; `run` counts all runs, and skips replays."""

    revision: int
    number: int
    run: int | None
    outcome: AttemptOutcome
    stage: str | None
    reason: str | None
    message: str | None
    worker: str | None
    at: float
    seconds: dict[str, float] | None


class FigureSummary(TypedDict):
    """A figure in a short list."""

    id: str
    status: FigureStatus
    hidden: bool


class FigureRow(FigureSummary):
    """A figure in a page of a listing."""

    key: int
    revision: int
    article: str | None
    parent: str | None
    queued_at: float
    finished_at: float | None


class FigureDetails(FigureRow):
    """A figure's row, with its `history`, oldest first, and its `result`. `tables.figures` describes the columns."""

    reference: dict[str, str] | None
    host: str | None
    sha256: str | None
    page: int | None
    caption: str | None
    license: str | None
    source: dict[str, Any] | None
    event_sha256: str | None
    article_key: str | None
    lane: JobQueue
    attempts: int
    setbacks: int
    due_at: float
    worker: str | None
    stage: str | None
    reason: str | None
    message: str | None
    history: list[AttemptRow]
    result: dict[str, Any] | None


class ActionRow(TypedDict):
    """An entry of the audit log. `figures` is the number of affected items."""

    key: int
    action: str
    who: str
    selection: Any
    figures: int | None
    at: float


class FigureSelection(Struct, frozen=True, kw_only=True):
    """The figures that match every field that is set.

    `article` is a DOI in any spelling, a PMCID or an article event's id. `since` (inclusive) and `until` (exclusive)
    bound the time when a figure ended or, if it has not, when it was queued.
    """

    article: str | None = None
    status: FigureStatus | None = None
    since: float | None = None
    until: float | None = None
    include_hidden: bool = False


class FigurePage(Struct, frozen=True):
    """Figures in order of arrival. `next_after` requests the next page, and is None on the last."""

    figures: list[FigureRow]
    next_after: int | None


class ChangedFigures(Struct, frozen=True):
    """The net effect of the changes up to `cursor`: `ids` to export again, and `removals` of hidden or deleted ones."""

    cursor: str
    ids: list[str]
    removals: list[Change]


class StoredResult(NamedTuple):
    """A result, with its figure's key and visibility, and the page of its source file."""

    key: int
    page: int
    hidden: bool
    result: Result


_OLDEST_BY_QUEUE = select(
    *(
        select(func.min(figures.c.queued_at))
        .where(figures.c.status == status, figures.c.lane == queue)
        .scalar_subquery()
        for status in UNFINISHED_STATUSES
        for queue in JobQueue
        if queue is not JobQueue.BACKGROUND
    )
)
_IS_RUN = attempts.c.outcome != AttemptOutcome.REPLAYED
_SUMMARY_COLUMNS = figures.c["id", "status", "hidden"]
_FAILED_RESULT_COLUMNS = figures.c[
    "id", "caption", "article", "license", "source", "sha256", "stage", "reason", "message"
]


def get_status(connection: Connection) -> ServiceStatus:
    """Return the service's status, in constant time."""
    counters, now = Counters.load(connection), time.time()
    oldest_time = min((value for value in connection.execute(_OLDEST_BY_QUEUE).one() if value is not None), default=now)
    return ServiceStatus(
        queued=round(counters.get("status", FigureStatus.QUEUED)),
        running=round(counters.get("status", FigureStatus.RUNNING)),
        done=round(counters.get("status", FigureStatus.DONE)),
        failed=round(counters.get("status", FigureStatus.FAILED)),
        oldest_waiting_seconds=round(max(now - oldest_time, 0.0), 3),
        paused=connection.execute(select(IS_PAUSED)).scalar_one(),
        workers=heartbeats.count_live_processes(connection).get("worker", 0),
    )


def list_failures(
    connection: Connection, selection: FailureSelection, limit: int | None = None, offset: int = 0
) -> list[FailureRow]:
    """Return the selected failures, latest first."""
    run_count = select(func.count()).where(attempts.c.figure_key == figures.c.key, _IS_RUN).scalar_subquery()
    query = (
        select(*figures.c["id", "stage", "reason", "message", "attempts", "finished_at"])
        .add_columns(run_count.label("run_count"), IS_REPLAYABLE.label("replayable"))
        .where(selection.condition)
        .order_by(figures.c.finished_at.desc(), figures.c.key)
    )
    return convert_rows(connection.execute(query.limit(limit).offset(offset)), FailureRow)


def list_failure_groups(connection: Connection, selection: FailureSelection) -> list[FailureGroup]:
    """Return the selected failures grouped by reason and stage, largest group first."""
    count = func.count().label("count")
    replayable = func.count().filter(IS_REPLAYABLE).label("replayable")
    query = (
        select(*figures.c["reason", "stage"], count, replayable, func.max(figures.c.finished_at).label("latest"))
        .where(selection.condition)
        .group_by(*figures.c["reason", "stage"])
        .order_by(count.desc(), *figures.c["reason", "stage"])
    )
    return convert_rows(connection.execute(query), FailureGroup)


def list_attempts(connection: Connection, ids: Sequence[str]) -> dict[str, list[AttemptRow]]:
    """Return the history of each of the figures `ids`, oldest first."""
    run = func.count().filter(_IS_RUN).over(partition_by=attempts.c.figure_key, order_by=attempts.c.key)
    query = select(figures.c.id, attempts, run.label("run")).join_from(figures, attempts).where(figures.c.id.in_(ids))
    rows_by_id = group_rows(connection.execute(query.order_by(attempts.c.key)), lambda row: row.id)
    return {figure_id: [_build_attempt_row(row) for row in rows_by_id.get(figure_id, ())] for figure_id in ids}


def get_statuses(connection: Connection, ids: Sequence[str]) -> dict[str, FigureStatus]:
    """Return the status of each of `ids`, at most a few thousand, that has a row or a tombstone."""
    rows = connection.execute(select(*figures.c["id", "status"]).where(figures.c.id.in_(ids)))
    statuses = {row.id: FigureStatus(row.status) for row in rows}
    deleted_ids = find_tombstones(connection, TombstoneKind.FIGURE, set(ids) - statuses.keys())
    return statuses | dict.fromkeys(filter(None, deleted_ids), FigureStatus.DELETED)


def list_rejected_events(connection: Connection, ids: Sequence[str], min_position: str) -> dict[str, Failure]:
    """Return, by figure id, the failures of unreadable events for `ids` from the stream position `min_position` on."""
    query = select(*figures.c["parent", "position", "stage", "reason", "message"]).where(figures.c.parent.in_(ids))
    rows = connection.execute(query.where(figures.c.event_sha256.is_not(None).is_(True)).order_by(figures.c.key))
    return {row.parent: convert_row(row, Failure) for row in rows if (row.position or "") >= min_position}


def get_figure(connection: Connection, figure_id: str) -> FigureDetails | None:
    """Return the details of the figure `figure_id`, with credentials in its URL redacted, or None if it is unknown."""
    query = select(figures, results.c.document).outerjoin_from(figures, results).where(figures.c.id == figure_id)
    if (row := connection.execute(query).first()) is None:
        return None
    derived_fields = {
        "reference": redact_reference(row.reference),
        "history": list_attempts(connection, [row.id])[row.id],
        "result": row.document and msgspec.json.decode(row.document),
    }
    return convert_row(row, FigureDetails, **derived_fields)


def list_figures(connection: Connection, selection: FigureSelection, after: int = 0, limit: int = 100) -> FigurePage:
    """Return up to `limit` selected figures whose key exceeds `after`. Articles' own rows need `status=EXPANDED`."""
    event_time = func.coalesce(figures.c.finished_at, figures.c.queued_at)
    unindexed_key = figures.c.key + 0
    query = select(*figures.c[tuple(FigureRow.__annotations__)]).where(_match_visible(selection.include_hidden))

    def read_rows(*conditions: ColumnElement[bool], order: ColumnElement[int] = figures.c.key) -> list[FigureRow]:
        return convert_rows(connection.execute(query.where(*conditions).order_by(order).limit(limit + 1)), FigureRow)

    time_conditions = [] if selection.since is None else [event_time >= selection.since]
    time_conditions += [] if selection.until is None else [event_time < selection.until]
    status = selection.status
    is_selected = figures.c.status != FigureStatus.EXPANDED if status is None else figures.c.status == status
    is_selected_unindexed = is_selected if status is None else match_status(status)
    unindexed_time_conditions = [condition.self_group().is_(True) for condition in time_conditions]
    if selection.article is not None:  # the article's indexes are the most selective
        is_article = _match_article(selection.article)
        rows = read_rows(is_article, unindexed_key > after, is_selected_unindexed, *unindexed_time_conditions)
    elif time_conditions and status in (None, FigureStatus.DONE):
        # Inside a long period, the next keys fill the page. Otherwise the time index avoids a scan of the table.
        is_near = (figures.c.key > after) & (figures.c.key <= min(after + KEY_SCAN_FACTOR * limit, MAX_KEY))
        rows = read_rows(is_near, is_selected, *unindexed_time_conditions)
        if len(rows) <= limit:
            rows = read_rows(unindexed_key > after, is_selected_unindexed, *time_conditions, order=unindexed_key)
    else:
        rows = read_rows(figures.c.key > after, is_selected, *unindexed_time_conditions)
    return FigurePage(rows[:limit], rows[limit - 1]["key"] if len(rows) > limit else None)


def list_children(connection: Connection, parent: str) -> list[FigureSummary]:
    """Return an article's figures, or a file's later pages."""
    query = select(*_SUMMARY_COLUMNS).where(figures.c.parent == parent, figures.c.event_sha256.is_(None))
    return convert_rows(connection.execute(query.order_by(figures.c.key)), FigureSummary)


def find_figures_by_name(connection: Connection, name: str, limit: int) -> list[FigureSummary]:
    """Return the figures whose id or parent is `name`, or whose article is, in any spelling."""
    query = select(*_SUMMARY_COLUMNS).where((figures.c.id == name) | _match_article(name))
    return convert_rows(connection.execute(query.order_by(figures.c.key + 0).limit(limit)), FigureSummary)


def get_page_number(connection: Connection, figure_id: str) -> int:
    """Return the page, from 1, of the source file that the figure's result was computed from."""
    page = select(results.c.page).join_from(figures, results).where(figures.c.id == figure_id)
    return connection.execute(page).scalar() or 1


def list_latest_results(
    connection: Connection,
    limit: int,
    *,
    before: int | None = None,
    include_hidden: bool = False,
) -> list[StoredResult]:
    """Return the results of the figures that arrived last, or last before the figure whose key is `before`."""
    query = select(*figures.c["key", "hidden"], *results.c["page", "document"]).join_from(figures, results)
    query = query.where(_match_visible(include_hidden)).order_by(results.c.figure_key.desc()).limit(limit)
    if before is not None:
        query = query.where(results.c.figure_key < before)
    return [
        StoredResult(row.key, row.page or 1, row.hidden, msgspec.json.decode(row.document, type=Result))
        for row in connection.execute(query)
    ]


def list_recent_actions(connection: Connection, limit: int) -> list[ActionRow]:
    """Return the audit log, latest first."""
    return convert_rows(connection.execute(select(actions).order_by(actions.c.key.desc()).limit(limit)), ActionRow)


def iterate_documents(
    database: Database,
    *,
    include_hidden: bool = False,
    ids: Collection[str] | None = None,
    method: Method = Method.DEFAULT,
) -> Iterator[bytes]:
    """Yield the JSON of each figure that has a result or has failed, or of those among `ids`, in constant memory.

    `method` is reported for the figures that have no result, since a failure does not record one.
    """
    query = (
        select(figures.c.key, results.c.document, *_FAILED_RESULT_COLUMNS)
        .outerjoin_from(figures, results)
        .where(_match_visible(include_hidden))
        .where(results.c.figure_key.is_not(None) | match_status(FigureStatus.FAILED))
        .order_by(figures.c.key)
        .limit(EXPORT_BATCH_SIZE)
    )

    def read_rows(condition: ColumnElement[bool]) -> Sequence[AnyRow]:
        with database.read() as connection:
            return connection.execute(query.where(condition)).all()

    if ids is not None:
        for batch in batched(ids, BATCH_SIZE, strict=False):
            yield from (_build_document(row, method) for row in read_rows(figures.c.id.in_(batch)))
        return
    last_key = 0
    while rows := read_rows(figures.c.key > last_key):
        yield from (_build_document(row, method) for row in rows)
        last_key = rows[-1].key


def list_changed_figures(database: Database, after: str) -> ChangedFigures:
    """Return the figures that changed after the cursor `after`. Raises as `changes.list_changes` does."""
    cursor = after
    last_changes: dict[str, Change] = {}
    for change in changes.iterate_changes(database, after):
        cursor = change.cursor
        if change.type is not ChangeType.ARTICLE_DONE:
            last_changes[change.id] = change
    removal_types = (ChangeType.FIGURE_HIDDEN, ChangeType.FIGURE_DELETED)
    changes_by_removal = group_rows(last_changes.values(), lambda change: change.type in removal_types)
    return ChangedFigures(
        cursor, [change.id for change in changes_by_removal.get(False, ())], changes_by_removal.get(True, [])
    )


def _match_visible(include_hidden: bool) -> ColumnElement[bool]:
    return true() if include_hidden else ~figures.c.hidden


def _match_article(name: str) -> ColumnElement[bool]:
    return match_articles([normalize_article_name(name)]) | (figures.c.article == name) | (figures.c.parent == name)


def _build_attempt_row(row: AnyRow) -> AttemptRow:
    return convert_row(row, AttemptRow, run=None if row.outcome == AttemptOutcome.REPLAYED else row.run)


def _build_document(row: AnyRow, method: Method) -> bytes:
    if row.document:
        return bytes(row.document)
    license_id = identify_license(row.license, row.caption, row.source and row.source.get("credit"))
    fields = {"status": ResultStatus.FAILED, "error": convert_row(row, Failure), "license_id": license_id}
    return convert_row(row, Result, method=method, **fields).to_json()
