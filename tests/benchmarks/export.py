"""Time `figpoint export` on copies of the compound example: `python -m tests.benchmarks.export`."""

import json
import os
import subprocess
import tempfile

from msgspec.structs import replace
from sqlalchemy import insert

import figpoint
from figpoint_db import tables
from figpoint_db.jobs import ingestion
from tests.support.job_table import build_submission
from tests.support.service import EXAMPLES, FIGPOINT, Service

FIGURE_COUNTS = (2_000, 20_000)
BATCH_SIZE = 1000
FORMAT_ARGUMENTS = (["jsonl"], ["jsonl", "--min-score", "0.5"], ["coco"], ["parquet"])


def insert_results(database, result, keys):
    columns = {"revision": 1, "analyser": "", "width": result.width, "height": result.height, "arrows_missing": False}
    with database.write() as transaction:
        ingestion.ingest_submissions(transaction, [build_submission(str(key)) for key in keys])
        rows = [columns | {"figure_key": key, "document": replace(result, id=str(key)).to_json()} for key in keys]
        transaction.execute(insert(tables.results), rows)


def measure_export(service, arguments):
    """Return the command's CPU seconds and peak MiB. A small launcher keeps this process's own peak out of it."""
    launcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    launcher += "print(list(resource.getrusage(resource.RUSAGE_CHILDREN))[:3])"
    command = [FIGPOINT[0], "-c", launcher, *FIGPOINT, "export", "--out", os.devnull, "--format", *arguments]
    user, system, kib = json.loads(subprocess.check_output(command, env=service.environment, stderr=subprocess.DEVNULL))
    return user + system, kib / 1024


def main():
    row = json.loads((EXAMPLES / "manifest.jsonl").read_text().splitlines()[-1])
    result = figpoint.analyze(EXAMPLES / row["image"], row["caption"])
    print(f"{len(result.to_json()):,} bytes of JSON a figure")
    costs = []
    with tempfile.TemporaryDirectory() as directory, Service(directory) as service:
        for existing_count, figure_count in zip((0, *FIGURE_COUNTS), FIGURE_COUNTS, strict=False):
            for start in range(existing_count + 1, figure_count, BATCH_SIZE):
                insert_results(service.connections.database, result, range(start, start + BATCH_SIZE))
            measure_export(service, ["jsonl"])  # the first command also indexes the new rows
            costs.append([measure_export(service, arguments) for arguments in FORMAT_ARGUMENTS])
    for arguments, (small_seconds, small_mib), (large_seconds, large_mib) in zip(FORMAT_ARGUMENTS, *costs, strict=True):
        rate = (FIGURE_COUNTS[1] - FIGURE_COUNTS[0]) / (large_seconds - small_seconds)  # start-up cancels out
        print(f"{rate:7,.0f} figures a CPU second; {small_mib:.0f} then {large_mib:.0f} MiB", *arguments)


if __name__ == "__main__":
    main()
