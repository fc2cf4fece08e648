"""Search by example: the regions whose embeddings are nearest to a region's, or to a given one."""

import msgspec
from sqlalchemy import Connection, select

from figpoint.results import Result
from figpoint_db.errors import SearchError
from figpoint_db.search import keys, pgvector, vector_blocks
from figpoint_db.search.entries import decode_summary
from figpoint_db.search.hits import MatchType, RankedMatch
from figpoint_db.search.keys import PointerAddress
from figpoint_db.search.matching import Scope
from figpoint_db.tables import regions, results

ENTRIES_PER_REGION = 2  # that are fetched at first; a region has one for each of its pointers
SIMILARITY_DECIMALS = 4


def rank_by_region(connection: Connection, region_id: str, scope: Scope, max_count: int) -> list[RankedMatch]:
    """Return at most `max_count` other regions in `scope`, nearest to the region `region_id` first.

    Raises:
        SearchError: No region has this id, it has no embedding, or PostgreSQL lacks pgvector.
    """
    query = select(*regions.c["figure_key", "number"], results.c.document).where(
        regions.c.id == region_id, regions.c.figure_key == results.c.figure_key
    )
    row = connection.execute(query).first() if region_id.isprintable() else None  # PostgreSQL rejects NUL
    if row is None:
        raise SearchError("unknown_region", f"No region has the id {region_id[:80]!r}. Use a hit's `region_id`.")
    result = msgspec.json.decode(row.document, type=Result)
    embedding = result.regions[row.number].embedding
    if not embedding:
        raise SearchError(
            "no_embedding", f"The region {region_id} has no embedding. Reprocess its figure, {result.id!r}."
        )
    own_key = keys.get_region_key(keys.pack_key(PointerAddress(row.figure_key, row.number, False, 0), 1, 1, 1))
    matches = rank_by_embedding(connection, embedding, scope, max_count + 1)
    return [match for match in matches if keys.get_region_key(match.key) != own_key][:max_count]


def rank_by_embedding(connection: Connection, embedding: bytes, scope: Scope, max_count: int) -> list[RankedMatch]:
    """Return at most `max_count` regions in `scope`, nearest to `embedding` first.

    Raises:
        SearchError: PostgreSQL lacks pgvector.
    """
    if connection.dialect.name == "sqlite":
        neighbours = vector_blocks.iterate_neighbours(connection, embedding, scope)
    else:
        neighbours = pgvector.iterate_neighbours(connection, embedding, scope, ENTRIES_PER_REGION * max_count)
    matches: dict[int, RankedMatch] = {}
    for key, summary, distance in neighbours:
        match = RankedMatch(key, decode_summary(summary), MatchType.SIMILAR, round(1 - distance, SIMILARITY_DECIMALS))
        matches.setdefault(keys.get_region_key(key), match)
        if len(matches) == max_count:
            break
    return sorted(matches.values(), key=lambda match: -(match.similarity or 0))
