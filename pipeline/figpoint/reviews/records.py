"""The review types. Coordinates are pixels of the figure as displayed, as in a result."""

from enum import StrEnum, auto
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from figpoint.results import Arrow, ArrowKind, Colour, Marker, Modality, Panel, Point, Pointer, Polygon, Region, Span

MAX_PHRASE_CHARACTERS = 300
MAX_POLYGON_POINTS = 10_000


class ReviewAction(StrEnum):
    """What a reviewer does to a finding."""

    ACCEPT = auto()
    REJECT = auto()
    CORRECT = auto()
    ADD = auto()
    UNDO = auto()


class ReviewStatus(StrEnum):
    """The state of a finding after its reviews."""

    UNREVIEWED = auto()
    ACCEPTED = auto()
    CORRECTED = auto()
    ADDED = auto()
    REJECTED = auto()


class Edit(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A request to review one finding. `finding` and `version` are those last read; `add` needs neither.

    `correct` sets a pointer's `phrase` (null for none) or `phrase_span`, its `polygon`, or a panel's `modality`. `add`
    takes `tip` and `tail`, and optionally `kind`, `colour` and the fields of a pointer's `correct`.
    """

    action: ReviewAction
    finding: str | None = None
    version: Annotated[int, Meta(ge=0)] = 0
    phrase: Annotated[str, Meta(max_length=MAX_PHRASE_CHARACTERS)] | UnsetType | None = UNSET
    phrase_span: Span | None = None
    polygon: Annotated[Polygon, Meta(min_length=3, max_length=MAX_POLYGON_POINTS)] | None = None
    modality: Modality | None = None
    tip: Point | None = None
    tail: Point | None = None
    kind: ArrowKind = ArrowKind.ARROW
    colour: Colour = Colour.WHITE


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An arrow or marker with its region, or a panel. Exactly one of `arrow`, `marker` and `panel` is set.

    `version` counts its reviews. The flags say which values a reviewer has accepted or set.
    """

    id: str
    version: int
    status: ReviewStatus
    arrow: Arrow | None = None
    marker: Marker | None = None
    panel: Panel | None = None
    region: Region | None = None
    is_phrase_confirmed: bool = False
    is_outline_confirmed: bool = False

    @property
    def pointer(self) -> Pointer | None:
        """The arrow or the marker; None for a panel."""
        return self.arrow or self.marker


class Review(Struct, frozen=True, kw_only=True):
    """One action on a finding, with the whole finding as it was afterwards, so that it outlasts the models' result.

    `at` is in Unix seconds. `sha256` and `page` name the reviewed image. `undo_version` is the version that undoing
    this review restores, or null if there is nothing to undo.
    """

    action: ReviewAction
    who: str
    at: float
    sha256: str | None
    page: int
    finding: Finding
    undo_version: int | None


class ReviewError(Exception):
    """Raised for an edit that is invalid whatever the state of the finding."""


class ReviewConflictError(ReviewError):
    """Raised when the finding has changed since the reviewer read it."""
