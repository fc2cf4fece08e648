"""The current version of each article: the highest version number wins, and otherwise JATS wins over PDF.

PMC and a publisher number their versions independently, so numbers compare only within one series.
"""

from collections.abc import Collection
from enum import StrEnum, auto
from typing import NamedTuple

from sqlalchemy import select

from figpoint.results import Source
from figpoint_db.database import Transaction
from figpoint_db.tables import article_versions

MAX_SERIES_LENGTH = 40
MAX_VERSION = 2**63 - 1  # BIGINT


class ArticleFormat(StrEnum):
    """The format that an article's figures were read from."""

    JATS = auto()
    PDF = auto()


class _Version(NamedTuple):
    version: int | None
    format: str | None


def get_format(source: Source) -> ArticleFormat:
    """Return the format of a figure's article. Only a figure from a PDF has a page."""
    return ArticleFormat.JATS if source.page is None else ArticleFormat.PDF


class VersionRegistry:
    """The current versions of the articles `keys`. The transaction must hold the ingestion lock."""

    def __init__(self, transaction: Transaction, keys: Collection[str]) -> None:
        self._transaction = transaction
        self._versions: dict[str, dict[str, _Version]] = {key: {} for key in keys}
        query = select(article_versions).where(article_versions.c.article_key.in_(keys))
        for row in transaction.execute(query) if keys else ():
            self._versions[row.article_key][row.series] = _Version(row.version, row.format)

    def is_outdated(self, key: str, source: Source | None) -> bool:
        """Return whether the current version of the article `key` supersedes a figure from `source`."""
        if source is None:
            return False
        versions = self._versions[key]
        current = versions.get(_get_series(source))
        if current and current.version and source.version and current.version != source.version:
            return source.version < current.version
        has_jats = any(version.format == ArticleFormat.JATS for version in versions.values())
        return has_jats and get_format(source) is ArticleFormat.PDF

    def set_current(self, key: str, source: Source, *, has_figures: bool = True) -> None:
        """Make `source` the current version of the article `key`. JATS without figures does not supersede a PDF."""
        series = _get_series(source)
        previous = self._versions[key].get(series, _Version(None, None))
        number = max(0, min(source.version, MAX_VERSION)) if source.version else previous.version
        current = self._versions[key][series] = _Version(number, get_format(source) if has_figures else previous.format)
        if current != previous:
            self._transaction.upsert(article_versions, {"article_key": key, "series": series, **current._asdict()})


def is_earlier_version(source: Source | None, other: Source | None) -> bool:
    """Return whether `source` has a lower version number than `other`, in the same series."""
    if source is None or other is None or _get_series(source) != _get_series(other):
        return False
    return 0 < (source.version or 0) < (other.version or 0)


def _get_series(source: Source) -> str:
    return (source.pmcid or "")[:MAX_SERIES_LENGTH]
