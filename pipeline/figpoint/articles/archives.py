"""The files in a ZIP or tar archive. No name in it is ever used as a path, so nothing can be written outside."""

import gzip
import io
import mmap
import os
import posixpath
import tarfile
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, cast

from figpoint import limits
from figpoint.articles.file_types import is_ignored_name
from figpoint.errors import FigureError
from figpoint.readers import File, Readable, build_path_id

CHUNK_BYTES = 2**20
ZIP_UTF8_FLAG = 1 << 11

# RuntimeError is an encrypted member, or tar headers that nest without end.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, ValueError, RuntimeError)


def list_archive(source: Readable) -> dict[str, Readable]:
    """Return the archive's regular files by name, except hidden ones. Links are not followed and nothing is unpacked.

    Raises:
        FigureError: The archive is damaged or exceeds a limit.
    """
    archive = _Archive(source)
    files: dict[str, Readable] = {}
    unpacked_bytes = 0
    with _translate_archive_errors():
        entries = _iterate_zip_entries(archive) if source.read_head(2) == b"PK" else _iterate_tar_entries(archive)
        for file_count, (name, size, member) in enumerate(entries, 1):
            unpacked_bytes += size
            _check_archive_limit(limits.MAX_ARCHIVE_FILES, file_count, "files")
            _check_archive_limit(limits.MAX_UNPACKED_BYTES, unpacked_bytes, "unpacked bytes")
            parts = [part for part in build_path_id(name).replace("\\", "/").split("/") if part not in ("", ".", "..")]
            if member and parts and not any(map(is_ignored_name, parts)):
                files[posixpath.join(*parts)] = member
    return files


@dataclass(frozen=True)
class _Archive:
    """`listing_id` differs each time that an archive is listed, so no cache outlives a change to the file."""

    source: Readable = field(compare=False)
    listing_id: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass(frozen=True)
class _ZipMember(Readable):
    archive: _Archive
    name: str
    length: int

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _translate_archive_errors():
            zip_file = _open_zip(self.archive, os.getpid())
            if zip_file.getinfo(self.name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{self.name} is not compressed with Deflate")  # zipfile does not bound the others
            with zip_file.open(self.name) as file:
                yield file

    def get_size(self) -> int:
        return self.length


@dataclass(frozen=True)
class _TarMember(Readable):
    archive: _Archive
    offset: int
    length: int

    def open(self) -> IO[bytes]:
        limits.check_limit(limits.MAX_IMAGE_BYTES, self.length, reason="image_too_large", unit="bytes")
        with _translate_archive_errors():
            return io.BytesIO(_unpack_tar(self.archive)[self.offset : self.offset + self.length])

    def get_size(self) -> int:
        return self.length


def _iterate_zip_entries(archive: _Archive) -> Iterator[tuple[str, int, Readable | None]]:
    for info in _open_zip(archive, os.getpid()).infolist():
        member = None if info.is_dir() else _ZipMember(archive, info.filename, info.file_size)
        yield _decode_zip_name(info), info.file_size, member


def _decode_zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP store UTF-8 names without setting the flag, so that zipfile decodes them as CP437."""
    if not info.flag_bits & ZIP_UTF8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _iterate_tar_entries(archive: _Archive) -> Iterator[tuple[str, int, Readable | None]]:
    with _open_tar_stream(archive.source) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        for info in tar:
            is_regular = info.isreg() and not info.issparse()
            yield info.name, info.size, _TarMember(archive, info.offset_data, info.size) if is_regular else None


@lru_cache(maxsize=2)  # an archive and one inside it
def _open_zip(archive: _Archive, process_id: int) -> zipfile.ZipFile:
    """Cached, or reading n members would parse the directory n times. `process_id` keeps forks from sharing it."""
    source = archive.source
    return zipfile.ZipFile(source.path if isinstance(source, File) else io.BytesIO(source()))


@lru_cache(maxsize=2)
def _unpack_tar(archive: _Archive) -> mmap.mmap:
    """Decompress the whole tar into an anonymous temporary file, because gzip has no random access."""
    with _open_tar_stream(archive.source) as stream, tempfile.TemporaryFile() as file:
        while chunk := stream.read(CHUNK_BYTES):
            file.write(chunk)
            _check_archive_limit(limits.MAX_UNPACKED_BYTES, file.tell(), "unpacked bytes")
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class _BoundedGzipFile(gzip.GzipFile):
    """tarfile reads a long name or an extended header whole, at whatever size it claims."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= CHUNK_BYTES:
            raise ValueError("a header is too long")
        return super().read(size)


@contextmanager
def _open_tar_stream(source: Readable) -> Iterator[IO[bytes]]:
    is_compressed = source.read_head(2) == b"\x1f\x8b"
    with source.open() as file:
        yield cast("IO[bytes]", _BoundedGzipFile(fileobj=file, mode="rb")) if is_compressed else file


def _check_archive_limit(limit: int, amount: int, unit: str) -> None:
    limits.check_limit(limit, amount, reason="article_too_large", unit=f"{unit} or more", of="archive")


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        raise FigureError("bad_article", f"The archive cannot be read: {error}.") from error
