"""Saving a reviewer's edits, for the HTTP API and the CLI."""

from collections.abc import Callable, Sequence
from functools import cache

from figpoint.imaging.decoding import decode_image
from figpoint.reviews.editing import ReviewTarget, build_review
from figpoint.reviews.records import Edit, Review, ReviewConflictError
from figpoint_db import reviews
from figpoint_workers.runtime.connections import Connections

MAX_SAVE_ATTEMPTS = 10  # each lost race means that another review of the figure was saved


def save_edits(
    connections: Connections,
    figure_id: str,
    get_edits: Callable[[reviews.ReviewState], Sequence[Edit]],
    *,
    who: str,
    dry_run: bool = False,
) -> list[Review] | None:
    """Save all of `get_edits(state)` for one figure, or none of them.

    The models run outside the transaction. If the figure changes meanwhile, the edits are checked against its new
    state, so reviews of different findings never conflict.

    Returns:
        The new reviews, or None if the figure has no result.

    Raises:
        ReviewError: An edit is invalid or conflicts with another review.
    """
    decode_source = cache(lambda sha256, page: decode_image(connections.store.get(sha256), page))
    for _ in range(MAX_SAVE_ATTEMPTS):
        with connections.database.read() as connection:
            state = reviews.get_review_state(connection, figure_id)
        if state is None:
            return None
        new_reviews: list[Review] = []
        for edit in get_edits(state):
            target = ReviewTarget(
                result=state.result,
                page=state.page,
                reviews=[*state.reviews, *new_reviews],
                decode_source=decode_source,
            )
            new_reviews.append(build_review(target, edit, who))
        if dry_run or not new_reviews:
            return new_reviews
        with connections.database.write() as transaction:
            if reviews.save_reviews(transaction, state, new_reviews):
                return new_reviews
    raise ReviewConflictError(f"The figure changed during each of {MAX_SAVE_ATTEMPTS} attempts to save. Try again.")
