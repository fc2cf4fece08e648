"""Atomic file replacement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def write_atomically(path: Path, *, permissions: int = 0o666, sync: bool = False) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `path` if the block raises no exception.

    Args:
        path: The destination, whose parent directories are created. A symbolic link is followed, and a device or pipe
            is written in place.
        permissions: The new file's mode bits, before the umask.
        sync: Whether to flush the file and its directory entry to the disk.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
            yield file
        if sync:
            sync_path(temporary_path)
        temporary_path.replace(path)
        if sync:
            sync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_path(path: Path) -> None:
    """Block until the file, or the directory's entries, at `path` are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
