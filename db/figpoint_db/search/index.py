"""Writes to the search index. Its tables are defined only in their migration, since they differ between databases."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, bindparam, literal, select, text, union_all

from figpoint_db.search import keys, pgvector, vector_blocks
from figpoint_db.search.entries import Entry
from figpoint_db.search.keys import PointerAddress
from figpoint_db.tables import arrows, markers, regions

_SQLITE_INSERT = text("INSERT INTO search_index (rowid, summary, terms) VALUES (:key, :summary, :terms)")
_POSTGRESQL_INSERT = text(
    "INSERT INTO search_index "
    "VALUES (:key, :summary, array_to_tsvector(string_to_array(:terms, ' ')), CAST(:embedding AS real[]))"
)
_DELETE = text("DELETE FROM search_index WHERE rowid = :key")
_SET_SECURE_DELETE = text("INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', :value)")
_INDEXED_POINTERS = union_all(
    *(
        select(
            *table.c["figure_key", "region"],
            literal(table is markers),
            *table.c["number", "score"],
            regions.c.score,
            table.c.phrase_score,
        ).where(
            table.c.figure_key.in_(bindparam("keys", expanding=True)),
            regions.c.figure_key == table.c.figure_key,
            regions.c.number == table.c.region,
        )
        for table in (arrows, markers)
    )
)


def add_entries(connection: Connection, entries: Sequence[Entry]) -> None:
    """Insert `entries`, in key order, which is the fastest for FTS5."""
    if not entries:
        return
    rows = [entry._asdict() for entry in sorted(entries)]
    if connection.dialect.name == "sqlite":
        connection.execute(_SQLITE_INSERT, rows)
        vector_blocks.add_vectors(connection, entries)
    else:
        for row in rows:
            row["embedding"] = row["embedding"] and pgvector.format_array(row["embedding"])
        connection.execute(_POSTGRESQL_INSERT, rows)


def remove_entries(connection: Connection, figure_keys: Sequence[int]) -> None:
    """Delete the figures' entries and vectors. Their pointers' and regions' rows must exist, as they give the keys."""
    rows = connection.execute(_INDEXED_POINTERS, {"keys": figure_keys})
    if entry_keys := sorted(keys.pack_key(PointerAddress(*row[:4]), *row[4:]) for row in rows):
        connection.execute(_DELETE, [{"key": key} for key in entry_keys])
        if connection.dialect.name == "sqlite":
            vector_blocks.remove_vectors(connection, entry_keys)


@contextmanager
def erase_removed_terms(connection: Connection) -> Iterator[None]:
    """Make FTS5 erase the terms that the block removes, which it otherwise keeps until a merge.

    That takes about 15 times as long in a large index, so revisions do not use it. A rollback undoes the option.
    """
    is_supported = connection.dialect.name == "sqlite" and sqlite3.sqlite_version_info >= (3, 42)
    if is_supported:
        connection.execute(_SET_SECURE_DELETE, {"value": 1})
    yield
    if is_supported:
        connection.execute(_SET_SECURE_DELETE, {"value": 0})


def clear_index(connection: Connection) -> None:
    """Delete every entry and vector."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("DELETE FROM search_index")
        vector_blocks.clear_vectors(connection)
    else:
        connection.exec_driver_sql("TRUNCATE search_index")
