"""Lists of figures in JSONL or CSV, as people and spreadsheets save them."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from figpoint.inputs.errors import InputError
from figpoint.results import Source

SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv")
COLUMNS = ("image", "id", "caption", "article", "license")
ATTRIBUTION_COLUMNS = ("title", "authors", "journal", "year", "doi", "copyright_holder", "credit")
DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 50
MARKDOWN_FENCE = "```"  # the end of a table that was copied from a chat or a README

_COLUMN_ALIASES = {"licence": "license", "author": "authors"}

type _Cells = Iterable[tuple[str, object]]


@dataclass(frozen=True, kw_only=True)
class Row:
    """One row of a manifest. An empty cell is None, and `line` counts from 1."""

    line: int
    image_path: Path | None = None
    id: str | None = None
    caption: str | None = None
    article: str | None = None
    license: str | None = None
    source: Source | None = None


def read_manifest(path: Path) -> list[Row]:
    """Return all the rows, so that a mistake is reported before any figure is analysed.

    Raises:
        InputError: The file is unreadable or malformed. The message gives the line.
    """
    text = _read_text(path)
    records = _parse_jsonl(path, text) if "json" in path.suffix.lower() else _parse_csv(path, text)
    rows = [_build_row(path, line, cells) for line, cells in records]
    if not any(row.image_path for row in rows):
        raise InputError(f"{path} has no row with an `image`.")
    first_lines: dict[str, int] = {}
    for row in rows:
        if row.id and first_lines.setdefault(row.id, row.line) != row.line:
            raise InputError(f"{path}, line {row.line}: the id {row.id!r} is already on line {first_lines[row.id]}.")
    return rows


def _read_text(path: Path) -> io.StringIO:
    try:
        data = path.read_bytes()
        return io.StringIO(data.decode(json.detect_encoding(data)), newline=None)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'{path}, line {line}: the text is not UTF-8. In Excel, save as "CSV UTF-8".') from error


def _normalize_column(name: str) -> str:
    column = "_".join(name.lower().split())
    return _COLUMN_ALIASES.get(column, column)


def _build_row(path: Path, line: int, cells: _Cells) -> Row:
    values: dict[str, str] = {}
    attribution: dict[str, str] = {}
    for name, value in cells:
        column = _normalize_column(name)
        if column == "authors" and isinstance(value, list) and all(isinstance(author, str) for author in value):
            value = ";".join(value)
        is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
        if column in ATTRIBUTION_COLUMNS and is_text and (words := str(value).replace("\0", " ").split()):
            attribution.setdefault(column, unicodedata.normalize("NFC", " ".join(words)))
        if column not in COLUMNS or value is None:
            continue
        if not is_text:
            raise InputError(f"{path}, line {line}: `{name}` must be text, not {json.dumps(value)[:40]}.")
        text = str(value) if column == "caption" else str(value).strip()  # offsets count in the caption as given
        if text.strip() and values.setdefault(column, text) != text:
            raise InputError(f"{path}, line {line}: there are two different values for `{column}`.")
    image = values.pop("image", None)
    image_path = _locate_image(path, image) if image else None
    return Row(line=line, image_path=image_path, source=_build_source(attribution), **values)


def _build_source(attribution: dict[str, str]) -> Source | None:
    if not attribution:
        return None
    year = re.search(r"\b[12][0-9]{3}\b", attribution.get("year", ""))
    doi = re.search(r"10\.[0-9.]+/\S+", attribution.get("doi", ""))
    return Source(
        doi=doi[0] if doi else None,
        title=attribution.get("title"),
        authors=tuple(filter(None, map(str.strip, attribution.get("authors", "").split(";")))),
        journal=attribution.get("journal"),
        year=int(year[0]) if year else None,
        copyright_holder=attribution.get("copyright_holder"),
        credit=attribution.get("credit"),
    )


def _locate_image(manifest_path: Path, image: str) -> Path:
    """Return a row's path. Windows separates directories with backslashes, and macOS stores names in NFD."""
    posix_name = image.replace("\\", "/")
    names = dict.fromkeys([image, posix_name, *(unicodedata.normalize(form, posix_name) for form in ("NFC", "NFD"))])
    paths = [manifest_path.parent / name for name in names]
    return next(filter(os.path.lexists, paths), manifest_path.parent / posix_name)


def _parse_jsonl(path: Path, text: io.StringIO) -> Iterator[tuple[int, _Cells]]:
    for line, content in enumerate(text, 1):
        if content.strip():
            try:
                yield line, msgspec.json.decode(content, type=dict[str, object]).items()
            except msgspec.DecodeError as error:
                raise InputError(f"{path}, line {line}: each line must be one JSON object ({error}).") from error


def _parse_csv(path: Path, text: io.StringIO) -> Iterator[tuple[int, _Cells]]:
    header_line, delimiter, header = _read_header(path, text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells_by_line: dict[int, list[str]] = {}
    line = header_line + 1
    try:
        for cells in reader:
            is_blank = not any(map(str.strip, cells)) or cells == [MARKDOWN_FENCE]
            if not is_blank and list(map(_normalize_column, cells)) != header:
                cells_by_line[line] = list(map(str.strip, cells))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the row's double quotes.") from error
    # An extra empty cell is padding if every row has it. Otherwise an unquoted delimiter may have shifted the cells.
    is_padded = len(cells_by_line) > 1 and len({len(cells) for cells in cells_by_line.values()}) == 1
    is_padded &= not re.search(rf"^[^\"\n]*\S{re.escape(delimiter)} \S", text.getvalue(), re.MULTILINE)
    may_shift = "caption" in header[:-1] and not is_padded
    for line, cells in cells_by_line.items():
        if any(cells[len(header) :]) or (may_shift and len(cells) > len(header)):
            raise InputError(
                f"{path}, line {line}: there are more cells ({len(cells)}) than header columns ({len(header)}). "
                f"Put text that contains {delimiter!r} in double quotes."
            )
        yield line, zip(header, cells, strict=False)


def _read_header(path: Path, text: io.StringIO) -> tuple[int, str, list[str]]:
    """Read past any title to the first line with an `image` cell, and return its number, delimiter and columns."""
    for line in range(1, MAX_HEADER_LINE + 1):
        content = text.readline(csv.field_size_limit())
        for delimiter in DELIMITERS:
            cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
            if "image" in (header := list(map(_normalize_column, cells))):
                return line, delimiter, header
    raise InputError(f"{path} has no header row with an `image` column.")
