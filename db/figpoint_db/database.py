"""Connections to SQLite or PostgreSQL, with the same transaction semantics on both."""

import re
import sqlite3
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from figpoint_db.counters import Counters
from figpoint_db.errors import OutageError, UnsupportedDatabaseError

BATCH_SIZE = 500  # rows in one statement or, for bulk operations, in one transaction
TIMEOUT_SECONDS = 10  # for a connection, a SQLite lock, and an idle PostgreSQL transaction
CHECKPOINT_TIMEOUT_SECONDS = 0.5
MIN_SQLITE_VERSION = (3, 35)  # for RETURNING

_READ_ONLY_SQLSTATE = "25006"
# A server that disappears without closing its connections is detected in 30 seconds.
_LIBPQ_DEFAULTS = {
    "connect_timeout": TIMEOUT_SECONDS,
    "keepalives_idle": TIMEOUT_SECONDS,
    "keepalives_interval": TIMEOUT_SECONDS,
    "keepalives_count": 2,
    "tcp_user_timeout": 3000 * TIMEOUT_SECONDS,
}
_ENGINE_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,
    "json_serializer": lambda value: msgspec.json.encode(value).decode(),
    "json_deserializer": msgspec.json.decode,
}
# SQLite's busy timeout does not cover a read transaction that is upgraded to a write transaction.
_SQLITE_BEGIN = "BEGIN IMMEDIATE"
# The timeout releases a suspended process's locks. It is LOCAL because PgBouncer shares sessions between clients.
_POSTGRESQL_BEGIN = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS}s'"


class LockName(StrEnum):
    """Advisory locks. The values are hashed into PostgreSQL's lock ids, so all processes must agree on them."""

    INGESTION = "admission"  # creating or deleting figures and files; acquire it before any row lock
    CHANGES = "changes"
    FEEDS = "feeds"
    MIGRATION = "migration"
    WEBHOOKS = "webhooks"


class Transaction:
    """A write transaction. Its deferred callbacks run, and its `counters` are saved, just before it commits."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.execute = connection.execute
        self.counters = Counters()
        self.is_sqlite = connection.dialect.name == "sqlite"
        self._deferred_items: dict[Callable[[Transaction, set[Any]], None], set[Any]] = {}

    def lock(self, name: str) -> None:
        """Acquire the advisory lock `name` until the transaction ends. SQLite has one writer, and needs none."""
        if not self.is_sqlite:
            self.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"figpoint {name}".encode()))))

    def upsert(self, table: Table, *rows: Mapping[str, Any]) -> None:
        """Insert `rows`, which must have the same columns, or update the rows that have their primary keys."""
        if rows:
            statement = self._build_insert(table)
            values = {name: statement.excluded[name] for name in rows[0]}
            self.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows)

    def insert_missing(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Insert those of `rows` whose primary keys are not in `table`."""
        if rows:
            self.execute(self._build_insert(table).on_conflict_do_nothing(), rows)

    def defer[T: Hashable](self, callback: Callable[[Transaction, set[T]], None], items: Iterable[T]) -> None:
        """Call `callback` once before the commit, with all the `items` that were deferred to it."""
        self._deferred_items.setdefault(callback, set()).update(items)

    def commit(self) -> None:
        """Run the deferred callbacks, save the counters and commit."""
        for callback, items in self._deferred_items.items():
            callback(self, items)
        self.counters.save(self.connection)
        self.connection.commit()

    def _build_insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)


class Database:
    """A connection pool for one process; it must not cross a fork.

    Args:
        url: A SQLAlchemy URL for SQLite, or a libpq URL for PostgreSQL, which may list several hosts.
        durable: If false, SQLite does not fsync each commit. A power failure can then roll back the latest
            transactions, which is acceptable for jobs that are run again.
    """

    def __init__(self, url: str | URL, *, durable: bool = True) -> None:
        url_text = url if isinstance(url, str) else url.render_as_string(hide_password=False)
        self.is_sqlite = url_text.startswith("sqlite")
        self.engine = _create_sqlite_engine(url, durable) if self.is_sqlite else _create_postgresql_engine(url_text)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Yield a connection in autocommit mode. Raise `OutageError` if the database is unavailable or read-only."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except PoolTimeoutError as error:
            raise _build_outage_error("the connection pool is exhausted.") from error
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == _READ_ONLY_SQLSTATE:
                self.engine.dispose()  # after a failover, only new connections reach the primary
            elif not (error.connection_invalidated or isinstance(error, OperationalError | InterfaceError)):
                raise
            raise _build_outage_error(str(error.orig).partition("\n")[0]) from error

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Yield a transaction that commits when the block exits without an exception."""
        with self.read() as connection:
            connection.exec_driver_sql(_SQLITE_BEGIN if self.is_sqlite else _POSTGRESQL_BEGIN)
            transaction = Transaction(connection)
            yield transaction
            transaction.commit()

    def check_writable(self) -> None:
        """Raise `OutageError` unless a write statement succeeds. No row is modified."""
        with self.write() as transaction:
            transaction.connection.exec_driver_sql("DELETE FROM state WHERE false")

    def truncate_log(self) -> None:
        """Empty SQLite's write-ahead log, which holds copies of deleted rows.

        Writers wait meanwhile, so this gives up if other connections are busy. Their writes overwrite the log.
        """
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_SECONDS * 1000:.0f}")
                try:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {TIMEOUT_SECONDS * 1000}")

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()


def _build_outage_error(cause: str) -> OutageError:
    return OutageError("database_unavailable", f"The database is unavailable: {cause}")


def _create_sqlite_engine(url: str | URL, durable: bool) -> Engine:
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise UnsupportedDatabaseError(
            f"Python uses SQLite {sqlite3.sqlite_version}, and figpoint requires "
            f"{'.'.join(map(str, MIN_SQLITE_VERSION))} or later. Upgrade SQLite, or use PostgreSQL."
        )
    engine = create_engine(make_url(url), connect_args={"timeout": TIMEOUT_SECONDS}, **_ENGINE_OPTIONS)

    @event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")

    return engine


def _create_postgresql_engine(url: str) -> Engine:
    import psycopg

    try:
        parameters = psycopg.conninfo.conninfo_to_dict(re.sub(r"^postgres(ql)?\+\w+", "postgresql", url))
    except psycopg.ProgrammingError:  # its message may quote the password
        raise UnsupportedDatabaseError(
            "FIGPOINT_DATABASE_URL is not a valid libpq URL. Check its parameters, and percent-encode the password."
        ) from None
    if "," in str(parameters.get("host")):
        parameters.setdefault("target_session_attrs", "read-write")
    connect_args = {**_LIBPQ_DEFAULTS, **parameters}
    engine = create_engine("postgresql+psycopg://", connect_args=connect_args, pool_pre_ping=True, **_ENGINE_OPTIONS)

    @event.listens_for(engine, "connect")
    def configure_connection(connection: psycopg.Connection[Any], _record: object) -> None:
        # Prepared statements belong to a session, which a pooler such as PgBouncer shares between clients. A pooler
        # announces a process id of its own.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None
        connection.commit()

    return engine
