"""A search for regions, by text or by example, and its reply."""

from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec import Struct
from sqlalchemy import Connection

from figpoint.filters import Filter
from figpoint_db.search import ranking, similarity, terms
from figpoint_db.search.facets import Facets, count_facets, get_concept_label
from figpoint_db.search.hits import Hit, RankedMatch, load_hits
from figpoint_db.search.matching import Scope
from figpoint_db.search.pgvector import DIMENSION_COUNT

MAX_HITS = 1000  # regions that a search ranks, counts and pages through
MIN_NEIGHBOUR_COUNT = 100  # regions that a search by example ranks and counts, unless its page lies beyond them


@dataclass(frozen=True)
class SearchQuery:
    """What to search for.

    Attributes:
        text: Any text. With an example it is a filter: each word must be in the phrase or the caption.
        result_filter: The conditions on scores, kinds, colours, modalities and licences.
        concept_ids: Concepts that the phrase must all have, themselves or as a narrower one.
        example: A region's id, or an embedding as `Region.embedding` holds it.
        include_hidden: Whether hidden figures are searched too.
    """

    text: str = ""
    result_filter: Filter = field(default_factory=Filter)
    concept_ids: Collection[str] = ()
    example: str | bytes | None = None
    include_hidden: bool = False


class SearchReply(Struct, frozen=True):
    """A page of `hits`, out of the `total` regions that `facets` counts. More may match if `total` is `cap`."""

    hits: list[Hit]
    total: int
    cap: int
    facets: Facets


def check_concept_ids(concept_ids: Collection[str]) -> None:
    """Raise `ValueError` unless the concept table has all of `concept_ids`."""
    for concept_id in concept_ids:
        if get_concept_label(concept_id) == concept_id:
            raise ValueError(f"{concept_id[:80]!r} is not a known concept id. Use one such as 'UBERON:0002113'.")


def check_embedding(embedding: bytes) -> None:
    """Raise `ValueError` unless `embedding` has the size of a region's, and a direction."""
    if len(embedding) != DIMENSION_COUNT or not any(embedding):
        raise ValueError(f"An embedding is {DIMENSION_COUNT} signed bytes, not all of them zero.")


def search_regions(connection: Connection, query: SearchQuery, *, limit: int, offset: int = 0) -> SearchReply:
    """Return `limit` hits from `offset`, out of the first `MAX_HITS`.

    Raises:
        SearchError: The example is no region's id or has no embedding, or PostgreSQL lacks pgvector.
    """
    cap = MAX_HITS if query.example is None else min(max(MIN_NEIGHBOUR_COUNT, offset + limit + 1), MAX_HITS)
    matches = _rank_regions(connection, query, cap)
    hits = list(load_hits(connection, matches[offset : offset + limit]))
    return SearchReply(hits, len(matches), cap, count_facets([match.summary for match in matches]))


def _rank_regions(connection: Connection, query: SearchQuery, max_count: int) -> list[RankedMatch]:
    scope = Scope(terms.build_filter_query(query.result_filter, query.concept_ids), query.include_hidden)
    if query.example is None:
        return ranking.rank_by_text(connection, query.text, scope, max_count)
    scope = scope.restrict(ranking.parse_query(query.text).text_groups)
    if isinstance(query.example, bytes):
        return similarity.rank_by_embedding(connection, query.example, scope, max_count)
    return similarity.rank_by_region(connection, query.example, scope, max_count)
