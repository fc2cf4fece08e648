"""The Redis Stream of events. An entry is deleted once the database holds it, so the stream's length is the lag."""

import re
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any, cast

from redis import OutOfMemoryError, Redis, ResponseError

STREAM = "figpoint:figures"
FIELD = b"event"
GROUP = "figpoint"
SCAN_ENTRIES = 32

type Entry = tuple[bytes, dict[bytes, bytes]]

_IMAGE_SHA256 = re.compile(rb'"image_sha256"\s*:\s*"([0-9a-fA-F]{64})"')


def add_events(redis: Redis, events: Iterable[bytes]) -> list[bytes]:
    """Append JSON-encoded events, and return their entry ids."""
    pipeline = redis.pipeline(transaction=False)
    for event in events:
        pipeline.xadd(STREAM, {FIELD: event})
    return pipeline.execute()


def get_lag(redis: Redis) -> int:
    """Return the number of entries that have not been ingested."""
    return int(redis.xlen(STREAM))


def get_ingestion_watermark(redis: Redis) -> float:
    """Return the time before which every added entry has been ingested: that of the oldest entry, or else now."""
    now = time.time()
    entries = cast(list[Entry], redis.xrange(STREAM, count=1))
    return min([now, *(int(entry_id.partition(b"-")[0]) / 1000 for entry_id, _ in entries)])


def is_ingested_through(redis: Redis, entry_id: bytes) -> bool:
    """Return whether the entry `entry_id` and all earlier ones have been ingested."""
    return not redis.xrange(STREAM, max=entry_id, count=1)


def format_position(entry_id: bytes) -> str:
    """Return an entry id as text that sorts in stream order."""
    return "".join(f"{int(part):020}" for part in entry_id.split(b"-"))


def list_waiting_sha256s(redis: Redis, ignored_entry_ids: Collection[bytes] = ()) -> set[str]:
    """Return the `image_sha256` of every event in the stream. The time is linear in the size of the backlog."""
    sha256s: set[str] = set()
    start = b"-"
    while entries := cast(list[Entry], redis.xrange(STREAM, min=start, count=SCAN_ENTRIES)):
        for entry_id, fields in entries:
            if entry_id not in ignored_entry_ids:
                sha256s.update(sha256.decode().lower() for sha256 in _IMAGE_SHA256.findall(fields.get(FIELD, b"")))
        start = b"(" + entries[-1][0]
    return sha256s


class StreamReader:
    """One of any number of readers that share the stream's entries."""

    MAX_BATCH_ENTRIES = 100
    MAX_BATCH_BYTES = 16 * 2**20
    READ_ENTRIES = 4  # per command, since an entry's size is unknown until it is read
    BLOCK_MILLISECONDS = 1000
    CLAIM_AFTER_SECONDS = 3  # an entry that another reader has held this long is claimed; ingestion is idempotent
    _FIRST_ID = b"0-0"

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._next_claim_time = 0.0
        self._claim_cursor = self._FIRST_ID

    def read_batch(self) -> list[Entry]:
        """Return the next entries, those of dead readers first. Blocks for up to `BLOCK_MILLISECONDS`."""
        try:
            return self._collect_batch()
        except ResponseError as error:
            if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                raise
        try:
            self._create_group()
        except OutOfMemoryError:  # only deleting entries can free the memory for the group
            oldest_entries: Any = self._redis.xrange(STREAM, count=self.READ_ENTRIES)
            if not oldest_entries:
                raise
            return list(oldest_entries)
        return []

    def delete_entries(self, entries: Sequence[Entry]) -> None:
        """Delete and acknowledge ingested entries. This succeeds even when Redis is out of memory."""
        entry_ids = [entry_id for entry_id, _ in entries]
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.xdel(STREAM, *entry_ids)
        pipeline.xack(STREAM, GROUP, *entry_ids)
        pipeline.execute()

    def _collect_batch(self) -> list[Entry]:
        batch: dict[bytes, dict[bytes, bytes]] = {}
        byte_count = 0
        while len(batch) < self.MAX_BATCH_ENTRIES and byte_count < self.MAX_BATCH_BYTES:
            entries = self._claim_idle_entries() or self._read_new_entries(block=not batch)
            additions = {entry_id: fields for entry_id, fields in entries if entry_id not in batch}
            batch |= additions
            byte_count += sum(len(value) for fields in additions.values() for value in fields.values())
            if len(additions) < self.READ_ENTRIES:
                break
        return list(batch.items())

    def _claim_idle_entries(self) -> list[Entry]:
        if time.monotonic() < self._next_claim_time:
            return []
        idle_milliseconds = self.CLAIM_AFTER_SECONDS * 1000
        reply = self._redis.xautoclaim(
            STREAM, GROUP, GROUP, idle_milliseconds, self._claim_cursor, count=self.READ_ENTRIES
        )
        self._claim_cursor, entries = reply[:2]
        if self._claim_cursor == self._FIRST_ID:
            self._next_claim_time = time.monotonic() + 1
        return [entry for entry in entries if entry[0]]  # Redis 6 lists deleted entries as nil

    def _read_new_entries(self, *, block: bool) -> list[Entry]:
        # All readers share one consumer name, so restarts leave no stale consumers.
        timeout = self.BLOCK_MILLISECONDS if block else None
        reply: Any = self._redis.xreadgroup(GROUP, GROUP, {STREAM: ">"}, count=self.READ_ENTRIES, block=timeout)
        return list(reply[0][1]) if reply else []

    def _create_group(self) -> None:
        try:
            self._redis.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
        except ResponseError as error:
            if not str(error).startswith("BUSYGROUP"):
                raise
