"""The names of retracted articles, filled from the articles' own rows so far."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "retractions",
        sa.Column("article_id", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
    )
    op.create_index("retractions_name", "retractions", ["name"])
    pmcid = "json_extract(reference, '$.pmcid')" if op.get_bind().dialect.name == "sqlite" else "reference ->> 'pmcid'"
    retracted = "FROM figures WHERE status = 'expanded' AND reason = 'retracted'"
    names = (f"SELECT id, {name} {retracted} AND {name} IS NOT NULL" for name in ("article", pmcid))
    op.execute(f"INSERT INTO retractions {' UNION '.join(names)}")
    op.execute(
        "UPDATE figures SET hidden = true "
        "WHERE article IN (SELECT name FROM retractions) AND NOT hidden AND status != 'expanded'"
    )
