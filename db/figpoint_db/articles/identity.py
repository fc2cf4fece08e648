"""An article's key: one name for all spellings of its DOI or PMCID. Figure ids keep the spelling that they came in."""

import hashlib
import re
from collections.abc import Collection, Mapping
from urllib.parse import unquote

from sqlalchemy import ColumnElement

from figpoint.results import Source
from figpoint_db.tables import figures

MAX_KEY_BYTES = 500  # a longer name is hashed, since PostgreSQL limits the size of index entries

_DOI_PATTERN = re.compile(
    r"(?:(?P<url>(?:https?://)?(?:dx\.|www\.)?doi\.org/)|doi:\s*)?(?P<doi>10\.[\d.]+(?:/|%2f).+)", re.I
)
_PMCID_PATTERN = re.compile(r"PMC[0-9]{1,12}", re.I)


def normalize_article_name(name: str) -> str:
    """Return the key of `name`: a DOI in lower case with no prefix, a PMCID in upper case, or other text as it is."""
    key = name.strip().replace("\0", "\ufffd")
    if match := _DOI_PATTERN.fullmatch(key):
        key = (unquote(match["doi"]) if match["url"] else match["doi"]).lower()
    elif _PMCID_PATTERN.fullmatch(key):
        key = key.upper()
    encoded_key = key.encode(errors="replace")
    return key if len(encoded_key) <= MAX_KEY_BYTES else f"sha256:{hashlib.sha256(encoded_key).hexdigest()}"


def normalize_figure_id(figure_id: str) -> str:
    """Return `figure_id` with its DOI normalised, if it has the form `<DOI>#<figure>`."""
    prefix, separator, name = figure_id.partition("#")
    return f"{normalize_article_name(prefix)}#{name}" if separator and _DOI_PATTERN.fullmatch(prefix) else figure_id


def compute_article_key(article: str | None, source: Source | None = None) -> str | None:
    """Return the key of a figure's article: from a DOI if `article` or `source` has one, else from any other name."""
    names = [name for name in (article, source and source.doi, source and source.pmcid) if name and name.strip()]
    name = next((name for name in names if _DOI_PATTERN.fullmatch(name.strip())), names[0] if names else None)
    return name and normalize_article_name(name)


def find_pmcid(article: str | None, source: Source | None, reference: Mapping[str, str] | None) -> str | None:
    """Return the normalised PMCID that any of an event's fields holds."""
    names = (source and source.pmcid, reference and reference.get("pmcid"), article)
    return next((name.strip().upper() for name in names if name and _PMCID_PATTERN.fullmatch(name.strip())), None)


def match_articles(keys: Collection[str]) -> ColumnElement[bool]:
    """Return the condition for the rows of `figures` whose article key or PMCID is in `keys`."""
    return figures.c.article_key.in_(keys) | figures.c.pmcid.in_(keys)


def get_figure_name(figure_id: str, article: str | None) -> str | None:
    """Return `<figure>` if `figure_id` has the form `<article>#<figure>`, as figures read from an article do."""
    return figure_id.removeprefix(f"{article}#") if article and figure_id.startswith(f"{article}#") else None
