"""A search's hits, which are loaded from the stored results."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from figpoint.results import Box, Colour, Concept, Modality, Polygon, Result
from figpoint_db.search import keys
from figpoint_db.search.entries import Summary
from figpoint_db.tables import figures, results

CONTEXT_ASPECT_RATIO = 4 / 3
CONTEXT_MARGIN_FACTOR = 1.4
MIN_CONTEXT_WIDTH = 160  # in figure pixels


class MatchType(StrEnum):
    """How a hit matches the query. For a text, the best comes first."""

    EXACT = auto()
    PHRASE = auto()
    CONTEXT = auto()
    CAPTION = auto()
    PARTIAL = auto()
    ALL = auto()  # the query is empty
    SIMILAR = auto()


class RankedMatch(NamedTuple):
    """An index entry in a search's order. `similarity` is the cosine similarity, in a search by example."""

    key: int
    summary: Summary
    match_type: MatchType
    similarity: float | None = None


class Hit(Struct, frozen=True, kw_only=True):
    """A region, and the arrow or marker that matched. docs/guides/search.md describes the fields."""

    id: str
    region_id: str | None
    phrase: str | None
    box: Box
    score: float
    region_score: float
    phrase_score: float | None
    concepts: tuple[Concept, ...]
    modality: Modality | None
    match: MatchType
    similarity: float | None
    kind: str  # an `ArrowKind` or a `MarkerKind`
    colour: Colour
    arrow: int | None
    marker: int | None
    region: int
    panel: int
    label: str | None
    caption: str | None
    title: str | None
    article: str | None
    article_url: str | None
    license: str | None
    license_id: str | None
    hidden: bool
    stale: bool
    reviewed: bool
    sha256: str | None
    page: int
    width: int
    height: int
    arrow_box: Box
    context_box: Box
    polygon: Polygon
    crop: str | None = None
    context_crop: str | None = None


def load_hits(connection: Connection, matches: Sequence[RankedMatch]) -> Iterator[Hit]:
    """Yield the hit of each of `matches`, unless its figure was deleted or revised after the index was read."""
    query = select(*figures.c["key", "hidden", "article_key"], *results.c["page", "document"])
    figure_keys = {keys.get_figure_key(match.key) for match in matches}
    rows = connection.execute(query.join_from(figures, results).where(figures.c.key.in_(figure_keys)))
    stored_results = {row.key: (row, msgspec.json.decode(row.document, type=Result)) for row in rows}
    for match in matches:
        address = keys.unpack_key(match.key)
        if address.figure_key not in stored_results:
            continue
        row, result = stored_results[address.figure_key]
        pointers = result.markers if address.is_marker else result.arrows
        if address.number >= len(pointers) or pointers[address.number].region != address.region:
            continue
        pointer = pointers[address.number]
        region, panel = result.regions[address.region], result.panels[pointer.panel]
        yield Hit(
            id=result.id,
            region_id=region.id,
            phrase=pointer.phrase,
            box=region.box,
            score=pointer.score,
            region_score=region.score,
            phrase_score=pointer.phrase_score,
            concepts=region.concepts,
            modality=panel.modality,
            match=match.match_type,
            similarity=match.similarity,
            kind=pointer.kind,
            colour=pointer.colour,
            arrow=None if address.is_marker else address.number,
            marker=address.number if address.is_marker else None,
            region=address.region,
            panel=pointer.panel,
            label=panel.label,
            caption=panel.caption or result.caption,
            title=result.source.title if result.source else None,
            article=result.article,
            article_url=build_article_url(row.article_key),
            license=result.license,
            license_id=result.license_id,
            hidden=row.hidden,
            stale=result.stale,
            reviewed=pointer.reviewed,
            sha256=result.sha256,
            page=row.page or 1,
            width=result.width,
            height=result.height,
            arrow_box=pointer.box,
            context_box=compute_context_box(region.box, pointer.box, result.width, result.height),
            polygon=region.polygon,
        )


def build_article_url(article: str | None) -> str | None:
    """Return the URL of a DOI or a PMCID. Other text gives None, so that no sender chooses where a link leads."""
    if article and re.fullmatch(r"10\.\d+/\S+", article):
        return f"https://doi.org/{quote(article)}"
    return f"https://pmc.ncbi.nlm.nih.gov/articles/{article}/" if re.fullmatch(r"PMC\d+", article or "") else None


def compute_context_box(region_box: Box, pointer_box: Box, width: int, height: int) -> Box:
    """Return a box around both boxes, of `CONTEXT_ASPECT_RATIO` where a `width` x `height` figure allows."""
    left, top = min(region_box[0], pointer_box[0]), min(region_box[1], pointer_box[1])
    right, bottom = max(region_box[2], pointer_box[2]), max(region_box[3], pointer_box[3])
    content_width = max(right - left, (bottom - top) * CONTEXT_ASPECT_RATIO)
    ideal_width = max(CONTEXT_MARGIN_FACTOR * content_width, MIN_CONTEXT_WIDTH)
    box_width, box_height = min(round(ideal_width), width), min(round(ideal_width / CONTEXT_ASPECT_RATIO), height)
    x = min(max((left + right - box_width) // 2, 0), width - box_width)
    y = min(max((top + bottom - box_height) // 2, 0), height - box_height)
    return x, y, x + box_width, y + box_height
