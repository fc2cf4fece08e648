"""`figpoint reviews`: export reviews as labels, and import edits from a labelling tool."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from figpoint_workers.cli.common import (
    DryRun,
    IncludeHidden,
    escape_unprintable,
    exit_with_error,
    get_operator_name,
    open_connections,
)

if TYPE_CHECKING:
    from figpoint.reviews.coco_shapes import EditedFigure
    from figpoint_workers.runtime.connections import Connections

LABEL_FILE_NAME = "train.jsonl"  # the name that the training command reads

app = typer.Typer(
    help="Export reviews as labels, or import them from COCO.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("export")
def export_labels(
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", file_okay=False, help="A new or empty directory.")
    ],
    include_hidden: IncludeHidden = False,
) -> None:
    """Write the reviewed figures and their labels, for `evaluate` and for training."""
    import msgspec

    from figpoint.errors import FigureError
    from figpoint.exports.names import build_image_name
    from figpoint.files import write_atomically
    from figpoint.reviews.labels import build_label_row
    from figpoint.reviews.merging import attach_reviews
    from figpoint_db import reviews
    from figpoint_workers.http.image_rendering import render_image

    if output_directory.is_dir() and any(output_directory.iterdir()):
        exit_with_error(f"--out {output_directory} is not empty.", 2)
    label_path, row_count, failed_count = output_directory / LABEL_FILE_NAME, 0, 0
    try:
        with open_connections() as connections, write_atomically(label_path) as label_file:
            for state in reviews.iterate_reviewed_figures(connections.database, include_hidden=include_hidden):
                result, image_path = state.result, f"images/{build_image_name(state.result.id)}"
                row = build_label_row(result, attach_reviews(result, state.page, state.reviews).findings, image_path)
                if row is None:
                    continue
                try:
                    image = render_image(connections.store, result.sha256 or "", state.page, None, None, "png")
                except FigureError as error:
                    typer.echo(escape_unprintable(f"{result.id}: {error.message}"), err=True)
                    failed_count += 1
                    continue
                with write_atomically(output_directory / image_path) as image_file:
                    image_file.write(image)
                label_file.write(msgspec.json.encode(row) + b"\n")
                row_count += 1
    except OSError as error:
        exit_with_error(f"--out {output_directory} cannot be written: {error.strerror}.", 2)
    typer.echo(f"{row_count:,} reviewed figures written to {label_path}.")
    if failed_count:
        exit_with_error(f"{failed_count:,} could not be read.", 1)


@app.command("import")
def import_coco(
    edited_path: Annotated[Path, typer.Argument(metavar="EDITED", help="The COCO JSON that the tool exported.")],
    original_path: Annotated[
        Path, typer.Option("--original", metavar="FILE", help="The `export --format coco` that the tool was given.")
    ],
    who: Annotated[
        str | None, typer.Option(metavar="NAME", help="The reviewer. The default is your user name.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Record the differences between a COCO export and its edited copy as reviews."""
    from figpoint.reviews.coco_shapes import read_edited_figures
    from figpoint.reviews.records import ReviewError

    try:
        figures = read_edited_figures(edited_path, original_path)
    except ReviewError as error:
        exit_with_error(escape_unprintable(error), 2)
    review_count = problem_count = 0
    with open_connections() as connections:
        for figure in figures:
            actions, problems = _import_figure(connections, figure, who or get_operator_name(), dry_run)
            if actions:
                typer.echo(escape_unprintable(f"{figure.id}: {', '.join(actions)}"))
            for problem in problems:
                typer.echo(escape_unprintable(f"{figure.id}: skipped: {problem}"), err=True)
            review_count, problem_count = review_count + len(actions), problem_count + len(problems)
    typer.echo(f"{review_count:,} reviews {'would be ' if dry_run else ''}imported.")
    if problem_count:
        exit_with_error(f"{problem_count:,} skipped.", 1)


def _import_figure(
    connections: Connections, figure: EditedFigure, who: str, dry_run: bool
) -> tuple[list[str], list[str]]:
    """Return the actions that were saved, and a message for each difference that was not."""
    from figpoint.errors import FigureError
    from figpoint.reviews.coco import plan_import
    from figpoint.reviews.merging import attach_reviews
    from figpoint.reviews.records import Edit, ReviewError
    from figpoint_db.reviews import ReviewState
    from figpoint_workers.reviewing import save_edits

    problems: list[str] = []

    def plan_edits(state: ReviewState) -> list[Edit]:
        plan = plan_import(figure, state.result, attach_reviews(state.result, state.page, state.reviews).findings)
        problems[:] = plan.problems
        return plan.edits

    try:
        new_reviews = save_edits(connections, figure.id, plan_edits, who=who, dry_run=dry_run)
    except (ReviewError, FigureError) as error:
        return [], [f"all of its edits: {error}"]
    if new_reviews is None:
        return [], ["the figure has no result"]
    return [review.action for review in new_reviews], problems
