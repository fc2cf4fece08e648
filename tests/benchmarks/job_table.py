"""Time the service's database operations on a large job table: `python -m tests.benchmarks.job_table --help`."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import typer
from prometheus_client import generate_latest

from figpoint.results import Source
from figpoint_db import changes, deletion, queries, tables, webhooks
from figpoint_db.queries import FigureSelection
from figpoint_workers.http.metrics import ServiceCollector
from figpoint_workers.roles.dispatcher import Dispatcher
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from tests.support.job_table import JobTable, build_submission
from tests.support.servers import PostgresServer, RedisServer

REPEAT_COUNT = 15
WEBHOOK_BACKLOG = 50_000


def build_operations(connections):
    """Return the functions to time, by name."""
    database = connections.database
    job_table, dispatcher = JobTable(database), Dispatcher(connections)
    # On PostgreSQL the changes after the webhooks' position are pending, so each page includes numbering them.
    cursor = str(job_table.list_rows(tables.webhook_endpoints)[0].sequence)

    def dispatch_jobs():
        connections.redis.flushall()
        dispatcher.reconcile_leases()
        dispatcher.refill_queue()

    def read_change_page():
        nonlocal cursor
        cursor = changes.list_changes(database, cursor).cursor

    def ingest_and_delete_figure():
        article = f"10.1/{time.time_ns()}"
        job_table.ingest(build_submission(f"{article}#f1", article=article, sha256=article, source=Source()))
        job_table.write(deletion.delete_figures, [f"{article}#f1"], who="benchmark")

    def deliver_webhooks():
        for delivery in webhooks.claim_deliveries(database, "mirror", 8, 30):
            job_table.write(webhooks.complete_delivery, delivery)

    def list_figures(**fields):
        return lambda: job_table.read(queries.list_figures, FigureSelection(**fields))

    return {
        "dispatch": dispatch_jobs,
        "status": lambda: job_table.read(queries.get_status),
        "claim and persist a figure": lambda: job_table.complete(*job_table.claim(1)),
        "ingest and delete a figure": ingest_and_delete_figure,
        f"a page of {changes.PAGE_SIZE:,} changes": read_change_page,
        "a page of figures by status": list_figures(status="failed"),
        "a page of figures by article": list_figures(article="10.1/x", status="done"),
        "a page of figures by time": list_figures(since=time.time()),
        "8 webhook deliveries": deliver_webhooks,
        "scrape": lambda: generate_latest(ServiceCollector(connections)),
    }


def measure_milliseconds(operation, server):
    """Return the median wall time and the mean CPU time, which includes that of the PostgreSQL `server`, if any."""
    operation()  # compiles the statements
    processes = psutil.Process(server.process.pid).children() if server else []
    backends = [process for process in processes if "127.0.0.1" in " ".join(process.cmdline())]

    def get_cpu_seconds():
        return time.process_time() + sum(sum(backend.cpu_times()[:2]) for backend in backends)

    durations, cpu_start = [], get_cpu_seconds()
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations), 1000 * (get_cpu_seconds() - cpu_start) / REPEAT_COUNT


def main(rows: int = 1_000_000, postgresql: bool = False):
    """Two fifths of the figures are queued, and each has a change. PostgreSQL is timed before and after ANALYZE."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(PostgresServer()) if postgresql else None
        redis = stack.enter_context(RedisServer(directory / "redis"))
        settings = Settings(home=directory, database_url=server.new_database() if server else "", redis_url=redis.url)
        connections = Connections(settings, durable=False)
        job_table = JobTable(connections.database)
        webhooks.enqueue_deliveries(connections.database, ["mirror"])
        job_table.fill(rows)
        job_table.fill_changes()
        for _ in range(WEBHOOK_BACKLOG // webhooks.ENQUEUE_BATCH_SIZE):
            webhooks.enqueue_deliveries(connections.database, ["mirror"])
        for statement in ("SELECT 1", "ANALYZE")[: 1 + postgresql]:
            with connections.database.read() as connection:
                connection.exec_driver_sql(statement).close()
            for name, operation in build_operations(connections).items():
                wall_time, cpu_time = measure_milliseconds(operation, server)
                print(f"{name:32}{wall_time:8.1f} ms{cpu_time:8.1f} CPU ms", flush=True)


if __name__ == "__main__":
    typer.run(main)
