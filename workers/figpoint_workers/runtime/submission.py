"""`figpoint submit`: local files go into the store, and events about them and about PMC articles into the stream."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

import msgspec

from figpoint.errors import FigureError
from figpoint.figure import Figure, FigureGroup, ImageReader
from figpoint.results import Failure
from figpoint_db import queries
from figpoint_db.files import Reservation
from figpoint_db.jobs import expansion
from figpoint_db.states import FigureStatus
from figpoint_workers.protocol.events import Event, SenderError
from figpoint_workers.runtime import ingestion, process_loop, stream
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.store import compute_sha256
from figpoint_workers.settings import UsageError

MAX_BATCH_EVENTS = 100
MAX_BATCH_BYTES = 32 * 2**20  # of files in memory
POLL_INTERVAL_SECONDS = 0.2
MAX_POLLED_IDS = 200  # figures finish roughly in order, so only the earliest unfinished ones are queried
OUTAGE_TIMEOUT_SECONDS = 120


@dataclass
class Progress:
    """How the submitted figures have ended so far.

    Attributes:
        counts: Figures by `FigureStatus`, and under "hidden" those of retracted or superseded articles.
        rejections: By figure id, the revisions that the intake rejected. They count as failed.
    """

    counts: Counter[str] = field(default_factory=Counter)
    rejections: dict[str, Failure] = field(default_factory=dict)


def store_figures(connections: Connections, figures: Iterable[Figure]) -> list[Event]:
    """Store the figures' files, and return an event for each. An unavailable image gives an `error` event.

    Raises:
        UsageError: A figure's id or metadata is not valid in an event.
    """
    events: list[Event] = []
    batch: list[tuple[Reservation, bytes | None]] = []
    byte_count = 0
    reader: ImageReader | None = None
    sha256 = sender_error = None
    for figure in figures:
        data = None
        if figure.read != reader:  # the pages of a TIFF share one reader
            reader, sha256, sender_error = figure.read, None, None
            try:
                sha256 = compute_sha256(data := figure.read())
            except FigureError as error:
                sender_error = SenderError(error.reason, error.message)
        fields = {name: getattr(figure, name) for name in ("id", "page", "caption", "article", "license", "source")}
        try:
            events.append(Event(image_sha256=sha256, error=sender_error, **fields))
        except ValueError as error:
            raise UsageError(f"{figure.id[:80]!r}: {error}.") from error
        batch.append((Reservation(figure.id, sha256, figure.article), data))
        byte_count += len(data or b"")
        if len(batch) >= MAX_BATCH_EVENTS or byte_count >= MAX_BATCH_BYTES:
            ingestion.store_reserved_files(connections, batch)
            batch, byte_count = [], 0
    ingestion.store_reserved_files(connections, batch)
    return events


def select_current_figures(connections: Connections, groups: Sequence[FigureGroup]) -> list[list[Figure]]:
    """Declare each article's version and figures, and return the figures of the groups that are not outdated."""
    is_current = [True] * len(groups)
    article_indexes = [index for index, group in enumerate(groups) if group.article]
    # The second pass finds the versions that a later group of the first pass outdated.
    for indexes in batched(article_indexes * 2, MAX_BATCH_EVENTS, strict=False):
        with connections.database.write() as transaction:
            for index in indexes:
                group = groups[index]
                figure_ids = [figure.id for figure in group.figures]
                is_current[index] = expansion.declare_article(
                    transaction, group.article or "", group.source, figure_ids
                )
    return [group.figures for index, group in enumerate(groups) if is_current[index]]


def submit_figures(connections: Connections, groups: Iterable[Sequence[Figure]]) -> list[bytes]:
    """Store each group's files, add an event for each figure to the stream, and return the entry ids."""
    entry_ids: list[bytes] = []
    for batch in _batch_figures(groups):
        entry_ids += stream.add_events(connections.redis, map(msgspec.json.encode, store_figures(connections, batch)))
    return entry_ids


def _batch_figures(groups: Iterable[Sequence[Figure]]) -> Iterator[list[Figure]]:
    """Never split consecutive figures of one article, whose reservations together postpone its `article.done`."""
    batch: list[Figure] = []
    for figure in (figure for group in groups for figure in group):
        if len(batch) >= MAX_BATCH_EVENTS and not (figure.article and figure.article == batch[-1].article):
            yield batch
            batch = []
        batch.append(figure)
    if batch:
        yield batch


def submit_pmcids(connections: Connections, pmcids: Sequence[str]) -> list[bytes]:
    """Add an event for each PMC article, and return the entry ids. A known article is fetched again."""
    entry_ids: list[bytes] = []
    for batch in batched(pmcids, MAX_BATCH_EVENTS, strict=False):
        with connections.database.write() as transaction:
            expansion.refresh_articles(transaction, batch)
        bodies = (msgspec.json.encode(Event(id=pmcid, pmcid=pmcid)) for pmcid in batch)
        entry_ids += stream.add_events(connections.redis, bodies)
    return entry_ids


def wait_for_figures(connections: Connections, ids: Sequence[str], entry_ids: Sequence[bytes]) -> Iterator[Progress]:
    """Yield the progress after each poll, until all of `ids` have ended. An article's figures replace its id.

    Args:
        entry_ids: The stream entries of the events for `ids`, in order.
    """
    progress, pending_ids = Progress(), list(ids)
    # Until the events are ingested, an id's status may be that of an earlier revision.
    is_ingested = partial(stream.is_ingested_through, connections.redis, entry_ids[-1])
    while not process_loop.retry_on_outage(is_ingested, OUTAGE_TIMEOUT_SECONDS):
        time.sleep(POLL_INTERVAL_SECONDS)
    while pending_ids:
        polled_ids = pending_ids[:MAX_POLLED_IDS]
        poll = partial(_poll_figures, connections, polled_ids, stream.format_position(entry_ids[0]), progress)
        unfinished_ids, child_ids = process_loop.retry_on_outage(poll, OUTAGE_TIMEOUT_SECONDS)
        pending_ids[:MAX_POLLED_IDS] = unfinished_ids
        pending_ids += child_ids
        yield progress
        if unfinished_ids:
            time.sleep(POLL_INTERVAL_SECONDS)


def _poll_figures(
    connections: Connections, ids: Sequence[str], min_position: str, progress: Progress
) -> tuple[list[str], list[str]]:
    """Add the ended figures among `ids` to `progress`. Return the other ids, and the figures of expanded articles."""
    with connections.database.read() as connection:
        statuses = queries.get_statuses(connection, ids)
        rejections = queries.list_rejected_events(connection, ids, min_position)
        article_ids = [name for name, status in statuses.items() if status == FigureStatus.EXPANDED]
        articles = [row for name in article_ids if (row := queries.get_figure(connection, name))]
        children = [child for name in article_ids for child in queries.list_children(connection, name)]
    if len(statuses) < len(ids):
        raise UsageError(
            "The events left the stream but are not in this database. Submit them again, with the same "
            "FIGPOINT_DATABASE_URL as the service."
        )
    statuses |= dict.fromkeys(rejections, FigureStatus.FAILED)
    statuses |= {row["id"]: FigureStatus.DELETED for row in articles if row["reason"] == "deleted"}
    final_statuses = (FigureStatus.DONE, FigureStatus.FAILED, FigureStatus.DELETED)
    progress.counts.update(status for status in statuses.values() if status in final_statuses)
    progress.counts.update("hidden" for child in children if child["hidden"])
    progress.rejections |= rejections
    unfinished_ids = [name for name in ids if statuses[name] in (FigureStatus.QUEUED, FigureStatus.RUNNING)]
    return unfinished_ids, [child["id"] for child in children if not child["hidden"]]
