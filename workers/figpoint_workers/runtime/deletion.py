"""Deletion of figures with their stored files, and pruning of the files that nothing uses."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import batched

from msgspec import Struct
from redis import RedisError

from figpoint_db import deletion, files, queries, retention
from figpoint_db.queries import FigureSelection
from figpoint_workers.runtime import stream
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import UsageError

PRUNE_BATCH_SIZE = 100_000  # files between two scans of the stream
MIN_UNKNOWN_FILE_AGE_SECONDS = 3600


class DeletionReport(Struct, frozen=True, kw_only=True):
    """What a deletion did or would do.

    `retained_file_count` counts the files that a concurrent event claimed, or that could not be removed yet.
    `unknown_names` matched no figure.
    """

    figure_ids: list[str]
    removed_file_count: int
    retained_file_count: int
    unknown_names: list[str]


class PruneReport(Struct, frozen=True, kw_only=True):
    """What pruning removed or would remove."""

    file_count: int
    byte_count: int
    delivery_count: int
    change_count: int


def list_waiting_sha256s(connections: Connections, ignored_entry_ids: Collection[bytes] = ()) -> set[str]:
    """Return the files that events in the stream name.

    While the Redis of `up` is stopped this returns none, so that figures can be deleted without the service. The files
    of `submit` are still protected then, by their reservations.
    """
    if not connections.settings.redis_url:
        return set()
    try:
        return stream.list_waiting_sha256s(connections.redis, ignored_entry_ids)
    except RedisError:
        if connections.settings.redis_directory.is_dir():
            return set()
        raise


def delete_figures(
    connections: Connections,
    ids: Sequence[str] = (),
    article: str | None = None,
    *,
    operator: str,
    dry_run: bool = False,
) -> DeletionReport:
    """Delete figures with all that derives from them, write their tombstones, and remove their unshared files.

    Args:
        ids: Figure ids. An unknown one gets a tombstone too; a dry run reports it in `unknown_names`.
        article: A DOI, a PMCID or an article event's id, whose figures are deleted as well.
        operator: The name under which the deletion is recorded.

    Raises:
        OutageError: If the store is unavailable, the rows are deleted, and the intake removes the files later.
    """
    articles, waiting_sha256s = [article] if article else [], list_waiting_sha256s(connections)
    if dry_run:
        with connections.database.read() as connection:
            plan = deletion.plan_deletion(connection, ids, articles, waiting_sha256s=waiting_sha256s)
        removed_sha256s = set(plan.sha256s)
    else:
        with connections.database.write() as transaction:
            plan = deletion.delete_figures(transaction, ids, articles, who=operator, waiting_sha256s=waiting_sha256s)
        connections.database.truncate_log()
        remove_deleted_files(connections)
        with connections.database.read() as connection:  # the intake may have removed some first
            removed_sha256s = set(plan.sha256s) - files.find_referenced_files(connection, plan.sha256s)
    return DeletionReport(
        figure_ids=plan.figure_ids,
        removed_file_count=len(removed_sha256s),
        retained_file_count=len(plan.sha256s) - len(removed_sha256s),
        unknown_names=plan.unknown_names,
    )


def remove_deleted_files(connections: Connections, ignored_entry_ids: Collection[bytes] = ()) -> None:
    """Remove the files that deletions have queued. With none queued, this costs one query."""
    removed_sha256s = files.remove_queued_files(
        connections.database,
        connections.store.remove_files,
        lambda: list_waiting_sha256s(connections, ignored_entry_ids),
    )
    if removed_sha256s and connections.settings.redis_directory.is_dir():
        with suppress(RedisError, UsageError):
            connections.redis.bgrewriteaof()  # until it is rewritten, the log of `up`'s Redis holds past events


def prune_store(
    connections: Connections, *, dry_run: bool = False, min_age_seconds: float = MIN_UNKNOWN_FILE_AGE_SECONDS
) -> PruneReport:
    """Remove the files that no figure, reservation or waiting event uses, and records past their retention.

    Args:
        min_age_seconds: A file that no figure ever used is kept for this long, since a producer that writes to the
            store itself may be about to send its event.

    Raises:
        UsageError: The database has no figure although the store has files, so the two do not belong together.
        RedisError: The stream cannot be read and may hold events.
    """
    database, settings = connections.database, connections.settings
    file_count = byte_count = 0
    for batch in batched(connections.store.list_files(), PRUNE_BATCH_SIZE, strict=False):
        cutoff_time = time.time() - min_age_seconds
        recent_sha256s = {file.sha256 for file in batch if file.modified_at > cutoff_time}
        with database.read() as connection:
            recent_sha256s -= files.list_known_files(connection, recent_sha256s)
            if settings.store_url and not (
                queries.list_figures(connection, FigureSelection(include_hidden=True), limit=1).figures
                or deletion.list_tombstones(connection, limit=1)
            ):
                raise UsageError(
                    "The database has no figures, so every file in FIGPOINT_STORE_URL would be removed. "
                    "Check FIGPOINT_HOME and FIGPOINT_DATABASE_URL."
                )
        has_stream = settings.redis_url and not settings.empty_stream_marker.exists()
        waiting_sha256s = stream.list_waiting_sha256s(connections.redis) if has_stream else set()
        byte_counts = {file.sha256: file.byte_count for file in batch if file.sha256 not in recent_sha256s}
        removed_sha256s = files.remove_unused_files(
            database, byte_counts, connections.store.remove_files, waiting_sha256s, dry_run
        )
        file_count += len(removed_sha256s)
        byte_count += sum(byte_counts[sha256] for sha256 in removed_sha256s)
    counts = retention.prune_history(database, dry_run=dry_run)
    return PruneReport(
        file_count=file_count, byte_count=byte_count, delivery_count=counts.deliveries, change_count=counts.changes
    )
