"""The commands that change what the service does."""

from typing import Annotated

import typer

from figpoint_workers.cli.common import (
    DryRun,
    Reason,
    Since,
    Stage,
    escape_unprintable,
    exit_with_error,
    get_operator_name,
    open_connections,
)


def replay_failures(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these figures.")] = None,
    select_all: Annotated[bool, typer.Option("--all", help="Every failed figure.")] = False,
    stage: Stage = None,
    reason: Reason = None,
    since: Since = None,
    dry_run: DryRun = False,
) -> None:
    """Run failed figures again."""
    from figpoint_db import queries
    from figpoint_db.jobs import operator_actions

    selection = operator_actions.FailureSelection(ids=tuple(ids or ()), stage=stage, reason=reason, since=since)
    if selection == operator_actions.FailureSelection() and not select_all:
        exit_with_error("Name some ids, or give --all, --stage, --reason or --since.", 2)
    with open_connections() as connections:
        with connections.database.read() as connection:
            statuses = queries.get_statuses(connection, selection.ids)
            skipped_count = sum(not row["replayable"] for row in queries.list_failures(connection, selection))
        if unknown_ids := [name for name in selection.ids if name not in statuses]:
            exit_with_error(f"No figure has the id {unknown_ids[0]!r}. Nothing was replayed.", 1)
        replayed_ids = operator_actions.replay_failures(
            connections.database, selection, who=get_operator_name(), dry_run=dry_run
        )
        connections.wake_dispatcher()
    for name in replayed_ids:
        typer.echo(escape_unprintable(name))
    typer.echo(f"{len(replayed_ids):,} {'would be ' if dry_run else ''}queued again.")
    for name, status in statuses.items():
        if status != "failed":
            typer.echo(f"{escape_unprintable(name)} is {status}, and only failed figures are replayed.")
    if skipped_count:
        typer.echo(f"{skipped_count:,} skipped: their events had no image. Send them again, corrected.")


def reprocess_figures(
    select_all: Annotated[bool, typer.Option("--all", help="Also those that the current models analysed.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Run figures that other models analysed again, behind live traffic.

    Each old result stays until its new one commits.
    """
    from figpoint import models
    from figpoint_db.jobs import operator_actions
    from figpoint_db.results import storage

    with open_connections() as connections:
        method = connections.settings.method
        current_analyser = None if select_all else storage.format_analyser(method, models.get_versions(method))
        count = operator_actions.reprocess_figures(
            connections.database, unless_by=current_analyser, who=get_operator_name(), dry_run=dry_run
        )
        connections.wake_dispatcher()
    typer.echo(f"{count:,} {'would be ' if dry_run else ''}queued for reprocessing.")


def pause_dispatch() -> None:
    """Stop dispatching figures. Events are still accepted."""
    _set_paused(True)
    typer.echo("Paused. Figures that were already dispatched will finish.")


def resume_dispatch() -> None:
    """Dispatch figures again."""
    _set_paused(False)
    typer.echo("Resumed.")


def migrate_database() -> None:
    """Create the database's tables, or bring them up to date."""
    from figpoint_db.migrate import get_current_revision

    with open_connections() as connections:
        typer.echo(f"The database is at revision {get_current_revision(connections.database)}.")


def _set_paused(paused: bool) -> None:
    from figpoint_db.jobs import operator_actions

    with open_connections() as connections:
        operator_actions.set_paused(connections.database, paused, who=get_operator_name())
        connections.wake_dispatcher()
