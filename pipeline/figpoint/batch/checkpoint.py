"""The results that earlier runs left in an output directory, and their replacement."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from figpoint.results import Result

VERSION_FILE_NAME = ".code"  # the pipeline version of results.jsonl; it also marks the directory as figpoint's
PARTIAL_FILE_NAME = ".partial.jsonl"
INTERRUPTED_FILE_NAME = ".earlier.jsonl"


class Checkpoint:
    """Looks earlier results up by id, holding only their offsets in memory, and appends new ones."""

    def __init__(self, earlier_files: Iterable[IO[bytes]], output_file: IO[bytes]) -> None:
        self._output_file = output_file
        self._decoder = msgspec.json.Decoder(Result)
        self._locations: dict[str, tuple[IO[bytes], int]] = {}
        for file in earlier_files:
            offset = 0
            for line in file:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a line that an interruption truncated
                    self._locations[self._decoder.decode(line).id] = file, offset
                offset += len(line)

    def get_result(self, figure_id: str) -> Result | None:
        """Return the latest earlier result of a figure, if any."""
        if figure_id not in self._locations:
            return None
        file, offset = self._locations[figure_id]
        file.seek(offset)
        return self._decoder.decode(file.readline())

    def append_result(self, result: Result) -> None:
        """Write a result of this run, so that it survives an interruption."""
        self._output_file.write(result.to_json() + b"\n")
        self._output_file.flush()


@contextmanager
def open_checkpoint(results_path: Path, pipeline_version: str) -> Iterator[Checkpoint]:
    """Yield the checkpoint of a run that writes `results_path`.

    A first run writes that file directly. A later run replaces it only if the block raises no exception, and until then
    keeps its progress in hidden files, from which the next run resumes.
    """
    version_path, partial_path, interrupted_path = (
        results_path.with_name(name) for name in (VERSION_FILE_NAME, PARTIAL_FILE_NAME, INTERRUPTED_FILE_NAME)
    )
    if partial_path.exists():
        with partial_path.open("rb") as source, interrupted_path.open("ab") as destination:
            destination.write(b"\n")
            shutil.copyfileobj(source, destination)
    is_first_run = not results_path.exists()
    is_same_version = version_path.exists() and version_path.read_bytes() == pipeline_version.encode()
    earlier_paths = [results_path, interrupted_path] if is_same_version else [interrupted_path]
    if is_first_run:
        version_path.write_text(pipeline_version)
    with ExitStack() as stack:
        earlier_files = [stack.enter_context(path.open("rb")) for path in earlier_paths if path.exists()]
        output_file = stack.enter_context((results_path if is_first_run else partial_path).open("wb"))
        yield Checkpoint(earlier_files, output_file)
    if not is_first_run:
        partial_path.replace(results_path)
        version_path.write_text(pipeline_version)
    partial_path.unlink(missing_ok=True)
    interrupted_path.unlink(missing_ok=True)
