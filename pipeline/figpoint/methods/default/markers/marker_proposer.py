"""The network that proposes asterisks, circles and boxes from the arrow proposer's features, at three strides."""

import math
from collections.abc import Sequence
from operator import attrgetter

import cv2
import numpy as np

from figpoint.draft import MarkerProposal
from figpoint.imaging.arrays import Floats
from figpoint.models.calibration import compute_sigmoid
from figpoint.results import Box, Marker, MarkerKind, Point

MARKER_KINDS = tuple(MarkerKind)
STRIDES = (8, 16, 32)  # input pixels a side of one output cell
TYPICAL_SIZES = (10.0, 32.0, 128.0)  # pixels, for each stride; the network predicts log(size / typical size)
MIN_ASTERISK_DUPLICATE_IOU = 0.2
MIN_ENCLOSURE_DUPLICATE_IOU = 0.55


def decode_marker_cells(
    levels: Sequence[Floats], min_score: float, origin: Point = (0, 0), scale: Point = (1, 1)
) -> list[MarkerProposal]:
    """Return the distinct proposals with a score above `min_score`, in descending order of score.

    Args:
        levels: The network's (1, 7, rows, columns) output for each stride: a logit for each kind, the x and y offsets
            to the centre in cells, and the logarithms of the relative width and height.
        min_score: A probability, between 0 and 1 exclusive.
        origin: The top left corner of the network's input in the figure.
        scale: Figure pixels for each input pixel, in x and y.
    """
    proposals = []
    for (cells,), stride, typical_size in zip(levels, STRIDES, TYPICAL_SIZES, strict=True):
        logits = cells[: len(MARKER_KINDS)].max(axis=0)
        for row, column in np.argwhere(logits > math.log(min_score / (1 - min_score))).tolist():
            *kind_logits, x_offset, y_offset, log_width, log_height = cells[:, row, column].tolist()
            x = origin[0] + (column + 0.5 + x_offset) * stride * scale[0]
            y = origin[1] + (row + 0.5 + y_offset) * stride * scale[1]
            box = build_box(
                x, y, typical_size * math.exp(log_width) * scale[0], typical_size * math.exp(log_height) * scale[1]
            )
            logit = max(kind_logits)
            kind = MARKER_KINDS[kind_logits.index(logit)]
            proposals.append(MarkerProposal(panel=0, kind=kind, box=box, score=compute_sigmoid(logit)))
    return suppress_duplicate_markers(proposals)


def build_box(x: float, y: float, width: float, height: float) -> Box:
    """Return the non-empty box with the centre (`x`, `y`), measured from pixel edges, and about the given size."""
    left, top = round(x - width / 2), round(y - height / 2)
    return left, top, max(left + 1, round(x + width / 2)), max(top + 1, round(y + height / 2))


def suppress_duplicate_markers[T: (MarkerProposal, Marker)](proposals: Sequence[T]) -> list[T]:
    """Return `proposals` in descending order of score, without those that overlap a higher-scoring one."""
    unique_proposals: list[T] = []
    for is_asterisk, min_iou in ((True, MIN_ASTERISK_DUPLICATE_IOU), (False, MIN_ENCLOSURE_DUPLICATE_IOU)):
        group = [proposal for proposal in proposals if (proposal.kind == MarkerKind.ASTERISK) == is_asterisk]
        rectangles = [(x, y, right - x, bottom - y) for x, y, right, bottom in map(attrgetter("box"), group)]
        indexes = cv2.dnn.NMSBoxes(rectangles, [proposal.score for proposal in group], 0, min_iou)
        unique_proposals += [group[index] for index in indexes]
    return sorted(unique_proposals, key=attrgetter("score"), reverse=True)
