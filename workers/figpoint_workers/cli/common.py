"""Options, connections and output helpers that the commands share."""

import getpass
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from figpoint_workers.runtime.connections import Connections

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_time(text: str) -> float:
    """Convert an age such as `2h`, or an ISO 8601 time, to Unix seconds."""
    with suppress(ValueError, KeyError, IndexError, OverflowError):
        return datetime.now().timestamp() - float(text[:-1]) * UNIT_SECONDS[text[-1]]
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    raise typer.BadParameter("give an age such as 90m, 2h or 7d, or a time such as 2026-03-01 or 2026-03-01T09:30Z.")


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print what would be done, and change nothing.")]
IncludeHidden = Annotated[bool, typer.Option("--include-hidden", help="Also retracted, superseded and trial figures.")]
Stage = Annotated[str | None, typer.Option(metavar="S", help="Only failures in this stage.")]
Reason = Annotated[str | None, typer.Option(metavar="R", help="Only failures with this reason.")]
Since = Annotated[
    float | None, typer.Option(metavar="T", parser=parse_time, help="Only failures since then: 2h, 7d or an ISO time.")
]


@contextmanager
def open_connections(
    role: str = "command", *, durable: bool = True, use_service_file: bool = True
) -> Iterator[Connections]:
    """Load the settings and yield the service's connections. Invalid settings exit with status 2, an outage with 1.

    Args:
        role: The name in log records.
        durable: Whether SQLite syncs each commit to disk.
        use_service_file: Whether settings that the environment omits are read from the latest `up` in the same home.
    """
    from redis import RedisError

    from figpoint_db.errors import OutageError
    from figpoint_db.migrate import NewerSchemaError
    from figpoint_workers import settings
    from figpoint_workers.runtime import logs
    from figpoint_workers.runtime.connections import Connections

    try:
        loaded_settings = settings.load(use_service_file=use_service_file)
        logs.register_secrets(loaded_settings.iterate_secrets())
        logs.configure_logging(role, loaded_settings.log_level)
        yield Connections(loaded_settings, durable=durable)
    except (settings.UsageError, NewerSchemaError) as error:
        exit_with_error(logs.redact_secrets(str(error)), 2)
    except OutageError as error:
        exit_with_error(logs.redact_secrets(str(error)), 1)
    except RedisError as error:
        message = f"Redis is unavailable: {error} Is `figpoint up`, or the server at FIGPOINT_REDIS_URL, running?"
        exit_with_error(logs.redact_secrets(message), 1)


def exit_with_error(message: str, status: int) -> NoReturn:
    """Print `message` to standard error, and exit with `status`."""
    typer.echo(message, err=True)
    raise typer.Exit(status)


def get_operator_name() -> str:
    """Return the `USER@HOST` that an operator's action is recorded under."""
    user = str(os.getuid())
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return f"{user}@{socket.gethostname()}"


def print_json(value: Any) -> None:
    """Print `value`, which may hold Structs, as indented ASCII JSON."""
    import msgspec

    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def format_time(timestamp: float) -> str:
    """Format Unix seconds as ISO 8601 in UTC."""
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")


def escape_unprintable(text: object) -> str:
    """Escape line breaks and control characters, so that a terminal does not interpret untrusted text."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))
