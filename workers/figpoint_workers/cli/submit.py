"""`figpoint submit`: local files and PMC articles to a running service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from figpoint_workers.cli.common import escape_unprintable, exit_with_error, open_connections

if TYPE_CHECKING:
    from figpoint_workers.runtime.submission import Progress


def submit_inputs(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Images, directories, articles, manifests, or ids such as PMC1234567."),
    ],
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the results, and exit 1 if any failed.")] = False,
) -> None:
    """Send figures to the service."""
    import rich.progress
    from rich.console import Console

    from figpoint.inputs import InputError, find_figure_groups
    from figpoint_workers.protocol.events import PMCID
    from figpoint_workers.runtime import submission

    pmc_inputs = {name: name.upper() for name in inputs if PMCID.fullmatch(name) and not Path(name).exists()}
    pmcids = list(dict.fromkeys(pmc_inputs.values()))
    with open_connections() as connections:
        try:
            groups = list(find_figure_groups([name for name in inputs if name not in pmc_inputs], absolute_ids=True))
        except InputError as error:
            exit_with_error(str(error), 2)
        connections.redis.ping()
        current_groups = submission.select_current_figures(connections, groups)
        if outdated_count := len(groups) - len(current_groups):
            typer.echo(f"{outdated_count:,} article files skipped: a later version or the JATS of each is known.")
        entry_ids = submission.submit_figures(connections, current_groups) + submission.submit_pmcids(
            connections, pmcids
        )
        ids = list(dict.fromkeys([*(figure.id for figures in current_groups for figure in figures), *pmcids]))
        if not wait:
            typer.echo(f"{len(ids):,} submitted. Follow them with `figpoint status`.")
            return
        progress = submission.Progress()
        console = Console(stderr=True)
        columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
        with rich.progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task_id = bar.add_task("Waiting", total=None if pmcids else len(ids))
            for progress in submission.wait_for_figures(connections, ids, entry_ids) if ids else ():
                bar.update(task_id, completed=progress.counts.total())
    _print_summary(progress)


def _print_summary(progress: Progress) -> None:
    counts = progress.counts
    typer.echo(f"{counts['done']:,} done, {counts['failed']:,} failed.")
    if counts["hidden"]:
        typer.echo(f"{counts['hidden']:,} are hidden, as retracted or superseded.")
    if counts["deleted"]:
        typer.echo(f"{counts['deleted']:,} were deleted, and are not accepted until their tombstones are lifted.")
    for figure_id, failure in progress.rejections.items():
        typer.echo(
            escape_unprintable(f"{figure_id}: revision rejected ({failure.reason}): {failure.message}"), err=True
        )
    typer.echo("`figpoint export --format jsonl --out results.jsonl` writes the results.")
    if counts["failed"]:
        exit_with_error("`figpoint failures` lists the causes.", 1)
