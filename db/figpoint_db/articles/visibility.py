"""Which figures are hidden from search and export: those of withdrawn articles and of superseded versions."""

import re
from collections.abc import Collection, Sequence
from itertools import batched
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, select, update

from figpoint.results import Source
from figpoint_db.articles.identity import get_figure_name, match_articles
from figpoint_db.articles.versions import ArticleFormat, VersionRegistry, get_format
from figpoint_db.changes import record_figure_states
from figpoint_db.database import BATCH_SIZE, LockName, Transaction
from figpoint_db.states import FigureStatus
from figpoint_db.tables import figures, retractions


class ArticleFigure(NamedTuple):
    """The columns of a figure that determine its visibility."""

    id: str
    article: str | None
    article_key: str | None
    pmcid: str | None
    source: Source | None
    parent: str | None
    hidden: bool

    @property
    def name(self) -> str | None:
        """The figure's name within its article, or None if the sender chose its id."""
        return get_figure_name(self.id, self.article)


def set_hidden(transaction: Transaction, condition: ColumnElement[bool], hidden: bool) -> None:
    """Hide or unhide the figures that match `condition`, each with the later pages of its file."""
    statement = update(figures).where(condition, figures.c.hidden != hidden, figures.c.status != FigureStatus.EXPANDED)
    rows = transaction.execute(statement.values(hidden=hidden).returning(*figures.c["key", "id", "sha256"])).all()
    record_figure_states(transaction, [row.key for row in rows])
    for row in rows:
        is_page = match_later_pages(row.id)
        set_hidden(transaction, is_page if hidden else is_page & _match_file(row.sha256), hidden)


def set_figure_hidden(transaction: Transaction, figure_id: str, hidden: bool) -> None:
    """Hide or unhide one figure, with the later pages of its file."""
    transaction.lock(LockName.INGESTION)
    set_figures_hidden(transaction, [figure_id], hidden)


def set_figures_hidden(transaction: Transaction, ids: Collection[str], hidden: bool) -> None:
    """Hide or unhide the figures `ids`, each with the later pages of its file."""
    for batch in batched(ids, BATCH_SIZE, strict=False):
        set_hidden(transaction, figures.c.id.in_(batch), hidden)


def match_later_pages(figure_id: str) -> ColumnElement[bool]:
    """Return the condition for the later pages of any revision of the figure `figure_id`."""
    return (figures.c.parent == figure_id) & figures.c.page.is_not(None)


def update_page_visibility(transaction: Transaction, figure_id: str, sha256: str | None, *, hidden: bool) -> None:
    """Leave visible only the later pages that come from `sha256`, the figure's file, and none if it is `hidden`."""
    set_hidden(transaction, match_later_pages(figure_id) & ~_match_file(sha256), True)
    set_hidden(transaction, match_later_pages(figure_id) & _match_file(sha256), hidden)


def resolve_new_figures(
    transaction: Transaction, new_figures: Sequence[ArticleFigure], registry: VersionRegistry
) -> None:
    """Set the visibility of new or revised figures, and hide the figures that they supersede.

    A figure that was read from an article supersedes those of earlier versions, those from the article's PDF, and
    itself under another spelling of the DOI. `registry` must cover the figures' articles.
    """
    retracted_ids = _find_retracted_ids(transaction, new_figures)
    set_figures_hidden(transaction, retracted_ids, True)
    keys: set[str] = set()
    current_ids: dict[tuple[str | None, str | None], str] = {}  # by article key and figure name
    for figure in new_figures:
        if figure.article_key and figure.name and figure.id not in retracted_ids:
            keys.add(figure.article_key)
            if not registry.is_outdated(figure.article_key, figure.source):
                current_ids[figure.article_key, figure.name] = figure.id
                if figure.source:
                    registry.set_current(figure.article_key, figure.source)
    ids_to_hide, ids_to_unhide = [], []
    for figure in _list_article_figures(transaction, keys):
        current_id = current_ids.get((figure.article_key, figure.name))
        if registry.is_outdated(figure.article_key or "", figure.source) or current_id not in (None, figure.id):
            ids_to_hide += [] if figure.hidden else [figure.id]
        elif figure.hidden and current_id:
            ids_to_unhide.append(figure.id)
    set_figures_hidden(transaction, ids_to_hide, True)
    set_figures_hidden(transaction, ids_to_unhide, False)


def apply_figure_list(transaction: Transaction, key: str, ids: Collection[str], registry: VersionRegistry) -> None:
    """Make `ids` the visible figures of the article `key`, unless it is retracted.

    Figures whose ids the sender chose are not affected. A PDF's list replaces only the figures with its own label
    prefixes, since a supplement ("figs1") has the same DOI as its article ("fig1").
    """
    listed_ids, article_figures = set(ids), _list_article_figures(transaction, [key])
    retracted_ids = _find_retracted_ids(transaction, article_figures)
    listed_prefixes = set(map(_get_label_prefix, ids))
    ids_to_hide, ids_to_unhide = [], []
    for figure in article_figures:
        if figure.id in listed_ids:
            is_current = figure.id not in retracted_ids and not registry.is_outdated(key, figure.source)
            ids_to_unhide += [figure.id] if figure.hidden and is_current else []
        elif figure.source and not figure.hidden and figure.parent not in listed_ids:
            is_replaced = (
                get_format(figure.source) is ArticleFormat.JATS
                or registry.is_outdated(key, figure.source)
                or _get_label_prefix(figure.id) in listed_prefixes
            )
            ids_to_hide += [figure.id] if is_replaced else []
    set_figures_hidden(transaction, ids_to_hide, True)
    set_figures_hidden(transaction, ids_to_unhide, False)


def record_retraction(transaction: Transaction, article_id: str, keys: Collection[str]) -> None:
    """Hide the figures of the articles `keys`, including future ones. `article_id` is the id of the article's row."""
    transaction.insert_missing(retractions, [{"article_id": article_id, "name": key} for key in keys])
    set_hidden(transaction, match_articles(keys), True)


def _get_label_prefix(figure_id: str) -> str:
    """Return the part of `<article>#<figure>` between "#" and the figure's number."""
    return re.split("[0-9~]", figure_id.rpartition("#")[2])[0]


def _match_file(sha256: str | None) -> ColumnElement[bool]:
    return figures.c.sha256.is_not_distinct_from(sha256).self_group().is_(True)  # IS TRUE: prefer the index on `parent`


def _find_retracted_ids(transaction: Transaction, candidates: Sequence[ArticleFigure]) -> set[str]:
    keys = {key for figure in candidates for key in (figure.article_key, figure.pmcid) if key}
    query = select(retractions.c.name).where(retractions.c.name.in_(keys))
    retracted_keys = set(transaction.execute(query).scalars()) if keys else set()
    return {figure.id for figure in candidates if retracted_keys & {figure.article_key, figure.pmcid}}


def _list_article_figures(transaction: Transaction, keys: Collection[str]) -> list[ArticleFigure]:
    """Return the figures that were read from the articles `keys`."""
    query = select(*figures.c[ArticleFigure._fields]).where(figures.c.article_key.in_(keys))
    rows = transaction.execute(query).all() if keys else ()
    return [
        ArticleFigure(*row)._replace(source=msgspec.convert(row.source, Source | None))
        for row in rows
        if get_figure_name(row.id, row.article)
    ]
