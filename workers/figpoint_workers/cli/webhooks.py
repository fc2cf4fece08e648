"""`figpoint webhooks`: the state of outgoing webhooks, and their replay."""

from typing import Annotated

import typer

from figpoint_workers.cli.common import (
    AsJson,
    escape_unprintable,
    exit_with_error,
    get_operator_name,
    open_connections,
    print_json,
)

app = typer.Typer(help="List outgoing webhooks that are pending or failed, or replay them.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def print_status(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=0, max=10**9, help="The most failed deliveries to list.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List each endpoint and the latest failed deliveries, unless a subcommand is given."""
    if context.invoked_subcommand:
        return
    from figpoint_db import webhooks

    with open_connections() as connections, connections.database.read() as connection:
        endpoints = webhooks.get_endpoint_statuses(connection)
        deliveries = webhooks.list_failed_deliveries(connection, limit)
    if as_json:
        print_json({"endpoints": endpoints, "failed": deliveries})
        return
    if not endpoints:
        typer.echo("No endpoint is configured. Set FIGPOINT_NOTIFY_URLS.")
    for status in endpoints:
        typer.echo(
            escape_unprintable(f"{status.endpoint}  {status.pending_count:,} pending, {status.failed_count:,} failed")
        )
    for delivery in deliveries:
        typer.echo(escape_unprintable(f"{delivery.webhook_id}  {delivery.change.type} {delivery.change.id}"))
        typer.echo(escape_unprintable(f"  {delivery.endpoint}, attempt {delivery.attempts}: {delivery.message}"))


@app.command("replay")
def replay_deliveries(
    webhook_ids: Annotated[list[str] | None, typer.Argument(metavar="[WEBHOOK_ID]...", help="Only these.")] = None,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="Only this endpoint, as it is listed.")] = None,
    select_all: Annotated[bool, typer.Option("--all", help="Every failed delivery.")] = False,
) -> None:
    """Send failed deliveries again, under the same ids."""
    from figpoint_db import webhooks

    if not (webhook_ids or endpoint or select_all):
        exit_with_error("Name some webhook ids, or give --endpoint or --all.", 2)
    with open_connections() as connections, connections.database.write() as transaction:
        count = webhooks.replay_deliveries(
            transaction, who=get_operator_name(), endpoint=endpoint, webhook_ids=webhook_ids or []
        )
    typer.echo(f"{count:,} queued again.")
