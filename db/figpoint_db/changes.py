"""The change feed. Each change is written in the transaction that makes it.

PostgreSQL transactions commit in a different order than they draw sequence numbers, so a reader could skip a change
that commits late. Writers there insert into `pending_changes`, and readers move the committed rows to `changes` under
a lock, which numbers them in the order in which they become visible. SQLite's single writer inserts into `changes`.

Compaction removes old changes, except the latest of each id, so a read from the start covers every figure.
"""

import re
import time
from collections.abc import Collection, Iterator
from enum import StrEnum
from itertools import batched
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, Double, bindparam, case, delete, exists, func, insert, select, text

from figpoint_db.database import BATCH_SIZE, Database, LockName, Transaction
from figpoint_db.errors import CursorError
from figpoint_db.rows import AnyRow
from figpoint_db.states import FigureStatus
from figpoint_db.tables import changes, figures, pending_changes, results, state

PAGE_SIZE = 1000
COMPACTION_WINDOW = 5000  # sequence numbers that one transaction examines

_HORIZON_NAME = "changes_horizon"  # in `state`: the highest sequence number that compaction removed
_CURSOR_PATTERN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


class ChangeType(StrEnum):
    """What happened to a figure or an article."""

    FIGURE_DONE = "figure.done"
    FIGURE_FAILED = "figure.failed"
    FIGURE_HIDDEN = "figure.hidden"
    FIGURE_DELETED = "figure.deleted"
    ARTICLE_DONE = "article.done"


class Change(Struct, frozen=True):
    """An entry of the feed. `time` is in Unix seconds; of two changes, the later has the higher `sequence`."""

    cursor: str
    type: ChangeType
    id: str
    time: float
    sequence: int


class ChangePage(Struct, frozen=True):
    """Consecutive changes. `cursor` resumes after them, also if there are none."""

    changes: list[Change]
    cursor: str
    has_more: bool


class _Cursor(NamedTuple):
    """A reader's position.

    A reader that starts on a compacted feed needs no removed change up to `baseline`, the feed's end at that time.
    """

    sequence: int
    baseline: int = 0

    def __str__(self) -> str:
        return f"{self.sequence}-{self.baseline}" if self.baseline > self.sequence else str(self.sequence)


_IS_FAILED = figures.c.status == FigureStatus.FAILED
_CURRENT_STATES = (
    select(
        case(
            (figures.c.hidden, ChangeType.FIGURE_HIDDEN.value),
            (_IS_FAILED, ChangeType.FIGURE_FAILED.value),
            else_=ChangeType.FIGURE_DONE.value,
        ),
        figures.c.id,
        bindparam("now", type_=Double),
    )
    .where(figures.c.key.in_(bindparam("keys", expanding=True)))
    .where(figures.c.hidden | _IS_FAILED | exists().where(results.c.figure_key == figures.c.key))
    .order_by(figures.c.key)
)
_INSERT_CURRENT_STATES = {
    table: insert(table).from_select(["type", "id", "time"], _CURRENT_STATES) for table in (changes, pending_changes)
}
_PUBLISH = text(
    "WITH moved AS (DELETE FROM pending_changes "
    "WHERE key = ANY (ARRAY(SELECT key FROM pending_changes ORDER BY key LIMIT :limit)) RETURNING *) "
    "INSERT INTO changes (type, id, time) SELECT type, id, time FROM moved ORDER BY key"
)
_PAGE = (
    select(changes)
    .where(changes.c.sequence > bindparam("after"))
    .order_by(changes.c.sequence)
    .limit(bindparam("limit"))
)


def record_changes(transaction: Transaction, change_type: ChangeType, ids: Collection[str]) -> None:
    """Append a change of `change_type` for each of `ids`."""
    if ids:
        rows = [{"type": change_type, "id": changed_id, "time": time.time()} for changed_id in ids]
        transaction.execute(insert(changes if transaction.is_sqlite else pending_changes), rows)


def record_figure_states(transaction: Transaction, keys: Collection[int]) -> None:
    """Append the current state of the figures `keys`, whose rows must be locked: hidden, failed or done.

    A visible figure that has neither failed nor a result is skipped, since it gets a change when it ends.
    """
    statement = _INSERT_CURRENT_STATES[changes if transaction.is_sqlite else pending_changes]
    for batch in batched(keys, BATCH_SIZE, strict=False):
        transaction.execute(statement, {"keys": batch, "now": time.time()})


def list_changes(database: Database, after: str | None = None, limit: int = PAGE_SIZE) -> ChangePage:
    """Return up to `limit` changes that follow the cursor `after`, or with no cursor the first ones.

    Raises:
        CursorError: `after` is not a cursor of this database, or compaction has removed changes that follow it.
    """
    cursor = _parse_cursor(after) if after else _get_initial_cursor(database)
    rows = read_change_rows(database, cursor.sequence, limit + 1)
    if after:
        with database.read() as connection:
            _check_cursor(connection, cursor)  # after the read, which may have raced with compaction
    page = [build_change(row, cursor.baseline) for row in rows[:limit]]
    return ChangePage(page, page[-1].cursor if page else str(cursor), has_more=len(rows) > limit)


def iterate_changes(database: Database, after: str | None = None) -> Iterator[Change]:
    """Yield all changes that follow the cursor `after`. Raises as `list_changes` does."""
    while True:
        page = list_changes(database, after)
        yield from page.changes
        if not page.has_more:
            return
        after = page.cursor


def get_latest_cursor(database: Database) -> str:
    """Return the cursor that follows every committed change."""
    publish_all_changes(database)
    with database.read() as connection:
        return str(_Cursor(_get_last_sequence(connection)))


def build_change(row: AnyRow, baseline: int = 0) -> Change:
    """Convert a row that has the columns of `changes`."""
    return Change(str(_Cursor(row.sequence, baseline)), ChangeType(row.type), row.id, row.time, row.sequence)


def read_change_rows(database: Database, after_sequence: int, limit: int) -> list[AnyRow]:
    """Return up to `limit` rows of `changes` that follow `after_sequence`, publishing pending ones as required."""
    parameters = {"after": after_sequence, "limit": limit}
    with database.read() as connection:
        rows = connection.execute(_PAGE, parameters).all()
    if len(rows) < limit and not database.is_sqlite:
        _publish_changes(database, limit)
        with database.read() as connection:  # also if nothing was pending: another reader may have just published
            rows = connection.execute(_PAGE, parameters).all()
    return list(rows)


def publish_all_changes(database: Database) -> None:
    """Give every committed change its sequence number."""
    while not database.is_sqlite and _publish_changes(database, COMPACTION_WINDOW) == COMPACTION_WINDOW:
        pass


def compact_changes(database: Database, before: float, *, dry_run: bool = False) -> int:
    """Remove the changes older than the time `before` that a later change supersedes, and return their count."""
    publish_all_changes(database)
    later = changes.alias("later")
    is_same_kind = (later.c.type == ChangeType.ARTICLE_DONE) == (changes.c.type == ChangeType.ARTICLE_DONE)
    is_superseded = exists().where(later.c.id == changes.c.id, later.c.sequence > changes.c.sequence, is_same_kind)
    with database.read() as connection:
        last_sequence = _get_last_sequence(connection)
    removed_count = 0
    for start in range(0, last_sequence, COMPACTION_WINDOW):
        in_window = changes.c.sequence.between(start + 1, start + COMPACTION_WINDOW)
        with database.read() as connection:
            query = select(changes.c.sequence).where(in_window, changes.c.time < before, is_superseded)
            sequences = connection.execute(query).scalars().all()
        removed_count += len(sequences)
        if sequences and not dry_run:
            with database.write() as transaction:
                transaction.lock(LockName.CHANGES)
                transaction.execute(delete(changes).where(changes.c.sequence.in_(sequences)))
                horizon = max(_get_horizon(transaction.connection), *sequences)
                transaction.upsert(state, {"name": _HORIZON_NAME, "value": {"sequence": horizon}})
    return removed_count


def _publish_changes(database: Database, limit: int) -> int:
    with database.read() as connection:
        if connection.execute(select(func.min(pending_changes.c.key))).scalar() is None:
            return 0
    with database.write() as transaction:
        transaction.lock(LockName.CHANGES)
        return transaction.execute(_PUBLISH, {"limit": limit}).rowcount


def _get_last_sequence(connection: Connection) -> int:
    return connection.execute(select(func.max(changes.c.sequence))).scalar() or 0


def _get_horizon(connection: Connection) -> int:
    value = connection.execute(select(state.c.value).where(state.c.name == _HORIZON_NAME)).scalar()
    return int(value["sequence"]) if value else 0


def _get_initial_cursor(database: Database) -> _Cursor:
    with database.read() as connection:
        return _Cursor(0, _get_last_sequence(connection) if _get_horizon(connection) else 0)


def _parse_cursor(cursor: str) -> _Cursor:
    if not (match := _CURSOR_PATTERN.fullmatch(cursor)):
        raise CursorError("bad_cursor", f"{cursor[:40]!r} is not a cursor of the change feed.")
    return _Cursor(int(match[1]), int(match[2] or 0))


def _check_cursor(connection: Connection, cursor: _Cursor) -> None:
    advice = "Read the feed again without a cursor."
    if max(cursor) > _get_last_sequence(connection):
        cause = "it is from another database, or this one was restored from a backup"
        raise CursorError("bad_cursor", f"The cursor {cursor} is past the end of the feed: {cause}. {advice}")
    if max(cursor) < _get_horizon(connection):
        raise CursorError("cursor_expired", f"The cursor {cursor} has expired: later changes were pruned. {advice}")
