"""`figpoint analyze`: figures to a directory of results, with no service."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from figpoint.errors import ModelError
from figpoint.exports import Filter, Format
from figpoint.results import Method, Result
from figpoint_workers.cli import filters
from figpoint_workers.cli.common import escape_unprintable, exit_with_error
from figpoint_workers.cli.export import SkippedFigureReporter, apply_default_thresholds

MAX_PRINTED_FAILURES = 20
REDRAW_INTERVAL_SECONDS = 0.2
LOCK_FILE_NAME = ".figpoint.lock"


def analyze_figures(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Images, directories, articles, or .jsonl and .csv manifests."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", file_okay=False, help="The directory for results.jsonl.")
    ],
    method: Annotated[Method, typer.Option(help="classic follows the papers.")] = Method.DEFAULT,
    jobs: Annotated[int | None, typer.Option(min=1, show_default="all cores", help="Processes to use.")] = None,
    draw_overlays: Annotated[bool, typer.Option("--overlays", help="Draw each result in DIR/overlays.")] = False,
    formats: Annotated[list[Format] | None, typer.Option("--format", help="Also export this; repeatable.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace output files that figpoint did not write.")
    ] = False,
    min_score: filters.MinScore = 0.0,
    min_region_score: filters.MinRegionScore = None,
    min_phrase_score: filters.MinPhraseScore = None,
    kinds: filters.Kinds = None,
    colours: filters.Colours = None,
    modalities: filters.Modalities = None,
    licenses: filters.Licenses = None,
    commercial: filters.Commercial = False,
    arrows_missing: filters.ArrowsMissing = None,
) -> None:
    """Analyse figures on this machine, with no services. Run it again to resume."""
    from figpoint import models
    from figpoint.batch import runner
    from figpoint.inputs import InputError, find_figures

    result_filter = filters.build_filter(
        min_score=min_score,
        min_region_score=min_region_score,
        min_phrase_score=min_phrase_score,
        kinds=kinds,
        colours=colours,
        modalities=modalities,
        licenses=licenses,
        commercial=commercial,
        arrows_missing=arrows_missing,
    )
    formats = _select_formats(formats or [], result_filter)
    output_paths = [output_directory / runner.RESULTS_FILE_NAME]
    skipped_figures = SkippedFigureReporter()
    try:
        models.check_models()
        try:
            if not overwrite:
                runner.check_output_directory(output_directory, formats)
        except FileExistsError as error:
            raise InputError(f"{error} Choose another --out, or pass --overwrite to replace it.") from error
        figures = list(find_figures(inputs, exclude=partial(runner.is_generated_image, output_directory)))
        with lock_output_directory(output_directory):
            results = runner.run_batch(
                figures, output_directory, method=method, process_count=jobs, draw_overlays=draw_overlays
            )
            counts = _count_results(_show_progress(results, len(figures)) if sys.stderr.isatty() else results)
            for format in formats:
                format_filter = apply_default_thresholds(result_filter, format, min_region_score, min_phrase_score)
                path = runner.export_batch(
                    figures, output_directory, format, format_filter, thread_count=jobs, on_error=skipped_figures
                )
                output_paths.append(path)
    except (InputError, ModelError, OSError) as error:
        exit_with_error(escape_unprintable(error), 2)
    except KeyboardInterrupt:
        exit_with_error("Interrupted. Run the same command to resume.", 130)
    totals = ", ".join(f"{counts[name]:,} {name}" for name in ("panels", "arrows", "markers", "regions"))
    paths = escape_unprintable(", ".join(map(str, output_paths)))
    typer.echo(f"{counts['done']:,} done, {counts['failed']:,} failed; {totals}. See {paths}")
    if counts["failed"] or skipped_figures.figure_count:
        raise typer.Exit(1)


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Exit with status 2 if another `analyze` is writing to `output_directory`, since the two would mix their results.

    Forked workers do not inherit a POSIX lock, so a run that was killed can be resumed at once.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / LOCK_FILE_NAME).open("a") as file:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError, PermissionError:
                exit_with_error(escape_unprintable(f"Another `figpoint analyze` is writing to {output_directory}."), 2)
            except OSError:
                pass  # some network file systems have no locks
        yield


def _select_formats(formats: list[Format], result_filter: Filter) -> list[Format]:
    """Without a filter, results.jsonl is the JSONL export. With a filter and no format, JSONL is the default."""
    if result_filter == Filter():
        return [format for format in dict.fromkeys(formats) if format is not Format.JSONL]
    return list(dict.fromkeys(formats)) or [Format.JSONL]


def _count_results(results: Iterator[Result]) -> Counter[str]:
    """Consume the results, and print the first failures as they occur."""
    counts: Counter[str] = Counter()
    for result in results:
        counts[result.status] += 1
        counts.update({name: len(getattr(result, name)) for name in ("panels", "arrows", "markers", "regions")})
        if result.error and counts["failed"] <= MAX_PRINTED_FAILURES:
            message = f"{result.id!r} failed ({result.error.reason}): {result.error.message}"
            print(escape_unprintable(message), file=sys.stderr)
    return counts


def _show_progress(results: Iterator[Result], figure_count: int) -> Iterator[Result]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # No thread redraws it, because worker processes are forked while it is displayed.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as progress:
        task_id = progress.add_task("Analysing", total=figure_count)
        redraw_time = 0.0
        for result in results:
            progress.advance(task_id)
            if time.monotonic() - redraw_time > REDRAW_INTERVAL_SECONDS:
                progress.refresh()
                redraw_time = time.monotonic()
            yield result
