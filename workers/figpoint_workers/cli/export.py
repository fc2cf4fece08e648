"""`figpoint export`: the service's results to a file or a directory."""

import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from figpoint import exports
from figpoint.errors import FigureError
from figpoint.exports import DIRECTORY_FORMATS, Filter, Format
from figpoint.exports.directories import PixelLoader
from figpoint.exports.formats import build_default_filter, write_lines
from figpoint.files import write_atomically
from figpoint.results import Result, ResultStatus
from figpoint_workers.cli import filters
from figpoint_workers.cli.common import IncludeHidden, escape_unprintable, exit_with_error, open_connections

if TYPE_CHECKING:
    from figpoint.imaging.arrays import Pixels
    from figpoint_workers.runtime.connections import Connections

STANDARD_OUTPUT = Path("-")
READER_CACHE_SIZE = 64  # the pages of one file must get the same reader, for the loader to keep the file open


class _PartlyDecodedResult(Result, frozen=True, kw_only=True):
    """A result whose outlines, which are most of it, stay JSON. The Parquet writer would only encode them again."""

    arrows: msgspec.Raw  # type: ignore[assignment]
    regions: msgspec.Raw  # type: ignore[assignment]


@dataclass
class SkippedFigureReporter:
    """Prints and counts the figures that an export skips because their images are unavailable."""

    figure_count: int = 0

    def __call__(self, result: Result, error: FigureError) -> None:
        self.figure_count += 1
        typer.echo(escape_unprintable(f"{result.id!r} was not exported ({error.reason}): {error.message}"), err=True)


def apply_default_thresholds(
    result_filter: Filter, format: Format, min_region_score: float | None, min_phrase_score: float | None
) -> Filter:
    """Return the filter with the format's default for each score option that is None."""
    default = build_default_filter(format)
    return replace(
        result_filter,
        min_region_score=default.min_region_score if min_region_score is None else min_region_score,
        min_phrase_score=default.min_phrase_score if min_phrase_score is None else min_phrase_score,
    )


def export_results(
    output_path: Annotated[
        Path,
        typer.Option(
            "--out", metavar="PATH", help="The file, - for standard output, or the directory for a format with images."
        ),
    ],
    format: Annotated[Format, typer.Option("--format")] = Format.JSONL,
    since: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="Only figures that changed after this cursor, and removals.")
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Replace metadata that figpoint did not write, or an export with an empty one."
        ),
    ] = False,
    min_score: filters.MinScore = 0.0,
    min_region_score: filters.MinRegionScore = None,
    min_phrase_score: filters.MinPhraseScore = None,
    kinds: filters.Kinds = None,
    colours: filters.Colours = None,
    modalities: filters.Modalities = None,
    licenses: filters.Licenses = None,
    commercial: filters.Commercial = False,
    arrows_missing: filters.ArrowsMissing = None,
    include_hidden: IncludeHidden = False,
) -> None:
    """Write the results, and the failures, to a file or a directory."""
    from figpoint_db.errors import CursorError

    if format in DIRECTORY_FORMATS and (output_path == STANDARD_OUTPUT or output_path.is_file()):
        exit_with_error(f"The {format} format is a directory of images, so --out must name a directory.", 2)
    if since is not None and format is Format.GROUNDING:
        exit_with_error("--since cannot be used with the grounding format, whose splits depend on every figure.", 2)
    result_filter = filters.build_filter(
        min_score=min_score,
        kinds=kinds,
        colours=colours,
        modalities=modalities,
        licenses=licenses,
        commercial=commercial,
        arrows_missing=arrows_missing,
    )
    result_filter = apply_default_thresholds(result_filter, format, min_region_score, min_phrase_score)
    skipped_figures = SkippedFigureReporter()
    printable_path = escape_unprintable(output_path)
    with open_connections() as connections:
        _check_data_source(connections, output_path, overwrite)
        try:
            cursor, documents = _read_documents(connections, since, result_filter, include_hidden)
            if format in DIRECTORY_FORMATS:
                figure_count = exports.export(
                    map(msgspec.json.Decoder(Result).decode, documents),
                    format,
                    output_path,
                    pixels=_build_pixel_loader(connections),
                    result_filter=result_filter,
                    thread_count=os.process_cpu_count() or 1,
                    on_error=skipped_figures,
                    overwrite=overwrite,
                    is_incremental=since is not None,
                )
            else:
                figure_count = _write_file(documents, format, output_path, result_filter)
        except CursorError as error:
            exit_with_error(escape_unprintable(f"--since: {error.message}"), 2)
        except BrokenPipeError:
            raise  # Typer exits quietly, as `| head` expects
        except OSError as error:
            if error.errno is None and isinstance(error, FileExistsError):
                exit_with_error(escape_unprintable(f"{error} Choose another --out, or pass --overwrite."), 2)
            exit_with_error(f"{printable_path} cannot be written: {error.strerror}.", 2)
    hint = "" if figure_count or since else f". The data directory, FIGPOINT_HOME, is {connections.settings.home}"
    typer.echo(f"{figure_count:,} figures written to {printable_path}{hint}", err=True)
    if format is not Format.GROUNDING:
        typer.echo(f"For later changes, use --since {cursor}", err=True)
    if skipped_figures.figure_count:
        raise typer.Exit(1)


def _check_data_source(connections: Connections, output_path: Path, overwrite: bool) -> None:
    """Exit if the settings appear to be mistyped, before an empty export replaces an earlier one."""
    from figpoint_db import changes

    home = connections.settings.home
    if not connections.settings.database_url and not home.is_dir():
        exit_with_error(escape_unprintable(f"The data directory {home} does not exist. Check FIGPOINT_HOME."), 2)
    has_content = (
        any(output_path.iterdir()) if output_path.is_dir() else output_path.is_file() and output_path.stat().st_size
    )
    if has_content and not overwrite and not changes.list_changes(connections.database, limit=1).changes:
        message = (
            f"The database has never held a result, so {output_path} was not replaced. Check FIGPOINT_HOME, which is "
            f"{home}, and FIGPOINT_DATABASE_URL, or pass --overwrite."
        )
        exit_with_error(escape_unprintable(message), 2)


def _read_documents(
    connections: Connections, since: str | None, result_filter: Filter, include_hidden: bool
) -> tuple[str, Iterable[bytes]]:
    """Return the cursor to resume from, and the JSON of every figure or of those that changed after `since`.

    A changed figure that was deleted or hidden, or does not pass the filter, has only its id and that status.
    """
    from figpoint_db import changes, queries

    database = connections.database
    iterate_documents = partial(
        queries.iterate_documents, database, include_hidden=include_hidden, method=connections.settings.method
    )
    if since is None:
        return changes.get_latest_cursor(database), iterate_documents()
    changed = queries.list_changed_figures(database, since)
    ids, removals = list(changed.ids), []
    for change in changed.removals:
        if change.type is changes.ChangeType.FIGURE_DELETED:
            removals.append(Result(id=change.id, status=ResultStatus.DELETED))
        elif include_hidden:
            ids.append(change.id)
        else:
            removals.append(Result(id=change.id, status=ResultStatus.HIDDEN))
    documents = iterate_documents(ids=ids)
    results = (
        result if result_filter.select_findings(result) else Result(id=result.id, status=ResultStatus.HIDDEN)
        for result in map(msgspec.json.Decoder(Result).decode, documents)
    )
    return changed.cursor, map(Result.to_json, chain(results, removals))


def _write_file(documents: Iterable[bytes], format: Format, output_path: Path, result_filter: Filter) -> int:
    is_unfiltered = result_filter == Filter()
    with nullcontext(sys.stdout.buffer) if output_path == STANDARD_OUTPUT else write_atomically(output_path) as file:
        if is_unfiltered and format is Format.JSONL:
            return write_lines(documents, file)
        decoder = msgspec.json.Decoder(_PartlyDecodedResult if is_unfiltered and format is Format.PARQUET else Result)
        return exports.write_export(result_filter.apply(map(decoder.decode, documents)), format, file)


def _build_pixel_loader(connections: Connections) -> PixelLoader:
    from figpoint.batch.job import FigureLoader
    from figpoint.figure import Figure
    from figpoint_db import queries

    store, loader = connections.store, FigureLoader()
    get_reader = lru_cache(maxsize=READER_CACHE_SIZE)(lambda sha256: partial(store.get, sha256))

    def load_pixels(result: Result) -> Pixels:
        with connections.database.read() as connection:
            page = queries.get_page_number(connection, result.id)
        _, decoder = loader.open_file(Figure(id=result.id, read=get_reader(result.sha256 or ""), page=page))
        return decoder.decode_page(page, max_side=None).pixels

    return load_pixels
