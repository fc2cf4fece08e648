"""The commands that remove data: `delete`, `prune` and `tombstones`."""

import sys
from typing import Annotated

import typer

from figpoint_workers.cli.common import (
    AsJson,
    DryRun,
    escape_unprintable,
    exit_with_error,
    format_time,
    get_operator_name,
    open_connections,
    print_json,
)

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Figure ids.")]
Article = Annotated[str | None, typer.Option(metavar="DOI_OR_PMCID", help="An article, with all of its figures.")]

tombstones_app = typer.Typer(help="List what was deleted, or allow it to be sent again.", rich_markup_mode=None)


def delete_figures(
    ids: Ids = None,
    article: Article = None,
    is_confirmed: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Delete figures or an article permanently, with their stored files."""
    from figpoint_workers.runtime import deletion

    _check_selection(ids, article)
    operator = get_operator_name()
    with open_connections() as connections:
        report = deletion.delete_figures(connections, ids or [], article, operator=operator, dry_run=True)
        if report.unknown_names:
            exit_with_error(f"No figure or article has the id {report.unknown_names[0]!r}. Nothing was deleted.", 1)
        if not dry_run:
            if not is_confirmed and not sys.stdin.isatty():
                exit_with_error(f"This would delete {len(report.figure_ids):,} figures. Pass --yes to confirm.", 2)
            if not is_confirmed:
                typer.confirm(f"Delete {len(report.figure_ids):,} figures permanently?", abort=True)
            report = deletion.delete_figures(connections, ids or [], article, operator=operator)
    for figure_id in report.figure_ids:
        typer.echo(escape_unprintable(figure_id))
    verb = "would be deleted" if dry_run else "deleted"
    typer.echo(f"{len(report.figure_ids):,} figures and {report.removed_file_count:,} stored files {verb}.")
    if report.retained_file_count:
        typer.echo(f"{report.retained_file_count:,} files stay, because other figures or waiting events use them.")


def prune_store(dry_run: DryRun = False) -> None:
    """Remove stored files that nothing uses, and expired delivery ids and changes."""
    from figpoint_workers.runtime import deletion

    with open_connections() as connections:
        report = deletion.prune_store(connections, dry_run=dry_run)
    typer.echo(
        f"{report.file_count:,} files ({report.byte_count:,} bytes), {report.delivery_count:,} delivery ids and "
        f"{report.change_count:,} changes {'would be ' if dry_run else ''}removed."
    )


@tombstones_app.callback(invoke_without_command=True)
def list_tombstones(context: typer.Context, as_json: AsJson = False) -> None:
    """List the tombstones, unless a subcommand is given."""
    if context.invoked_subcommand:
        return
    from figpoint_db import deletion

    with open_connections() as connections, connections.database.read() as connection:
        tombstones = deletion.list_tombstones(connection)
    if as_json:
        print_json(tombstones)
        return
    for tombstone in tombstones:
        typer.echo(
            escape_unprintable(f"{format_time(tombstone.at)}  {tombstone.kind} {tombstone.name}  by {tombstone.who}")
        )
    typer.echo(f"{len(tombstones):,} tombstones.")


@tombstones_app.command("lift")
def lift_tombstones(ids: Ids = None, article: Article = None) -> None:
    """Accept deleted figures or an article again. Nothing is restored: send them again."""
    from figpoint_db import deletion

    _check_selection(ids, article)
    with open_connections() as connections, connections.database.write() as transaction:
        names = deletion.lift_tombstones(transaction, ids or [], [article] if article else [], who=get_operator_name())
    if not names:
        exit_with_error("No tombstone has such a name. `figpoint tombstones` lists them.", 1)
    for name in names:
        typer.echo(escape_unprintable(name))
    typer.echo(f"{len(names):,} lifted.")


def _check_selection(ids: list[str] | None, article: str | None) -> None:
    if not ids and not article:
        exit_with_error("Name some ids, or give --article.", 2)
