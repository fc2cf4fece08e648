"""Running totals, written in the same transaction as the rows that they count.

They make `status` and a metrics scrape constant-time, and keep both exact across processes and restarts.
"""

import os
from bisect import bisect_left
from collections import defaultdict
from typing import Self

import msgspec
from sqlalchemy import Connection, func, select, text

from figpoint_db.tables import tallies

BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600, 86400)
SHARD_COUNT = 16  # rows for each counter, which reduces lock contention on PostgreSQL

_UPSERT_TEMPLATE = (
    "INSERT INTO tallies (name, shard, value) SELECT key, :shard, CAST(value AS DOUBLE PRECISION) FROM {} WHERE true "
    "ON CONFLICT (name, shard) DO UPDATE SET value = tallies.value + excluded.value"
)
_UPSERT_BY_DIALECT = {
    "sqlite": text(_UPSERT_TEMPLATE.format("json_each(:increments)")),
    "postgresql": text(_UPSERT_TEMPLATE.format("json_each_text(CAST(:increments AS json))")),
}


class Counters:
    """Amounts by name, where a name is a path such as ("failures", "split", "bad_image"). Names are stored."""

    def __init__(self) -> None:
        self._amounts: defaultdict[str, float] = defaultdict(float)

    def add(self, *name: str, amount: float = 1) -> None:
        """Add `amount` to the counter `name`."""
        if amount:
            self._amounts["/".join(name)] += amount

    def count_transition(self, old_status: str | None, new_status: str | None, count: int = 1) -> None:
        """Count `count` rows that change status; None means no row. Every status change must call this."""
        if old_status:
            self.add("status", old_status, amount=-count)
        if new_status:
            self.add("status", new_status, amount=count)

    def observe(self, *name: str, seconds: float) -> None:
        """Add a duration to the histogram `name`."""
        self.add(*name, str(bisect_left(BUCKET_SECONDS, seconds)))
        self.add(*name, "sum", amount=seconds)

    def get(self, *name: str) -> float:
        """Return the amount of the counter `name`, or 0."""
        return self._amounts.get("/".join(name), 0.0)

    def get_group(self, prefix: str) -> dict[tuple[str, ...], float]:
        """Return the amounts of the counters whose names start with `prefix`, by the rest of the name."""
        names = ((name.split("/"), amount) for name, amount in sorted(self._amounts.items()))
        return {tuple(rest): amount for (first, *rest), amount in names if first == prefix}

    def save(self, connection: Connection) -> None:
        """Add the amounts to the stored totals, sorted by name so that concurrent writers cannot deadlock."""
        if self._amounts:
            increments = msgspec.json.encode(self._amounts, order="sorted").decode()
            parameters = {"increments": increments, "shard": os.getpid() % SHARD_COUNT}
            connection.execute(_UPSERT_BY_DIALECT[connection.dialect.name], parameters)

    @classmethod
    def load(cls, connection: Connection) -> Self:
        """Read the stored totals."""
        counters = cls()
        for name, amount in connection.execute(select(tallies.c.name, func.sum(tallies.c.value)).group_by("name")):
            counters.add(name, amount=amount)
        return counters
