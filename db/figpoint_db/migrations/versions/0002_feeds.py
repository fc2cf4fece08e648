"""The host that a figure is fetched from, and the articles that feed followers watch."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("figures", sa.Column("host", sa.Text()))
    has_host = sa.text("host IS NOT NULL")
    columns = ["status", "lane", "host", "due_at", "key"]
    op.create_index("figures_hosts", "figures", columns, sqlite_where=has_host, postgresql_where=has_host)
    op.create_table(
        "followed",
        sa.Column("feed", sa.Text(), primary_key=True),
        sa.Column("pmcid", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text()),
        sa.Column("due_at", sa.Double(), nullable=False),
    )
    op.create_index("followed_due", "followed", ["feed", "due_at"])
