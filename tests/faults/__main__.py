"""The long fault run: `python -m tests.faults --help`."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tests.faults.injectors import FAULTS
from tests.faults.verification import run_faults
from tests.support.servers import PostgresServer


def main(
    output_directory: Annotated[Path, typer.Argument(help="For the logs, the databases and the reports.")],
    figures: int = 5000,
    faults: Annotated[int, typer.Option(help="At least this many, and equally many of each kind.")] = 100,
    seed: int = 0,
    sqlite: bool = True,
    postgresql: bool = True,
):
    """Run figures, revisions and deletions under faults, on both databases at once. Exits 1 on any violation."""

    def run_database(database_name):
        is_postgresql = database_name == "postgresql"
        fault_names = [name for name in FAULTS if is_postgresql or "PostgreSQL" not in name]
        fault_names *= math.ceil(faults / len(fault_names))
        directory = output_directory.absolute() / f"{database_name}-{seed}"
        report = partial(print, database_name, flush=True)
        with PostgresServer() if is_postgresql else nullcontext() as postgres:
            violations, statistics = run_faults(
                directory, figures, fault_names, postgres=postgres, seed=seed + is_postgresql, report=report
            )
        (directory / "report.json").write_text(text := json.dumps(violations | statistics, indent=2))
        report(text)
        return not any(violations.values())

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(run_database, ["sqlite"] * sqlite + ["postgresql"] * postgresql))
    raise typer.Exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    typer.run(main)
