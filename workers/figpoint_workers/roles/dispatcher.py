"""The dispatcher refills Celery's queue from the job table, and reclaims expired leases."""

import time
from collections.abc import Sequence

import structlog

from figpoint_db.errors import OutageError
from figpoint_db.jobs import leases, transitions
from figpoint_db.jobs.leases import Claim
from figpoint_db.monitoring import heartbeats
from figpoint_db.states import ANALYSIS_QUEUES, RETRY_QUEUES, JobQueue
from figpoint_workers.runtime import process_loop
from figpoint_workers.runtime.connections import WAKE_KEY, Connections
from figpoint_workers.runtime.watchdog import Watchdog
from figpoint_workers.tasks import broker, chain
from figpoint_workers.tasks.broker import Priority

MAX_TICK_SECONDS = 1.0
MIN_POLL_SECONDS = 0.02  # between checks of a full queue; it doubles while the queue does not move
MAX_POLL_SECONDS = 0.5
CLEANUP_INTERVAL_SECONDS = 600

log = structlog.get_logger()


class Dispatcher:
    """Any number of dispatchers can share one job table."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._lease_seconds = connections.settings.lease_seconds
        self._tick_seconds = min(MAX_TICK_SECONDS, self._lease_seconds / 4)
        self._poll_seconds = MIN_POLL_SECONDS
        self._next_reconcile_time = self._next_cleanup_time = self._grace_period_end = 0.0
        broker.configure_app(chain.app, connections.settings)

    def run(self) -> None:
        """Dispatch until a stop signal arrives."""
        process_loop.run_loop(
            "dispatcher",
            self._connections,
            self.run_step,
            process_loop.install_stop_handlers(),
            watchdog=Watchdog(),
            on_outage=self.start_grace_period,
        )

    def start_grace_period(self) -> None:
        """Charge no attempt for leases that expire soon: in an outage, workers could not renew them."""
        self._grace_period_end = time.monotonic() + self._lease_seconds + 2 * self._tick_seconds

    def run_step(self) -> None:
        """Dispatch the due jobs that fit in the queue, then wait until there may be more."""
        if time.monotonic() >= self._next_reconcile_time:
            self.reconcile_leases()
            self._dispatch_jobs(RETRY_QUEUES, self._count_free_slots(Priority.RETRY))  # however many new jobs wait
            self._next_reconcile_time = time.monotonic() + self._tick_seconds
        if self.refill_queue():
            time.sleep(self._poll_seconds)
            self._poll_seconds = min(2 * self._poll_seconds, MAX_POLL_SECONDS, self._tick_seconds)
        else:
            self._connections.redis.blpop([WAKE_KEY], timeout=self._tick_seconds)

    def refill_queue(self) -> bool:
        """Fill the queue once it is half empty, and return whether it is full."""
        free_slot_count = self._count_free_slots(Priority.RETRY, Priority.NEW)
        if free_slot_count < self._connections.settings.queue_depth / 2:
            return True
        self._poll_seconds = MIN_POLL_SECONDS
        return self._dispatch_jobs(ANALYSIS_QUEUES, free_slot_count) == free_slot_count

    def reconcile_leases(self) -> None:
        """Renew the leases of jobs that only wait for a worker, and reclaim the others that have expired."""
        connections, now = self._connections, time.time()
        with connections.database.read() as connection:
            expiry_times = leases.list_expiring_leases(connection, now + self._lease_seconds / 2)
        if expiry_times:
            waiting_leases = broker.list_waiting_leases(connections.redis)
            with connections.database.write() as transaction:
                if self._next_reconcile_time and time.monotonic() - self._next_reconcile_time > self._lease_seconds / 2:
                    self.start_grace_period()  # the lock or suspension that delayed this call delayed the workers too
                renewable = [lease for lease in expiry_times if str(lease) in waiting_leases]
                leases.renew_leases(transaction, renewable, self._lease_seconds)
                policy, in_grace_period = connections.retry_policy, time.monotonic() < self._grace_period_end
                for lease in (lease for lease, expiry_time in expiry_times.items() if expiry_time <= now):
                    if row := transitions.expire_lease(transaction, lease, policy, in_grace_period=in_grace_period):
                        stage = row.stage or "dispatch"
                        log.warning("lease expired", figure=row.id, attempt=row.attempts + 1, stage=stage)
        if time.monotonic() >= self._next_cleanup_time:
            with connections.database.write() as transaction:
                heartbeats.delete_old_heartbeats(transaction)
            self._next_cleanup_time = time.monotonic() + CLEANUP_INTERVAL_SECONDS

    def _count_free_slots(self, *priorities: Priority) -> int:
        return self._connections.settings.queue_depth - broker.count_waiting_tasks(self._connections.redis, *priorities)

    def _dispatch_jobs(self, queues: Sequence[JobQueue], max_count: int) -> int:
        """Start up to `max_count` chains, and return how many."""
        database = self._connections.database
        with database.read() as connection:
            due_queues = leases.list_due_queues(connection, queues)
        if not due_queues or max_count <= 0:
            return 0
        with database.write() as transaction:
            claims = leases.claim_jobs(transaction, due_queues, max_count, self._lease_seconds)
        self._start_chains(claims)
        return len(claims)

    def _start_chains(self, claims: Sequence[Claim]) -> None:
        for index, claim in enumerate(claims):
            try:
                chain.start_chain(claim, Priority.RETRY if claim.watched else Priority.NEW)
            except OutageError:
                with self._connections.database.write() as transaction:
                    leases.release_leases(transaction, [unsent.lease for unsent in claims[index:]])
                raise
