"""The fetcher downloads what events name by URL or PMCID. Hosts are served round-robin, with a thread a download."""

import codecs
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog
from msgspec.structs import replace

from figpoint.errors import FigureError
from figpoint_db.database import Transaction
from figpoint_db.errors import OutageError
from figpoint_db.jobs import expansion, fetch_queue, leases, transitions
from figpoint_db.jobs.leases import Claim, Lease
from figpoint_db.states import JobQueue
from figpoint_workers.downloads.articles import unpack_articles
from figpoint_workers.downloads.download import Downloader, DownloadLimits
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.pmc.bucket import Bucket
from figpoint_workers.protocol.urls import redact_url
from figpoint_workers.runtime import failures, ingestion, process_loop
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.lease_renewal import LeaseRenewer
from figpoint_workers.runtime.watchdog import Watchdog

STAGE = "fetch"
MAX_DOWNLOADS = 64
MAX_DOWNLOADS_PER_HOST = 8
POLL_INTERVAL_SECONDS = 0.25
ARTICLE_LIMIT_FACTOR = 5  # an article's time and size limits, as a multiple of an image's
MAX_SPOOLED_BYTES = 2**20  # a larger download goes to a temporary file
MAX_FILES_IN_MEMORY = 2  # images being stored, and likewise articles being unpacked

type Completion = Callable[[Transaction, Lease], bool]

log = structlog.get_logger()


class Fetcher:
    """Any number of fetchers can share one job table."""

    def __init__(self, connections: Connections) -> None:
        _ = connections.database, connections.store  # opened before threads can race to open them
        downloader = Downloader.from_connections(connections)
        self._connections = connections
        self._rate_limiter = downloader.rate_limiter
        self._job_runner = FetchJobRunner(connections, downloader)
        self._lease_renewer = LeaseRenewer("fetcher", connections)
        self._hosts_by_lease: dict[Lease, str] = {}  # of the in-flight jobs
        self._completion_event = threading.Event()
        self._last_host = ""

    def run(self) -> None:
        """Fetch until a stop signal arrives, then release the in-flight jobs."""
        self._lease_renewer.start()
        stop_event = process_loop.install_stop_handlers()
        process_loop.run_loop("fetcher", self._connections, self.run_step, stop_event, watchdog=Watchdog())
        self._lease_renewer.stop()
        with suppress(OutageError), self._connections.database.write() as transaction:
            leases.release_leases(transaction, list(self._hosts_by_lease))

    def run_step(self) -> None:
        """Continue the round of the hosts, starting jobs in free slots. Then wait for a job to end, or briefly."""
        self._completion_event.clear()
        with self._connections.database.read() as connection:
            is_due = bool(leases.list_due_queues(connection, [JobQueue.FETCH]))
        while is_due and len(self._hosts_by_lease) < MAX_DOWNLOADS:
            with self._connections.database.read() as connection:
                self._last_host = fetch_queue.get_next_host(connection, self._last_host, time.time()) or ""
            if not self._last_host:
                break
            self._start_host_jobs(self._last_host)
        self._completion_event.wait(POLL_INTERVAL_SECONDS)

    def _start_host_jobs(self, host: str) -> None:
        settings, job_counts = self._connections.settings, Counter(list(self._hosts_by_lease.values()))
        free_slot_count = min(MAX_DOWNLOADS_PER_HOST - job_counts[host], MAX_DOWNLOADS - job_counts.total())
        requested_host = fetch_queue.parse_host(settings.pmc_bucket_url) if host == fetch_queue.PMC else host
        if free_slot_count <= 0 or self._rate_limiter.get_pause_seconds(requested_host):
            return
        with self._connections.database.write() as transaction:
            claims = leases.claim_host_jobs(transaction, host, free_slot_count, settings.lease_seconds)
        for claim in claims:
            self._hosts_by_lease[claim.lease] = host
            threading.Thread(target=self._run_leased_job, args=[claim], daemon=True).start()

    def _run_leased_job(self, claim: Claim) -> None:
        try:
            with self._lease_renewer.hold_lease(claim.lease):
                self._job_runner.run_job(claim)
        except OutageError as error:
            log.warning("failure not recorded; the lease will expire", **claim.get_log_fields(STAGE), error=str(error))
        finally:
            del self._hosts_by_lease[claim.lease]
            self._completion_event.set()


class FetchJobRunner:
    """Runs jobs of the fetch queue. Thread-safe."""

    def __init__(self, connections: Connections, downloader: Downloader) -> None:
        self._connections = connections
        self._downloader = downloader
        self._bucket = Bucket(downloader, connections.settings.pmc_bucket_url)
        self._image_slots = threading.Semaphore(MAX_FILES_IN_MEMORY)
        self._article_slots = threading.Semaphore(MAX_FILES_IN_MEMORY)

    def run_job(self, claim: Claim) -> None:
        """Fetch what `claim` refers to, and record the outcome. Raises `OutageError` if that is impossible."""
        connections, reference, start_time = self._connections, claim.reference or {}, time.perf_counter()
        try:
            if "image_url" in reference:
                complete = self._fetch_image(claim, reference["image_url"], reference.get("md5"))
            elif "article_url" in reference:
                complete = self._fetch_article(claim, reference["article_url"])
            else:
                complete = self._fetch_pmc_article(claim, reference["pmcid"])
            with connections.database.write() as transaction:
                if complete(transaction, claim.lease):
                    transaction.counters.observe("stage", STAGE, seconds=time.perf_counter() - start_time)
        except Exception as error:
            failure, failure_class = failures.report_failure(error, claim, STAGE)
            with connections.database.write() as transaction:
                transitions.fail_job(
                    transaction,
                    claim.lease,
                    failure,
                    failure_class,
                    policy=connections.retry_policy,
                    worker=connections.name,
                    retry_after=error.retry_after if isinstance(error, FetchError) else 0.0,
                )
        else:
            log.info("fetched", **claim.get_log_fields(STAGE))
            connections.wake_dispatcher()

    def _fetch_image(self, claim: Claim, url: str, md5: str | None) -> Completion:
        with tempfile.SpooledTemporaryFile(MAX_SPOOLED_BYTES) as file:
            self._downloader.download_to_file(url, file, md5=md5)
            file.seek(0)
            if file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"", b"<", b"{"):
                # After a failure here, unlike one in `split`, a replay downloads the file again.
                raise FigureError("not_an_image", f"{redact_url(url)} gave a web page or other text, not an image.")
            file.seek(0)
            with self._image_slots:
                (sha256,) = ingestion.store_files(self._connections, [(claim.id, file.read())])
        return partial(transitions.complete_fetch, sha256=sha256)

    def _fetch_article(self, claim: Claim, url: str) -> Completion:
        image_limits = self._downloader.default_limits
        article_limits = DownloadLimits(
            image_limits.timeout_seconds * ARTICLE_LIMIT_FACTOR, image_limits.max_bytes * ARTICLE_LIMIT_FACTOR
        )
        with tempfile.NamedTemporaryFile(prefix="figpoint-") as file:
            self._downloader.download_to_file(url, file, download_limits=article_limits)
            file.flush()
            with self._article_slots:
                articles = unpack_articles(self._connections, Path(file.name), claim.license)

        def complete(transaction: Transaction, lease: Lease) -> bool:
            children = [submission for article in articles for submission in article.submissions]
            if is_held := expansion.expand_article(transaction, lease, children):
                for article in articles:
                    if article.name and not article.submissions:  # this version drops all its figures
                        expansion.declare_article(transaction, article.name, article.source, [])
            return is_held

        return complete

    def _fetch_pmc_article(self, claim: Claim, pmcid: str) -> Completion:
        release = self._bucket.fetch_current_release(pmcid)
        if release is None:
            with self._connections.database.write() as transaction:
                expansion.withdraw_article(transaction, claim.id, expansion.Withdrawal.REMOVED)
            raise FigureError("not_in_pmc", f"{pmcid} is not among the articles that PMC offers for download.")
        withdrawal = expansion.Withdrawal.RETRACTED if release.is_retracted else None
        if withdrawal:  # at once, even if the download then fails
            with self._connections.database.write() as transaction:
                expansion.withdraw_article(transaction, claim.id, withdrawal, release.identifiers)
        children = [
            replace(child, license=child.license or claim.license) for child in self._bucket.list_figures(release)
        ]
        return partial(expansion.expand_article, children=children, withdrawal=withdrawal)
