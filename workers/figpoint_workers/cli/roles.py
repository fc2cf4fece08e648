"""The commands that run until they are stopped."""

import os
from contextlib import suppress
from typing import Annotated

import typer

from figpoint_workers.cli.common import exit_with_error, open_connections

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8750

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
Workers = Annotated[int | None, typer.Option(min=1, show_default="all cores", help="Processes that analyse figures.")]


def run_service(
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="Submit these once it is up.")
    ] = None,
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    workers: Workers = None,
) -> None:
    """Run the whole service on this machine."""
    from figpoint_workers.local import up

    _check_models()
    with open_connections("up", use_service_file=False) as connections:
        process_count = workers or os.process_cpu_count() or 1
        up.run_service(connections.settings, host=host, port=port, process_count=process_count, inputs=inputs or [])


def run_intake() -> None:
    """Run one role: move events from the stream into the database."""
    from figpoint_workers.roles.intake import Intake

    with open_connections("intake") as connections:
        Intake(connections).run()


def run_fetcher() -> None:
    """Run one role: download what events name by URL or PMCID."""
    from figpoint_workers.roles.fetcher import Fetcher

    with open_connections("fetcher", durable=False) as connections:
        Fetcher(connections).run()


def run_dispatcher() -> None:
    """Run one role: dispatch queued figures to the workers."""
    from figpoint_workers.roles.dispatcher import Dispatcher

    with open_connections("dispatcher", durable=False) as connections:
        Dispatcher(connections).run()


def run_worker(workers: Workers = None) -> None:
    """Run one role: analyse figures."""
    from figpoint_workers.roles import worker

    _check_models()
    with open_connections("worker") as connections:
        worker.run_worker(connections, workers or os.process_cpu_count() or 1)


def run_notifier() -> None:
    """Run one role: send changes to FIGPOINT_NOTIFY_URLS as webhooks."""
    from figpoint_workers.roles.notifier import Notifier

    with open_connections("notifier") as connections:
        Notifier(connections).run()


def run_server(host: Host = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Run one role: serve HTTP."""
    from redis import RedisError

    from figpoint_workers.http import app
    from figpoint_workers.runtime import redis_client

    with open_connections("http") as connections:
        with suppress(RedisError):  # /readyz reports an outage
            redis_client.check_server(connections.redis)
        app.run_server(connections, host, port)


def _check_models() -> None:
    """Validate `FIGPOINT_MODEL_DIRECTORY` in a subprocess, since ONNX Runtime must not be used before a fork."""
    if not os.environ.get("FIGPOINT_MODEL_DIRECTORY"):
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    from figpoint import models
    from figpoint.errors import ModelError

    try:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            pool.submit(models.check_models).result()
    except ModelError as error:
        exit_with_error(error.message, 2)
