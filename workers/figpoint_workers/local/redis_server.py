"""The Redis server that `up` runs when `FIGPOINT_REDIS_URL` is unset."""

import socket
from contextlib import suppress
from pathlib import Path

from figpoint.files import sync_path, write_atomically
from figpoint_workers.local import programs

HOST = "127.0.0.1"


def build_command(directory: Path, port: int, password: str | None = None) -> list[str]:
    """Return the command for a loopback server that logs every write to `directory` and evicts nothing."""
    configuration_path = directory / "redis.conf"  # other users can read a command line
    with write_atomically(configuration_path, permissions=0o600) as file:
        file.write(f"requirepass {password}\n".encode() if password else b"")
    options = {
        "bind": HOST,
        "port": port,
        "dir": directory,
        "logfile": "redis.log",
        "save": "",
        "appendonly": "yes",
        "appendfsync": "no",  # see `sync_log`
        "maxmemory-policy": "noeviction",
    }
    program = programs.find_program("redis-server", "valkey-server", package="redis-server")
    arguments = (argument for name, value in options.items() for argument in (f"--{name}", str(value)))
    return [str(program), str(configuration_path), *arguments]


def sync_log(directory: Path) -> None:
    """Flush the append-only log to the disk. Call this every second.

    Redis's own `everysec` buffers acknowledged writes while the disk is busy, and `kill -9` loses those.
    """
    for path in directory.rglob("*.aof"):
        with suppress(OSError):  # a log rewrite may have just removed it
            sync_path(path)


def choose_port(directory: Path) -> int:
    """Return the previous port of the server in `directory` if it is free, so that producers keep their URL."""
    port_file = directory / "port"
    with suppress(OSError, ValueError):
        return find_free_port(HOST, int(port_file.read_text()))
    port = find_free_port(HOST)
    directory.mkdir(parents=True, exist_ok=True)
    port_file.write_text(str(port))
    return port


def find_free_port(host: str, port: int = 0) -> int:
    """Return `port`, or any free port if it is 0. Raises `OSError` if it cannot be bound."""
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return int(probe.getsockname()[1])
