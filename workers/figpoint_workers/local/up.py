"""`figpoint up`: start every role, supervise them, and stop them in order."""

import fcntl
import math
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import tenacity
from pydantic import SecretStr

from figpoint_db import queries, webhooks
from figpoint_workers.http.sessions import build_sign_in_url
from figpoint_workers.local import redis_server, supervisor
from figpoint_workers.local.credentials import load_credentials
from figpoint_workers.local.supervisor import ChildProcess
from figpoint_workers.runtime import process_loop, redis_client, stream
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections
from figpoint_workers.runtime.logs import redact_secrets
from figpoint_workers.settings import Settings, UsageError

POLL_INTERVAL_SECONDS = 0.25
MAINTENANCE_INTERVAL_SECONDS = 1
LOCK_TIMEOUT_SECONDS = 3  # the children of a killed `up` take a moment to exit
REDIS_START_TIMEOUT_SECONDS = 120
DRAIN_TIMEOUT_SECONDS = 5
STOP_TIMEOUT_SECONDS = 15
USAGE_ERROR_STATUS = 2
MAX_POOL_PROCESSES = 4  # a worker's main process spends milliseconds on each figure, and so cannot serve many more
QUEUE_DEPTH_PER_PROCESS = 4  # unless FIGPOINT_QUEUE_DEPTH is set


def compute_pool_sizes(process_count: int) -> list[int]:
    """Divide `process_count` evenly among the fewest workers of at most `MAX_POOL_PROCESSES` each."""
    pool_count = math.ceil(process_count / MAX_POOL_PROCESSES)
    return [len(range(index, process_count, pool_count)) for index in range(pool_count)]


def run_service(settings: Settings, *, host: str, port: int, process_count: int, inputs: Sequence[str]) -> None:
    """Run the service, with `process_count` analysis processes, until a stop signal arrives.

    Args:
        host: The address on which the HTTP server listens.
        port: Its port, or 0 for any free one.
        inputs: Submitted once the service has started.
    """
    stop_event = process_loop.install_stop_handlers()
    home = Connections(settings).create_home()
    if home.stat().st_mode & 0o007:
        raise UsageError(f"FIGPOINT_HOME: other users have access to {home}. Name a private directory.")
    with _lock_home(home) as lock_descriptor:
        try:
            port = redis_server.find_free_port(host, port)
        except OSError as error:
            message = f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port."
            raise UsageError(message) from error
        settings, servers = _complete_settings(settings, _build_base_url(host, port), lock_descriptor)
        connections = Connections(settings)
        _ = connections.database, connections.store  # reports a wrong URL now, and migrates the schema once
        settings.write_service_file()
        if not settings.notify_urls:  # no notifier will start, and suspend the endpoints of an earlier run
            with connections.database.write() as transaction:
                webhooks.set_active_endpoints(transaction, [])

        if "queue_depth" not in settings.model_fields_set:
            os.environ["FIGPOINT_QUEUE_DEPTH"] = str(max(settings.queue_depth, QUEUE_DEPTH_PER_PROCESS * process_count))
        # These stop first, so that the workers can drain the queue.
        producers = [_build_child("serve", "--host", host, "--port", str(port))]
        producers += map(_build_child, ("intake", "fetcher", "dispatch"))
        consumers = [_build_child("worker", "--workers", str(size)) for size in compute_pool_sizes(process_count)]
        consumers += [_build_child("notifier")] if settings.notify_urls else []
        submitters = [_build_child("submit", "--wait", "--", *inputs)] if inputs else []
        try:
            for server in servers:
                server.start()
            _wait_for_redis(connections, servers, stop_event)
            for child in (*consumers, *producers, *submitters):
                child.start()
            is_announced = False
            for _ in _supervise_children([*servers, *producers, *consumers], submitters, stop_event, settings):
                if not is_announced and (is_announced := _is_listening(host, port)):
                    print(_format_banner(settings), flush=True)
        finally:
            supervisor.stop_children([*submitters, *producers], STOP_TIMEOUT_SECONDS)
            if stop_event.is_set():
                _wait_until(lambda: _is_drained(connections), DRAIN_TIMEOUT_SECONDS)
            supervisor.stop_children(consumers, STOP_TIMEOUT_SECONDS)
            if servers:
                _record_empty_stream(connections)
            supervisor.stop_children(servers, STOP_TIMEOUT_SECONDS)


def _complete_settings(settings: Settings, base_url: str, lock_descriptor: int) -> tuple[Settings, list[ChildProcess]]:
    """Fill in the URL and the unset secrets. Without a Redis URL, also return the server to start."""
    credentials = load_credentials(settings.home)
    updates: dict[str, object] = {} if "url" in settings.model_fields_set else {"url": base_url}
    for name in ("admin_token", "webhook_secret", "notify_secret"):
        updates[name] = getattr(settings, name) or SecretStr(getattr(credentials, name))
    servers = []
    if not settings.redis_url:
        port = redis_server.choose_port(settings.redis_directory)
        command = redis_server.build_command(settings.redis_directory, port, credentials.redis_password)
        servers.append(ChildProcess("redis", command, [lock_descriptor]))
        updates["redis_url"] = f"redis://default:{credentials.redis_password}@{redis_server.HOST}:{port}/0"
    settings.empty_stream_marker.unlink(missing_ok=True)
    return settings.model_copy(update=updates), servers


def _build_base_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _build_child(*arguments: str) -> ChildProcess:
    return ChildProcess(arguments[0], [sys.executable, "-P", "-m", "figpoint_workers", *arguments])


@contextmanager
def _lock_home(home: Path) -> Iterator[int]:
    """Yield the descriptor that holds the home's lock. Redis inherits it, so two servers never share one log."""
    with (home / "up.lock").open("w") as file:

        def try_lock() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        if not _wait_until(try_lock, LOCK_TIMEOUT_SECONDS):
            raise UsageError(f"`figpoint up`, or its Redis, is already running in {home}.")
        yield file.fileno()


def _wait_for_redis(connections: Connections, servers: Sequence[ChildProcess], stop_event: threading.Event) -> None:
    """Wait for the local server. An external one must answer at once, since a wrong URL is the likeliest cause."""

    def is_available() -> bool:
        if any(server.exit_status is not None for server in servers):
            raise UsageError(f"Redis did not start. See {connections.settings.redis_directory / 'redis.log'}.")
        with suppress(*OUTAGE_ERRORS):
            redis_client.check_server(connections.redis)
            return True
        return stop_event.is_set()

    if not (servers and _wait_until(is_available, REDIS_START_TIMEOUT_SECONDS)):
        redis_client.check_server(connections.redis)


def _supervise_children(
    daemons: Sequence[ChildProcess], submitters: Sequence[ChildProcess], stop_event: threading.Event, settings: Settings
) -> Iterator[None]:
    """Restart the daemons that exit until `stop_event` is set, and yield after each check."""
    next_maintenance_time = 0.0
    while not stop_event.wait(POLL_INTERVAL_SECONDS):
        if time.monotonic() >= next_maintenance_time:
            next_maintenance_time = time.monotonic() + MAINTENANCE_INTERVAL_SECONDS
            redis_server.sync_log(settings.redis_directory)
            supervisor.resume_suspended_writers({child.session_id for child in (*daemons, *submitters)})
        for child in (*daemons, *submitters):
            if child.exit_status == USAGE_ERROR_STATUS:
                raise UsageError(f"Stopping, because `{child.name}` cannot start.")
        for child in daemons:
            child.restart_if_exited()
        yield


def _is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), POLL_INTERVAL_SECONDS):
        return True
    return False


def _is_drained(connections: Connections) -> bool:
    with suppress(*OUTAGE_ERRORS), connections.database.read() as connection:
        return not queries.get_status(connection)["running"]
    return True


def _record_empty_stream(connections: Connections) -> None:
    with suppress(OSError, *OUTAGE_ERRORS):
        if not stream.get_lag(connections.redis):
            connections.settings.empty_stream_marker.touch()


def _wait_until(condition: Callable[[], bool], timeout: float) -> bool:
    return tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool),
        wait=tenacity.wait_fixed(0.05),
        stop=tenacity.stop_after_delay(timeout),
        retry_error_callback=lambda _: False,
    )(condition)


def _format_banner(settings: Settings) -> str:
    assert settings.admin_token
    # Output that is not a terminal usually ends in a log.
    redis_url = settings.redis_url if sys.stdout.isatty() else redact_secrets(settings.redis_url)
    return f"""figpoint is up. Ctrl-C stops it.
  console  {build_sign_in_url(settings.url, settings.admin_token)}
  results  figpoint export --format jsonl --out results.jsonl
  metrics  {settings.url}/metrics
  events   the stream {stream.STREAM} at {redis_url}
  secrets  {settings.service_file}
  data     {settings.home}"""
