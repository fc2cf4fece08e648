"""The audit log of operator actions."""

import time
from enum import StrEnum, auto

from sqlalchemy import insert, update

from figpoint_db.database import Transaction
from figpoint_db.tables import actions


class ActionType(StrEnum):
    """What an operator did."""

    REPLAY = auto()
    REPROCESS = auto()
    PAUSE = auto()
    RESUME = auto()
    DELETE = auto()
    LIFT = auto()  # tombstones
    REDELIVER = auto()  # failed outgoing webhooks


def record_action(
    transaction: Transaction, action: ActionType, who: str, selection: object = None, count: int | None = None
) -> int:
    """Record that `who` applied `action` to `selection`, which affected `count` items. Return the record's key."""
    row = insert(actions).values(action=action, who=who, selection=selection, figures=count, at=time.time())
    return int(transaction.execute(row.returning(actions.c.key)).scalar_one())


def update_action_count(transaction: Transaction, key: int, count: int) -> None:
    """Set the item count of an action that spans several transactions."""
    transaction.execute(update(actions).where(actions.c.key == key).values(figures=count))
