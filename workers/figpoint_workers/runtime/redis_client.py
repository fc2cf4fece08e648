"""Redis connections that survive a failover, and the check that a server is one that figpoint can use."""

from typing import Any

import redis
from redis import ReadOnlyError, Redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from figpoint_workers.settings import UsageError

TIMEOUT_SECONDS = 5  # above the longest blocking read
MIN_VERSION = (6, 2)  # for XAUTOCLAIM


class FailoverConnection(redis.Connection):
    """Disconnects from a primary that was demoted, so that the next command resolves the host name again."""

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)
        except ReadOnlyError as error:
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(str(error)) from error


class FailoverSslConnection(FailoverConnection, redis.SSLConnection):
    """The same over TLS."""


def create_client(url: str) -> Redis:
    """Return a RESP2 client that retries a dropped connection once and then raises."""
    client = Redis.from_url(
        url,
        protocol=2,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 1),
    )
    client.connection_pool.connection_class = FailoverSslConnection if url.startswith("rediss:") else FailoverConnection
    return client


def check_server(client: Redis) -> None:
    """Check the server's version, mode and role.

    Raises:
        UsageError: The server is too old, a cluster node or a sentinel.
        RedisError: The server is unavailable or a read-only replica.
    """
    try:
        info = client.info()
    except NoPermissionError:
        info = {}
    mode, version = info.get("redis_mode") or info.get("server_mode"), info.get("redis_version")
    if mode not in (None, "standalone"):
        raise UsageError(f"FIGPOINT_REDIS_URL: the server is in {mode} mode. figpoint needs a standalone primary.")
    if version and tuple(map(int, str(version).split(".")[:2])) < MIN_VERSION:
        raise UsageError(f"FIGPOINT_REDIS_URL: the server is Redis {version}. figpoint needs 6.2 or later.")
    client.delete("figpoint:probe")  # a replica rejects this; a primary that is out of memory does not
