"""`figpoint follow pmc`: find new articles by ESearch, and poll the bucket for their versions and retractions."""

import hashlib
import threading
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

import msgspec
import structlog
from msgspec import Struct

from figpoint.errors import FigureError
from figpoint.licenses import normalize_license, parse_creative_commons
from figpoint_db.articles import feeds
from figpoint_db.jobs import expansion
from figpoint_workers.downloads.download import Downloader
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.pmc import esearch
from figpoint_workers.pmc.bucket import Bucket, Release
from figpoint_workers.runtime import process_loop
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.logs import redact_secrets

SEARCH_OVERLAP = timedelta(days=7)  # searched again each time, since an article can be indexed after its release day
SEARCH_WINDOW = timedelta(days=30)  # the most by which the cursor moves at a time
ABSENT_POLL_SECONDS = 3600  # for an article that ESearch lists but the bucket does not hold yet
ERROR_DELAY_SECONDS = 60
MAX_CONSECUTIVE_ERRORS = 5  # after which a single pass treats the bucket as unavailable

log = structlog.get_logger()


class PollOutcome(StrEnum):
    """The result of polling one article, in the words of the command's summary."""

    QUEUED = "queued"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    WITHDRAWN = "withdrawn"
    OTHER_LICENSE = "other licence"
    ABSENT = "not in the bucket"
    NO_MEDIA = "without images"
    ERROR = "errors"


@dataclass(frozen=True, kw_only=True)
class Feed:
    """A query to follow. Empty `licenses` accept any Creative Commons one; without `since`, it resumes its cursor."""

    query: str
    licenses: tuple[str, ...] = ()
    since: date | None = None
    poll_seconds: float
    recheck_seconds: float

    @property
    def name(self) -> str:
        """The key of the feed's cursor."""
        key = (" ".join(self.query.split()), sorted(set(map(normalize_license, self.licenses))))
        return f"pmc-{hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:16]}"

    def accepts_license(self, release: Release) -> bool:
        """Test the licence code, since `is_pmc_openaccess` can be true of an article that may only be mined."""
        accepted_licenses, code = set(map(normalize_license, self.licenses)), release.license_code or ""
        if not accepted_licenses:
            return parse_creative_commons(code) is not None
        return "ANY" in accepted_licenses or normalize_license(code) in accepted_licenses


class Cursor(Struct, frozen=True):
    """Every day from `first` to `last` has been searched. The field names are stored."""

    first: date
    last: date


class Follower:
    """Follows one feed.

    Attributes:
        new_article_count: The articles that its searches found for the first time.
        outcome_counts: The outcomes of its polls.
    """

    def __init__(self, connections: Connections, feed: Feed) -> None:
        settings = connections.settings
        api_key = settings.ncbi_api_key.get_secret_value() if settings.ncbi_api_key else None
        search_downloader = Downloader.from_connections(connections, esearch.RATE_WITH_KEY if api_key else esearch.RATE)
        self.new_article_count = 0
        self.outcome_counts: Counter[PollOutcome] = Counter()
        self._connections = connections
        self._feed = feed
        self._search = esearch.ESearch(search_downloader, settings.pmc_search_url, api_key, settings.ncbi_email)
        self._bucket = Bucket(Downloader.from_connections(connections), settings.pmc_bucket_url)
        self._next_search_time = 0.0
        self._last_searched_day: date | None = None  # while a search of several windows is in progress
        self._due_digests: dict[str, str | None] = {}  # by PMCID

    def run(self) -> None:
        """Follow until a stop signal arrives. Errors are logged and retried."""
        stop_event = process_loop.install_stop_handlers()
        process_loop.run_loop("follower", self._connections, lambda: self._run_step(stop_event), stop_event)

    def run_once(self) -> None:
        """Search up to today, then poll each article that is due. A failed search raises."""
        while not self._search_next_window():
            pass
        start_time, error_count = time.time(), 0
        while (outcome := self._poll_next_article(start_time)) and error_count < MAX_CONSECUTIVE_ERRORS:
            error_count = error_count + 1 if outcome is PollOutcome.ERROR else 0

    def _run_step(self, stop_event: threading.Event) -> None:
        if time.monotonic() >= self._next_search_time:
            try:
                if self._search_next_window():
                    self._next_search_time = time.monotonic() + self._feed.poll_seconds
            except (FetchError, FigureError) as error:
                if error.reason == "bad_query" and not self._next_search_time:
                    raise
                log.warning("search failed", reason=error.reason, message=redact_secrets(error.message))
                self._next_search_time = time.monotonic() + _compute_retry_delay(error, self._feed.poll_seconds)
        elif self._poll_next_article(time.time()) in (None, PollOutcome.ERROR):
            stop_event.wait(1)

    def _search_next_window(self) -> bool:
        """Search the next days, store their ids and the cursor in one transaction, and return whether it is today."""
        feed, today = self._feed, datetime.now(UTC).date()
        with self._connections.database.read() as connection:
            cursor = msgspec.convert(feeds.get_cursor(connection, feed.name), Cursor | None)
        if cursor is None or (feed.since and feed.since < cursor.first):
            cursor = Cursor(feed.since or today, feed.since or today)
        first_day = max(cursor.last - SEARCH_OVERLAP, feed.since or cursor.first)
        if self._last_searched_day:
            first_day = self._last_searched_day + timedelta(days=1)
        last_day = min(first_day + SEARCH_WINDOW, today)
        pmcids = self._search.find_pmcids(feed.query, first_day, last_day) if first_day <= last_day else []
        has_gap = first_day > cursor.last + timedelta(days=1)  # a later `since` skipped some days
        cursor = Cursor(first_day if has_gap else cursor.first, max(last_day, cursor.last))
        with self._connections.database.write() as transaction:
            new_count = feeds.advance_cursor(transaction, feed.name, cursor, pmcids)
        log.info("searched", first=str(first_day), last=str(last_day), articles=len(pmcids), new=new_count)
        self.new_article_count += new_count
        self._due_digests = {}  # new articles are polled first
        self._last_searched_day = last_day if last_day < today else None
        return last_day >= today

    def _poll_next_article(self, due_time: float) -> PollOutcome | None:
        """Poll one article that was due by the Unix time `due_time`. Return None if there is none."""
        if not self._due_digests:
            with self._connections.database.read() as connection:
                self._due_digests = feeds.list_due_articles(connection, self._feed.name, due_time)
        if not self._due_digests:
            return None
        pmcid = next(iter(self._due_digests))
        outcome = self._poll_article(pmcid, self._due_digests.pop(pmcid))
        self.outcome_counts[outcome] += 1
        return outcome

    def _poll_article(self, pmcid: str, previous_digest: str | None) -> PollOutcome:
        feed, database = self._feed, self._connections.database
        try:
            release = self._bucket.fetch_current_release(pmcid)
        except (FetchError, FigureError) as error:
            log.warning("poll failed", article=pmcid, reason=error.reason, message=redact_secrets(error.message))
            with database.write() as transaction:
                delay = _compute_retry_delay(error, feed.recheck_seconds)
                feeds.record_poll(transaction, feed.name, pmcid, previous_digest, delay)
            return PollOutcome.ERROR
        digest, delay = None, feed.recheck_seconds
        if release is None:
            outcome = PollOutcome.ABSENT
            delay = delay if previous_digest else min(ABSENT_POLL_SECONDS, delay)
        elif not feed.accepts_license(release):
            outcome = PollOutcome.OTHER_LICENSE
        elif release.lacks_media and not previous_digest:
            outcome = PollOutcome.NO_MEDIA  # each of its figures would fail
        else:
            outcome, digest = PollOutcome.UNCHANGED, release.digest
        with database.write() as transaction:
            if release and release.is_retracted:
                expansion.withdraw_article(transaction, pmcid, expansion.Withdrawal.RETRACTED, release.identifiers)
            if digest and digest != previous_digest:
                expansion.request_article(transaction, pmcid)
                outcome = PollOutcome.CHANGED if previous_digest else PollOutcome.QUEUED
            elif previous_digest and not digest:
                expansion.withdraw_article(transaction, pmcid, expansion.Withdrawal.REMOVED)
                outcome = PollOutcome.WITHDRAWN
            feeds.record_poll(transaction, feed.name, pmcid, digest, delay)
        if outcome is not PollOutcome.UNCHANGED:
            log.info(outcome.value, article=pmcid, license=release and release.license_code)
        return outcome


def _compute_retry_delay(error: Exception, interval_seconds: float) -> float:
    return max(min(ERROR_DELAY_SECONDS, interval_seconds), error.retry_after if isinstance(error, FetchError) else 0)
