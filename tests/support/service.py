"""A real figpoint service for tests, and events to send to it."""

import base64
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil
from PIL import Image

from figpoint_db import queries
from figpoint_workers.client import Client
from figpoint_workers.local.redis_server import find_free_port
from figpoint_workers.runtime import stream
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from tests.support.servers import HOST, wait_until

FIGPOINT = [sys.executable, "-m", "figpoint_workers"]
EXAMPLES = Path(__file__).parents[2] / "examples"
_FAULTY_PATH = [str(Path(__file__).parent / "faulty"), os.environ.get("PYTHONPATH")]  # see faulty/sitecustomize.py
FAULTY = {"PYTHONPATH": os.pathsep.join(filter(None, _FAULTY_PATH))}
# Tests start hundreds of processes. Without cached bytecode, each would spend two seconds compiling its imports.
_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(EXAMPLES.parent / ".pytest_cache" / "bytecode")}


def encode_blank_image(shade=90, pages=1):
    """Return a small blank PNG, or a TIFF of several pages."""
    first, *rest = (Image.new("L", (64 + page, 48), shade) for page in range(pages))
    file = io.BytesIO()
    first.save(file, **({"format": "TIFF", "save_all": True, "append_images": rest} if rest else {"format": "PNG"}))
    return file.getvalue()


def build_event(figure_id, image=None, **fields):
    """Return the JSON of an event that carries its image."""
    encoded_image = base64.b64encode(image or encode_blank_image()).decode()
    return json.dumps({"id": figure_id, "image_base64": encoded_image, **fields}).encode()


def build_deletion_event(name, kind="figure"):
    """Return the JSON of a `figure.deleted` or `article.deleted` event."""
    return json.dumps({"type": f"{kind}.deleted", "id": name}).encode()


class Service:
    """One FIGPOINT_HOME, and the processes started in it. Leaving the `with` block kills them.

    `settings` are FIGPOINT_* variables in lower case, such as `lease_seconds=2`; `variables` are any others.
    """

    def __init__(self, directory, variables=None, **settings):
        self.home = Path(directory, "home")
        self.log_file = Path(directory, "service.log")
        self.port = find_free_port(HOST)
        self.url = f"http://{HOST}:{self.port}"
        self.processes = []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("FIGPOINT_", "AWS_"))}
        self.plain_environment = inherited | _BYTECODE | (variables or {}) | {"FIGPOINT_HOME": str(self.home)}
        self._settings = {name: value for name, value in settings.items() if value is not None}
        setting_variables = {f"FIGPOINT_{name.upper()}": str(value) for name, value in self._settings.items()}
        self.environment = self.plain_environment | setting_variables

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self.processes:
            process.wait()
        if "connections" in vars(self):
            self.connections.database.close()
        if error or "PYTEST_CURRENT_TEST" in os.environ:
            print(self.log[-8000:])  # pytest shows it if the test failed

    @property
    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    @property
    def token(self):
        return self._read_settings().get("admin_token")

    @property
    def webhook_secret(self):
        return self._read_settings().get("webhook_secret")

    @cached_property
    def connections(self):
        """This process's own connections to the service's database, Redis and store."""
        return Connections(Settings(**self._read_settings(), home=self.home))

    def _read_settings(self):
        return Settings(home=self.home).read_service_file() | self._settings

    def create_client(self):
        return Client(self.url, secret=self.webhook_secret, token=self.token)

    def start_command(self, *arguments):
        """Start a long-running command, such as one role."""
        with self.log_file.open("a") as log:
            process = subprocess.Popen([*FIGPOINT, *map(str, arguments)], env=self.environment, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def start_up(self, *inputs, workers=1):
        """Start `figpoint up`, and return its process once it is ready."""
        process = self.start_command("up", "--port", self.port, "--workers", workers, *inputs)

        def has_started():
            assert process.poll() is None, self.log
            return self.is_ready()

        wait_until(has_started, timeout=240, interval=0.2)
        return process

    def is_alive(self):
        return self._is_ok("/healthz")

    def is_ready(self):
        return self._is_ok("/readyz")

    def _is_ok(self, path):
        with suppress(httpx.TransportError):
            return self.get(path, headers={}).status_code == 200
        return False

    def stop_process(self, process, signal_number=signal.SIGTERM):
        """Signal a process, and return its exit status."""
        process.send_signal(signal_number)
        return process.wait(90)

    def run_command(self, *arguments, status=0):
        """Run a short command. Once `up` has run, the command shares only FIGPOINT_HOME with it."""
        environment = self.plain_environment if (self.home / "service.json").exists() else self.environment
        process = subprocess.run(
            [*FIGPOINT, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=120
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process

    def get(self, path, **options):
        """Send a GET request, with the admin token unless `headers` are given. It loads no TLS certificates."""
        if "headers" not in options and (token := self.token):
            options["headers"] = {"Authorization": f"Bearer {token}"}
        return httpx.get(self.url + path, trust_env=False, verify=False, timeout=30, **options)

    def list_processes(self):
        """Return every live process that this object started, and their descendants."""
        processes = []
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                if process.poll() is None:
                    processes += [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        return processes

    def find_role(self, command):
        """Return the main process of the role that `command`, such as "worker", starts, or None."""
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                if is_role(process, command) and not is_role(process.parent(), command):
                    return process
        return None

    def suspend_process(self, process):
        """Suspend a process at a moment when it does not hold SQLite's write lock, which would block every role."""
        with self.connections.database.write():
            process.suspend()
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED, interval=0.01)

    def send_events(self, *events):
        """Add events to the stream, and wait until they are ingested."""
        last_entry_id = stream.add_events(self.connections.redis, events)[-1]
        wait_until(lambda: stream.is_ingested_through(self.connections.redis, last_entry_id))

    def get_status(self):
        with self.connections.database.read() as connection:
            return queries.get_status(connection)

    def get_figure(self, figure_id):
        with self.connections.database.read() as connection:
            return queries.get_figure(connection, figure_id)

    def wait_for_figure(self, figure_id):
        """Wait until a figure is done or failed, and return its row."""
        wait_until(lambda: (self.get_figure(figure_id) or {}).get("status") in ("done", "failed"))
        return self.get_figure(figure_id)

    def get_results(self):
        """Return what `export` would write, by id."""
        return {row["id"]: row for row in map(json.loads, queries.iterate_documents(self.connections.database))}


def is_role(process, command):
    return process is not None and f"figpoint_workers {command}" in " ".join(process.cmdline())
