"""The rebuild of data that is derived from stored results with no model: fields, rows and the search index.

It needs the current code, so it runs after the migrations and not in them. Batches commit with their progress, so it
resumes after an interruption, and concurrent processes share the work.
"""

from sqlalchemy import Connection, select

from figpoint_db.database import BATCH_SIZE, Database, LockName
from figpoint_db.results import storage
from figpoint_db.search import entries, index
from figpoint_db.tables import figures, results, state

FIELDS_VERSION = 2  # increment it when `storage` derives other fields or rows from a result
FORMAT_VERSION = f"fields {FIELDS_VERSION}, index {entries.FORMAT_VERSION}"

_PROGRESS_NAME = "derived_data"  # in `state`: the format version, and the last rebuilt key or null when complete
_COMPLETE: dict[str, str | int | None] = {"version": FORMAT_VERSION, "after": None}


def rebuild_derived_data(database: Database) -> None:
    """Rewrite every stored result, unless they are in `FORMAT_VERSION` already. No change is recorded."""
    with database.read() as connection:
        progress = _get_progress(connection)
    while progress != _COMPLETE:
        with database.write() as transaction:
            transaction.lock(LockName.MIGRATION)
            progress = _get_progress(transaction.connection)
            if progress == _COMPLETE:
                return
            if progress.get("version") != FORMAT_VERSION:
                index.clear_index(transaction.connection)
                progress = {"version": FORMAT_VERSION, "after": 0}
            query = select(figures.c.key).join_from(results, figures).where(results.c.figure_key > progress["after"])
            query = query.order_by(results.c.figure_key).limit(BATCH_SIZE).with_for_update(of=figures)
            keys = transaction.execute(query).scalars().all()
            storage.rewrite_results(transaction, keys)
            progress = progress | {"after": keys[-1]} if keys else _COMPLETE
            transaction.upsert(state, {"name": _PROGRESS_NAME, "value": progress})


def _get_progress(connection: Connection) -> dict[str, str | int | None]:
    return connection.execute(select(state.c.value).where(state.c.name == _PROGRESS_NAME)).scalar() or {}
