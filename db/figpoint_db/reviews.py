"""Reading a figure for review, saving its reviews, and the queue of unreviewed findings."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Select, Table, func, literal, select, union_all

from figpoint.filters import Filter
from figpoint.results import Result
from figpoint.reviews.records import Review
from figpoint_db.database import Database, Transaction
from figpoint_db.results import review_log, storage
from figpoint_db.tables import arrows, figures, markers, panels, regions, results, reviews

UNKNOWN_PHRASE_SCORE = 0.5  # ranks a finding with no phrase, or from a release without phrase scores
FIRST_QUEUE_PAGE_SIZE = 200
QUEUE_PAGE_GROWTH = 10  # each page sorts every finding, so a selective licence filter must need few pages
DOCUMENT_BATCH_SIZE = 50


class ReviewState(NamedTuple):
    """The models' own `result` for the figure `key`, the `page` of its source file, and its `reviews`, oldest first."""

    key: int
    page: int
    result: Result
    reviews: list[Review]


class QueueEntry(NamedTuple):
    """An unreviewed finding. `position` indexes the arrows or the markers of the figure's reviewed result."""

    figure_id: str
    pointer_type: str
    position: int


def get_review_state(connection: Connection, figure_id: str) -> ReviewState | None:
    """Return the figure's state, or None if it has no result."""
    document = func.coalesce(results.c.model_document, results.c.document).label("document")
    query = select(figures.c.key, results.c.page, document).join_from(figures, results)
    row = connection.execute(query.where(figures.c.id == figure_id)).first()
    if row is None:
        return None
    result = msgspec.json.decode(row.document, type=Result)
    return ReviewState(row.key, row.page or 1, result, review_log.list_reviews(connection, row.key))


def save_reviews(transaction: Transaction, state: ReviewState, new_reviews: Sequence[Review]) -> bool:
    """Append reviews and update the result, its index entries and the change feed.

    Returns:
        False, with nothing written, if the figure is no longer in `state`.
    """
    transaction.execute(select(figures.c.key).where(figures.c.key == state.key).with_for_update())
    if get_review_state(transaction.connection, state.result.id) != state:
        return False
    for review in new_reviews:
        review_log.append_review(transaction, state.key, review)
    storage.refresh_result(transaction, state.key)
    return True


def iterate_reviewed_figures(database: Database, *, include_hidden: bool = False) -> Iterator[ReviewState]:
    """Yield the state of each figure that has a result and at least one review."""
    query = select(figures.c.id).where(figures.c.key.in_(select(reviews.c.figure_key))).order_by(figures.c.key)
    with database.read() as connection:
        figure_ids = connection.execute(query if include_hidden else query.where(~figures.c.hidden)).scalars().all()
    for figure_id in figure_ids:
        with database.read() as connection:
            state = get_review_state(connection, figure_id)
        if state:
            yield state


def iterate_queue(
    connection: Connection,
    result_filter: Filter,
    *,
    include_hidden: bool = False,
    region_ids: Collection[str] | None = None,
) -> Iterator[QueueEntry]:
    """Yield the unreviewed arrows and markers that pass `result_filter`, least certain first.

    Certainty is the product of the pointer's, the region's and the phrase's scores, and 0 without a region.
    `region_ids`, such as those of a search's hits, restricts the queue to the pointers of those regions.
    """
    query = union_all(
        _select_pointers("arrow", arrows, result_filter, include_hidden, region_ids),
        _select_pointers("marker", markers, result_filter, include_hidden, region_ids),
    ).order_by("certainty", "figure_key", "pointer_type", "number")
    offset, page_size = 0, FIRST_QUEUE_PAGE_SIZE
    while True:
        rows = connection.execute(query.offset(offset).limit(page_size)).all()
        for batch in batched(rows, DOCUMENT_BATCH_SIZE, strict=False):
            is_in_batch = results.c.figure_key.in_({row.figure_key for row in batch})
            documents = connection.execute(select(*results.c["figure_key", "document"]).where(is_in_batch))
            results_by_key = {key: msgspec.json.decode(document, type=Result) for key, document in documents}
            for row in batch:
                if (result := results_by_key.get(row.figure_key)) and result_filter.accepts_license(result):
                    pointers = result.arrows if row.pointer_type == "arrow" else result.markers
                    if row.number < len(pointers) and not pointers[row.number].reviewed:
                        yield QueueEntry(result.id, row.pointer_type, row.number)
        if len(rows) < page_size:
            return
        offset, page_size = offset + page_size, page_size * QUEUE_PAGE_GROWTH


def _select_pointers(
    pointer_type: str, table: Table, result_filter: Filter, include_hidden: bool, region_ids: Collection[str] | None
) -> Select[*tuple[Any, ...]]:
    region_score = func.coalesce(regions.c.score, 0.0)
    certainty = table.c.score * region_score * func.coalesce(table.c.phrase_score, UNKNOWN_PHRASE_SCORE)
    query: Select[*tuple[Any, ...]] = (
        select(certainty.label("certainty"), table.c.figure_key.label("figure_key"), table.c.number.label("number"))
        .add_columns(literal(pointer_type).label("pointer_type"))
        .join_from(table, figures)
        .outerjoin(regions, (regions.c.figure_key == table.c.figure_key) & (regions.c.number == table.c.region))
        .where(
            table.c.score >= result_filter.min_score,
            region_score >= result_filter.min_region_score,
            func.coalesce(table.c.phrase_score, 0.0) >= result_filter.min_phrase_score,
        )
    )
    if not include_hidden:
        query = query.where(~figures.c.hidden)
    if region_ids is not None:
        query = query.where(regions.c.id.in_(region_ids))
    if result_filter.modalities:
        query = query.join(panels, (panels.c.figure_key == table.c.figure_key) & (panels.c.number == table.c.panel))
    for column, values in (
        (table.c.kind, result_filter.kinds),
        (table.c.colour, result_filter.colours),
        (panels.c.modality, result_filter.modalities),
    ):
        if values:
            query = query.where(column.in_([str(value) for value in values]))
    return query
