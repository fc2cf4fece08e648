"""Real servers on loopback, started by the tests. Their programs come from PATH or conda-forge."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import redis
from obstore.exceptions import BaseError as ObstoreError
from obstore.store import S3Store

from figpoint_workers.local import programs, redis_server

HOST = "127.0.0.1"


def wait_until(condition, timeout=120, interval=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(interval)
    return value


def build_s3_variables(endpoint_url):
    """Return the environment of an S3 client. It includes keys, so that the client searches for no others."""
    return {
        "AWS_ENDPOINT_URL": endpoint_url,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test-access",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
    }


class Server:
    """`start` and `kill` may alternate: the port and the data stay."""

    process = None
    stop_signal = signal.SIGKILL

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = self.spawn()
        wait_until(self._is_available)

    def kill(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def _is_available(self):
        assert self.process.poll() is None, f"{type(self).__name__} exited"
        with suppress(redis.RedisError, psycopg.OperationalError, ObstoreError, OSError):
            self.ping()
            return True
        return False


class RedisServer(Server):
    """Configured as `up` configures its own. `options` are further arguments."""

    def __init__(self, directory, *options):
        self.directory, self.options = Path(directory), options
        self.port = redis_server.find_free_port(HOST)
        self.url = f"redis://{HOST}:{self.port}/0"

    def spawn(self):
        return subprocess.Popen([*redis_server.build_command(self.directory, self.port), *map(str, self.options)])

    def client(self):
        return redis.Redis.from_url(self.url, protocol=2, retry=None)

    def ping(self):
        with self.client() as client:
            client.ping()


class PostgresServer(Server):
    """PostgreSQL will not run as root, so there it runs as `nobody`, from directories that anyone can reach."""

    stop_signal = signal.SIGQUIT  # no checkpoint: the next start recovers as after a crash

    def __init__(self, *, has_pgvector=False):
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}
        cache = Path(tempfile.gettempdir(), "figpoint-programs") if self._user else None
        if has_pgvector:
            self._bin = programs.install_packages(["postgresql", "pgvector"], cache) / "bin"
        else:
            self._bin = programs.find_program("initdb", package="postgresql", cache_directory=cache).resolve().parent
        self._temporary = tempfile.TemporaryDirectory(prefix="figpoint-postgres-")
        self.directory = Path(self._temporary.name)
        if self._user:
            shutil.chown(self.directory, "nobody")
        self.port = redis_server.find_free_port(HOST)
        initdb = [self._bin / "initdb", "-D", "data", "-U", "figpoint", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"]
        subprocess.run(initdb, cwd=self.directory, check=True, stdout=subprocess.DEVNULL, **self._user)

    def __exit__(self, *_):
        self.kill()
        self._temporary.cleanup()

    def spawn(self):
        command = [self._bin / "postgres", "-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]  # no fsync
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.directory, stderr=log, **self._user)

    def url(self, name="postgres"):
        return f"postgresql://figpoint@{HOST}:{self.port}/{name}"

    def ping(self):
        psycopg.connect(self.url()).close()

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class S3Server(Server):
    """SeaweedFS."""

    url = "s3://figures/store"

    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(exist_ok=True)
        self._ports = {
            f"{part}.port{kind}": redis_server.find_free_port(HOST)
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.variables = build_s3_variables(f"http://{HOST}:{self._ports['s3.port']}")

    def spawn(self):
        command = [
            programs.find_program("weed", package="seaweedfs"),
            "server",
            "-s3",
            "-dir=.",
            f"-ip={HOST}",
            f"-ip.bind={HOST}",
        ]
        command += [f"-{name}={port}" for name, port in self._ports.items()]
        command += [
            "-master.volumeSizeLimitMB=64",
            "-master.peers=none",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(
                command, cwd=self.directory, env=os.environ | self.variables, stdout=log, stderr=log
            )

    def ping(self):
        config = {name.lower(): value for name, value in self.variables.items() if name != "AWS_ALLOW_HTTP"}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        S3Store.from_url(self.url, config=config, **options).put("ping", b"ping")  # this also makes the bucket
