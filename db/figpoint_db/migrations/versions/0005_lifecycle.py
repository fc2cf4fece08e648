"""Deletion, the change feed, outgoing webhooks, article keys, markers and reviews.

The helper functions are frozen copies: a migration must not change when the live code does.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)
BATCH_SIZE = 1000

DOI_PATTERN = re.compile(r"(?:((?:https?://)?(?:dx\.|www\.)?doi\.org/)|doi:\s*)?(10\.[\d.]+(?:/|%2f).+)", re.I)
PMCID_PATTERN = re.compile(r"PMC[0-9]{1,12}", re.I)

NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "figures": {"article_key": sa.Text(), "pmcid": sa.Text()},
    "results": {"model_document": sa.LargeBinary(), "sha256": sa.Text(), "page": sa.Integer(), "license_id": sa.Text()},
    "panels": {"modality": sa.Text(), "modality_score": sa.Double()},
    "arrows": {"phrase_score": sa.Double()},
    "regions": {"id": sa.Text(), "phrase": sa.Text(), "phrase_score": sa.Double()},
    "deliveries": {"digest": sa.Text()},
}
NEW_INDEXES = {
    "figures_status": ("figures", "status", "key"),
    "results_sha256": ("results", "sha256"),
    "regions_id": ("regions", "id"),
    "superseded_files_sha256": ("superseded_files", "sha256"),
    "file_reservations_sha256": ("file_reservations", "sha256"),
    "file_reservations_article_key": ("file_reservations", "article_key"),
    "tombstones_target": ("tombstones", "target"),
    "changes_id": ("changes", "id", "sequence"),
    "webhook_deliveries_due": ("webhook_deliveries", "endpoint", "status", "due_at", "sequence"),
    "webhook_deliveries_id": ("webhook_deliveries", "id", "endpoint", "status", "sequence"),
}

figures = sa.table(
    "figures",
    *map(sa.column, ("key", "id", "parent", "article", "article_key", "pmcid", "status", "page")),
    *map(sa.column, ("sha256", "event_sha256")),
    sa.column("source", JSON),
    sa.column("reference", JSON),
)


def upgrade() -> None:
    for table, columns in NEW_COLUMNS.items():
        for name, column_type in columns.items():
            op.add_column(table, sa.Column(name, column_type))
    op.add_column("results", sa.Column("stale", sa.Boolean(), nullable=False, server_default=sa.text("false")))
    create_tables()
    fill_figures(op.get_bind())
    for name, (table, *column_names) in NEW_INDEXES.items():
        op.create_index(name, table, column_names)
    for column_names in (["article_key", "status"], ["pmcid"], ["sha256"], ["event_sha256"]):
        condition = sa.text(f"{column_names[0]} IS NOT NULL")
        name = f"figures_{column_names[0]}"
        op.create_index(name, "figures", column_names, sqlite_where=condition, postgresql_where=condition)
    normalize_retractions(op.get_bind())
    op.execute("UPDATE results SET page = (SELECT page FROM figures WHERE key = results.figure_key)")
    op.execute(
        "INSERT INTO changes (type, id, time) SELECT CASE WHEN hidden THEN 'figure.hidden' "
        "WHEN status = 'failed' THEN 'figure.failed' ELSE 'figure.done' END, id, coalesce(finished_at, queued_at) "
        "FROM figures WHERE status = 'failed' OR EXISTS (SELECT 1 FROM results WHERE figure_key = key) ORDER BY key"
    )
    for table in ("panels", "arrows", "regions"):
        op.execute(f"INSERT INTO tallies (name, shard, value) SELECT 'stored/{table}', 0, count(*) FROM {table}")


def create_tables() -> None:
    def build_columns(column_type: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, column_type, nullable=False, **options) for name in names]

    def build_figure_key(**options: Any) -> sa.Column[int]:
        return sa.Column("figure_key", KEY, sa.ForeignKey("figures.key"), nullable=False, **options)

    def build_change_columns() -> list[sa.Column[Any]]:
        return [*build_columns(sa.Text(), "type", "id"), *build_columns(sa.Double(), "time")]

    op.create_table(
        "markers",
        build_figure_key(primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("panel", sa.Integer(), nullable=False),
        sa.Column("region", sa.Integer()),
        *build_columns(sa.Integer(), "x0", "y0", "x1", "y1"),
        *build_columns(sa.Text(), "kind", "colour"),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("phrase", sa.Text()),
        sa.Column("phrase_score", sa.Double()),
    )
    op.create_table(
        "reviews",
        sa.Column("key", KEY, primary_key=True),
        build_figure_key(),
        sa.Column("finding", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("figure_key", "finding", "version", name="reviews_version"),
    )
    op.create_table(
        "superseded_files", build_figure_key(primary_key=True), sa.Column("sha256", sa.Text(), primary_key=True)
    )
    op.create_table(
        "file_reservations",
        *build_columns(sa.Text(), "figure_id", "sha256", primary_key=True),
        sa.Column("article_key", sa.Text()),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "file_removals", sa.Column("sha256", sa.Text(), primary_key=True), *build_columns(sa.Double(), "due_at")
    )
    op.create_table(
        "tombstones",
        *build_columns(sa.Text(), "kind", "name", primary_key=True),
        sa.Column("target", sa.Text()),
        sa.Column("sha256s", JSON),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_table("changes", sa.Column("sequence", KEY, primary_key=True), *build_change_columns())
    op.create_table("pending_changes", sa.Column("key", KEY, primary_key=True), *build_change_columns())
    op.create_table(
        "webhook_endpoints", sa.Column("name", sa.Text(), primary_key=True), *build_columns(sa.BigInteger(), "sequence")
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("endpoint", sa.Text(), primary_key=True),
        sa.Column("sequence", sa.BigInteger(), primary_key=True),
        *build_change_columns(),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("message", sa.Text()),
    )
    op.create_table(
        "article_versions",
        *build_columns(sa.Text(), "article_key", "series", primary_key=True),
        sa.Column("version", sa.BigInteger()),
        sa.Column("format", sa.Text()),
    )
    op.create_table("pending_articles", sa.Column("article_key", sa.Text(), primary_key=True))


def fill_figures(connection: sa.Connection) -> None:
    """Set article keys and parents, redact the URLs that were downloaded, and record each article's version."""
    update_figure = sa.update(figures).where(figures.c.key == sa.bindparam("figure_key"))
    upsert_version = sa.text(
        "INSERT INTO article_versions VALUES (:key, :series, :version, 'jats') ON CONFLICT (article_key, series) "
        "DO UPDATE SET version = excluded.version WHERE excluded.version > coalesce(article_versions.version, 0)"
    )
    for rows in iterate_figures(connection):
        updates, versions = [], set()
        for row in rows:
            values = compute_columns(row)
            if any(getattr(row, name) != value for name, value in values.items()):
                updates.append(values | {"figure_key": row.key})
            source = row.source or {}
            # Only JATS has a version or a PMCID. Without either, the format is unknown.
            if row.article and row.id.startswith(f"{row.article}#") and (source.get("version") or source.get("pmcid")):
                version = max(0, min(source["version"], 2**63 - 1)) if source.get("version") else None
                versions.add((values["article_key"], (source.get("pmcid") or "").replace("\0", "\ufffd")[:40], version))
        if updates:
            connection.execute(update_figure, updates)
        if parameters := [{"key": key, "series": series, "version": number} for key, series, number in versions if key]:
            connection.execute(upsert_version, parameters)


def iterate_figures(connection: sa.Connection) -> Iterator[Sequence[Any]]:
    query, last_key = sa.select(figures).order_by(figures.c.key).limit(BATCH_SIZE), 0
    while rows := connection.execute(query.where(figures.c.key > last_key)).all():
        yield rows
        last_key = rows[-1].key


def compute_columns(row: Any) -> dict[str, Any]:
    source, reference = row.source or {}, row.reference
    names = [name.strip() for name in (row.article, source.get("doi"), source.get("pmcid")) if name and name.strip()]
    name = next(filter(DOI_PATTERN.fullmatch, names), names[0] if names else None)
    pmcids = [text.strip() for text in (source.get("pmcid"), (reference or {}).get("pmcid"), row.article) if text]
    child_suffix = f"#event={row.event_sha256[:12]}" if row.event_sha256 else f"#page={row.page}"
    if reference and (row.sha256 or row.status == "expanded"):
        reference = {
            field: redact_url(value) if field.endswith("_url") else value for field, value in reference.items()
        }
    return {
        "article_key": name and normalize_name(name),
        "pmcid": next(map(str.upper, filter(PMCID_PATTERN.fullmatch, pmcids)), None),
        "parent": row.parent or (row.id.removesuffix(child_suffix) if row.id.endswith(child_suffix) else None),
        "reference": reference,
    }


def normalize_retractions(connection: sa.Connection) -> None:
    rows = connection.execute(sa.text("SELECT article_id, name FROM retractions")).all()
    if keys := {(article_id, normalize_name(name)) for article_id, name in rows}:
        op.execute("DELETE FROM retractions")
        parameters = [{"article_id": article_id, "name": key} for article_id, key in keys]
        connection.execute(sa.text("INSERT INTO retractions VALUES (:article_id, :name)"), parameters)
        op.execute(
            "UPDATE figures SET hidden = true WHERE NOT hidden AND status != 'expanded' "
            "AND (article_key IN (SELECT name FROM retractions) OR pmcid IN (SELECT name FROM retractions))"
        )


def normalize_name(name: str) -> str:
    key = name.strip().replace("\0", "\ufffd")
    if match := DOI_PATTERN.fullmatch(key):
        key = (unquote(match[2]) if match[1] else match[2]).lower()
    elif PMCID_PATTERN.fullmatch(key):
        key = key.upper()
    encoded_key = key.encode(errors="replace")
    return key if len(encoded_key) <= 500 else f"sha256:{hashlib.sha256(encoded_key).hexdigest()}"


def redact_url(url: str) -> str:
    parts = urlsplit(url)
    query = re.sub(r"([^&=]*=)[^&]*|[^&]+", r"\1***", parts.query)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))
