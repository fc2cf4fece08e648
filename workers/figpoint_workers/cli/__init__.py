"""The `figpoint` command. Each module imports heavy dependencies inside its commands, so that `--help` stays quick."""

import os
from collections.abc import Callable

import typer

from figpoint_workers.cli import (
    analyze,
    deletion,
    evaluate,
    export,
    follow,
    inspection,
    operations,
    reviews,
    roles,
    search,
    submit,
    webhooks,
)

# Figures are analysed in parallel processes, each with one thread. NumPy reads these variables once, on import.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

COMMANDS: dict[str, Callable[..., None]] = {
    # Analysis
    "analyze": analyze.analyze_figures,
    "evaluate": evaluate.evaluate_results,
    # Starting and feeding the service
    "up": roles.run_service,
    "submit": submit.submit_inputs,
    "follow": follow.follow_feed,
    # Inspection
    "status": inspection.print_status,
    "failures": inspection.list_failures,
    "show": inspection.show_figure,
    "changes": inspection.list_changes,
    "sign-in": inspection.print_sign_in_link,
    # Search
    "search": search.search_regions,
    # Export
    "export": export.export_results,
    # Operations
    "replay": operations.replay_failures,
    "reprocess": operations.reprocess_figures,
    "pause": operations.pause_dispatch,
    "resume": operations.resume_dispatch,
    "delete": deletion.delete_figures,
    "prune": deletion.prune_store,
    "migrate": operations.migrate_database,
    # Roles
    "intake": roles.run_intake,
    "fetcher": roles.run_fetcher,
    "dispatch": roles.run_dispatcher,
    "worker": roles.run_worker,
    "notifier": roles.run_notifier,
    "serve": roles.run_server,
    # Probes
    "health": inspection.check_role,
}

app = typer.Typer(
    help="Find the panels, arrows and pointed-at regions in published biomedical figures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show the values of variables
    rich_markup_mode=None,
)
for name, command in COMMANDS.items():
    app.command(name, context_settings={"ignore_unknown_options": name == "search"})(command)
app.add_typer(reviews.app, name="reviews")
app.add_typer(deletion.tombstones_app, name="tombstones")
app.add_typer(webhooks.app, name="webhooks")


def main() -> None:
    """Run the command in `sys.argv`."""
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    app(prog_name="figpoint")
