"""A real service on real servers, with a producer that sends it a workload and two mirrors that follow it."""

import random
import time
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from sqlalchemy import select

from figpoint_db import tables
from figpoint_db.counters import Counters
from figpoint_workers.protocol import signing
from figpoint_workers.runtime import process_loop, stream
from figpoint_workers.runtime.connections import OUTAGE_ERRORS
from tests.faults.mirrors import FeedMirror, WebhookMirror
from tests.faults.workload import Workload
from tests.support.publisher import WebhookReceiver
from tests.support.servers import RedisServer, wait_until
from tests.support.service import FAULTY, Service

LEASE_SECONDS = 3
WORKER_COUNT = 2
TIMEOUT_SECONDS = 240
WEBHOOK_ERROR_PROBABILITY = 0.02


class Harness(ExitStack):
    """`postgres` is the server to use, or None for SQLite. Redis is external to `up`, so that it can be kept down."""

    def __init__(self, directory, postgres=None, seed=0):
        super().__init__()
        self.directory, self.postgres, self.generator = Path(directory), postgres, random.Random(seed)
        self.gate_directory = self.directory / "gate"
        self.gate_directory.mkdir(parents=True)
        self.temporary_directory = self.directory / "temporary"
        self.temporary_directory.mkdir()
        self.workload = Workload(random.Random(seed))
        self.unsent_events = deque()

    def start(self):
        self.redis_server = self.enter_context(RedisServer(self.directory / "redis"))
        self.redis = self.enter_context(self.redis_server.client())
        secret, errors = signing.generate_secret(), random.Random(0)
        self.receiver = self.enter_context(
            WebhookReceiver(secret, lambda: 500 if errors.random() < WEBHOOK_ERROR_PROBABILITY else 204)
        )
        settings = {"redis_url": self.redis_server.url, "lease_seconds": LEASE_SECONDS}
        settings |= {"notify_urls": self.receiver.url, "notify_secret": secret}
        settings["database_url"] = self.postgres and self.postgres.new_database()
        variables = FAULTY | {"FAULTY_GATE": str(self.gate_directory), "TMPDIR": str(self.temporary_directory)}
        self.service = self.enter_context(Service(self.directory, variables, **settings))
        self.store_directory = self.service.home / "store"
        self.up_process = self.service.start_up(workers=WORKER_COUNT)
        self.database, self.client = self.service.connections.database, self.enter_context(self.service.create_client())
        self.mirrors = {
            "feed": FeedMirror(self.database, self.client),
            "webhooks": WebhookMirror(self.database, self.receiver),
        }
        wait_until(lambda: self.service.get_status()["workers"] == WORKER_COUNT)

    def prepare_events(self, figure_count):
        self.unsent_events += self.workload.generate_events(figure_count)

    def send_events(self, count=None):
        """Send the next `count` prepared events, or all, as a producer must: until Redis acknowledges them."""
        bodies = [self.unsent_events.popleft()[0] for _ in range(len(self.unsent_events) if count is None else count)]
        process_loop.retry_on_outage(lambda: stream.add_events(self.redis, bodies), TIMEOUT_SECONDS)

    def saturate_workers(self):
        """Send most prepared events, delete a figure over HTTP, and return while the workers are busy."""
        count = len(self.unsent_events) * 3 // 4
        target_count = self.count_finished_runs() + self.generator.randint(1, max(count // 3, 1))
        self.send_events(count)
        wait_until(lambda: self.count_finished_runs() >= target_count or self._is_idle(), TIMEOUT_SECONDS, 0.05)
        if (figure_id := self.workload.choose_figure()) and self.service.get_figure(figure_id):
            self.client.delete_figure(figure_id)
            self.workload.deleted_ids.add(figure_id)
        time.sleep(self.generator.uniform(0, 0.03))

    def hold_figure(self):
        """Send one new figure, and return the pool process that has it, blocked in a stage until `release_figure`."""
        (self.gate_directory / "armed").touch()
        self.unsent_events.appendleft(self.workload.add_figure())
        self.send_events(1)
        (marker,) = wait_until(lambda: list(self.gate_directory.glob("held-*")), TIMEOUT_SECONDS)
        return psutil.Process(int(marker.name.removeprefix("held-")))

    def release_figure(self):
        for path in self.gate_directory.iterdir():
            path.unlink()

    def find_role(self, command):
        return wait_until(lambda: self.service.find_role(command), interval=0.25)

    def list_pool_processes(self):
        return wait_until(lambda: self.find_role("worker").children(), interval=0.25)

    def count_finished_runs(self):
        with self.database.read() as connection:
            counters = Counters.load(connection)
        return counters.get("outcomes", "done") + counters.get("outcomes", "failed")

    def settle(self):
        """Send the remaining events, wait until the service has ended every figure, and update the mirrors."""
        self.send_events()
        wait_until(self._is_idle, TIMEOUT_SECONDS, 0.25)
        self.update_mirrors()

    def update_mirrors(self):
        for mirror in self.mirrors.values():
            mirror.update()

    def list_rows(self, table, *conditions):
        """Return a table's rows as dicts, each with its figure's id as `figure_id`."""
        query = select(tables.figures.c.id.label("figure_id"), table)
        query = query if table is tables.figures else query.join_from(tables.figures, table)
        with self.database.read() as connection:
            return [dict(row) for row in connection.execute(query.where(*conditions)).mappings()]

    def _is_idle(self):
        with suppress(*OUTAGE_ERRORS):
            if not stream.get_lag(self.redis):
                status = self.service.get_status()
                return status["queued"] == status["running"] == 0
        return False
