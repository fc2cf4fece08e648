"""Tombstones: the deleted figure ids, articles and files that ingestion rejects until an operator lifts them."""

from collections.abc import Iterable
from enum import StrEnum, auto
from itertools import batched

from sqlalchemy import Connection, bindparam, select

from figpoint_db.database import BATCH_SIZE, Transaction
from figpoint_db.rows import AnyRow
from figpoint_db.tables import tombstones


class TombstoneKind(StrEnum):
    """What a tombstone's name is: a figure's id, an article's key or a file's SHA-256."""

    FIGURE = auto()
    ARTICLE = auto()
    FILE = auto()


_SELECT_BY_NAME = select(tombstones).where(
    tombstones.c.kind == bindparam("kind"), tombstones.c.name.in_(bindparam("names", expanding=True))
)


def find_tombstones(
    connection: Connection, kind: TombstoneKind, names: Iterable[str | None]
) -> dict[str | None, AnyRow]:
    """Return the tombstones of `kind` that any of `names` has, by name."""
    batches = batched(set(filter(None, names)), BATCH_SIZE, strict=False)
    return {
        row.name: row
        for batch in batches
        for row in connection.execute(_SELECT_BY_NAME, {"kind": kind, "names": batch})
    }


def extend_tombstone(transaction: Transaction, tombstone: AnyRow, figure_id: str) -> None:
    """Copy `tombstone` to the id of a figure that it rejects, so that a lookup by that id reports the deletion."""
    transaction.insert_missing(tombstones, [tombstone._asdict() | {"kind": TombstoneKind.FIGURE, "name": figure_id}])
