"""The label format, and the fields of a result that are compared with it. Other fields are ignored in both."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from figpoint.results import Point, Rectangle

type Outline = Annotated[tuple[Point, ...], Meta(min_length=1)]


class LabelError(ValueError):
    """A file of labels or results cannot be read. The message names the file and the line."""


class PanelLabel(Struct, frozen=True, kw_only=True):
    """A panel, in a label or in a result."""

    box: Rectangle
    label: str | None = None
    caption: str | None = None
    modality: str | None = None


class ArrowLabel(Struct, frozen=True, kw_only=True):
    """`target` is a box, `outline` a polygon, and `mask` an image's path relative to the label file."""

    tip: Point
    direction: Point
    kind: str | None = None
    colour: str | None = None
    phrase: str | None = None
    target: Rectangle | None = None
    outline: Outline | None = None
    target_type: str | None = None
    mask: str | None = None


class MarkerLabel(Struct, frozen=True, kw_only=True):
    """An asterisk, circle or box. `outline` is the polygon of an asterisk's target."""

    kind: str
    box: Rectangle
    phrase: str | None = None
    outline: Outline | None = None


class FigureLabel(Struct, frozen=True, kw_only=True):
    """A list that is None was not labelled, and an empty one says that the figure has none."""

    id: str
    width: int
    height: int
    caption: str | None = None
    source: str | None = None
    layout: str | None = None
    modality: str | None = None
    panel_count: int | None = None
    panels: tuple[PanelLabel, ...] | None = None
    arrows: tuple[ArrowLabel, ...] | None = None
    markers: tuple[MarkerLabel, ...] | None = None
    ignore: tuple[Rectangle, ...] = ()


class PredictedPointer(Struct, frozen=True, kw_only=True):
    """An arrow or marker of a result. A default instance stands for a missed one."""

    tip: Point = (0, 0)
    direction: Point = (0, 0)
    box: Rectangle = (0, 0, 0, 0)
    kind: str | None = None
    colour: str | None = None
    phrase: str | None = None
    phrase_score: float | None = None
    region: int | None = None


class PredictedRegion(Struct, frozen=True, kw_only=True):
    """A region of a result."""

    box: Rectangle
    polygon: Outline
    score: float


class Prediction(Struct, frozen=True, kw_only=True):
    """A result."""

    id: str
    panels: tuple[PanelLabel, ...] = ()
    arrows: tuple[PredictedPointer, ...] = ()
    markers: tuple[PredictedPointer, ...] = ()
    regions: tuple[PredictedRegion, ...] = ()

    def __post_init__(self) -> None:
        for pointer in (*self.arrows, *self.markers):
            if pointer.region is not None and not 0 <= pointer.region < len(self.regions):
                raise ValueError(f"`region` is {pointer.region}, but the result has {len(self.regions)} regions")

    def get_region(self, pointer: PredictedPointer) -> PredictedRegion | None:
        """Return the region of `pointer`, if it has one."""
        return None if pointer.region is None else self.regions[pointer.region]


def read_rows[Row: (FigureLabel, Prediction)](path: Path, row_type: type[Row]) -> dict[str, Row]:
    """Return the rows of the JSON Lines file at `path` by id.

    Raises:
        LabelError: The file cannot be read, a line does not match `row_type`, or an id is repeated.
    """
    decoder, rows = msgspec.json.Decoder(row_type), dict[str, Row]()
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, 1):
                if line.strip():
                    try:
                        row = decoder.decode(line)
                    except msgspec.DecodeError as error:
                        raise LabelError(f"{path}, line {line_number}: {error}.") from error
                    if rows.setdefault(row.id, row) is not row:
                        raise LabelError(f"{path}, line {line_number}: the id {row.id!r} is repeated.")
    except (OSError, UnicodeDecodeError) as error:
        raise LabelError(f"{path} cannot be read as UTF-8 text: {error}.") from error
    return rows
