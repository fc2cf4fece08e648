"""The result types.

Coordinates are pixels, x right and y down. Points name pixel centres; a box is (left, top, right, bottom) with its
right and bottom edges excluded, like a slice. Every field that a stored result may lack has a default.
`reviewed` marks an object that a person accepted, corrected or added.
"""

from enum import StrEnum, auto
from typing import Any

import msgspec
from msgspec import Struct

type Point = tuple[float, float]
type Box = tuple[int, int, int, int]
type Rectangle = tuple[float, float, float, float]  # a box whose edges need not be integers
type Polygon = tuple[Point, ...]
type Span = tuple[int, int]


class Method(StrEnum):
    """An implementation of the stages."""

    DEFAULT = auto()
    CLASSIC = auto()


class Stage(StrEnum):
    """The five tasks of the chain, in order."""

    SPLIT = auto()
    BINARIZE = auto()
    CLASSIFY = auto()
    GROW = auto()
    PERSIST = auto()


class ResultStatus(StrEnum):
    """How the analysis of a figure ended. `hidden` and `deleted` occur only in an incremental export."""

    DONE = auto()
    FAILED = auto()
    HIDDEN = auto()
    DELETED = auto()


class PanelKind(StrEnum):
    """The order sets the COCO category ids."""

    IMAGE = auto()
    CHART = auto()


class Modality(StrEnum):
    """How a panel's image was acquired. The order is the modality classifier's class order."""

    CT = auto()
    MRI = auto()
    XRAY = auto()
    ANGIOGRAPHY = auto()
    ULTRASOUND = auto()
    NUCLEAR = auto()
    ENDOSCOPY = auto()
    LIGHT_MICROSCOPY = auto()
    FLUORESCENCE = auto()
    ELECTRON_MICROSCOPY = auto()
    OPHTHALMIC = auto()
    PHOTOGRAPH = auto()
    OTHER = auto()


class ArrowKind(StrEnum):
    """The order is the verifier's class order, and sets the COCO category ids."""

    ARROW = auto()
    ARROWHEAD = auto()
    CURVED = auto()
    DOUBLE = auto()


class ArrowStyle(StrEnum):
    """How an arrow is drawn: filled, as an outline, or with a dashed or dotted shaft."""

    SOLID = auto()
    OPEN = auto()
    DASHED = auto()


class MarkerKind(StrEnum):
    """`asterisk` includes stars, and `circle` includes ellipses and free-hand loops."""

    ASTERISK = auto()
    CIRCLE = auto()
    BOX = auto()


class Colour(StrEnum):
    """The order is the verifier's class order."""

    WHITE = auto()
    BLACK = auto()
    GREY = auto()
    RED = auto()
    ORANGE = auto()
    YELLOW = auto()
    GREEN = auto()
    CYAN = auto()
    BLUE = auto()
    PURPLE = auto()
    PINK = auto()


class TargetType(StrEnum):
    """What sort of object a phrase names. The order is the phrase tagger's and the outliner's class order."""

    LESION = auto()
    ANATOMY = auto()
    VESSEL = auto()
    LINE = auto()
    FOCUS = auto()
    DIFFUSE = auto()
    CELL = auto()
    DEVICE = auto()


class Panel(Struct, frozen=True, kw_only=True):
    """One part of a figure.

    `label` is its printed letter, `caption` the caption's text about it, and `modality_score` the probability that
    `modality` is correct.
    """

    box: Box
    label: str | None = None
    kind: PanelKind = PanelKind.IMAGE
    caption: str | None = None
    modality: Modality | None = None
    modality_score: float | None = None
    reviewed: bool = False


class Arrow(Struct, frozen=True, kw_only=True):
    """One arrowhead. `direction` is a unit vector, and the polygons of `mask` cover the arrow's pixels.

    `phrase` is the caption's words for the target, `phrase_span` their character offsets in the caption, and
    `phrase_score` their expected word F1. `panel` and `region` are indexes into the result's lists.
    """

    panel: int
    tip: Point
    direction: Point
    box: Box
    kind: ArrowKind
    colour: Colour
    score: float
    style: ArrowStyle | None = None
    mask: tuple[Polygon, ...] = ()
    phrase: str | None = None
    phrase_span: Span | None = None
    phrase_score: float | None = None
    target_type: TargetType | None = None
    region: int | None = None
    reviewed: bool = False


class Marker(Struct, frozen=True, kw_only=True):
    """An asterisk, circle or box. Its other fields are as in `Arrow`.

    `outline` surrounds an asterisk's pixels, or follows the stroke of a circle or box.
    """

    panel: int
    kind: MarkerKind
    box: Box
    colour: Colour
    score: float
    outline: Polygon = ()
    phrase: str | None = None
    phrase_span: Span | None = None
    phrase_score: float | None = None
    target_type: TargetType | None = None
    region: int | None = None
    reviewed: bool = False


type Pointer = Arrow | Marker


class Intensity(Struct, frozen=True, kw_only=True):
    """Statistics of a region's grey levels, from 0 to 255."""

    mean: float
    std: float
    min: int
    max: int


class Concept(Struct, frozen=True, kw_only=True):
    """An ontology term, such as `MONDO:0007256` with the label "hepatocellular carcinoma"."""

    id: str
    label: str


class Region(Struct, frozen=True, kw_only=True):
    """The target of one or more arrows or markers.

    `score` is the outline's expected Dice, and `area` counts pixels. `phrase`, `phrase_score` and `target_type` are
    those of the pointer with the highest `phrase_score`. `embedding` is a unit vector times 127, one signed byte a
    component.
    """

    id: str | None = None
    panel: int
    box: Box
    polygon: Polygon
    score: float
    area: int
    centroid: Point
    intensity: Intensity
    phrase: str | None = None
    phrase_score: float | None = None
    target_type: TargetType | None = None
    concepts: tuple[Concept, ...] = ()
    embedding: bytes | None = None
    reviewed: bool = False


class Failure(Struct, frozen=True, kw_only=True):
    """Why a figure has no result: `reason` is a short code to filter on, and `message` is for people."""

    stage: str
    reason: str
    message: str


class Source(Struct, frozen=True, kw_only=True):
    """Where a figure was published.

    `mentions` are the body sentences that cite it, and `credit` is its own credit line. For a figure from a PDF, `page`
    counts from 1, and `box` is (left, top, right, bottom) in points from the top left corner of the displayed page.
    """

    doi: str | None = None
    pmcid: str | None = None
    version: int | None = None
    title: str | None = None
    label: str | None = None
    mentions: tuple[str, ...] = ()
    credit: str | None = None
    authors: tuple[str, ...] = ()
    journal: str | None = None
    year: int | None = None
    copyright_holder: str | None = None
    page: int | None = None
    box: Rectangle | None = None


class Result(Struct, frozen=True, kw_only=True, dict=True):
    """The analysis of one figure.

    `arrows_missing` flags a caption that mentions arrows where none was detected. `stale` flags a result whose figure
    has a later revision that failed.
    """

    id: str
    status: ResultStatus = ResultStatus.DONE
    width: int = 0
    height: int = 0
    panels: tuple[Panel, ...] = ()
    arrows: tuple[Arrow, ...] = ()
    markers: tuple[Marker, ...] = ()
    regions: tuple[Region, ...] = ()
    arrows_missing: bool = False
    caption: str | None = None
    article: str | None = None
    license: str | None = None
    license_id: str | None = None
    source: Source | None = None
    sha256: str | None = None
    method: Method = Method.DEFAULT
    models: dict[str, str] = {}
    stale: bool = False
    reviewed: bool = False
    error: Failure | None = None

    def to_json(self) -> bytes:
        """Return the result as one line of JSON, without a line ending."""
        return msgspec.json.encode(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain dicts and lists."""
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])

    def _repr_png_(self) -> bytes | None:
        """Return the overlay that a notebook displays, if `figpoint.analyze` attached a renderer."""
        render_png = self.__dict__.get("render_png")
        return render_png(self) if render_png else None
