"""Every speed target, as ratios to the yardstick in one run: `python -m tests.benchmarks.speed $DATA YARDSTICK`.

YARDSTICK is a command that prints the CPU milliseconds of two YOLO11n passes. Use an otherwise idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, pairwise
from pathlib import Path

from figpoint_workers.cli import THREAD_VARIABLES

os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))

import cv2
import numpy as np
import psutil
import typer
from PIL import Image

from figpoint.imaging import decoding
from figpoint.pipeline import run_pipeline
from figpoint.results import Result
from figpoint_workers.runtime import stream
from tests.benchmarks import export, feeds, inputs
from tests.benchmarks.service import measure_cpu_seconds, process_figures
from tests.support.servers import PostgresServer
from tests.support.service import EXAMPLES, Service, build_event

ANALYSIS_RUNS = (("arrows", "default"), ("figures", "default"), ("plates", "default"), ("arrows", "classic"))
ROUND_COUNT = 3
LARGE_SIDES = (1500, 3000, 6000)  # pixels
INTAKE_EVENT_COUNT, INTAKE_BATCH_SIZE = 5000, 100
LATENCY_FIGURE_COUNT, WARM_UP_FIGURE_COUNT = 40, 20
LARGE_FIGURE_SCRIPT = """
import sys, time, figpoint
figpoint.analyze(sys.argv[1], "A cell (arrow).")
start_time = time.perf_counter()
figpoint.analyze(sys.argv[2])
status = open("/proc/self/status").read()
print(f"{time.perf_counter() - start_time:.2f} s, {int(status.split('VmHWM:')[1].split()[0]) / 1024:.0f} MiB")
"""


def read_figures(data_directory, set_name):
    rows = map(json.loads, (data_directory / set_name / "dev.jsonl").read_bytes().splitlines())
    return [((data_directory / set_name / row["image"]).read_bytes(), row["caption"]) for row in rows]


def measure_stages(figures, method):
    """Return the mean CPU milliseconds a figure by stage, and the mean region count. `grow` includes serialisation."""
    start_times, region_count = [], 0

    def record_start(stage):
        start_times.append((str(stage), time.process_time()))

    for image, caption in figures:
        record_start("decode")
        result = run_pipeline(decoding.decode_image(image), Result(id="", caption=caption, method=method), record_start)
        result.to_json()
        region_count += len(result.regions)
    record_start("end")
    milliseconds = Counter()
    for (stage, start), (_, stop) in pairwise(start_times):
        milliseconds[stage] += 1000 * (stop - start) / len(figures)
    return milliseconds, region_count / len(figures)


def report_analysis(data_directory, yardstick):
    """A shared processor's speed drifts by half, so each time is the least of `ROUND_COUNT` interleaved rounds."""
    yardstick_times, rounds = [], {run: [] for run in ANALYSIS_RUNS}
    for set_name, method in ANALYSIS_RUNS * ROUND_COUNT:
        figures = read_figures(data_directory, set_name)
        rounds[set_name, method].append(measure_stages(figures, method))
        if set_name == "arrows":
            yardstick_times.append(float(subprocess.check_output([yardstick], text=True)))
    print("yardstick, ms:", *yardstick_times)
    for (set_name, method), measurements in rounds.items():
        milliseconds, region_count = min(measurements, key=lambda measurement: measurement[0].total())
        stages, total = ", ".join(f"{stage} {value:.1f}" for stage, value in milliseconds.items()), milliseconds.total()
        ratio = min(yardstick_times) / total
        print(f"{set_name}/dev {method}: {total:.1f} ms, {ratio:.1f}x less ({stages}); {region_count:.2f} regions")
    return np.median(yardstick_times)


def report_large_figures(directory):
    image = Image.open(EXAMPLES / "compound.jpg")
    for side in LARGE_SIDES:
        image.resize((side, side), Image.Resampling.BICUBIC).save(directory / "large.tif")
        command = [sys.executable, "-c", LARGE_FIGURE_SCRIPT, EXAMPLES / "cell.jpg", directory / "large.tif"]
        print(f"{side} px TIFF:", subprocess.check_output(command, text=True).strip())


def report_start_up(directory):
    service = Service(directory)
    for arguments in (["--help"], ["analyze", EXAMPLES / "cell.jpg", "--out"]):
        seconds = []
        for attempt in range(5):
            start_time = time.perf_counter()
            service.run_command(*arguments, *([directory / f"out{attempt}"] if len(arguments) > 1 else []))
            seconds.append(time.perf_counter() - start_time)
        print(f"start-up, {arguments[0]}: {np.median(seconds):.2f} s")


def repeat_figures(figures, count):
    """Return `count` distinct files. Bytes after an image's end change its hash and no pixel."""
    return [(image + b"%d" % index, caption) for index, (image, caption) in zip(range(count), cycle(figures))]


def report_service(figures, count, worker_count, yardstick_ms, postgres=None):
    database_url = postgres and postgres.new_database()
    with tempfile.TemporaryDirectory() as directory, Service(directory, database_url=database_url) as service:
        service.start_up(workers=worker_count)
        process_figures(service, "warm", figures[:WARM_UP_FIGURE_COUNT])
        processes = service.list_processes() + (psutil.Process(postgres.process.pid).children() if postgres else [])
        initial_seconds = measure_cpu_seconds(processes)
        process_figures(service, "timed", repeat_figures(figures, count))
        milliseconds = 1000 * (measure_cpu_seconds(processes) - initial_seconds).total() / count
        name = f"{'PostgreSQL' if postgres else 'SQLite'} service, {worker_count} workers"
        print(f"{name}: {milliseconds:.1f} ms, {yardstick_ms / milliseconds:.1f}x less")
        p95 = np.percentile(list(measure_latencies(service, figures)), 95)
        print(f"  event to row, p95 of {LATENCY_FIGURE_COUNT}: {p95:.0f} ms, {p95 / yardstick_ms:.2f}x the yardstick")
        if worker_count == 1:
            report_intake(service)


def measure_latencies(service, figures):
    typical_figures = [figure for figure in figures if 550 <= decoding.decode_image(figure[0]).width <= 650]
    for index, (image, caption) in enumerate(typical_figures[:LATENCY_FIGURE_COUNT]):
        send_time = time.time()
        stream.add_events(service.connections.redis, [build_event(f"idle-{index}", image + b"idle", caption=caption)])
        yield 1000 * (service.wait_for_figure(f"idle-{index}")["history"][-1]["at"] - send_time)


def report_intake(service):
    service.run_command("pause")
    events = [build_event(f"intake-{index}", b"\xff%d" % index * 200) for index in range(INTAKE_EVENT_COUNT)]
    start_time = time.perf_counter()
    for start in range(0, INTAKE_EVENT_COUNT - INTAKE_BATCH_SIZE, INTAKE_BATCH_SIZE):
        stream.add_events(service.connections.redis, events[start : start + INTAKE_BATCH_SIZE])
    service.send_events(*events[-INTAKE_BATCH_SIZE:])
    rate = INTAKE_EVENT_COUNT / (time.perf_counter() - start_time)
    print(f"stream intake, 1 KiB inside each event: {rate:,.0f} a second")


def main(data_directory: Path, yardstick: str, service_figures: int = 2000, only_analysis: bool = False):
    cv2.setNumThreads(0)
    yardstick_ms = report_analysis(data_directory, yardstick)
    if only_analysis:
        return
    with tempfile.TemporaryDirectory() as directory:
        report_large_figures(Path(directory))
        report_start_up(Path(directory))
    figures = read_figures(data_directory, "arrows")
    for worker_count in (1, 2):
        report_service(figures, service_figures, worker_count, yardstick_ms)
    with PostgresServer() as postgres:
        report_service(figures, service_figures, 2, yardstick_ms, postgres)
    inputs.main()
    feeds.main()
    export.main()


if __name__ == "__main__":
    typer.run(main)
