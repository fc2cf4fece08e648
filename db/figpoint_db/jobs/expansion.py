"""Whole articles: their expansion into figures, and their withdrawal.

Once an article's figures are recorded, its own row is `expanded`: it has no result, and is not counted as a figure.
Its `reason`, if it has one, says why its figures are hidden or were not recorded.
"""

import time
from collections.abc import Collection, Sequence
from enum import StrEnum, auto
from typing import Any

from msgspec.structs import replace
from sqlalchemy import delete, exists, select, update

from figpoint.results import Source
from figpoint_db import files
from figpoint_db.articles import visibility
from figpoint_db.articles.completion import schedule_completion_check
from figpoint_db.articles.identity import compute_article_key, match_articles, normalize_article_name
from figpoint_db.articles.versions import VersionRegistry
from figpoint_db.changes import ChangeType, record_changes
from figpoint_db.database import LockName, Transaction
from figpoint_db.jobs import fetch_queue, ingestion
from figpoint_db.jobs.ingestion import IngestionOutcome
from figpoint_db.jobs.leases import LOCK_LEASED_JOB, UPDATE_LEASED_JOB, Lease
from figpoint_db.jobs.submissions import Submission
from figpoint_db.results import storage
from figpoint_db.rows import group_rows
from figpoint_db.states import AttemptOutcome, FigureStatus, JobQueue, build_queued_values, match_status
from figpoint_db.tables import attempts, figures, retractions


class Withdrawal(StrEnum):
    """Why an article's figures are hidden, or were not recorded."""

    RETRACTED = auto()
    REMOVED = auto()
    SUPERSEDED = auto()
    DELETED = auto()


_MESSAGES = {
    Withdrawal.RETRACTED: "The article is retracted, so its figures are hidden.",
    Withdrawal.REMOVED: "PMC no longer offers the article under the requested licences, so its figures are hidden.",
    Withdrawal.SUPERSEDED: "A later version of the article, or its JATS, is recorded, so these figures were skipped.",
    Withdrawal.DELETED: "The article was deleted, so its figures were skipped. Lift its tombstone to ingest it again.",
}


def declare_article(transaction: Transaction, article: str, source: Source | None, figure_ids: Collection[str]) -> bool:
    """Make `figure_ids` the figures of a version of `article`, and hide those that only its other versions have.

    The figures themselves may be ingested before or after this call.

    Returns:
        False, with nothing changed, if a higher version is recorded, or `source` is a PDF and the JATS is recorded.
    """
    transaction.lock(LockName.INGESTION)
    key = compute_article_key(article, source) or article
    registry = VersionRegistry(transaction, [key])
    if registry.is_outdated(key, source):
        return False
    if source:
        registry.set_current(key, source, has_figures=bool(figure_ids))
    visibility.apply_figure_list(transaction, key, figure_ids, registry)
    return True


def expand_article(
    transaction: Transaction, lease: Lease, children: Sequence[Submission], *, withdrawal: Withdrawal | None = None
) -> bool:
    """End an article's fetch: record its figures, and hide those that only its earlier versions have.

    Returns:
        False, with nothing recorded, if `lease` is lost.
    """
    transaction.lock(LockName.INGESTION)
    row = transaction.execute(LOCK_LEASED_JOB, lease.parameters).first()
    if row is None:
        if not transaction.execute(select(exists().where(figures.c.key == lease.key))).scalar():
            _discard_children(transaction, children)  # the article was deleted during the download
        return False
    first_child = next((child for child in children if child.article), None)
    article_key = first_child.article_key if first_child else row.article_key
    values = {
        "status": FigureStatus.EXPANDED,
        "token": None,
        "stage": None,
        "hidden": False,
        "finished_at": time.time(),
        "reference": fetch_queue.redact_reference(row.reference),
        "article": first_child.article if first_child else row.article,
        "article_key": article_key,
    }
    transaction.execute(UPDATE_LEASED_JOB, lease.parameters | values)
    transaction.counters.count_transition(FigureStatus.RUNNING, FigureStatus.EXPANDED)
    _retire_as_figure(transaction, row.key, row.id)
    if withdrawal == Withdrawal.RETRACTED:
        visibility.record_retraction(transaction, row.id, [article_key] if article_key else [])
    else:
        transaction.execute(delete(retractions).where(retractions.c.article_id == row.id))

    # PMC's current version may have a lower number than a manuscript that it replaces.
    has_children = transaction.execute(select(exists().where(figures.c.parent == row.id))).scalar()
    skip_reason = _ingest_figures(
        transaction, row.id, children, is_authoritative=bool(has_children and row.host == fetch_queue.PMC)
    )
    transaction.execute(update(figures).where(figures.c.key == row.key).values(_describe(skip_reason or withdrawal)))
    if skip_reason is not Withdrawal.DELETED:
        keys = {child.article_key for child in children} - {None} or {
            article_key or row.pmcid or normalize_article_name(row.id)
        }
        schedule_completion_check(transaction, keys, has_ended=True)
    schedule_completion_check(transaction, [row.article_key], has_ended=False)
    return True


def withdraw_article(
    transaction: Transaction, article_id: str, withdrawal: Withdrawal, names: Collection[str] = ()
) -> None:
    """Hide the figures of the article row `article_id`, and those of the DOIs and PMCIDs `names`.

    A retraction also hides figures of `names` that are ingested later.
    """
    transaction.lock(LockName.INGESTION)
    keys = {normalize_article_name(name) for name in names}
    visibility.set_hidden(transaction, figures.c.parent == article_id, True)
    if withdrawal == Withdrawal.RETRACTED:
        visibility.record_retraction(transaction, article_id, keys)
    else:
        visibility.set_hidden(transaction, match_articles(keys), True)
    statement = update(figures).where(figures.c.id == article_id, match_status(FigureStatus.EXPANDED))
    transaction.execute(statement.values(_describe(withdrawal)))


def request_article(transaction: Transaction, pmcid: str) -> None:
    """Queue a PMC article for fetching, also if it is recorded already, unless it has a tombstone."""
    outcomes = ingestion.ingest_submissions(transaction, [Submission(id=pmcid, reference={"pmcid": pmcid})])
    if outcomes == [IngestionOutcome.UNCHANGED]:
        refresh_articles(transaction, [pmcid])


def refresh_articles(transaction: Transaction, ids: Collection[str]) -> None:
    """Queue the PMC articles `ids` to be fetched again. Figures that are unchanged are not analysed again."""
    transaction.lock(LockName.INGESTION)
    for status in (FigureStatus.RUNNING, FigureStatus.FAILED, FigureStatus.EXPANDED):
        statement = update(figures).where(
            figures.c.id.in_(ids), match_status(status), figures.c.host == fetch_queue.PMC
        )
        count = transaction.execute(statement.values(build_queued_values(JobQueue.FETCH, time.time()))).rowcount
        transaction.counters.count_transition(status, FigureStatus.QUEUED, count)


def _ingest_figures(
    transaction: Transaction, parent: str, children: Sequence[Submission], *, is_authoritative: bool
) -> Withdrawal | None:
    """Record the figures of each article in `children`, and return the reason if any article's were skipped."""
    children_by_key = group_rows(children, lambda child: child.article_key)  # an archive may hold several articles
    registry = VersionRegistry(transaction, list(filter(None, children_by_key)))
    outdated_keys = set()
    for key, (first_child, *_) in children_by_key.items():
        if key and first_child.source and is_authoritative:
            registry.set_current(key, first_child.source)
        elif key and registry.is_outdated(key, first_child.source):
            outdated_keys.add(key)
    current_children = [replace(child, parent=parent) for child in children if child.article_key not in outdated_keys]
    _discard_children(transaction, [child for child in children if child.article_key in outdated_keys])

    outcomes = ingestion.ingest_submissions(transaction, current_children)
    is_listed = figures.c.id.in_([child.id for child in current_children])
    transaction.execute(update(figures).where(is_listed).values(parent=parent))
    is_dropped = (figures.c.parent == parent) & ~is_listed & figures.c.event_sha256.is_(None)
    for key in outdated_keys:
        is_dropped &= figures.c.article_key.is_distinct_from(key)
    visibility.set_hidden(transaction, is_dropped, True)
    for key, group in group_rows(current_children, lambda child: child.article_key).items():
        ids = [child.id for child in group]
        if key:
            declare_article(transaction, group[0].article or key, group[0].source, ids)
        else:
            visibility.set_figures_hidden(transaction, ids, False)
    if set(outcomes) == {IngestionOutcome.DELETED}:
        return Withdrawal.DELETED
    return Withdrawal.SUPERSEDED if outdated_keys else None


def _discard_children(transaction: Transaction, children: Sequence[Submission]) -> None:
    files.release_reservations(transaction, [(child.id, child.sha256) for child in children])
    files.queue_removals(transaction, (child.sha256 for child in children))


def _retire_as_figure(transaction: Transaction, key: int, figure_id: str) -> None:
    """Remove an article's row from the export, if an earlier revision was an image or an earlier fetch failed."""
    has_ended = exists().where(
        attempts.c.figure_key == key,
        attempts.c.outcome.in_([AttemptOutcome.DONE, AttemptOutcome.FAILED]).self_group().is_(True),
    )
    if transaction.execute(select(has_ended)).scalar():
        storage.delete_results(transaction, [key])
        record_changes(transaction, ChangeType.FIGURE_HIDDEN, [figure_id])


def _describe(withdrawal: Withdrawal | None) -> dict[str, Any]:
    return {"reason": withdrawal, "message": withdrawal and _MESSAGES[withdrawal]}
