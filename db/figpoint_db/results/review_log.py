"""The append-only log of reviews, and its application to a result that is being stored."""

import msgspec
from sqlalchemy import Connection, bindparam, insert, select

from figpoint.results import Result
from figpoint.reviews.records import Review
from figpoint_db.database import Transaction
from figpoint_db.tables import reviews

_SELECT_DOCUMENTS = select(reviews.c.document).where(reviews.c.figure_key == bindparam("key")).order_by(reviews.c.key)


def list_reviews(connection: Connection, key: int) -> list[Review]:
    """Return the reviews of the figure `key`, oldest first."""
    documents = connection.execute(_SELECT_DOCUMENTS, {"key": key}).scalars()
    return [msgspec.json.decode(document, type=Review) for document in documents]


def append_review(transaction: Transaction, key: int, review: Review) -> None:
    """Add `review` to the log of the figure `key`."""
    row = {"finding": review.finding.id, "version": review.finding.version, "document": msgspec.json.encode(review)}
    transaction.execute(insert(reviews).values(figure_key=key, **row))


def apply_stored_reviews(connection: Connection, key: int, page: int, result: Result) -> Result:
    """Return the models' `result` with the reviews of the figure `key` applied, or `result` itself if none applies."""
    if not (figure_reviews := list_reviews(connection, key)):
        return result
    from figpoint.reviews.merging import apply_reviews  # it imports OpenCV, which most commands never need

    return apply_reviews(result, page, figure_reviews)
