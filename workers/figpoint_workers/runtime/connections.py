"""A process's connections to the database, Redis and the store, each opened on first use."""

import os
import socket
import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from redis import Redis, RedisError
from sqlalchemy import URL

from figpoint_db import migrate
from figpoint_db.database import Database
from figpoint_db.errors import OutageError
from figpoint_db.jobs.retry import RetryPolicy
from figpoint_workers.runtime import redis_client
from figpoint_workers.runtime.store import ObjectStore
from figpoint_workers.settings import Settings, UsageError

WAKE_KEY = "figpoint:wake"

OUTAGE_ERRORS = (OutageError, RedisError)


class Connections:
    """The connections of one process. An instance must not cross a fork.

    Attributes:
        name: The host and process id, which identify this process in the database.

    Args:
        durable: Whether SQLite commits wait for the disk.
    """

    def __init__(self, settings: Settings, *, durable: bool = True) -> None:
        self.settings = settings
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.retry_policy = RetryPolicy(settings.max_attempts)
        self._durable = durable

    @cached_property
    def database(self) -> Database:
        """The database, migrated to the current schema."""
        url = self.settings.database_url or URL.create("sqlite", database=str(self.create_home() / "figpoint.db"))
        database = Database(url, durable=self._durable)
        migrate.upgrade_schema(database)
        return database

    @cached_property
    def redis(self) -> Redis:
        """The Redis client. Without a URL, this raises `UsageError`."""
        if not self.settings.redis_url:
            raise UsageError(f"`figpoint up` has not run in {self.settings.home}. Start it, or set FIGPOINT_REDIS_URL.")
        return redis_client.create_client(self.settings.redis_url)

    @property
    def store_url(self) -> str:
        """The configured store, or the directory `store` in the home."""
        return self.settings.store_url or str(self.create_home() / "store")

    @cached_property
    def store(self) -> ObjectStore:
        """The object store. Its directory is created if it is missing."""
        return ObjectStore(self.store_url)

    def create_home(self) -> Path:
        """Create the data directory if it is missing, and restrict it to its owner if that is this user."""
        home = self.settings.home
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = home.stat()
            is_shared = status.st_mode & stat.S_ISVTX  # such as /tmp
            if status.st_mode & 0o077 and status.st_uid == os.geteuid() and not is_shared:
                home.chmod(0o700)
        except OSError as error:
            raise UsageError(f"FIGPOINT_HOME: {home} cannot be created: {error.strerror}.") from error
        return home

    def check_database(self) -> None:
        """Raise one of `OUTAGE_ERRORS` unless the database accepts writes."""
        self.database.check_writable()

    def check_redis(self) -> None:
        """Raise one of `OUTAGE_ERRORS` unless Redis accepts writes."""
        self.redis.set("figpoint:probe", 1, px=1)

    def check_store(self) -> None:
        """Raise one of `OUTAGE_ERRORS` unless the store accepts writes."""
        self.store.check_writable()

    def wake_dispatcher(self) -> None:
        """Signal that jobs were queued. If the signal is lost, a dispatcher finds them within a second."""
        with suppress(RedisError, UsageError):
            pipeline = self.redis.pipeline(transaction=False)
            pipeline.lpush(WAKE_KEY, 1)
            pipeline.ltrim(WAKE_KEY, 0, 0)
            pipeline.execute()
