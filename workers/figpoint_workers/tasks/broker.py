"""Celery's configuration, and the only code that depends on how kombu lays out a queue in Redis.

tests/workers/tasks/test_broker.py checks that layout against the installed kombu.
"""

from enum import IntEnum
from typing import Any
from urllib.parse import urlsplit

import msgspec
import structlog
from celery import Celery, Task
from kombu import serialization
from kombu.exceptions import OperationalError
from kombu.transport import redis as redis_transport
from redis import Redis, RedisError
from redis.connection import parse_url

from figpoint_db.errors import OutageError
from figpoint_workers.runtime import process_loop, redis_client
from figpoint_workers.settings import Settings

QUEUE = "figpoint.tasks"
SEPARATOR = ":"  # between the queue's name and a priority
MAX_OUTAGE_WAIT_SECONDS = 10
# A Redis list needs no declaration, and no header needs a copy of the arguments. Each costs a tenth of a publication.
PUBLISH_OPTIONS: dict[str, Any] = {"declare": (), "argsrepr": "", "kwargsrepr": ""}


log = structlog.get_logger()


class Priority(IntEnum):
    """Task priorities, highest first."""

    IN_PROGRESS = 0  # Celery's default, so later tasks of a chain run while the decoded image is still cached
    RETRY = 1
    NEW = 2

    @property
    def list_key(self) -> str:
        """The Redis list in which kombu queues tasks of this priority."""
        return f"{QUEUE}{SEPARATOR}{self.value}" if self.value else QUEUE


class _Headers(msgspec.Struct):
    root_id: str | None = None


class _Message(msgspec.Struct):
    headers: _Headers


class _Channel(redis_transport.Channel):
    connection_class = redis_client.FailoverConnection
    connection_class_ssl = redis_client.FailoverSslConnection
    # Leases redeliver tasks. kombu's own attempt fails in an outage, and then dumps captions to a temporary file.
    do_restore = False


class Transport(redis_transport.Transport):
    """kombu's Redis transport, with figpoint's channel options."""

    Channel = _Channel


class ChainTask(Task):  # type: ignore[type-arg]
    """A task whose failed publication does not fail the task before it.

    No task may raise. Its traceback reaches the worker's main process in several writes, and if that process loses
    its Redis connection between them, it treats the pool process as busy until the time limit.
    """

    def apply_async(self, *arguments: Any, **options: Any) -> Any:
        """Publish the task. In an outage, raise `OutageError` if `retry` is False, and otherwise log it."""
        try:
            return super().apply_async(*arguments, **options)
        except (OperationalError, RedisError) as error:
            if options.get("retry") is False:
                raise OutageError("redis_unavailable", f"Redis is unavailable: {error}") from error
            log.warning("task not published; its lease will expire", task=self.name, error=str(error))
            return None


def get_outage_timeout(settings: Settings) -> float:
    """Return the seconds for which a task retries one write. It makes up to five within its time limit."""
    return min(MAX_OUTAGE_WAIT_SECONDS, settings.stage_seconds / 8)


def configure_app(app: Celery[Any], settings: Settings) -> None:
    """Configure `app` to carry tasks only. It never redelivers or retries them, because the job table does."""
    parts = urlsplit(settings.redis_url)
    options: dict[str, Any] = parse_url(settings.redis_url)  # type: ignore[no-untyped-call]
    url = parts._replace(scheme="redis", path=f"/{options.get('db', 0)}", query="").geturl()
    # By default Celery does not verify the server's certificate.
    tls = {"ssl_cert_reqs": "required"} | {name: value for name, value in options.items() if name.startswith("ssl_")}
    interval = process_loop.RETRY_INTERVAL_SECONDS
    # msgspec is faster than the default, which is the json module.
    serialization.register("json", msgspec.json.encode, msgspec.json.decode, "application/json")  # type: ignore[arg-type]
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        broker_transport=f"{__name__}:{Transport.__name__}",
        broker_use_ssl=tls if parts.scheme == "rediss" else None,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            "ack_emulation": False,
            "priority_steps": list(map(int, Priority)),
            "sep": SEPARATOR,
            "max_retries": 0,  # of a publisher's connection attempt
            "socket_timeout": redis_client.TIMEOUT_SECONDS,
            "socket_connect_timeout": redis_client.TIMEOUT_SECONDS,
            "socket_keepalive": True,
            "health_check_interval": redis_client.TIMEOUT_SECONDS,  # detects a half-open connection
        },
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_time_limit=settings.stage_seconds,
        task_publish_retry_policy={
            "max_retries": int(get_outage_timeout(settings) / interval),
            "interval_start": interval,
            "interval_step": 0,
        },
        # Together these keep a worker from reserving tasks for which it has no free process.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,  # with it, a partly busy worker crashes when Redis restarts
        worker_disable_rate_limits=True,
        worker_proc_alive_timeout=60,
        worker_lost_wait=1,
    )


def count_waiting_tasks(redis: Redis, *priorities: Priority) -> int:
    """Return the number of queued tasks at these priorities."""
    return sum(int(redis.llen(priority.list_key)) for priority in priorities)


def list_waiting_leases(redis: Redis) -> set[str | None]:
    """Return the root ids of the queued tasks, which are their figures' leases."""
    # A chain moves only towards IN_PROGRESS, so reading that list last misses none that is queued throughout.
    lists: list[Any] = [redis.lrange(priority.list_key, 0, -1) for priority in reversed(Priority)]
    return {msgspec.json.decode(message, type=_Message).headers.root_id for messages in lists for message in messages}
