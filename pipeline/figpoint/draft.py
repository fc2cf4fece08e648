"""The state that the stages pass to each other. It is serialised into task messages."""

from msgspec import Struct

from figpoint.results import Arrow, Box, Marker, MarkerKind, Method, Panel, Point, Polygon, Region


class Blob(Struct, frozen=True, kw_only=True, tag=True):
    """A connected component that `classic` tests for an arrow's shape."""

    panel: int
    box: Box
    outline: Polygon


class Proposal(Struct, frozen=True, kw_only=True, tag=True):
    """A possible arrow tip that `default` verifies. `head` is the size of the arrowhead in pixels."""

    panel: int
    tip: Point
    direction: Point
    head: float
    score: float


class MarkerProposal(Struct, frozen=True, kw_only=True, tag=True):
    """A possible asterisk, circle or box that `default` verifies."""

    panel: int
    kind: MarkerKind
    box: Box
    score: float


type Candidate = Blob | Proposal | MarkerProposal


class Draft(Struct, frozen=True, kw_only=True):
    """A partly analysed figure. Coordinates are those of the decoded image, which may be smaller than displayed."""

    method: Method = Method.DEFAULT
    caption: str | None = None
    mentions: tuple[str, ...] = ()  # the article's sentences that cite the figure, which may define abbreviations
    panels: tuple[Panel, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    arrows: tuple[Arrow, ...] = ()
    markers: tuple[Marker, ...] = ()
    regions: tuple[Region, ...] = ()
