"""Which files of the object store are in use, and the removal of the others.

A writer reserves a file before it stores it, and ingestion replaces the reservation by the figure's row in one
transaction. Removal checks both under the same lock, so it cannot remove a file that is about to be used.
"""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, func, select, true, update

from figpoint_db.articles.completion import schedule_completion_check
from figpoint_db.articles.identity import compute_article_key
from figpoint_db.database import BATCH_SIZE, Database, LockName, Transaction
from figpoint_db.tables import figures, file_removals, file_reservations, results, superseded_files
from figpoint_db.tombstones import TombstoneKind, find_tombstones

RESERVATION_SECONDS = 86_400
REMOVAL_BATCH_SIZE = 50  # files that are removed while ingestion is locked
REMOVAL_RETRY_SECONDS = 60  # for a file that only a reservation or a waiting event uses

type RemoveFiles = Callable[[list[str]], object]

_REFERENCES = (
    (figures.c.sha256, figures.c.key),
    (figures.c.event_sha256, figures.c.key),
    (results.c.sha256, results.c.figure_key),
)
_SELECT_RESERVATIONS = select(file_reservations).where(
    file_reservations.c.figure_id.in_(bindparam("ids", expanding=True))
)
_DELETE_RESERVATION = delete(file_reservations).where(
    file_reservations.c.figure_id == bindparam("reserved_id"),
    file_reservations.c.sha256 == bindparam("reserved_sha256"),
)


class Reservation(NamedTuple):
    """A figure that is about to be ingested. With `article`, it also postpones that article's `article.done`."""

    figure_id: str
    sha256: str | None
    article: str | None = None


def reserve_files(database: Database, reservations: Sequence[Reservation]) -> set[str]:
    """Protect files from removal until their figures are ingested, or for `RESERVATION_SECONDS`.

    Returns:
        The SHA-256 of each file that may be stored. The others, or their figures, have tombstones.
    """
    if not reservations:
        return set()
    article_keys = [compute_article_key(reservation.article) for reservation in reservations]
    expires_at = time.time() + RESERVATION_SECONDS
    with database.write() as transaction:
        transaction.lock(LockName.INGESTION)
        connection = transaction.connection
        deleted_ids = find_tombstones(connection, TombstoneKind.FIGURE, (item.figure_id for item in reservations))
        deleted_files = find_tombstones(connection, TombstoneKind.FILE, (item.sha256 for item in reservations))
        deleted_articles = find_tombstones(connection, TombstoneKind.ARTICLE, article_keys)
        rows = {
            (figure_id, sha256): {"figure_id": figure_id, "sha256": sha256 or "", "article_key": key}
            for (figure_id, sha256, _), key in zip(reservations, article_keys, strict=True)
            if figure_id not in deleted_ids and sha256 not in deleted_files and key not in deleted_articles
        }
        transaction.upsert(file_reservations, *(row | {"expires_at": expires_at} for row in rows.values()))
    return {sha256 for _, sha256 in rows if sha256}


def release_reservations(transaction: Transaction, files: Collection[tuple[str, str | None]]) -> None:
    """Delete the reservations of `files`, which are pairs of a figure's id and a SHA-256 or None."""
    for batch in batched(files, BATCH_SIZE, strict=False):
        pairs = set(batch)
        rows = transaction.execute(_SELECT_RESERVATIONS, {"ids": [figure_id for figure_id, _ in batch]})
        if released_rows := [row for row in rows if (row.figure_id, row.sha256 or None) in pairs]:
            parameters = [{"reserved_id": row.figure_id, "reserved_sha256": row.sha256} for row in released_rows]
            transaction.execute(_DELETE_RESERVATION, parameters)
            schedule_completion_check(transaction, (row.article_key for row in released_rows), has_ended=False)


def release_abandoned_articles(database: Database, cutoff_time: float) -> None:
    """Stop the reservations made before `cutoff_time` from postponing `article.done`. They still protect their files.

    The caller knows that no event for them is waiting, as after a `submit` that was killed.
    """
    is_abandoned = file_reservations.c.article_key.is_not(None) & (
        file_reservations.c.expires_at < cutoff_time + RESERVATION_SECONDS
    )
    query = select(file_reservations.c.article_key).where(is_abandoned).distinct().limit(BATCH_SIZE)
    with database.read() as connection:
        article_keys = connection.execute(query).scalars().all()
    if article_keys:
        statement = update(file_reservations).where(is_abandoned, file_reservations.c.article_key.in_(article_keys))
        with database.write() as transaction:
            transaction.lock(LockName.INGESTION)
            transaction.execute(statement.values(article_key=None))
            schedule_completion_check(transaction, article_keys, has_ended=False)


def queue_removals(transaction: Transaction, sha256s: Iterable[str | None]) -> None:
    """Queue files for `remove_queued_files`, which keeps those that are in use."""
    transaction.upsert(
        file_removals, *({"sha256": sha256, "due_at": 0} for sha256 in sorted(set(filter(None, sha256s))))
    )


def find_referenced_files(
    connection: Connection, sha256s: Iterable[str], excluded_keys: Collection[int] = ()
) -> set[str]:
    """Return those of `sha256s` that a figure or a result uses, other than the figures `excluded_keys`."""
    return {
        sha256
        for batch in batched(sha256s, BATCH_SIZE, strict=False)
        for sha256_column, key_column in _REFERENCES
        for sha256, key in connection.execute(select(sha256_column, key_column).where(sha256_column.in_(batch)))
        if key not in excluded_keys
    }


def find_reserved_files(connection: Connection, sha256s: Iterable[str], excluded_ids: Collection[str] = ()) -> set[str]:
    """Return those of `sha256s` that have an unexpired reservation, other than by the figures `excluded_ids`."""
    query = select(file_reservations).where(file_reservations.c.expires_at > time.time())
    return {
        row.sha256
        for batch in batched(sha256s, BATCH_SIZE, strict=False)
        for row in connection.execute(query.where(file_reservations.c.sha256.in_(batch)))
        if row.figure_id not in excluded_ids
    }


def list_known_files(connection: Connection, sha256s: Iterable[str]) -> set[str]:
    """Return those of `sha256s` that a superseded revision used. Unlike unknown files, they are not new uploads."""
    batches, column = batched(sha256s, BATCH_SIZE, strict=False), superseded_files.c.sha256
    return {
        sha256 for batch in batches for sha256 in connection.execute(select(column).where(column.in_(batch))).scalars()
    }


def remove_queued_files(
    database: Database, remove: RemoveFiles, get_waiting_sha256s: Callable[[], Collection[str]] = set
) -> list[str]:
    """Remove the unused files of deleted figures and rejected events, and return their hashes.

    Args:
        remove: Removes files from the store, ignoring missing ones. If it raises, the files stay queued.
        get_waiting_sha256s: Returns the files that events in the stream name. It is called only if any are queued.
    """
    with database.read() as connection:
        query = select(file_removals.c.sha256).where(file_removals.c.due_at <= time.time())
        queued_sha256s = connection.execute(query).scalars().all()
    waiting_sha256s = set(get_waiting_sha256s() if queued_sha256s else ())
    return [
        sha256
        for batch in batched(queued_sha256s, REMOVAL_BATCH_SIZE, strict=False)
        for sha256 in _remove_batch(database, batch, remove, waiting_sha256s)
    ]


def remove_unused_files(
    database: Database,
    sha256s: Iterable[str],
    remove: RemoveFiles,
    waiting_sha256s: Collection[str] = (),
    dry_run: bool = False,
) -> list[str]:
    """Remove those of the files `sha256s` that nothing uses, and return their hashes.

    Args:
        remove: Removes files from the store, ignoring missing ones.
        waiting_sha256s: The files that events in the stream name. Read them before this call, since an event moves
            from the stream to the database.
    """
    removed_sha256s: list[str] = []
    waiting_sha256s = set(waiting_sha256s)
    for batch in batched(sha256s, BATCH_SIZE, strict=False):
        with database.read() as connection:
            used_sha256s = find_reserved_files(connection, batch) | find_referenced_files(connection, batch)
        candidates = sorted(set(batch) - used_sha256s - waiting_sha256s)
        for candidate_batch in batched(candidates, REMOVAL_BATCH_SIZE, strict=False):
            removed_sha256s += candidate_batch if dry_run else _remove_batch(database, candidate_batch, remove, set())
    return removed_sha256s


def is_file_visible(connection: Connection, sha256: str, include_hidden: bool = False, page: int | None = None) -> bool:
    """Return whether a visible figure, or its result, uses the file `sha256`; with `page`, that page of it.

    With `include_hidden`, hidden figures count too. A file that only a superseded revision used is never visible.
    """
    is_visible = true() if include_hidden else ~figures.c.hidden
    conditions = [
        exists().where(
            table.c.sha256 == sha256,
            is_visible,
            true() if table is figures else figures.c.key == results.c.figure_key,
            true() if page is None else func.coalesce(table.c.page, 1) == page,
        )
        for table in (figures, results)
    ]
    return any(connection.execute(select(*conditions)).one())


def _remove_batch(
    database: Database, sha256s: Sequence[str], remove: RemoveFiles, waiting_sha256s: set[str]
) -> list[str]:
    with database.write() as transaction:
        transaction.lock(LockName.INGESTION)
        connection = transaction.connection
        unreferenced_sha256s = set(sha256s) - find_referenced_files(connection, sha256s)
        pending_sha256s = unreferenced_sha256s & (waiting_sha256s | find_reserved_files(connection, sha256s))
        pending_sha256s.difference_update(find_tombstones(connection, TombstoneKind.FILE, pending_sha256s))
        if unused_sha256s := sorted(unreferenced_sha256s - pending_sha256s):
            remove(unused_sha256s)
        transaction.execute(delete(file_removals).where(file_removals.c.sha256.in_(sha256s)))
        due_at = time.time() + REMOVAL_RETRY_SECONDS
        transaction.insert_missing(file_removals, [{"sha256": sha256, "due_at": due_at} for sha256 in pending_sha256s])
    return unused_sha256s
