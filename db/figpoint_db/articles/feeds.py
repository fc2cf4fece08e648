"""A feed follower's state: its search cursor, and the articles that it polls for changes."""

import time
from collections.abc import Collection
from itertools import batched
from typing import Any

from sqlalchemy import Connection, insert, select, update

from figpoint_db.database import BATCH_SIZE, LockName, Transaction
from figpoint_db.tables import followed, state


def get_cursor(connection: Connection, feed: str) -> Any:
    """Return the JSON value that `advance_cursor` last stored for `feed`, or None."""
    return connection.execute(select(state.c.value).where(state.c.name == f"feed {feed}")).scalar()


def advance_cursor(transaction: Transaction, feed: str, cursor: object, pmcids: Collection[str]) -> int:
    """Store `cursor`, start to poll the articles `pmcids`, and return how many of them are new to `feed`."""
    transaction.lock(LockName.FEEDS)
    transaction.upsert(state, {"name": f"feed {feed}", "value": cursor})
    new_count = 0
    for batch in batched(sorted(set(pmcids)), BATCH_SIZE, strict=False):
        query = select(followed.c.pmcid).where(followed.c.feed == feed, followed.c.pmcid.in_(batch))
        if new_pmcids := set(batch).difference(transaction.execute(query).scalars()):
            transaction.execute(insert(followed), [{"feed": feed, "pmcid": pmcid, "due_at": 0} for pmcid in new_pmcids])
            new_count += len(new_pmcids)
    return new_count


def list_due_articles(connection: Connection, feed: str, before: float) -> dict[str, str | None]:
    """Return a batch of the PMCIDs that are due by the time `before`, new ones first, each with its last digest."""
    query = select(*followed.c["pmcid", "digest"]).where(followed.c.feed == feed, followed.c.due_at <= before)
    return {row.pmcid: row.digest for row in connection.execute(query.order_by(followed.c.due_at).limit(BATCH_SIZE))}


def record_poll(transaction: Transaction, feed: str, pmcid: str, digest: str | None, delay_seconds: float) -> None:
    """Schedule the article's next poll. `digest` identifies its last ingested version, if there is one."""
    statement = update(followed).where(followed.c.feed == feed, followed.c.pmcid == pmcid)
    transaction.execute(statement.values(digest=digest, due_at=time.time() + delay_seconds))
