"""Files that are read on demand, possibly by another process."""

import hashlib
import io
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from figpoint import limits
from figpoint.errors import FigureError

DIGEST_CHARACTERS = 16


class Readable(ABC):
    """A file's content. Calling it returns all the bytes. Its methods raise only `FigureError`."""

    @abstractmethod
    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the content for reading."""

    @abstractmethod
    def get_size(self) -> int:
        """Return the content's length in bytes."""

    def __call__(self) -> bytes:
        with self.open() as file:
            limits.check_limit(limits.MAX_IMAGE_BYTES, self.get_size(), reason="image_too_large", unit="bytes")
            return file.read(self.get_size())

    def read_head(self, byte_count: int) -> bytes:
        """Return at most the first `byte_count` bytes."""
        with self.open() as file:
            return file.read(byte_count)

    def compute_digest(self) -> str:
        """Return a prefix of the SHA-256, which identifies an article that has no DOI or PMCID."""
        with self.open() as file:
            return hashlib.file_digest(cast("io.BufferedReader", file), "sha256").hexdigest()[:DIGEST_CHARACTERS]


@dataclass(frozen=True)
class File(Readable):
    """A local file. `origin`, such as a manifest's line, is the prefix of its error messages."""

    path: Path
    origin: str | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        subject = (f"{self.origin}: " if self.origin else "") + build_path_id(self.path)
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise FigureError("unreadable_file", f"{subject} is not a file.")
            file = self.path.open("rb")
        except (FileNotFoundError, ValueError) as error:
            raise FigureError("missing_image", f"{subject} does not exist.") from error
        except OSError as error:
            raise FigureError("unreadable_file", f"{subject} cannot be read: {error.strerror}.") from error
        with file:
            yield file

    def get_size(self) -> int:
        return self.path.stat().st_size


@dataclass(frozen=True)
class InMemoryFile(Readable):
    """Bytes with the interface of a file."""

    data: bytes = field(repr=False)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.data)

    def get_size(self) -> int:
        return len(self.data)


def build_path_id(path: str | os.PathLike[str]) -> str:
    """Return `path` as valid Unicode. Bytes that are not UTF-8 become backslash escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")
