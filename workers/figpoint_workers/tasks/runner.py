"""Execution of one stage of one figure under its lease."""

import time
from collections.abc import Callable

import structlog
from msgspec.structs import replace

from figpoint.draft import Draft
from figpoint.figure import build_page_id
from figpoint.finish import build_result
from figpoint.imaging import decoding
from figpoint.imaging.decoding import DecodedImage
from figpoint.pipeline import STAGES
from figpoint.results import Result, Stage
from figpoint_db.database import Transaction
from figpoint_db.errors import OutageError
from figpoint_db.jobs import ingestion, leases, transitions
from figpoint_db.jobs.ingestion import Submission
from figpoint_db.jobs.leases import Claim, Lease
from figpoint_workers.runtime import failures, process_loop
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.lease_renewal import LeaseRenewer
from figpoint_workers.runtime.store import ObjectStore
from figpoint_workers.settings import Settings
from figpoint_workers.tasks import broker
from figpoint_workers.tasks.job import Job

IMAGE_CACHE_SIZE = 3  # a figure's next stage usually comes to the same process, and soon

log = structlog.get_logger()


class StageRunner:
    """Runs the pipeline's stages on stored figures, and records each result or failure in the database."""

    def __init__(self, settings: Settings) -> None:
        self.connections = Connections(settings, durable=False)
        self.lease_renewer = LeaseRenewer("worker", self.connections)
        self._store = ObjectStore(self.connections.store_url, create=False)
        self._image_cache: dict[Lease, DecodedImage] = {}
        # At most one, by SHA-256. Without it, each page of a TIFF would read and hash the whole file.
        self._page_decoders: dict[str, decoding.ImageDecoder] = {}

    def run_stage(self, stage: Stage, encoded_job: str) -> str:
        """Run `stage`, and return the encoded job for the next one, or "" after a failure or a lost lease."""
        if not encoded_job:
            return ""
        job, start_time = Job.decode(encoded_job), time.perf_counter()

        def add_duration(job: Job) -> Job:
            return replace(job, seconds=job.seconds | {stage: time.perf_counter() - start_time})

        with self.lease_renewer.hold_lease(job.claim.lease):
            try:
                if self._mark_stage(job.claim, stage):
                    if stage is Stage.PERSIST:
                        self._persist_result(add_duration(job))
                        return ""
                    next_job = add_duration(self._advance_draft(stage, job)).encode()
                    if self._mark_stage(job.claim, None):
                        return next_job
            except Exception as error:
                self._record_failure(add_duration(job), stage, error)
        return ""

    def _advance_draft(self, stage: Stage, job: Job) -> Job:
        claim = job.claim
        if stage in (Stage.CLASSIFY, Stage.GROW) and not (
            job.draft.candidates or job.draft.arrows or job.draft.markers
        ):
            return job  # these stages have no input, and another process would decode the image for nothing
        image = self._image_cache.get(claim.lease) or self._load_image(claim, stage)
        if stage is Stage.SPLIT:
            mentions = claim.source.mentions if claim.source else ()
            draft = Draft(method=self.connections.settings.method, caption=claim.caption, mentions=mentions)
            claim = replace(claim, caption=None)  # the draft carries it from here
            job = Job(claim=claim, draft=draft, width=image.width, height=image.height, scale=image.scale)
        return replace(job, draft=STAGES[stage](image.pixels, job.draft))

    def _load_image(self, claim: Claim, stage: Stage) -> DecodedImage:
        assert claim.sha256, "only figures whose bytes are in the store are dispatched"
        decoder = self._page_decoders.get(claim.sha256) if claim.page else None
        self._page_decoders = {}
        if decoder is None:
            data = self._store.get(claim.sha256)
            if stage is Stage.SPLIT and claim.page is None:
                self._ingest_later_pages(claim, decoding.count_pages(data))
            decoder = decoding.ImageDecoder(data)
        if len(self._image_cache) >= IMAGE_CACHE_SIZE:
            del self._image_cache[next(iter(self._image_cache))]
        image = self._image_cache[claim.lease] = decoder.decode_page(claim.page or 1)
        if claim.page and claim.page > 1:
            self._page_decoders = {claim.sha256: decoder}
        return image

    def _ingest_later_pages(self, claim: Claim, page_count: int) -> None:
        """Make each page after the first a figure. A revision may also have fewer pages than its predecessor."""
        if page_count <= 1 and claim.revision == 1:
            return
        fields = {name: getattr(claim, name) for name in ("sha256", "caption", "article", "license", "source")}
        pages = [Submission(id=build_page_id(claim.id, page), page=page, **fields) for page in range(2, page_count + 1)]
        with self.connections.database.write() as transaction:
            ingestion.ingest_pages(transaction, claim.lease, claim.id, pages)
        if pages:
            self.connections.wake_dispatcher()

    def _mark_stage(self, claim: Claim, stage: Stage | None) -> bool:
        """Return whether the lease holds. A first run skips the check, and so writes to the database only once."""
        worker, lease_seconds = self.connections.name, self.connections.settings.lease_seconds
        return not claim.watched or self._commit(
            lambda transaction: leases.mark_stage(transaction, claim.lease, stage, worker, lease_seconds)
        )

    def _persist_result(self, job: Job) -> None:
        claim, worker = job.claim, self.connections.name
        self._image_cache.pop(claim.lease, None)
        fields = {name: getattr(claim, name) for name in ("id", "article", "license", "source", "sha256")}
        result = build_result(job.draft, Result(width=job.width, height=job.height, **fields), job.scale)
        log_fields = claim.get_log_fields(Stage.PERSIST)
        if self._commit(
            lambda transaction: transitions.complete_job(transaction, claim.lease, result, worker, job.seconds)
        ):
            log.info("done", **log_fields, panels=len(result.panels), arrows=len(result.arrows))
        else:
            log.info("result dropped: the lease was lost", **log_fields)

    def _record_failure(self, job: Job, stage: Stage, error: Exception) -> None:
        failure, failure_class = failures.report_failure(error, job.claim, stage)
        policy, worker = self.connections.retry_policy, self.connections.name
        try:
            self._commit(
                lambda transaction: transitions.fail_job(
                    transaction,
                    job.claim.lease,
                    failure,
                    failure_class,
                    policy=policy,
                    worker=worker,
                    seconds=job.seconds,
                )
            )
        except OutageError as outage:
            log.warning(
                "failure not recorded; the lease will expire", **job.claim.get_log_fields(stage), error=str(outage)
            )

    def _commit(self, update: Callable[[Transaction], bool]) -> bool:
        def run_transaction() -> bool:
            with self.connections.database.write() as transaction:
                return update(transaction)

        return process_loop.retry_on_outage(run_transaction, broker.get_outage_timeout(self.connections.settings))
