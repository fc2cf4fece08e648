"""The schema. Times are Unix seconds; a change here needs a migration in `migrations/versions`."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)


class UserText(TypeDecorator[str]):
    """User-supplied text. PostgreSQL rejects NUL, so it is replaced by U+FFFD, which preserves offsets."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


Key = BigInteger().with_variant(Integer(), "sqlite")  # SQLite auto-increments only INTEGER keys
Json = JSON(none_as_null=True)

metadata = MetaData()


def _build_partial_index(name: str, *columns: str, not_null: str) -> Index:
    condition = text(f"{not_null} IS NOT NULL")
    return Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


def _build_figure_key_column(**options: Any) -> Column[int]:
    return Column("figure_key", Key, ForeignKey("figures.key"), nullable=False, **options)


def _build_box_columns() -> list[Column[int]]:
    return [Column(name, Integer, nullable=False) for name in ("x0", "y0", "x1", "y1")]


def _build_change_columns() -> list[Column[Any]]:
    return [
        Column("type", Text, nullable=False),
        Column("id", UserText, nullable=False),  # a figure's id, or an article's key
        Column("time", Double, nullable=False),
    ]


def _build_pointer_columns() -> list[Column[Any]]:
    return [
        Column("kind", Text, nullable=False),
        Column("colour", Text, nullable=False),
        Column("score", Double, nullable=False),
        Column("phrase", UserText),
        Column("phrase_score", Double),
    ]


figures = Table(
    "figures",
    metadata,
    Column("key", Key, primary_key=True),
    Column("id", UserText, nullable=False, unique=True),
    # The fields of the latest event.
    Column("revision", Integer, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("position", Text),  # of the latest stream entry with this id
    Column("parent", UserText),  # the id of its article's row, its file's first page, or a rejected event's figure
    Column("reference", Json),  # what must be fetched: {"image_url" or "article_url" or "pmcid": ...}
    Column("host", Text),  # of `reference`
    Column("sha256", Text),
    Column("page", Integer),  # null means every page
    Column("caption", UserText),
    Column("article", UserText),
    Column("license", UserText),
    Column("source", Json),
    Column("event_sha256", Text),  # of an unreadable event, which is kept in the store
    Column("hidden", Boolean, nullable=False),
    Column("article_key", UserText),  # see `articles.identity`
    Column("pmcid", Text),
    # The state of the job.
    Column("status", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("setbacks", Integer, nullable=False),  # interrupted runs, which `attempts` does not count
    Column("queued_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),  # queued: the earliest start; running: the end of the lease
    Column("finished_at", Double),
    Column("token", Text),
    Column("worker", Text),
    Column("stage", Text),  # running: the marked stage of a watched job; failed: the stage that failed
    Column("reason", Text),
    Column("message", UserText),
    Index("figures_due", "status", "lane", "due_at", "key"),
    Index("figures_waiting", "status", "lane", "queued_at"),
    Index("figures_status", "status", "key"),
    Index("figures_time", text("coalesce(finished_at, queued_at)")),
    _build_partial_index("figures_hosts", "status", "lane", "host", "due_at", "key", not_null="host"),
    _build_partial_index("figures_article_key", "article_key", "status", not_null="article_key"),
    _build_partial_index("figures_pmcid", "pmcid", not_null="pmcid"),
    _build_partial_index("figures_sha256", "sha256", not_null="sha256"),
    _build_partial_index("figures_event_sha256", "event_sha256", not_null="event_sha256"),
    Index("figures_parent", "parent"),
    Index("figures_article", "article", postgresql_using="hash"),  # for users' own queries
)

attempts = Table(
    "attempts",
    metadata,
    Column("key", Key, primary_key=True),
    _build_figure_key_column(index=True),
    Column("revision", Integer, nullable=False),
    Column("number", Integer, nullable=False),
    Column("outcome", Text, nullable=False),  # an `AttemptOutcome`
    Column("stage", Text),
    Column("reason", Text),
    Column("message", UserText),
    Column("worker", UserText),  # for a replay, the operator
    Column("at", Double, nullable=False),
    Column("seconds", Json),  # by stage
    Index("attempts_recent", "outcome", "at"),
)

results = Table(
    "results",
    metadata,
    _build_figure_key_column(primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("analyser", Text, nullable=False),  # the method and its models' versions
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("arrows_missing", Boolean, nullable=False),
    Column("document", LargeBinary, nullable=False),  # the whole result as JSON, so that an export is a plain copy
    Column("model_document", LargeBinary),  # the result before reviews; null if no review changes it
    Column("sha256", Text),  # with `page`, the source file; the figure's row may name that of a later revision
    Column("page", Integer),
    Column("license_id", Text),
    Column("stale", Boolean, nullable=False, server_default=text("false")),
    Index("results_sha256", "sha256"),
)

panels = Table(
    "panels",
    metadata,
    _build_figure_key_column(primary_key=True),
    Column("number", Integer, primary_key=True),
    *_build_box_columns(),
    Column("label", UserText),
    Column("kind", Text, nullable=False),
    Column("caption", UserText),
    Column("modality", Text),
    Column("modality_score", Double),
)

arrows = Table(
    "arrows",
    metadata,
    _build_figure_key_column(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("panel", Integer, nullable=False),
    Column("region", Integer),
    *_build_box_columns(),
    Column("tip_x", Double, nullable=False),
    Column("tip_y", Double, nullable=False),
    Column("direction_x", Double, nullable=False),
    Column("direction_y", Double, nullable=False),
    *_build_pointer_columns(),
)

markers = Table(
    "markers",
    metadata,
    _build_figure_key_column(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("panel", Integer, nullable=False),
    Column("region", Integer),
    *_build_box_columns(),
    *_build_pointer_columns(),
)

regions = Table(
    "regions",
    metadata,
    _build_figure_key_column(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("panel", Integer, nullable=False),
    *_build_box_columns(),
    Column("polygon", Json, nullable=False),
    Column("area", Integer, nullable=False),
    Column("score", Double, nullable=False),
    Column("id", Text),
    Column("phrase", UserText),
    Column("phrase_score", Double),
    Index("regions_id", "id"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("key", Key, primary_key=True),
    _build_figure_key_column(),
    Column("finding", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("document", LargeBinary, nullable=False),  # JSON
    UniqueConstraint("figure_key", "finding", "version", name="reviews_version"),
)

superseded_files = Table(
    "superseded_files",
    metadata,
    _build_figure_key_column(primary_key=True),
    Column("sha256", Text, primary_key=True),  # of a file that an earlier revision used
    Index("superseded_files_sha256", "sha256"),
)

file_reservations = Table(
    "file_reservations",
    metadata,
    Column("figure_id", UserText, primary_key=True),
    Column("sha256", Text, primary_key=True),  # empty for a figure that has no file
    Column("article_key", UserText),
    Column("expires_at", Double, nullable=False),
    Index("file_reservations_sha256", "sha256"),
    Index("file_reservations_article_key", "article_key"),
)

file_removals = Table(
    "file_removals",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("due_at", Double, nullable=False),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("kind", Text, primary_key=True),  # a `TombstoneKind`
    Column("name", UserText, primary_key=True),  # a figure's id, an article's key or a file's SHA-256
    Column("target", UserText),  # the normalised name that was deleted; its tombstones are lifted together
    Column("sha256s", Json),  # the files of a figure; their tombstones are lifted with its own
    Column("who", UserText, nullable=False),
    Column("at", Double, nullable=False),
    Index("tombstones_target", "target"),
)

changes = Table(
    "changes",
    metadata,
    Column("sequence", Key, primary_key=True),
    *_build_change_columns(),
    Index("changes_id", "id", "sequence"),
)

pending_changes = Table(
    "pending_changes",
    metadata,
    Column("key", Key, primary_key=True),
    *_build_change_columns(),
)

webhook_endpoints = Table(
    "webhook_endpoints",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),  # of the last change that was enqueued
    Column("suspended_at", Double),  # when the settings first omitted it; null while they list it
)

webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("endpoint", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    *_build_change_columns(),
    Column("status", Text, nullable=False),  # a `DeliveryStatus`
    Column("attempts", Integer, nullable=False),
    Column("due_at", Double, nullable=False),  # pending: the next attempt; failed: the time of the last one
    Column("message", UserText),
    Index("webhook_deliveries_due", "endpoint", "status", "due_at", "sequence"),
    Index("webhook_deliveries_id", "id", "endpoint", "status", "sequence"),
)

article_versions = Table(
    "article_versions",
    metadata,
    Column("article_key", UserText, primary_key=True),
    Column("series", UserText, primary_key=True),  # the PMCID for PMC's version numbers; empty for the publisher's
    Column("version", BigInteger),
    Column("format", Text),  # an `ArticleFormat`; null if unknown
)

pending_articles = Table(
    "pending_articles",
    metadata,
    Column("article_key", UserText, primary_key=True),  # some of its figures have ended, and others have not
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", UserText, primary_key=True),
    Column("at", Double, nullable=False),
    Column("digest", Text),  # of the request's body
)

retractions = Table(
    "retractions",
    metadata,
    Column("article_id", UserText, primary_key=True),  # of the article's own row, which may not exist
    Column("name", UserText, primary_key=True),  # an article key: a normalised DOI or a PMCID
    Index("retractions_name", "name"),
)

followed = Table(
    "followed",
    metadata,
    Column("feed", Text, primary_key=True),
    Column("pmcid", Text, primary_key=True),
    Column("digest", Text),  # of the last ingested version; null if there is none
    Column("due_at", Double, nullable=False),  # of the next poll
    Index("followed_due", "feed", "due_at"),
)

actions = Table(
    "actions",
    metadata,
    Column("key", Key, primary_key=True),
    Column("action", Text, nullable=False),  # an `ActionType`
    Column("who", UserText, nullable=False),
    Column("selection", Json),
    Column("figures", Integer),
    Column("at", Double, nullable=False),
)

state = Table(
    "state",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Json, nullable=False),
)

processes = Table(
    "processes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
)

tallies = Table(
    "tallies",
    metadata,
    Column("name", Text, primary_key=True),
    Column("shard", Integer, primary_key=True),
    Column("value", Double, nullable=False),
)
