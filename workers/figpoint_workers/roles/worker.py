"""The worker: Celery's prefork pool of single-threaded processes, with crash records and a watchdog."""

import gc
import multiprocessing
import threading
import time
import warnings
from contextlib import closing, suppress
from importlib import import_module
from typing import Any

import cv2
import structlog
from billiard.exceptions import TimeLimitExceeded, WorkerLostError
from celery import bootsteps, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from redis import RedisError

from figpoint.results import Failure
from figpoint_db.errors import OutageError
from figpoint_db.jobs import transitions
from figpoint_db.jobs.retry import FailureClass
from figpoint_workers import settings
from figpoint_workers.runtime import process_loop, redis_client
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.watchdog import Watchdog
from figpoint_workers.tasks import broker, chain
from figpoint_workers.tasks.job import Job

PROGRESS_INTERVAL_SECONDS = 1

log = structlog.get_logger()

_watchdog = Watchdog()
_shutdown_event = threading.Event()
# The monotonic time until which the pool counts as making progress. Its processes inherit this shared memory.
_active_until = multiprocessing.RawValue("d", 0.0)


class BrokerMonitor(bootsteps.StartStopStep):
    """A consumer step that detects a stalled worker, and shortens reconnection after a Redis outage."""

    def __init__(self, consumer: Any, **options: Any) -> None:
        super().__init__(consumer, **options)
        self._redis = Connections(settings.load()).redis
        self._timer_entry: Any = None

    def start(self, consumer: Any) -> None:
        """Start the progress check. It runs in the event loop, so a blocked loop trips the watchdog too."""
        self._timer_entry = consumer.timer.call_repeatedly(PROGRESS_INTERVAL_SECONDS, self._check_progress)

    def stop(self, consumer: Any) -> None:
        """Block a restart until Redis is available. Celery's own reconnection delay grows to 30 seconds."""
        if self._timer_entry:
            self._timer_entry.cancel()
        if not _shutdown_event.is_set():
            process_loop.retry_until_stopped(
                lambda: redis_client.check_server(self._redis), _shutdown_event, _watchdog.reset_timer
            )

    def _check_progress(self) -> None:
        """Reset the watchdog, unless tasks wait in Redis while a free pool process starts none."""
        with suppress(RedisError):
            if time.monotonic() > _active_until.value and broker.count_waiting_tasks(self._redis, *broker.Priority):
                return
        _watchdog.reset_timer()


def _record_task_start(**_: Any) -> None:
    _active_until.value = time.monotonic() + chain.app.conf.task_time_limit


def _record_task_end(**_: Any) -> None:
    _active_until.value = time.monotonic() + PROGRESS_INTERVAL_SECONDS


def _record_crash(sender: Any, exception: BaseException, args: list[str], **_: Any) -> None:
    """Record the death or timeout of a pool process. In a database outage the figure's lease expires instead."""
    if not isinstance(exception, TimeLimitExceeded | WorkerLostError) or not args[0]:
        return
    connections, claim = Connections(settings.load(), durable=False), Job.decode(args[0]).claim
    if isinstance(exception, TimeLimitExceeded):
        reason, message = "timeout", f"The stage took more than {connections.settings.stage_seconds:g} seconds."
    else:
        reason, message = "worker_lost", "The worker died while it ran this figure. It may have run out of memory."
    failure = Failure(stage=sender.name.removeprefix("figpoint."), reason=reason, message=message)
    policy, worker = connections.retry_policy, connections.name
    # The database is closed again because this process is about to fork a replacement.
    with suppress(OutageError), closing(connections.database) as database, database.write() as transaction:
        if transitions.fail_job(transaction, claim.lease, failure, FailureClass.CRASH, policy=policy, worker=worker):
            log.warning("attempt failed", **claim.get_log_fields(failure.stage), reason=reason, message=message)


def _initialize_pool_process(**_: Any) -> None:
    cv2.setNumThreads(0)  # 1 can hang after a fork
    chain.get_runner().lease_renewer.start()


def _finalize_pool_process(**_: Any) -> None:
    chain.get_runner().lease_renewer.stop()


def _begin_shutdown(**_: Any) -> None:
    _watchdog.cancel()  # running stages may take until their time limit
    _shutdown_event.set()


def run_worker(connections: Connections, process_count: int) -> None:
    """Run tasks in `process_count` processes until SIGTERM, finish the running stages, and exit."""
    stop_event = process_loop.install_stop_handlers()  # until Celery installs its own
    process_loop.retry_until_stopped(lambda: redis_client.check_server(connections.redis), stop_event, lambda: None)
    import_module("figpoint_workers.tasks.runner")  # before the fork, so that the pool processes share its memory
    if stop_event.is_set():
        return
    warnings.simplefilter("ignore", SecurityWarning)  # about running as root, at every start
    signals.setup_logging.connect(lambda **_: None, weak=False)  # with any receiver, Celery leaves logging alone
    # Celery enables this warning, about Celery 6 at every lost connection, while it starts.
    signals.worker_ready.connect(lambda **_: warnings.simplefilter("ignore", CPendingDeprecationWarning), weak=False)
    signals.worker_process_init.connect(_initialize_pool_process)
    signals.worker_process_shutdown.connect(_finalize_pool_process)
    signals.worker_shutting_down.connect(_begin_shutdown)
    signals.task_prerun.connect(_record_task_start)
    signals.task_postrun.connect(_record_task_end)
    signals.task_failure.connect(_record_crash)
    broker.configure_app(chain.app, connections.settings)
    chain.app.steps["consumer"].add(BrokerMonitor)
    gc.freeze()
    worker = chain.app.Worker(
        hostname=connections.name,
        pool_cls="prefork",
        concurrency=process_count,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)
