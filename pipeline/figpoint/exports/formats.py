"""The entry points to every export format. A writer is imported only when it is used."""

import os
from collections.abc import Iterable, Iterator
from enum import StrEnum, auto
from pathlib import Path
from typing import IO

import msgspec

from figpoint.exports.directories import ErrorHandler, ImageSource, PixelLoader
from figpoint.files import write_atomically
from figpoint.filters import Filter
from figpoint.region_fields import derive_region_fields
from figpoint.results import Result

# The default thresholds of the grounding export, tuned for the precision and retention of findings on real arrows.
GROUNDING_MIN_REGION_SCORE = 0.65
GROUNDING_MIN_PHRASE_SCORE = 0.8

SIGNATURE_BYTES = 8192


class Format(StrEnum):
    """An export format."""

    JSONL = auto()
    COCO = auto()
    PARQUET = auto()
    CROPS = auto()
    IMAGES = auto()
    GROUNDING = auto()


DIRECTORY_FORMATS = (Format.CROPS, Format.IMAGES, Format.GROUNDING)


def build_default_filter(format: Format) -> Filter:
    """Return the filter that `format` applies if none is given."""
    if format == Format.GROUNDING:
        return Filter(min_region_score=GROUNDING_MIN_REGION_SCORE, min_phrase_score=GROUNDING_MIN_PHRASE_SCORE)
    return Filter()


def export(
    results: Iterable[Result],
    format: Format | str,
    out: str | os.PathLike[str],
    *,
    pixels: PixelLoader | None = None,
    result_filter: Filter | None = None,
    thread_count: int = 1,
    on_error: ErrorHandler | None = None,
    overwrite: bool = False,
    is_incremental: bool = False,
) -> int:
    """Write results to a file or a directory. An earlier export is replaced only once the new one is complete.

    Args:
        results: The results, which are read once.
        format: The export format.
        out: The file or, for one of `DIRECTORY_FORMATS`, the directory.
        pixels: Returns a result's figure as a (height, width, 3) RGB array. `DIRECTORY_FORMATS` require it.
        result_filter: Selects what to write. `grounding` needs the unfiltered results to remove every marker, and has
            score thresholds by default.
        thread_count: The number of threads that call `pixels` and encode images.
        on_error: Called with a figure for which `pixels` raised `FigureError`, which is then skipped. By default the
            error propagates.
        overwrite: Whether to replace a directory's metadata or data set card that figpoint did not write.
        is_incremental: Whether `crops` and `images` keep an earlier export's figures that are not among `results`.

    Returns:
        The number of figures written.

    Raises:
        FileExistsError: The directory holds metadata that figpoint did not write, and `overwrite` is false.
    """
    format, path = Format(format), Path(out)
    result_filter = result_filter or build_default_filter(format)
    if format not in DIRECTORY_FORMATS:
        with write_atomically(path) as file:
            return write_export(result_filter.apply(results), format, file)
    if pixels is None:
        raise ValueError(f"The {format} format requires `pixels`.")
    if not overwrite:
        check_output_path(path, format)
    images = ImageSource(pixels, thread_count, on_error)
    results = map(_complete_regions, results)
    if format is Format.GROUNDING:
        from figpoint.exports.grounding.writer import write_grounding

        return write_grounding(results, path, result_filter, images)
    from figpoint.exports import crops

    build_rows = crops.build_crop_rows if format is Format.CROPS else crops.build_image_rows
    return crops.write_image_directory(
        result_filter.apply(results), path, build_rows, images, is_incremental=is_incremental
    )


def write_export(results: Iterable[Result], format: Format | str, file: IO[bytes]) -> int:
    """Write a single-file format to an open file, which may be a pipe, and return the number of figures written."""
    match format:
        case Format.JSONL:
            return write_lines(map(Result.to_json, results), file)
        case Format.COCO:
            from figpoint.exports.coco import write_coco

            return write_coco(map(_complete_regions, results), file)
        case Format.PARQUET:
            from figpoint.exports.parquet import write_parquet

            return write_parquet(results, file)
    raise ValueError(f"format is {format!r}; it must be 'jsonl', 'coco' or 'parquet'.")


def write_lines(documents: Iterable[bytes], file: IO[bytes]) -> int:
    """Write each JSON document as a line, and return their number."""
    line_count = 0
    for document in documents:
        file.write(document + b"\n")
        line_count += 1
    return line_count


def read_results(path: str | os.PathLike[str]) -> Iterator[Result]:
    """Yield the results in a JSONL file."""
    decoder = msgspec.json.Decoder(Result)
    with Path(path).open("rb") as file:
        yield from (decoder.decode(line) for line in file if line.strip())


def check_output_path(path: Path, format: Format) -> None:
    """Raise `FileExistsError` if an export to `path` would replace a non-empty file that figpoint did not write."""
    index_path = (
        path / {Format.GROUNDING: "README.md"}.get(format, "metadata.jsonl") if format in DIRECTORY_FORMATS else path
    )
    if index_path.is_file() and index_path.stat().st_size and not _is_own_file(index_path, format):
        raise FileExistsError(f"{index_path} was not written by figpoint.")
    if format == Format.GROUNDING and not index_path.exists() and (shard_path := next(path.glob("*.parquet"), None)):
        raise FileExistsError(f"{shard_path} was not written by figpoint.")


def _is_own_file(path: Path, format: Format) -> bool:
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
    match format:
        case Format.JSONL:
            return head.startswith(b'{"id":"') and b'","status":"' in head
        case Format.COCO:
            from figpoint.exports import coco

            return head.startswith(coco.SIGNATURE)
        case Format.PARQUET:
            from figpoint.exports import parquet

            return parquet.is_results_file(path)
        case Format.GROUNDING:
            from figpoint.exports.grounding import card

            return card.SIGNATURE.encode() in head
        case _:
            from figpoint.exports import crops

            return crops.is_metadata_file(path)


def _complete_regions(result: Result) -> Result:
    """Add the region ids and phrases that an earlier release's results lack."""
    return result if all(region.id for region in result.regions) else derive_region_fields(result)
