"""The full-text index, which `results.rebuild` fills, and an index of attempts by time."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("attempts_recent", "attempts", ["outcome", "at"])
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE search_index USING fts5(terms, tokenize=ascii, detail=none, columnsize=0)")
    else:
        op.execute("CREATE TABLE search_index (rowid BIGINT PRIMARY KEY, terms TSVECTOR NOT NULL)")
        # Every search reads the whole pending list, so it is kept to an eighth of its default size.
        op.execute(
            "CREATE INDEX search_index_terms ON search_index USING gin (terms) WITH (gin_pending_list_limit=512)"
        )
