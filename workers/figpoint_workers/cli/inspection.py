"""The commands that read the state of the service."""

import json
import socket
import sys
from typing import Annotated, Literal

import typer

from figpoint_workers.cli.common import (
    AsJson,
    Reason,
    Since,
    Stage,
    escape_unprintable,
    exit_with_error,
    format_time,
    open_connections,
    print_json,
)


def print_status(as_json: AsJson = False) -> None:
    """Count the figures in each status, and check the service's health."""
    from figpoint_workers import health

    with open_connections() as connections:
        report = health.build_status_report(connections)
    if as_json:
        print_json(report)
        return
    problems = report.pop("problems")
    for name, value in report.items():
        typer.echo(f"{name.replace('_', ' '):<24}{'unknown' if value is None else value}")
    for problem in problems:
        typer.echo(escape_unprintable(f"  {problem.message}"))


def list_changes(
    after: Annotated[str | None, typer.Option(metavar="CURSOR", help="Only changes after this cursor.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Print the change feed: results, failures, hidings and deletions, in commit order."""
    import msgspec

    from figpoint_db import changes
    from figpoint_db.errors import CursorError

    with open_connections() as connections:
        try:
            for change in changes.iterate_changes(connections.database, after or None):
                if as_json:
                    sys.stdout.write(json.dumps(msgspec.to_builtins(change)) + "\n")
                else:
                    typer.echo(
                        escape_unprintable(f"{change.cursor}  {format_time(change.time)}  {change.type}  {change.id}")
                    )
        except CursorError as error:
            exit_with_error(escape_unprintable(error.message), 1 if error.reason == "cursor_expired" else 2)


def print_sign_in_link() -> None:
    """Print a link that signs a browser in to the console."""
    from figpoint_workers.http import sessions

    with open_connections() as connections:
        settings = connections.settings
    if not settings.admin_token:
        exit_with_error("Start `figpoint up`, or set FIGPOINT_ADMIN_TOKEN and FIGPOINT_URL.", 2)
    typer.echo(sessions.build_sign_in_url(settings.url, settings.admin_token))


def list_failures(stage: Stage = None, reason: Reason = None, since: Since = None, as_json: AsJson = False) -> None:
    """List the figures that failed, latest first."""
    from figpoint_db import queries
    from figpoint_db.jobs.operator_actions import FailureSelection

    with open_connections() as connections, connections.database.read() as connection:
        rows = queries.list_failures(connection, FailureSelection(stage=stage, reason=reason, since=since))
    if as_json:
        print_json(rows)
        return
    for row in rows:
        typer.echo(escape_unprintable(row["id"]))
        typer.echo(escape_unprintable("  {reason} in {stage}, run {run_count}: {message}".format_map(row)))
    typer.echo(f"{len(rows):,} failed.")


def show_figure(
    figure_id: Annotated[str, typer.Argument(metavar="ID")],
    event: Annotated[
        bool, typer.Option("--event", help="Print the unreadable event itself, as it was received.")
    ] = False,
) -> None:
    """Print one figure's status, attempts and result, as JSON."""
    from figpoint.errors import FigureError
    from figpoint_db import queries

    with open_connections() as connections:
        with connections.database.read() as connection:
            figure = queries.get_figure(connection, figure_id)
        if figure is None:
            exit_with_error(f"No figure has the id {figure_id!r}.", 1)
        if not event:
            print_json(figure)
            return
        if not figure["event_sha256"]:
            exit_with_error("Only events that could not be read are stored verbatim.", 1)
        try:
            raw = connections.store.get(figure["event_sha256"])
        except FigureError as error:
            exit_with_error(error.message, 1)
    typer.echo(
        escape_unprintable(raw.decode(errors="backslashreplace")) if sys.stdout.isatty() else raw,
        nl=sys.stdout.isatty(),
    )


def check_role(
    role: Annotated[Literal["intake", "dispatcher", "fetcher", "follower", "notifier", "worker"], typer.Argument()],
    allow_outage: Annotated[
        bool, typer.Option("--allow-outage", help="Exit 0 while the database is unavailable: a restart would not help.")
    ] = False,
) -> None:
    """Exit 0 if a role is alive in this container or machine."""
    from figpoint_db.errors import OutageError
    from figpoint_db.monitoring import gauges, heartbeats

    host = socket.gethostname()
    with open_connections() as connections:
        try:
            with connections.database.read() as connection:
                is_alive = gauges.is_role_alive(connection, role, host)
        except OutageError:
            if not allow_outage:
                raise
            typer.echo("The database is unavailable, so the state of the role is unknown.")
            return
    if not is_alive:
        exit_with_error(
            f"No {role} on {host} has sent a heartbeat in the last {heartbeats.HEARTBEAT_TIMEOUT_SECONDS} s.", 1
        )
    typer.echo(f"The {role} on {host} is alive.")
