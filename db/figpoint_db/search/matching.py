"""Term queries on `search_index`: an FTS5 table on SQLite, and a `tsvector` with a GIN index on PostgreSQL."""

from typing import NamedTuple

from sqlalchemy import Connection, text

from figpoint_db.search import keys
from figpoint_db.search.entries import Summary, decode_summary
from figpoint_db.search.terms import TermQuery

# GIN returns matches unordered. The best matches of a common word are in the lowest keys, which are scanned in order;
# any other word has few enough matches to sort. Both counts were tuned on generated regions.
HEAD_ROW_COUNT = 4000
SORTED_ROW_COUNT = 2000
SAMPLE_ROW_COUNT = 2000  # entries on which the frequency of a word is estimated

_FIGURE_KEY = f"(entry.rowid >> {keys.FIGURE_SHIFT}) & {keys.FIGURE_MASK}"
# SQL conditions on `search_index AS entry`, with the parameters of `Scope.build_parameters`.
IS_VISIBLE = f"(:include_hidden OR NOT (SELECT hidden FROM figures WHERE key = {_FIGURE_KEY}))"
FTS5_CONDITION = "search_index MATCH :query"
# The subquery hides the terms from the planner, which would scan the table for two common ones that never co-occur.
GIN_CONDITION = "terms @@ (SELECT CAST(:query AS tsquery))"

_SELECT_ENTRIES = "SELECT rowid, summary FROM search_index AS entry"
_ALL_ENTRIES = text(f"{_SELECT_ENTRIES} WHERE {IS_VISIBLE} ORDER BY rowid LIMIT :rows")
_FTS5_MATCHES = text(f"{_SELECT_ENTRIES} WHERE {FTS5_CONDITION} AND {IS_VISIBLE} ORDER BY rowid LIMIT :rows")
_HEAD_MATCHES = text(
    f"SELECT rowid, summary FROM (SELECT rowid, summary, terms FROM search_index ORDER BY rowid LIMIT {HEAD_ROW_COUNT})"
    f" AS entry WHERE terms @@ CAST(:query AS tsquery) AND {IS_VISIBLE} ORDER BY rowid LIMIT :rows"
)
_GIN_MATCHES = text(
    f"SELECT * FROM ({_SELECT_ENTRIES} WHERE {GIN_CONDITION} AND {IS_VISIBLE} LIMIT :rows) AS matches ORDER BY rowid"
)
_SAMPLE_BOUNDS = text(
    f"SELECT count(*), max(rowid) FROM (SELECT rowid FROM search_index ORDER BY rowid LIMIT {SAMPLE_ROW_COUNT}) AS head"
)
_SAMPLE_COUNT_BY_DIALECT = {
    "sqlite": text(f"SELECT count(*) FROM search_index WHERE {FTS5_CONDITION} AND rowid <= :last_key"),
    "postgresql": text(
        f"SELECT count(*) FILTER (WHERE {GIN_CONDITION}) FROM search_index WHERE rowid <= CAST(:last_key AS bigint)"
    ),
}


class Match(NamedTuple):
    """An entry that a search found."""

    key: int
    summary: Summary


class Scope(NamedTuple):
    """The entries that a search considers: those that match `query`, of visible figures unless `include_hidden`."""

    query: TermQuery
    include_hidden: bool

    def restrict(self, query: TermQuery) -> Scope:
        """Return the part of the scope that also matches `query`."""
        return Scope([*query, *self.query], self.include_hidden)

    def build_parameters(self, connection: Connection) -> dict[str, object]:
        """Return the SQL parameters `query` and `include_hidden`."""
        return {"query": _format_query(connection, self.query), "include_hidden": self.include_hidden}


def find_matches(connection: Connection, scope: Scope, max_count: int) -> list[Match]:
    """Return the best entry in `scope` of each of at most `max_count` regions, the best if more match."""
    statements = [_FTS5_MATCHES] if connection.dialect.name == "sqlite" else [_HEAD_MATCHES, _GIN_MATCHES]
    parameters = scope.build_parameters(connection)
    matches: dict[int, Match] = {}
    row_limit = min(SORTED_ROW_COUNT, 2 * max_count)
    while True:
        for statement in statements if scope.query else [_ALL_ENTRIES]:
            row_count = 0
            with connection.execute(statement, parameters | {"rows": row_limit}) as rows:
                for key, summary in rows:
                    row_count += 1
                    if (region_key := keys.get_region_key(key)) not in matches:
                        matches[region_key] = Match(key, decode_summary(summary))
                        if len(matches) == max_count:
                            return list(matches.values())
        if row_count < row_limit:
            return list(matches.values())
        row_limit *= 4  # the regions have many pointers each


def estimate_frequencies(connection: Connection, groups: TermQuery) -> list[float]:
    """Return, for each group, the smoothed fraction of entries that have one of its terms: above 0 and below 1."""
    sample_size, last_key = connection.execute(_SAMPLE_BOUNDS).one()
    statement = _SAMPLE_COUNT_BY_DIALECT[connection.dialect.name]
    parameter_sets = ({"query": _format_query(connection, [group]), "last_key": last_key} for group in groups)
    counts = (connection.execute(statement, parameters).scalar_one() for parameters in parameter_sets)
    return [(min(count, sample_size) + 0.5) / (sample_size + 1) for count in counts]


def _format_query(connection: Connection, query: TermQuery) -> str:
    """Terms hold only letters and digits, so they need no escaping."""
    quote, or_operator, and_operator = ('"', " OR ", " AND ") if connection.dialect.name == "sqlite" else "'|&"
    return and_operator.join(f"({or_operator.join(quote + term + quote for term in group)})" for group in query)
