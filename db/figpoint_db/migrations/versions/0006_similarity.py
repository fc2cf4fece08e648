"""Summaries and embeddings in the search index. It is created anew, and `results.rebuild` fills it."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("DROP TABLE search_index")
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE search_index "
            "USING fts5(summary UNINDEXED, terms, tokenize=ascii, detail=none, columnsize=0)"
        )
        op.execute(
            "CREATE TABLE search_index_vectors (block INTEGER PRIMARY KEY, keys BLOB NOT NULL, vectors BLOB NOT NULL)"
        )
    else:
        # Rows of up to a page stay uncompressed, because a search scans thousands of them.
        op.execute(
            "CREATE TABLE search_index "
            "(rowid BIGINT PRIMARY KEY, summary BYTEA NOT NULL, terms TSVECTOR NOT NULL, embedding REAL[]) "
            "WITH (toast_tuple_target=8160)"
        )
        # Every search reads the whole pending list, so it is kept to an eighth of its default size.
        op.execute(
            "CREATE INDEX search_index_terms ON search_index USING gin (terms) WITH (gin_pending_list_limit=512)"
        )
