"""The service's own CPU time a figure, and its latency when idle: `python -m tests.benchmarks.service --help`."""

import json
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress

import psutil
import typer

import figpoint
from figpoint_workers.runtime import stream
from tests.support.figures import generate_figure
from tests.support.servers import PostgresServer, wait_until
from tests.support.service import Service, build_event, is_role

WARM_UP_FIGURES = 20
LATENCY_FIGURES = 20


def measure_cpu_seconds(processes):
    """By role; the worker's main process and its pool stand apart."""
    seconds = Counter()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            arguments = process.cmdline()
            name = (
                arguments[arguments.index("figpoint_workers") + 1]
                if "figpoint_workers" in arguments
                else process.name()
            )
            seconds["pool" if is_role(process.parent(), "worker") else name] += sum(process.cpu_times()[:2])
    return seconds


def measure_analysis_seconds(figures_and_captions):
    figpoint.analyze(*figures_and_captions[0])
    started = time.process_time()
    for image in figures_and_captions:
        figpoint.analyze(*image)
    return (time.process_time() - started) / len(figures_and_captions)


def process_figures(service, prefix, figures_and_captions):
    total = service.get_status()["done"] + len(figures_and_captions)
    events = [
        build_event(f"{prefix}-{number}", image, caption=text)
        for number, (image, text) in enumerate(figures_and_captions)
    ]
    stream.add_events(service.connections.redis, events)
    wait_until(lambda: service.get_status()["done"] == total, timeout=40 + len(figures_and_captions), interval=0.1)


def measure_latency_seconds(service, number):
    """From XADD to the result's row, less the time in the four stages that read pixels."""
    image, caption = generate_figure(-number % 10**6)
    sent = time.time()
    stream.add_events(service.connections.redis, [build_event(f"alone-{number}", image, caption=caption)])
    run = service.wait_for_figure(f"alone-{number}")["history"][-1]
    return run["at"] - sent - sum(seconds for stage, seconds in run["seconds"].items() if stage != "persist")


def main(figures: int = 300, workers: int = 2, postgresql: bool = False):
    """Overhead is the CPU time of every process, servers included, less that of `analyze` on the same figures."""
    figures_and_captions = [generate_figure(number) for number in range(WARM_UP_FIGURES + figures)]
    with ExitStack() as stack:
        server = stack.enter_context(PostgresServer()) if postgresql else None
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        service = stack.enter_context(Service(directory, database_url=server and server.new_database()))
        service.start_up(workers=workers)
        process_figures(service, "warm", figures_and_captions[:WARM_UP_FIGURES])
        processes = service.list_processes() + (psutil.Process(server.process.pid).children() if server else [])
        before = measure_cpu_seconds(processes)
        process_figures(service, "timed", figures_and_captions[WARM_UP_FIGURES:])
        seconds = {name: total / figures for name, total in (measure_cpu_seconds(processes) - before).items()}
        latencies = [measure_latency_seconds(service, number + 1) for number in range(LATENCY_FIGURES)]
    analysis = measure_analysis_seconds(figures_and_captions[:100])
    seconds["pool"] -= analysis
    seconds |= {"overhead": sum(seconds.values()), "analysis": analysis}
    seconds |= {"median_latency": statistics.median(latencies), "min_latency": min(latencies)}
    print(json.dumps({f"{name}_ms": round(1000 * value, 2) for name, value in seconds.items()}))


if __name__ == "__main__":
    typer.run(main)
