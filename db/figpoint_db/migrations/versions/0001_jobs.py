"""The job table, its history and the results."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "actions",
        sa.Column("key", KEY, nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("selection", sa.JSON(none_as_null=True)),
        sa.Column("figures", sa.Integer()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "figures",
        sa.Column("key", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("position", sa.Text()),
        sa.Column("parent", sa.Text()),
        sa.Column("reference", sa.JSON(none_as_null=True)),
        sa.Column("sha256", sa.Text()),
        sa.Column("page", sa.Integer()),
        sa.Column("caption", sa.Text()),
        sa.Column("article", sa.Text()),
        sa.Column("license", sa.Text()),
        sa.Column("source", sa.JSON(none_as_null=True)),
        sa.Column("event_sha256", sa.Text()),
        sa.Column("hidden", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("setbacks", sa.Integer(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("token", sa.Text()),
        sa.Column("worker", sa.Text()),
        sa.Column("stage", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("figures_article", "figures", ["article"], postgresql_using="hash")
    op.create_index("figures_due", "figures", ["status", "lane", "due_at", "key"])
    op.create_index("figures_parent", "figures", ["parent"])
    op.create_index("figures_waiting", "figures", ["status", "lane", "queued_at"])
    op.create_table(
        "processes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "role"),
    )
    op.create_table(
        "state",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "shard"),
    )
    op.create_table(
        "arrows",
        sa.Column("figure_key", KEY, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("panel", sa.Integer(), nullable=False),
        sa.Column("region", sa.Integer()),
        sa.Column("x0", sa.Integer(), nullable=False),
        sa.Column("y0", sa.Integer(), nullable=False),
        sa.Column("x1", sa.Integer(), nullable=False),
        sa.Column("y1", sa.Integer(), nullable=False),
        sa.Column("tip_x", sa.Double(), nullable=False),
        sa.Column("tip_y", sa.Double(), nullable=False),
        sa.Column("direction_x", sa.Double(), nullable=False),
        sa.Column("direction_y", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("colour", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("phrase", sa.Text()),
        sa.ForeignKeyConstraint(["figure_key"], ["figures.key"]),
        sa.PrimaryKeyConstraint("figure_key", "number"),
    )
    op.create_table(
        "attempts",
        sa.Column("key", KEY, nullable=False),
        sa.Column("figure_key", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("worker", sa.Text()),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.JSON(none_as_null=True)),
        sa.ForeignKeyConstraint(["figure_key"], ["figures.key"]),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(op.f("ix_attempts_figure_key"), "attempts", ["figure_key"])
    op.create_table(
        "panels",
        sa.Column("figure_key", KEY, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("x0", sa.Integer(), nullable=False),
        sa.Column("y0", sa.Integer(), nullable=False),
        sa.Column("x1", sa.Integer(), nullable=False),
        sa.Column("y1", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("caption", sa.Text()),
        sa.ForeignKeyConstraint(["figure_key"], ["figures.key"]),
        sa.PrimaryKeyConstraint("figure_key", "number"),
    )
    op.create_table(
        "regions",
        sa.Column("figure_key", KEY, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("panel", sa.Integer(), nullable=False),
        sa.Column("x0", sa.Integer(), nullable=False),
        sa.Column("y0", sa.Integer(), nullable=False),
        sa.Column("x1", sa.Integer(), nullable=False),
        sa.Column("y1", sa.Integer(), nullable=False),
        sa.Column("polygon", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("area", sa.Integer(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["figure_key"], ["figures.key"]),
        sa.PrimaryKeyConstraint("figure_key", "number"),
    )
    op.create_table(
        "results",
        sa.Column("figure_key", KEY, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("analyser", sa.Text(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("arrows_missing", sa.Boolean(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["figure_key"], ["figures.key"]),
        sa.PrimaryKeyConstraint("figure_key"),
    )
