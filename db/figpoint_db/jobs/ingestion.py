"""Submissions become rows of the job table: new figures, revisions or updates in place."""

import time
from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum, auto
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import bindparam, insert, select, update

from figpoint.results import Failure, Source
from figpoint_db import files
from figpoint_db.articles import visibility
from figpoint_db.articles.completion import schedule_completion_check
from figpoint_db.articles.identity import get_figure_name, normalize_figure_id
from figpoint_db.articles.versions import VersionRegistry, is_earlier_version
from figpoint_db.articles.visibility import ArticleFigure
from figpoint_db.changes import record_figure_states
from figpoint_db.database import BATCH_SIZE, LockName, Transaction
from figpoint_db.errors import DeliveryConflictError
from figpoint_db.jobs import fetch_queue, leases, transitions
from figpoint_db.jobs.submissions import Submission, is_article_reference
from figpoint_db.results import storage
from figpoint_db.rows import AnyRow
from figpoint_db.states import FigureStatus, JobQueue, build_queued_values
from figpoint_db.tables import deliveries, figures, results, superseded_files
from figpoint_db.tombstones import TombstoneKind, extend_tombstone, find_tombstones

__all__ = [
    "IngestionOutcome",
    "Submission",
    "ingest_children",
    "ingest_pages",
    "ingest_submissions",
    "record_deliveries",
    "record_delivery",
]


_LOCK_FIGURES = (
    select(figures).where(figures.c.id.in_(bindparam("ids", expanding=True))).order_by(figures.c.key).with_for_update()
)
_UPDATE_FIGURE = update(figures).where(figures.c.key == bindparam("figure_key"))


class IngestionOutcome(StrEnum):
    """The effect of a submission."""

    NEW = auto()
    REVISED = auto()
    UPDATED = auto()  # only the licence or attribution differed, and the figure is not analysed again
    UNCHANGED = auto()  # a repeat, a redelivery, or an earlier version of the article
    DELETED = auto()  # rejected, because the id or its article has a tombstone


def ingest_submissions(transaction: Transaction, submissions: Sequence[Submission]) -> list[IngestionOutcome]:
    """Record `submissions` in order, and return the outcome of each."""
    transaction.lock(LockName.INGESTION)
    return [outcome for batch in _split_batches(submissions) for outcome in _Batch(transaction, batch).ingest()]


def ingest_children(transaction: Transaction, parent: str, children: Sequence[Submission]) -> None:
    """Record `children` as the figures of the row `parent`, and hide its other children."""
    ingest_submissions(transaction, [replace(child, parent=parent) for child in children])
    is_listed = figures.c.id.in_([child.id for child in children])
    transaction.execute(update(figures).where(is_listed).values(parent=parent))
    visibility.set_hidden(transaction, visibility.match_later_pages(parent) & ~is_listed, True)
    is_parent_hidden = transaction.execute(select(figures.c.hidden).where(figures.c.id == parent)).scalar()
    visibility.set_hidden(transaction, is_listed, bool(is_parent_hidden))


def ingest_pages(transaction: Transaction, lease: leases.Lease, figure_id: str, pages: Sequence[Submission]) -> None:
    """Record the later `pages` of a running figure's file, and hide its other pages. Do nothing if `lease` is lost."""
    transaction.lock(LockName.INGESTION)
    if leases.is_lease_held(transaction, lease):
        ingest_children(transaction, figure_id, pages)


def record_delivery(transaction: Transaction, delivery_id: str, digest: str) -> bool:
    """Record a request's id, such as its `webhook-id`, and its body's `digest`. Return whether the id is new.

    Raises:
        DeliveryConflictError: The id was recorded with another digest.
    """
    transaction.lock(LockName.INGESTION)
    row = transaction.execute(select(deliveries.c.digest).where(deliveries.c.id == delivery_id)).first()
    if row is None:
        transaction.execute(insert(deliveries), {"id": delivery_id, "at": time.time(), "digest": digest})
    elif row.digest not in (None, digest):
        raise DeliveryConflictError("This delivery id was already used for a different body.")
    return row is None


def record_deliveries(transaction: Transaction, delivery_ids: Collection[str]) -> set[str]:
    """Record senders' ids for events, in the transaction that ingests the events, and return the new ids."""
    transaction.lock(LockName.INGESTION)
    existing_ids = transaction.execute(select(deliveries.c.id).where(deliveries.c.id.in_(delivery_ids))).scalars()
    if new_ids := set(delivery_ids).difference(existing_ids):
        transaction.execute(insert(deliveries), [{"id": delivery_id, "at": time.time()} for delivery_id in new_ids])
    return new_ids


def _split_batches(submissions: Sequence[Submission]) -> Iterator[list[Submission]]:
    """Yield consecutive batches in which no id occurs twice."""
    batch: dict[str, Submission] = {}
    for submission in submissions:
        if submission.id in batch or len(batch) == BATCH_SIZE:
            yield list(batch.values())
            batch = {}
        batch[submission.id] = submission
    if batch:
        yield list(batch.values())


class _Batch:
    """Submissions with distinct ids. They are classified first, and then written with one statement for each kind."""

    def __init__(self, transaction: Transaction, submissions: list[Submission]) -> None:
        self._transaction = transaction
        self._submissions = submissions
        connection, ids = transaction.connection, [submission.id for submission in submissions]
        article_keys = {key for submission in submissions if (key := submission.article_key)}
        pmcids = [submission.pmcid for submission in submissions]
        self._old_rows = {row.id: row for row in transaction.execute(_LOCK_FIGURES, {"ids": ids})}
        new_submissions = [submission for submission in submissions if submission.id not in self._old_rows]
        new_names = (name for submission in new_submissions for name in _list_tombstone_names(submission))
        self._deleted_ids = find_tombstones(connection, TombstoneKind.FIGURE, new_names)
        self._deleted_articles = find_tombstones(connection, TombstoneKind.ARTICLE, [*article_keys, *pmcids])
        self._deleted_files = find_tombstones(connection, TombstoneKind.FILE, (item.sha256 for item in submissions))
        self._registry = VersionRegistry(transaction, article_keys)
        self._accepted: list[Submission] = []  # new figures and revisions
        self._rejected_events: list[Submission] = []
        self._new_positions: list[dict[str, Any]] = []

    def ingest(self) -> list[IngestionOutcome]:
        transaction = self._transaction
        outcomes = [self._classify(submission) for submission in self._submissions]
        self._write_accepted()
        if self._new_positions:
            transaction.execute(_UPDATE_FIGURE, self._new_positions)
        files.release_reservations(
            transaction, [(item.id, item.sha256 or item.event_sha256) for item in self._submissions]
        )
        for outcome in outcomes:
            transaction.counters.add("events", outcome)
        if self._rejected_events:
            ingest_submissions(transaction, self._rejected_events)
        return outcomes

    def _classify(self, submission: Submission) -> IngestionOutcome:
        old_row = self._old_rows.get(submission.id)
        if old_row and submission.position and old_row.position and submission.position <= old_row.position:
            return IngestionOutcome.UNCHANGED  # a redelivery, or an entry that a later one overtook
        candidates = [
            *map(self._deleted_ids.get, [] if old_row else _list_tombstone_names(submission)),
            *map(self._deleted_articles.get, (submission.article_key, submission.pmcid)),
        ]
        tombstone = next(filter(None, candidates), None)
        if tombstone or submission.sha256 in self._deleted_files:
            files.queue_removals(self._transaction, [submission.sha256, submission.event_sha256])
            if tombstone and not old_row:
                extend_tombstone(self._transaction, tombstone, submission.id)
                return IngestionOutcome.DELETED
            submission = _build_deleted_content_submission(submission)
        if old_row is None:
            self._accepted.append(submission)
            return IngestionOutcome.NEW
        return self._classify_existing(submission, old_row)

    def _classify_existing(self, submission: Submission, old_row: AnyRow) -> IngestionOutcome:
        old_source = msgspec.convert(old_row.source, Source | None)
        is_repeat = submission.fingerprint == old_row.fingerprint
        if not is_repeat and submission.event_sha256 and not old_row.event_sha256:
            # An unreadable event must not replace a valid one.
            rejected_id = f"{submission.id}#event={submission.event_sha256[:12]}"
            self._rejected_events.append(replace(submission, id=rejected_id, parent=submission.id))
            return IngestionOutcome.NEW
        if self._is_outdated(submission, old_row, old_source):
            outcome = IngestionOutcome.UNCHANGED
        elif is_repeat or (
            not is_article_reference(submission.reference)  # its figures inherit the licence when it is fetched
            and submission.matches_except_attribution(old_row.fingerprint, old_row.license, old_source)
        ):
            if not is_repeat or submission.source != old_source:
                _update_attribution(self._transaction, submission, old_row)
            outcome = IngestionOutcome.UNCHANGED if is_repeat else IngestionOutcome.UPDATED
        else:
            self._accepted.append(submission)
            return IngestionOutcome.REVISED
        if submission.position:
            self._new_positions.append({"figure_key": old_row.key, "position": submission.position})
        return outcome

    def _is_outdated(self, submission: Submission, old_row: AnyRow, old_source: Source | None) -> bool:
        key = submission.article_key
        if key and get_figure_name(submission.id, submission.article):
            return self._registry.is_outdated(key, submission.source)
        return key == old_row.article_key and is_earlier_version(submission.source, old_source)

    def _write_accepted(self) -> None:
        transaction = self._transaction
        rows = [_build_row(submission, self._old_rows.get(submission.id)) for submission in self._accepted]
        revisions = [(row, self._old_rows[row["id"]]) for row in rows if row["revision"] > 1]
        if new_rows := [row for row in rows if row["revision"] == 1]:
            transaction.execute(insert(figures), new_rows)
        if revisions:
            transaction.execute(_UPDATE_FIGURE, [row | {"figure_key": old_row.key} for row, old_row in revisions])
        for row, old_row in revisions:
            _finish_revision(transaction, row, old_row)
        for row in rows:
            transaction.counters.count_transition(None, row["status"])
        new_figures = [ArticleFigure(*(row[name] for name in ArticleFigure._fields)) for row in rows]
        visibility.resolve_new_figures(transaction, new_figures, self._registry)
        for submission in self._accepted:
            if submission.error:
                transitions.record_rejection(transaction, submission.id, submission.error)


def _build_row(submission: Submission, old_row: AnyRow | None) -> dict[str, Any]:
    now, reference = time.time(), submission.reference
    row = asdict(submission) | build_queued_values(JobQueue.FETCH if reference else JobQueue.LIVE, now)
    row |= {
        "revision": old_row.revision + 1 if old_row else 1,
        "hidden": old_row.hidden if old_row else False,
        "position": submission.position or (old_row.position if old_row else None),
        "parent": submission.parent or _get_first_page_id(submission),
        "fingerprint": submission.fingerprint,
        "host": fetch_queue.get_serving_host(reference) if reference else None,
        "article_key": submission.article_key,
        "pmcid": submission.pmcid,
    }
    if error := row.pop("error"):
        row |= asdict(error) | {"status": FigureStatus.FAILED, "attempts": 1, "finished_at": now}
        if old_row and not submission.article_key:  # the article's deletion or retraction must reach the stale result
            row |= {"article_key": old_row.article_key, "pmcid": old_row.pmcid}
    return row


def _get_first_page_id(submission: Submission) -> str | None:
    """Return the id of the file's first page if `submission` is a later page, sent as an event of its own."""
    suffix = f"#page={submission.page}"
    return submission.id.removesuffix(suffix) if submission.page and submission.id.endswith(suffix) else None


def _list_tombstone_names(submission: Submission) -> list[str]:
    """Return the ids whose tombstones reject `submission`: its own and its first page's, in any spelling of a DOI."""
    ids = filter(None, (submission.id, _get_first_page_id(submission)))
    return [name for figure_id in ids for name in (figure_id, normalize_figure_id(figure_id))]


def _build_deleted_content_submission(submission: Submission) -> Submission:
    """Return the failure that replaces a submission of deleted content under an id that is not deleted."""
    error = Failure(stage="intake", reason=transitions.DELETED_REASON, message=transitions.DELETED_MESSAGE)
    return Submission(id=submission.id, error=error, parent=submission.parent, position=submission.position)


def _finish_revision(transaction: Transaction, row: dict[str, Any], old_row: AnyRow) -> None:
    transaction.counters.count_transition(old_row.status, None)
    old_sha256s = {old_row.sha256, old_row.event_sha256} - {None, row["sha256"]}
    transaction.insert_missing(
        superseded_files, [{"figure_key": old_row.key, "sha256": sha256} for sha256 in old_sha256s]
    )
    has_moved = row["article_key"] != old_row.article_key
    if has_moved:
        schedule_completion_check(transaction, [old_row.article_key], has_ended=False)
    if old_row.hidden and ((has_moved and row["article_key"]) or _is_current_page(transaction, row)):
        visibility.set_figures_hidden(transaction, [old_row.id], False)  # its new article may hide it again


def _is_current_page(transaction: Transaction, row: dict[str, Any]) -> bool:
    """Return whether `row` is a later page of a visible figure's current file."""
    query = select(*figures.c["sha256", "hidden"]).where(figures.c.id == row["parent"])
    parent = transaction.execute(query).first() if row["parent"] and row["sha256"] else None
    return parent is not None and parent.sha256 == row["sha256"] and not parent.hidden


def _update_attribution(transaction: Transaction, submission: Submission, old_row: AnyRow) -> None:
    """Write the licence and source of `submission` to the figure, to its result and to its file's later pages."""
    fields: dict[str, Any] = {"license": submission.license, "source": submission.source}
    transaction.execute(_UPDATE_FIGURE, fields | {"figure_key": old_row.key, "fingerprint": submission.fingerprint})
    if old_row.status == FigureStatus.RUNNING:  # its worker has the old values
        leases.release_leases(transaction, [leases.Lease(old_row.key, old_row.token)])
    result_sha256 = transaction.execute(select(results.c.sha256).where(results.c.figure_key == old_row.key)).first()
    if result_sha256 and result_sha256[0] in (None, old_row.sha256):  # a result of an earlier image keeps its licence
        storage.rewrite_results(transaction, [old_row.key], **fields)
    record_figure_states(transaction, [old_row.key])
    if submission.page is None and old_row.sha256:
        query = select(figures).where(visibility.match_later_pages(old_row.id), figures.c.sha256 == old_row.sha256)
        for page in transaction.execute(query.with_for_update()).all():
            page_fields = {name: getattr(page, name) for name in ("id", "sha256", "page", "caption", "article")}
            _update_attribution(transaction, Submission(**page_fields | fields), page)
