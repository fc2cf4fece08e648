"""The `fetch` queue. It is served host by host, so that one publisher's backlog does not delay another's figures."""

from collections.abc import Mapping
from urllib.parse import urlsplit, urlunsplit

from sqlalchemy import Connection, bindparam, select

from figpoint_db.states import FigureStatus, JobQueue
from figpoint_db.tables import figures

PMC = "PMC"  # a placeholder for the host of PMC's bucket, which is a setting
MAX_HOST_LENGTH = 300
REDACTED = "***"

_NEXT_HOST = (
    select(figures.c.host)
    .where(figures.c.status == FigureStatus.QUEUED, figures.c.lane == JobQueue.FETCH)
    .where(figures.c.due_at <= bindparam("now"), figures.c.host > bindparam("after"))
    .order_by(figures.c.host)
    .limit(1)
)


def parse_host(url: str) -> str:
    """Return the host of `url`, with its port if it has one."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()[:MAX_HOST_LENGTH]


def get_serving_host(reference: Mapping[str, str]) -> str:
    """Return the host of the first request for `reference`."""
    url = reference.get("image_url") or reference.get("article_url")
    return parse_host(url) if url else PMC


def get_next_host(connection: Connection, after: str, now: float) -> str | None:
    """Return the first host, alphabetically after `after`, that has a job due at the time `now`."""
    return connection.execute(_NEXT_HOST, {"after": after, "now": now}).scalar()


def redact_reference(reference: Mapping[str, str] | None) -> dict[str, str] | None:
    """Return `reference` without the user name, password and query values of its URL, which may be credentials."""
    if reference is None:
        return None
    return {name: _remove_credentials(value) if name.endswith("_url") else value for name, value in reference.items()}


def _remove_credentials(url: str) -> str:
    parts = urlsplit(url)
    parameters = (parameter.partition("=") for parameter in parts.query.split("&") if parameter)
    query = "&".join(f"{name}={REDACTED}" if separator else REDACTED for name, separator, _ in parameters)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))
