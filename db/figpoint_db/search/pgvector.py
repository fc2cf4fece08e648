"""Approximate nearest neighbours on PostgreSQL, by pgvector's HNSW index.

Embeddings are plain arrays in `search_index`, and only the index on them needs the extension. A database without it
therefore stores them all the same, and can gain the index later.
"""

from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection, text
from sqlalchemy.exc import ProgrammingError

from figpoint_db.database import Database, LockName
from figpoint_db.errors import SearchError
from figpoint_db.search.matching import GIN_CONDITION, IS_VISIBLE, Scope

DIMENSION_COUNT = 64  # of the index; another `EMBEDDING_SIZE` requires a migration
CANDIDATE_COUNT = 200  # hnsw.ef_search
MAX_SCANNED_COUNT = 3000  # hnsw.max_scan_tuples: if a filter rejects more neighbours, its matches are scanned instead

_VECTOR = f"CAST(embedding AS halfvec({DIMENSION_COUNT}))"  # half precision holds signed bytes exactly
_DISTANCE = f"{_VECTOR} <=> CAST(CAST(:embedding AS real[]) AS halfvec({DIMENSION_COUNT}))"
_HAS_INDEX = text("SELECT to_regclass('search_index_embedding') IS NOT NULL")
_IS_AVAILABLE = text(  # version 0.8 added iterative scans
    "SELECT string_to_array(coalesce(installed_version, default_version), '.')::int[] >= '{0,8}' "
    "FROM pg_available_extensions WHERE name = 'vector'"
)
_CREATE_INDEX = (
    "CREATE EXTENSION IF NOT EXISTS vector; "
    f"CREATE INDEX IF NOT EXISTS search_index_embedding ON search_index USING hnsw (({_VECTOR}) halfvec_cosine_ops)"
)
_BEGIN_INDEX_SCAN = (
    "BEGIN READ ONLY; SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL hnsw.iterative_scan = relaxed_order; "
    f"SET LOCAL hnsw.ef_search = {CANDIDATE_COUNT}; SET LOCAL hnsw.max_scan_tuples = {MAX_SCANNED_COUNT}"
)


def format_array(embedding: bytes) -> str:
    """Return signed bytes as a PostgreSQL array literal."""
    return "{" + ",".join(map(str, memoryview(embedding).cast("b"))) + "}"


def create_index(database: Database) -> None:
    """Create the extension and the index, unless the index exists, or the server or the role's privileges forbid it."""
    with database.read() as connection:
        if connection.execute(_HAS_INDEX).scalar() or not connection.execute(_IS_AVAILABLE).scalar():
            return
    with suppress(ProgrammingError), database.write() as transaction:
        transaction.lock(LockName.MIGRATION)
        transaction.connection.exec_driver_sql(_CREATE_INDEX)


def iterate_neighbours(
    connection: Connection, embedding: bytes, scope: Scope, row_count: int
) -> Iterator[tuple[int, bytes, float]]:
    """Yield the key, summary and cosine distance of each entry in `scope` that has an embedding, nearest first.

    The first `row_count` come from the index. If the caller needs more, or a filter leaves fewer, exact scans follow,
    which yield those entries again.

    Raises:
        SearchError: The database has no vector index.
    """
    if not connection.execute(_HAS_INDEX).scalar():
        raise SearchError(
            "pgvector_missing",
            "Similarity search on PostgreSQL needs the pgvector extension, 0.8 or later. Install it on the server, run "
            "`CREATE EXTENSION vector` in this database as a superuser, and restart figpoint. Text search is "
            "unaffected.",
        )
    parameters = scope.build_parameters(connection) | {"embedding": format_array(embedding), "rows": row_count}
    entries = f"search_index AS entry WHERE embedding IS NOT NULL AND {GIN_CONDITION if scope.query else 'true'}"
    approximate_scan = text(
        f"SELECT rowid, summary, {_DISTANCE} FROM {entries} AND {IS_VISIBLE} ORDER BY 3 LIMIT :rows"
    )
    # `+ 0` keeps the HNSW index out of the plan, and the subquery limits the lookups of visibility to the nearest rows.
    exact_scan = text(
        f"SELECT * FROM (SELECT rowid, summary, ({_DISTANCE}) + 0 AS distance FROM {entries} ORDER BY 3 OFFSET 0) "
        f"AS entry WHERE {IS_VISIBLE} ORDER BY distance LIMIT :rows"
    )
    connection.exec_driver_sql(_BEGIN_INDEX_SCAN)
    try:
        rows = connection.execute(approximate_scan, parameters).all()
    finally:
        connection.rollback()
    if len(rows) == row_count:
        yield from sorted(rows, key=lambda row: (row[2], row[0]))
        row_count *= 4
    while rows := connection.execute(exact_scan, parameters | {"rows": row_count}).all():
        yield from rows
        if len(rows) < row_count:
            return
        row_count *= 4
