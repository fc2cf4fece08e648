"""The deletion of figures and articles, and the lifting of their tombstones.

A deletion removes the figures' rows, which also revokes their leases, and queues their files for
`files.remove_queued_files`.
"""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

from msgspec import Struct
from sqlalchemy import Column, Connection, Table, delete, select, update

from figpoint_db import files, tables
from figpoint_db.articles.completion import schedule_completion_check
from figpoint_db.articles.identity import normalize_article_name, normalize_figure_id
from figpoint_db.audit import ActionType, record_action
from figpoint_db.changes import ChangeType, record_changes
from figpoint_db.database import BATCH_SIZE, LockName, Transaction
from figpoint_db.jobs.submissions import is_article_reference
from figpoint_db.results import storage
from figpoint_db.rows import AnyRow, convert_rows
from figpoint_db.search.index import erase_removed_terms
from figpoint_db.states import FigureStatus
from figpoint_db.tables import figures, file_reservations, superseded_files, tombstones
from figpoint_db.tombstones import TombstoneKind, find_tombstones

_FIGURE_COLUMNS = figures.c["key", "id", "status", "reference", "sha256", "event_sha256", "article_key", "pmcid"]


class Deletion(Struct, frozen=True):
    """What a deletion removes.

    Attributes:
        figure_ids: The figures, including later pages and rejected events.
        sha256s: Their files, of every revision, that nothing else uses.
        unknown_names: The given ids and articles that match no row and no tombstone. They get tombstones too.
    """

    figure_ids: list[str]
    sha256s: list[str]
    unknown_names: list[str]


class Tombstone(Struct, frozen=True):
    """A deleted figure or article. Lifting `target`, the name that was deleted, lifts all of its tombstones."""

    kind: TombstoneKind
    name: str
    target: str
    who: str
    at: float


@dataclass
class _Targets:
    """The rows and names that a deletion covers. Each name maps to the `target` of its tombstone."""

    rows: dict[int, AnyRow] = field(default_factory=dict)
    figure_ids: dict[str, str] = field(default_factory=dict)
    article_keys: dict[str, str] = field(default_factory=dict)
    unknown_names: list[str] = field(default_factory=list)


def plan_deletion(
    connection: Connection,
    ids: Collection[str] = (),
    articles: Collection[str] = (),
    waiting_sha256s: Collection[str] = (),
) -> Deletion:
    """Return what `delete_figures` would remove, without changing anything."""
    targets = _find_targets(connection, ids, articles)
    return _summarize_deletion(connection, targets, _list_files(connection, targets), waiting_sha256s)


def delete_figures(
    transaction: Transaction,
    ids: Collection[str] = (),
    articles: Collection[str] = (),
    *,
    who: str,
    waiting_sha256s: Collection[str] = (),
) -> Deletion:
    """Delete figures with everything derived from them, leave tombstones, and record the action.

    Args:
        ids: Figure ids. The id of an article's event stands for that article.
        articles: DOIs in any spelling, PMCIDs, or the ids of articles' events.
        who: The operator or sender, for the audit log.
        waiting_sha256s: The files that events in the stream name, which are kept.
    """
    transaction.lock(LockName.INGESTION)
    targets = _find_targets(transaction.connection, ids, articles)
    sha256s_by_id = _list_files(transaction.connection, targets)
    deletion = _summarize_deletion(transaction.connection, targets, sha256s_by_id, waiting_sha256s)
    for keys in batched(sorted(targets.rows), BATCH_SIZE, strict=False):
        _delete_rows(transaction, keys)
    record_changes(transaction, ChangeType.FIGURE_DELETED, deletion.figure_ids)
    affected_keys = {row.article_key for row in targets.rows.values()}
    affected_keys.update(
        row.article_key for row in _delete_where_in(transaction, file_reservations.c.figure_id, targets.figure_ids)
    )
    for table in (file_reservations, tables.article_versions, tables.pending_articles):
        _delete_where_in(transaction, table.c.article_key, targets.article_keys)
    schedule_completion_check(transaction, affected_keys - targets.article_keys.keys(), has_ended=False)
    files.queue_removals(transaction, set().union(*sha256s_by_id.values()))

    entries = [
        *((TombstoneKind.FIGURE, name, key, sorted(sha256s_by_id[name])) for name, key in targets.figure_ids.items()),
        *((TombstoneKind.ARTICLE, name, key, None) for name, key in targets.article_keys.items()),
        *((TombstoneKind.FILE, sha256, None, None) for sha256 in deletion.sha256s),
    ]
    columns, now = ("kind", "name", "target", "sha256s"), time.time()
    rows = [dict(zip(columns, entry, strict=True), who=who, at=now) for entry in entries]
    transaction.insert_missing(tombstones, rows)
    selection = {"ids": list(ids), "articles": list(articles)}
    record_action(transaction, ActionType.DELETE, who, selection, len(deletion.figure_ids))
    return deletion


def list_tombstones(connection: Connection, limit: int | None = None, offset: int = 0) -> list[Tombstone]:
    """Return the tombstones of figures and articles, latest first."""
    query = select(*tombstones.c[Tombstone.__struct_fields__]).where(tombstones.c.kind != TombstoneKind.FILE)
    query = query.order_by(tombstones.c.at.desc(), tombstones.c.kind, tombstones.c.name).limit(limit).offset(offset)
    return convert_rows(connection.execute(query), Tombstone)


def lift_tombstones(
    transaction: Transaction, ids: Collection[str] = (), articles: Collection[str] = (), *, who: str
) -> list[str]:
    """Allow deleted figures and articles, and their files, to be ingested again. Return the lifted names."""
    transaction.lock(LockName.INGESTION)
    article_keys = map(normalize_article_name, [*articles, *ids])
    article_tombstones = find_tombstones(transaction.connection, TombstoneKind.ARTICLE, article_keys).values()
    event_tombstones = find_tombstones(transaction.connection, TombstoneKind.FIGURE, articles).values()
    targets = {*map(normalize_figure_id, ids), *(row.target for row in (*article_tombstones, *event_tombstones))}
    rows = _delete_where_in(transaction, tombstones.c.target, targets)
    rows += _delete_where_in(transaction, tombstones.c.name, ids, kind=TombstoneKind.FIGURE)
    sha256s = {sha256 for row in rows for sha256 in row.sha256s or ()}
    _delete_where_in(transaction, tombstones.c.name, sha256s, kind=TombstoneKind.FILE)
    # A follower requests an article again if it has no digest for it.
    keys = [row.name for row in rows if row.kind == TombstoneKind.ARTICLE]
    transaction.execute(update(tables.followed).where(tables.followed.c.pmcid.in_(keys)).values(digest=None, due_at=0))
    if names := sorted({row.name for row in rows}):
        record_action(transaction, ActionType.LIFT, who, {"ids": list(ids), "articles": list(articles)}, len(names))
    return names


def _find_targets(connection: Connection, ids: Collection[str], articles: Collection[str]) -> _Targets:
    targets = _Targets()
    rows_by_id = {row.id: row for row in _select_figures(connection, figures.c.id, {*ids, *articles})}
    article_rows = {name: row for name, row in rows_by_id.items() if is_article_reference(row.reference)}
    for name in dict.fromkeys([*articles, *(figure_id for figure_id in ids if figure_id in article_rows)]):
        _add_article(connection, targets, name, article_rows.get(name))
    for figure_id in ids:
        if figure_id not in targets.figure_ids:
            _add_figure(connection, targets, figure_id, rows_by_id.get(figure_id))
    targets.unknown_names = [name for name in targets.unknown_names if not _has_tombstone(connection, name)]
    return targets


def _has_tombstone(connection: Connection, name: str) -> bool:
    return bool(
        find_tombstones(connection, TombstoneKind.FIGURE, [name, normalize_figure_id(name)])
        or find_tombstones(connection, TombstoneKind.ARTICLE, [normalize_article_name(name)])
    )


def _add_figure(connection: Connection, targets: _Targets, figure_id: str, row: AnyRow | None) -> None:
    """Add the figure `figure_id`, under every spelling of the DOI in its id."""
    target = normalize_figure_id(figure_id)
    article_name, separator, _ = target.partition("#")
    siblings = _select_figures(connection, figures.c.article_key, [article_name] if separator else [])
    rows = [*filter(None, [row]), *(sibling for sibling in siblings if normalize_figure_id(sibling.id) == target)]
    targets.figure_ids |= dict.fromkeys((figure_id, target), target)
    targets.unknown_names += [] if rows else [figure_id]
    _add_rows(connection, targets, rows, target)


def _add_article(connection: Connection, targets: _Targets, name: str, article_row: AnyRow | None) -> None:
    """Add the rows of the article `name`, under all the names that they give it: its DOI and its PMCID."""
    article_key = normalize_article_name(name)
    rows = [article_row] if article_row else []
    keys: set[str] = set()
    while new_keys := {article_key, *(key for row in rows for key in (row.article_key, row.pmcid) if key)} - keys:
        keys |= new_keys
        for column in (figures.c.article_key, figures.c.pmcid):
            rows += _select_figures(connection, column, new_keys)
    # An archive's row has the key of its first article, and is also the parent of its other articles' figures.
    archive_ids = {row.id for row in rows if is_article_reference(row.reference) and row.id != name}
    children = _select_where_in(connection, figures.c.parent, archive_ids, *figures.c["parent", "article_key"])
    shared_archive_ids = {child.parent for child in children if child.article_key and child.article_key not in keys}
    rows = [row for row in rows if row.id not in shared_archive_ids]
    targets.article_keys |= dict.fromkeys(keys, article_key)
    targets.unknown_names += [] if rows else [name]
    _add_rows(connection, targets, rows, article_key)


def _add_rows(connection: Connection, targets: _Targets, rows: list[AnyRow], target: str) -> None:
    """Add `rows` and their descendants: an article's figures, a file's later pages and rejected events."""
    while new_rows := {row.key: row for row in rows if row.key not in targets.rows}:
        targets.rows |= new_rows
        targets.figure_ids |= {row.id: target for row in new_rows.values()}
        rows = _select_figures(connection, figures.c.parent, [row.id for row in new_rows.values()])


def _list_files(connection: Connection, targets: _Targets) -> dict[str, set[str]]:
    """Return the files of every revision of each target id, and those that it has reserved."""
    sha256s_by_id: dict[str, set[str]] = {figure_id: set() for figure_id in targets.figure_ids}
    for row in targets.rows.values():
        sha256s_by_id[row.id].update(filter(None, (row.sha256, row.event_sha256)))
    for table in (superseded_files, tables.results):
        for key, sha256 in _select_where_in(
            connection, table.c.figure_key, targets.rows, *table.c["figure_key", "sha256"]
        ):
            sha256s_by_id[targets.rows[key].id].update(filter(None, [sha256]))
    for row in _select_where_in(connection, file_reservations.c.figure_id, targets.figure_ids, file_reservations):
        sha256s_by_id[row.figure_id].update(filter(None, [row.sha256]))
    return sha256s_by_id


def _summarize_deletion(
    connection: Connection, targets: _Targets, sha256s_by_id: dict[str, set[str]], waiting_sha256s: Collection[str]
) -> Deletion:
    sha256s = set().union(*sha256s_by_id.values()).difference(waiting_sha256s)
    sha256s -= files.find_reserved_files(connection, sha256s, targets.figure_ids)
    sha256s -= files.find_referenced_files(connection, sha256s, targets.rows)
    figure_ids = [row.id for _, row in sorted(targets.rows.items()) if row.status != FigureStatus.EXPANDED]
    return Deletion(figure_ids, sorted(sha256s), targets.unknown_names)


def _delete_rows(transaction: Transaction, keys: Collection[int]) -> None:
    # The row locks wait for a persist in progress, and the statuses are read after it.
    query = select(figures.c.status).where(figures.c.key.in_(keys)).order_by(figures.c.key).with_for_update()
    for status in transaction.execute(query).scalars().all():
        transaction.counters.count_transition(status, None)
    with erase_removed_terms(transaction.connection):
        storage.delete_results(transaction, keys)
    for table in tables.metadata.tables.values():
        if "figure_key" in table.c:
            transaction.execute(delete(table).where(table.c.figure_key.in_(keys)))
    transaction.execute(delete(figures).where(figures.c.key.in_(keys)))


def _select_figures(connection: Connection, column: Column[Any], values: Iterable[object]) -> list[AnyRow]:
    return _select_where_in(connection, column, values, *_FIGURE_COLUMNS)


def _select_where_in(
    connection: Connection, column: Column[Any], values: Iterable[object], *selected: Table | Column[Any]
) -> list[AnyRow]:
    batches = batched(values, BATCH_SIZE, strict=False)
    return [row for batch in batches for row in connection.execute(select(*selected).where(column.in_(batch)))]


def _delete_where_in(
    transaction: Transaction, column: Column[Any], values: Iterable[object], **other_values: object
) -> list[AnyRow]:
    statement = delete(column.table).filter_by(**other_values).returning(column.table)
    batches = batched(values, BATCH_SIZE, strict=False)
    return [row for batch in batches for row in transaction.execute(statement.where(column.in_(batch)))]
