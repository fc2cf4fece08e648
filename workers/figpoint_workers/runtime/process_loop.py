"""The main loop of a long-running role, and the retry policies for outages."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog
import tenacity

from figpoint_db.errors import OutageError
from figpoint_db.monitoring import heartbeats
from figpoint_workers.runtime import redis_client
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections
from figpoint_workers.runtime.watchdog import Watchdog

RETRY_INTERVAL_SECONDS = 0.25
OUTAGE_LOG_INTERVAL_SECONDS = 30

log = structlog.get_logger()


def install_stop_handlers() -> threading.Event:
    """Return an event that SIGTERM, SIGINT and SIGHUP set."""
    stop_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # A handler that took the event's lock itself could deadlock with the `wait` that it interrupts.
        signal.signal(signal_number, lambda *_: threading.Thread(target=stop_event.set).start())
    return stop_event


def retry_on_outage[T](action: Callable[[], T], timeout: float) -> T:
    """Return `action()`, retrying after each outage error. After `timeout` seconds, the error is raised."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OUTAGE_ERRORS),
        wait=tenacity.wait_fixed(RETRY_INTERVAL_SECONDS),
        stop=tenacity.stop_after_delay(timeout),
        reraise=True,
    )(action)


def retry_until_stopped(
    action: Callable[[], object], stop_event: threading.Event, on_outage: Callable[[], object]
) -> None:
    """Call `action` until it raises no outage error or `stop_event` is set. `on_outage` follows each error."""
    next_log_time = 0.0

    def report_outage(state: tenacity.RetryCallState) -> None:
        nonlocal next_log_time
        on_outage()
        if state.outcome and time.monotonic() >= next_log_time:
            log.warning("outage; retrying", error=str(state.outcome.exception()))
            next_log_time = time.monotonic() + OUTAGE_LOG_INTERVAL_SECONDS

    with suppress(tenacity.RetryError):
        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(OUTAGE_ERRORS),
            wait=tenacity.wait_fixed(2 * RETRY_INTERVAL_SECONDS),
            stop=tenacity.stop_when_event_set(stop_event),
            after=report_outage,
        )(action)
        if next_log_time:
            log.info("outage ended")


def run_loop(
    role: str,
    connections: Connections,
    run_step: Callable[[], object],
    stop_event: threading.Event,
    *,
    watchdog: Watchdog | None = None,
    on_outage: Callable[[], object] = lambda: None,
    uses_redis: bool = True,
) -> None:
    """Call `run_step` until `stop_event` is set, recording heartbeats for `role` and retrying through outages.

    Args:
        run_step: One unit of work, of about a second at most.
        watchdog: Reset after each step and each outage error.
        on_outage: Called after each outage error.
        uses_redis: Whether to check the Redis server first, which raises `UsageError` if it is unsupported.
    """
    next_heartbeat_time = 0.0

    def reset_watchdog() -> None:
        if watchdog:
            watchdog.reset_timer()

    def handle_outage() -> None:
        on_outage()
        reset_watchdog()

    def run_iteration() -> None:
        nonlocal next_heartbeat_time
        if time.monotonic() >= next_heartbeat_time:
            with connections.database.write() as transaction:
                heartbeats.record_heartbeat(transaction, role, connections.name)
            next_heartbeat_time = time.monotonic() + heartbeats.HEARTBEAT_INTERVAL_SECONDS
        run_step()

    if uses_redis:
        retry_until_stopped(lambda: redis_client.check_server(connections.redis), stop_event, on_outage)
    while not stop_event.is_set():
        retry_until_stopped(run_iteration, stop_event, handle_outage)
        reset_watchdog()
    delete_heartbeat(role, connections)


def delete_heartbeat(role: str, connections: Connections) -> None:
    """Record that this process has stopped. During an outage the heartbeat expires instead."""
    with suppress(OutageError), connections.database.write() as transaction:
        heartbeats.delete_heartbeat(transaction, role, connections.name)
