"""Schema migrations, followed by the rebuild of derived data."""

from pathlib import Path

from sqlalchemy import inspect, text

from figpoint_db.database import Database, LockName
from figpoint_db.errors import UnsupportedDatabaseError
from figpoint_db.results.rebuild import rebuild_derived_data
from figpoint_db.search import pgvector

MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"


class NewerSchemaError(UnsupportedDatabaseError):
    """A later version of figpoint has migrated the database."""


def list_revisions() -> list[str]:
    """Return every revision, oldest first. A migration's file is named `<revision>_<subject>.py`."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))


def get_current_revision(database: Database) -> str | None:
    """Return the database's revision, or None if it is empty."""
    with database.read() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def upgrade_schema(database: Database, revision: str | None = None) -> None:
    """Apply the migrations up to `revision` in one transaction. Several processes may call this concurrently.

    With no `revision`, apply all of them, rebuild the derived data if its format is outdated, and create the vector
    index if PostgreSQL has pgvector.
    """
    known_revisions, current_revision = list_revisions(), get_current_revision(database)
    if current_revision is not None and current_revision not in known_revisions:
        raise NewerSchemaError(
            f"The database is at revision {current_revision}, which this figpoint predates. Upgrade figpoint."
        )
    if current_revision != (target_revision := revision or known_revisions[-1]):
        from alembic import command, config

        with database.write() as transaction:
            transaction.lock(LockName.MIGRATION)
            options = config.Config(attributes={"connection": transaction.connection})
            options.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
            command.upgrade(options, target_revision)
    if revision is None:
        rebuild_derived_data(database)
        if not database.is_sqlite:
            pgvector.create_index(database)
