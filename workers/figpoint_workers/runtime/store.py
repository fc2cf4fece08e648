"""The content-addressed store of source files, in a directory or on S3."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from figpoint import limits
from figpoint.errors import FigureError
from figpoint.files import sync_path
from figpoint_db.errors import OutageError
from figpoint_workers.runtime.logs import redact_secrets

S3_RETRY_COUNT = 2  # within obstore; after these the job is retried
S3_RETRY_TIMEOUT = timedelta(seconds=10)
S3_PROBE_KEY = ".probe"
S3_PROBE_INTERVAL_SECONDS = 5
COMPARISON_CHUNK_BYTES = 2**20

_KEY = re.compile(r"([0-9a-f]{2})/(?P<sha256>\1[0-9a-f]{62})")


class StoredFile(NamedTuple):
    """A file in the store. `modified_at` is in Unix seconds."""

    sha256: str
    byte_count: int
    modified_at: float


def compute_sha256(data: bytes) -> str:
    """Return the hexadecimal digest under which `data` is stored."""
    return hashlib.sha256(data).hexdigest()


class ObjectStore:
    """Files by their SHA-256. Every method raises `OutageError` while the store is unavailable.

    Args:
        url: A directory, `file://...` or `s3://bucket/prefix`. S3's keys and endpoint are `AWS_*` variables.
        create: Whether to create a missing directory. Otherwise it is an outage, since it may be an unmounted disk.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._backend = _S3Backend(url) if url.startswith("s3://") else _DirectoryBackend(url, create=create)

    def put(self, data: bytes) -> str:
        """Store `data` durably, and return its SHA-256. Reserve it first: see `ingestion.store_files`."""
        sha256 = compute_sha256(data)
        self._backend.write(_build_key(sha256), data)
        return sha256

    def get(self, sha256: str) -> bytes:
        """Return the bytes that have this SHA-256. A missing or corrupt file raises `FigureError`."""
        data = self._backend.read(_build_key(sha256))
        if data is None:
            raise FigureError("source_missing", f"The store has no file with the SHA-256 {sha256}.")
        if compute_sha256(data) != sha256:
            raise FigureError("source_missing", f"The store's file with the SHA-256 {sha256} is damaged.")
        return data

    def remove_files(self, sha256s: Sequence[str]) -> None:
        """Remove these files. Missing ones are ignored."""
        self._backend.remove_keys([_build_key(sha256) for sha256 in sha256s])

    def list_files(self) -> Iterator[StoredFile]:
        """Yield every stored file. Files with other names are not figpoint's, and are skipped."""
        for key, byte_count, modified_at in self._backend.list_keys():
            if match := _KEY.fullmatch(key):
                yield StoredFile(match["sha256"], byte_count, modified_at)

    def check_writable(self) -> None:
        """Raise `OutageError` unless a small write succeeds."""
        self._backend.check_writable()


class _DirectoryBackend:
    def __init__(self, url: str, *, create: bool) -> None:
        self._root = Path(unquote(urlsplit(url).path) if url.startswith("file://") else url).expanduser()
        if create and not self._root.is_dir():
            with _translate_errors():
                self._root.mkdir(parents=True, exist_ok=True)
                sync_path(self._root.parent)

    def write(self, key: str, data: bytes) -> None:
        """Write in place, so that a killed writer leaves no temporary file.

        No row refers to the file until this returns, and a concurrent writer writes the same bytes.
        """
        path = self._root / key
        with _translate_errors():
            path.parent.mkdir(exist_ok=True)
            if not _has_content(path, data):
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                    file.write(data)
                    file.truncate()
            for entry in (path, path.parent, self._root):  # also for an existing file, whose writer may have died
                sync_path(entry)

    def read(self, key: str) -> bytes | None:
        with _translate_errors():
            with suppress(FileNotFoundError), (self._root / key).open("rb") as file:
                _check_size(os.fstat(file.fileno()).st_size)
                return file.read()
            self._root.stat()
            return None

    def remove_keys(self, keys: Sequence[str]) -> None:
        directories = set()
        with _translate_errors():
            for path in (self._root / key for key in keys):
                with suppress(FileNotFoundError):
                    path.unlink()
                    directories.add(path.parent)
            for directory in (*directories, self._root):  # a missing root raises: the files may still exist
                sync_path(directory)

    def list_keys(self) -> Iterator[tuple[str, int, float]]:
        with _translate_errors():
            for directory in sorted(self._root.iterdir()):
                for path in directory.iterdir() if len(directory.name) == 2 and directory.is_dir() else ():
                    with suppress(FileNotFoundError):
                        status = path.lstat()
                        yield f"{directory.name}/{path.name}", status.st_size, status.st_mtime

    def check_writable(self) -> None:
        with _translate_errors(), tempfile.TemporaryFile(dir=self._root, buffering=0) as file:
            file.write(b"probe")


class _S3Backend:
    def __init__(self, url: str) -> None:
        from obstore import exceptions
        from obstore.store import S3Store

        self._base_error, self._forbidden_error = exceptions.BaseError, exceptions.PermissionDeniedError
        self._next_probe_time = 0.0
        with _translate_errors(self._base_error):
            self._bucket = S3Store.from_url(
                url, retry_config={"max_retries": S3_RETRY_COUNT, "retry_timeout": S3_RETRY_TIMEOUT}
            )

    def write(self, key: str, data: bytes) -> None:
        """Upload in one request, so that a killed writer leaves no multipart upload."""
        with _translate_errors(self._base_error):
            with suppress(FileNotFoundError, self._forbidden_error):  # a missing key is 403 without s3:ListBucket
                if self._bucket.head(key)["size"] == len(data):
                    return
            self._bucket.put(key, data, use_multipart=False)

    def read(self, key: str) -> bytes | None:
        with _translate_errors(self._base_error):
            try:
                response = self._bucket.get(key)
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None
            except self._forbidden_error:
                self._probe_access()  # if the credentials work, the key is missing and s3:ListBucket is not granted
                return None
            _check_size(response.meta["size"])
            return response.bytes().to_bytes()

    def remove_keys(self, keys: Sequence[str]) -> None:
        with _translate_errors(self._base_error):
            self._bucket.delete(keys)

    def list_keys(self) -> Iterator[tuple[str, int, float]]:
        with _translate_errors(self._base_error):
            for page in self._bucket.list(chunk_size=1000):
                yield from ((entry["path"], entry["size"], entry["last_modified"].timestamp()) for entry in page)

    def check_writable(self) -> None:
        if time.monotonic() >= self._next_probe_time:
            with _translate_errors(self._base_error):
                self._probe_access()
            self._next_probe_time = time.monotonic() + S3_PROBE_INTERVAL_SECONDS

    def _probe_access(self) -> None:
        self._bucket.put(S3_PROBE_KEY, b"probe", use_multipart=False)
        self._bucket.head(S3_PROBE_KEY)


def _build_key(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


def _has_content(path: Path, data: bytes) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        offsets = range(0, len(data) + 1, COMPARISON_CHUNK_BYTES)
        return all(
            file.read(COMPARISON_CHUNK_BYTES) == data[offset : offset + COMPARISON_CHUNK_BYTES] for offset in offsets
        )
    return False


def _check_size(byte_count: int) -> None:
    limits.check_limit(limits.MAX_IMAGE_BYTES, byte_count, reason="image_too_large", unit="bytes")


@contextmanager
def _translate_errors(error_type: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except (OSError, error_type) as error:
        cause = redact_secrets(str(error).partition("\n")[0])
        raise OutageError("store_unavailable", f"The store is unavailable: {cause}") from error
