"""The intake moves events from the stream into the database."""

import time
from collections.abc import Sequence

import msgspec
import structlog

from figpoint.errors import FigureError
from figpoint_db import files
from figpoint_db.jobs.ingestion import Submission
from figpoint_workers.protocol import events
from figpoint_workers.protocol.events import Event
from figpoint_workers.runtime import deletion, ingestion, process_loop, stream
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections
from figpoint_workers.runtime.ingestion import PreparedEvent
from figpoint_workers.runtime.watchdog import Watchdog

REMOVAL_INTERVAL_SECONDS = 1
RELEASE_INTERVAL_SECONDS = 10
SUBMISSION_TIMEOUT_SECONDS = 60  # from the reservation of a file to its event in the stream

log = structlog.get_logger()


class Intake:
    """Any number of intakes can share one stream."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._reader = stream.StreamReader(connections.redis)
        self._batch: list[stream.Entry] = []
        self._next_removal_time = self._next_release_time = 0.0

    def run(self) -> None:
        """Ingest events until a stop signal arrives."""
        stop_event = process_loop.install_stop_handlers()
        process_loop.run_loop("intake", self._connections, self.run_step, stop_event, watchdog=Watchdog())

    def run_step(self) -> None:
        """Ingest one batch. It leaves the stream only after its rows commit, and is retried after an outage."""
        self._batch = self._batch or self._reader.read_batch()
        if self._batch:
            self._ingest_entries(self._batch)
            self._reader.delete_entries(self._batch)
            self._batch = []
        if time.monotonic() >= self._next_removal_time:
            self._next_removal_time = time.monotonic() + REMOVAL_INTERVAL_SECONDS
            deletion.remove_deleted_files(self._connections)  # those that an interrupted deletion left
        if time.monotonic() >= self._next_release_time:
            self._next_release_time = time.monotonic() + RELEASE_INTERVAL_SECONDS
            cutoff_time = stream.get_ingestion_watermark(self._connections.redis) - SUBMISSION_TIMEOUT_SECONDS
            files.release_abandoned_articles(self._connections.database, cutoff_time)

    def _ingest_entries(self, entries: Sequence[stream.Entry]) -> None:
        """An event that raises an unexpected exception is recorded as failed, so that it cannot block the stream."""
        try:
            self._commit_events(self._prepare_entries(entries), entries)
        except OUTAGE_ERRORS:
            raise
        except Exception as error:
            if len(entries) > 1:
                for entry in entries:
                    self._ingest_entries([entry])
                return
            log.exception("unexpected exception", stage="intake")
            failure = FigureError("internal_error", f"The event could not be recorded: {type(error).__name__}.")
            self._commit_events([self._reject_entry(entries[0], failure)], entries)

    def _prepare_entries(self, entries: Sequence[stream.Entry]) -> list[PreparedEvent]:
        valid_events: dict[bytes, Event] = {}
        prepared_events: dict[bytes, PreparedEvent] = {}
        for entry_id, fields in entries:
            try:
                if stream.FIELD not in fields:
                    raise FigureError("bad_event", "The stream entry has no field named `event`.")
                valid_events[entry_id] = events.parse_event(fields[stream.FIELD])
            except FigureError as error:
                prepared_events[entry_id] = self._reject_entry((entry_id, fields), error)
        items = ingestion.prepare_events(self._connections, list(valid_events.values()), list(valid_events))
        prepared_events.update(zip(valid_events, items, strict=True))
        return [prepared_events[entry_id] for entry_id, _ in entries]

    def _commit_events(self, prepared_events: Sequence[PreparedEvent], entries: Sequence[stream.Entry]) -> None:
        with self._connections.database.write() as transaction:
            outcomes = ingestion.record_events(transaction, prepared_events, operator="stream")
        ingestion.finish_events(self._connections, outcomes, [entry_id for entry_id, _ in entries])

    def _reject_entry(self, entry: stream.Entry, error: FigureError) -> Submission:
        entry_id, fields = entry
        body = fields.get(stream.FIELD)
        if body is None:
            body = msgspec.json.encode([part.decode(errors="replace") for pair in fields.items() for part in pair])
        submission = ingestion.prepare_invalid_event(self._connections, body, error, entry_id)
        log.warning("event rejected", figure=submission.id, attempt=1, stage="intake", reason=error.reason)
        return submission
