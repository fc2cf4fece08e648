"""The `article.done` change, which follows when none of an article's figures is queued, running or reserved."""

import time
import zlib
from collections.abc import Iterable

from sqlalchemy import bindparam, delete, exists, select

from figpoint_db.changes import ChangeType, record_changes
from figpoint_db.database import Transaction
from figpoint_db.states import UNFINISHED_STATUSES, JobQueue
from figpoint_db.tables import figures, file_reservations, pending_articles

LOCK_COUNT = 32  # articles share advisory locks, since PostgreSQL's lock table is small

_IS_UNFINISHED = select(
    exists().where(
        figures.c.article_key == bindparam("key"),
        figures.c.status.in_(UNFINISHED_STATUSES),
        figures.c.lane != JobQueue.BACKGROUND,
    )
    | exists().where(
        file_reservations.c.article_key == bindparam("key"), file_reservations.c.expires_at > bindparam("now")
    )
)
_DELETE_PENDING = delete(pending_articles).where(pending_articles.c.article_key == bindparam("key"))


def schedule_completion_check(transaction: Transaction, keys: Iterable[str | None], *, has_ended: bool) -> None:
    """Check before the commit whether the articles `keys` are complete.

    Args:
        has_ended: True if a figure of each article ended in this transaction. False if one only stopped being
            unfinished, as by deletion: then `article.done` follows only if another ended since the last one.
    """
    transaction.defer(_check_completion, ((key, has_ended) for key in keys if key))


def _check_completion(transaction: Transaction, items: set[tuple[str, bool]]) -> None:
    keys = sorted({key for key, _ in items})
    # Without a lock, two transactions that end the last two figures would each see the other's as running.
    for lock_index in sorted({zlib.crc32(key.encode(errors="replace")) % LOCK_COUNT for key in keys}):
        transaction.lock(f"article {lock_index}")
    for key in keys:
        has_ended = (key, True) in items
        if transaction.execute(_IS_UNFINISHED, {"key": key, "now": time.time()}).scalar():
            transaction.insert_missing(pending_articles, [{"article_key": key}] if has_ended else [])
        elif transaction.execute(_DELETE_PENDING, {"key": key}).rowcount or has_ended:
            record_changes(transaction, ChangeType.ARTICLE_DONE, [key])
