"""Events to database rows, by every route: first store their files, then record them in one transaction."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

from msgspec import Struct

from figpoint.errors import FigureError, describe_failure
from figpoint.results import Failure
from figpoint_db import deletion, files
from figpoint_db.database import Transaction
from figpoint_db.files import Reservation
from figpoint_db.jobs import ingestion
from figpoint_db.jobs.ingestion import IngestionOutcome, Submission
from figpoint_workers.protocol import events as event_format
from figpoint_workers.protocol.events import DeletionType, Event
from figpoint_workers.runtime import stream
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections
from figpoint_workers.runtime.deletion import list_waiting_sha256s, remove_deleted_files
from figpoint_workers.runtime.store import compute_sha256

STORE_THREAD_COUNT = 8  # concurrent writes to the disk or S3


class DeletionRequest(Struct, frozen=True, kw_only=True):
    """A deletion event. `waiting_sha256s` are the files that events in the stream name, which must be kept."""

    id: str
    figure_ids: Sequence[str] = ()
    articles: Sequence[str] = ()
    waiting_sha256s: Collection[str] = ()


type PreparedEvent = Submission | DeletionRequest


def store_reserved_files(connections: Connections, items: Sequence[tuple[Reservation, bytes | None]]) -> None:
    """Reserve files against concurrent removal, then store them. Those of deleted figures are not stored."""
    allowed_sha256s = files.reserve_files(connections.database, [reservation for reservation, _ in items])
    contents = {item.sha256: data for item, data in items if item.sha256 in allowed_sha256s and data is not None}
    with ThreadPoolExecutor(STORE_THREAD_COUNT) as pool:
        list((pool.map if len(contents) > 1 else map)(connections.store.put, contents.values()))


def store_files(connections: Connections, items: Sequence[tuple[str, bytes]]) -> list[str]:
    """Store the file of each (figure id, bytes) pair as `store_reserved_files` does, and return their SHA-256."""
    sha256s = [compute_sha256(data) for _, data in items]
    pairs = zip(items, sha256s, strict=True)
    store_reserved_files(connections, [(Reservation(figure_id, sha256), data) for (figure_id, data), sha256 in pairs])
    return sha256s


def build_submission(event: Event, position: str | None = None) -> Submission:
    """Return the submission of a figure or article event. `position` orders it among the stream's entries."""
    sha256 = event.image_sha256 if event.image_bytes is None else compute_sha256(event.image_bytes)
    return Submission(
        id=str(event.id),
        sha256=sha256.lower() if sha256 else None,
        reference=event.reference,
        error=Failure(stage="fetch", reason=event.error.reason, message=event.error.message) if event.error else None,
        page=event.page,
        caption=event.caption,
        article=event.article,
        license=event.license,
        source=event.source,
        position=position,
    )


def prepare_events(
    connections: Connections, events: Sequence[Event], entry_ids: Sequence[bytes] = ()
) -> list[PreparedEvent]:
    """Store the images that `events` carry, and return what `record_events` takes for each.

    Args:
        entry_ids: Each event's id in the stream, if they came from there.
    """
    positions = [stream.format_position(entry_ids[index]) if entry_ids else None for index in range(len(events))]
    waiting_sha256s: set[str] = set()
    if any(event.deletion_type for event in events):
        waiting_sha256s = list_waiting_sha256s(connections, ignored_entry_ids=set(entry_ids))
    prepared_events: list[PreparedEvent] = []
    images: list[tuple[Reservation, bytes | None]] = []
    for event, position in reversed(list(zip(events, positions, strict=True))):
        if event.deletion_type:
            prepared_events.append(_build_deletion_request(event, frozenset(waiting_sha256s)))
            continue
        prepared_events.append(submission := build_submission(event, position))
        if event.image_bytes is not None:
            images.append((Reservation(submission.id, submission.sha256, submission.article), event.image_bytes))
        if submission.sha256:
            waiting_sha256s.add(submission.sha256)  # for the deletions that precede it in this batch
    store_reserved_files(connections, images)
    return prepared_events[::-1]


def prepare_invalid_event(connections: Connections, body: bytes, error: FigureError, entry_id: bytes) -> Submission:
    """Store an invalid event's JSON, up to the size limit, and return the failed figure that represents it."""
    position = stream.format_position(entry_id)
    figure_id = (
        event_format.parse_event_id(body) or f"event:{hashlib.sha256(body + position.encode()).hexdigest()[:24]}"
    )
    (sha256,) = store_files(connections, [(figure_id, body[: event_format.MAX_EVENT_BYTES])])
    return Submission(id=figure_id, error=describe_failure(error, "intake"), event_sha256=sha256, position=position)


def record_events(
    transaction: Transaction, prepared_events: Iterable[PreparedEvent], *, operator: str
) -> list[IngestionOutcome]:
    """Apply events in order, and return each one's outcome. Deletions are recorded under the name `operator`."""
    outcomes: list[IngestionOutcome] = []
    for _, group in groupby(prepared_events, type):
        items = list(group)
        if submissions := [item for item in items if isinstance(item, Submission)]:
            outcomes += ingestion.ingest_submissions(transaction, submissions)
        for item in items:
            if isinstance(item, DeletionRequest):
                deletion.delete_figures(
                    transaction, item.figure_ids, item.articles, who=operator, waiting_sha256s=item.waiting_sha256s
                )
                outcomes.append(IngestionOutcome.DELETED)
    return outcomes


def finish_events(
    connections: Connections, outcomes: Collection[IngestionOutcome], entry_ids: Collection[bytes] = ()
) -> None:
    """After the commit, wake the dispatcher and remove deleted files. In an outage, the intake removes them later.

    Args:
        entry_ids: The events' ids in the stream, if they are still there.
    """
    connections.wake_dispatcher()
    if IngestionOutcome.DELETED in outcomes:
        with suppress(*OUTAGE_ERRORS):
            connections.database.truncate_log()
            remove_deleted_files(connections, set(entry_ids))


def _build_deletion_request(event: Event, waiting_sha256s: Collection[str]) -> DeletionRequest:
    event_id = str(event.id)
    if event.deletion_type is DeletionType.FIGURE:
        return DeletionRequest(id=event_id, figure_ids=[event_id], waiting_sha256s=waiting_sha256s)
    names = [name for name in (event_id, event.article, (event.reference or {}).get("pmcid")) if name]
    return DeletionRequest(id=event_id, articles=names, waiting_sha256s=waiting_sha256s)
