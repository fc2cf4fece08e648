"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from figpoint_workers.cli.common import AsJson, escape_unprintable, exit_with_error, print_json


def evaluate_results(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A .jsonl file of labels.")],
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="A .jsonl file from analyze or export.")],
    as_json: AsJson = False,
    errors: Annotated[bool, typer.Option("--errors", help="Also list each mistake on standard error.")] = False,
) -> None:
    """Measure results against labels."""
    from figpoint.evaluation import LabelError, evaluate_files

    try:
        evaluation = evaluate_files(labels, results)
    except LabelError as error:
        exit_with_error(escape_unprintable(error), 2)
    measures = evaluation.summarize()
    for figure_id, description in evaluation.errors if errors else ():
        typer.echo(escape_unprintable(f"{figure_id}: {description}"), err=True)
    if measures["without_result"]:
        count = measures["without_result"]
        typer.echo(f"{count:,} labelled figures have no result with the same id, and count as empty results.", err=True)
    if as_json:
        print_json(measures)
    else:
        name_width = max(map(len, measures))
        for name, value in measures.items():
            typer.echo(f"{escape_unprintable(name):<{name_width}}  {value:>6}")
