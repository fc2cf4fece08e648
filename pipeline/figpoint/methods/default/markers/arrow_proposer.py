"""The dense network that proposes arrow tips."""

import math
from collections.abc import Sequence
from operator import attrgetter

import cv2
import numpy as np

from figpoint.draft import Proposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.markers.suppression import suppress_duplicates
from figpoint.models.calibration import compute_sigmoid

CELL_SIZE = 8  # input pixels a side of one output cell
MAX_STRIDE = 16  # pixels; the sides of the network's input are multiples of it
TYPICAL_HEAD_SIZE = 14.0  # pixels; the network predicts the logarithm of a head's size divided by this
MIN_DUPLICATE_COSINE = math.cos(math.radians(40))


def pad_image(pixels: Pixels) -> Pixels:
    """Return `pixels` extended at the bottom and the right to sides that are multiples of `MAX_STRIDE`."""
    bottom, right = (-side % MAX_STRIDE for side in pixels.shape[:2])
    return cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)


def decode_arrow_cells(cells: Floats, min_score: float) -> list[Proposal]:
    """Return the distinct proposals with a score above `min_score`, in descending order of score.

    Args:
        cells: The network's (6, rows, columns) output: the logit, the x and y offsets to the tip in cells, the x and y
            of the direction, and the logarithm of the head's relative size.
        min_score: A probability, between 0 and 1 exclusive.
    """
    rows, columns = np.nonzero(cells[0] > math.log(min_score / (1 - min_score)))
    order = np.argsort(-cells[0, rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    return suppress_duplicate_proposals(
        [
            Proposal(
                panel=0,
                tip=((column + 0.5 + x_offset) * CELL_SIZE - 0.5, (row + 0.5 + y_offset) * CELL_SIZE - 0.5),
                direction=geometry.normalize_vector(x, y),
                head=TYPICAL_HEAD_SIZE * math.exp(log_size),
                score=compute_sigmoid(logit),
            )
            for row, column, (logit, x_offset, y_offset, x, y, log_size) in zip(
                rows.tolist(), columns.tolist(), cells[:, rows, columns].T.tolist(), strict=True
            )
        ]
    )


def suppress_duplicate_proposals(proposals: Sequence[Proposal]) -> list[Proposal]:
    """Return `proposals` without those that have about the tip and the direction of an earlier one."""
    radius = _compute_duplicate_distance(max((proposal.head for proposal in proposals), default=0))
    return suppress_duplicates(proposals, attrgetter("tip"), radius, _is_duplicate)


def _compute_duplicate_distance(head_size: float) -> float:
    return 2 + 0.3 * head_size


def _is_duplicate(first: Proposal, second: Proposal) -> bool:
    return (
        math.dist(first.tip, second.tip) < _compute_duplicate_distance(min(first.head, second.head))
        and geometry.compute_dot_product(first.direction, second.direction) > MIN_DUPLICATE_COSINE
    )
