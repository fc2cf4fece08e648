"""The removal of expired bookkeeping: delivery ids, superseded changes, file reservations and webhook endpoints."""

import time

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, delete, func, select

from figpoint_db import changes, files, webhooks
from figpoint_db.database import BATCH_SIZE, Database, LockName
from figpoint_db.tables import deliveries, file_reservations

RETENTION_DAYS = 30


class PruneCounts(Struct, frozen=True):
    """The number of removed rows of each kind."""

    deliveries: int
    changes: int
    reservations: int


def prune_history(database: Database, dry_run: bool = False) -> PruneCounts:
    """Remove expired reservations, and delivery ids, changes and suspended endpoints older than `RETENTION_DAYS`."""
    now = time.time()
    cutoff = now - RETENTION_DAYS * 86_400
    is_old_delivery, is_expired_reservation = deliveries.c.at < cutoff, file_reservations.c.expires_at < now
    counts = PruneCounts(
        deliveries=_count_rows(database, deliveries, is_old_delivery),
        changes=changes.compact_changes(database, cutoff, dry_run=dry_run),
        reservations=_count_rows(database, file_reservations, is_expired_reservation),
    )
    if dry_run:
        return counts
    last_id = ""
    for _ in range(0, counts.deliveries, BATCH_SIZE):
        query = select(deliveries.c.id).where(is_old_delivery, deliveries.c.id > last_id).order_by(deliveries.c.id)
        with database.write() as transaction:
            ids = transaction.execute(query.limit(BATCH_SIZE)).scalars().all()
            transaction.execute(delete(deliveries).where(deliveries.c.id.in_(ids)))
        last_id = ids[-1] if ids else last_id
    with database.write() as transaction:
        transaction.lock(LockName.INGESTION)
        rows = transaction.execute(select(file_reservations).where(is_expired_reservation))
        files.release_reservations(transaction, [(row.figure_id, row.sha256 or None) for row in rows])
    with database.write() as transaction:
        webhooks.remove_suspended_endpoints(transaction, cutoff)
    return counts


def _count_rows(database: Database, table: Table, condition: ColumnElement[bool]) -> int:
    with database.read() as connection:
        return connection.execute(select(func.count()).select_from(table).where(condition)).scalar_one()
