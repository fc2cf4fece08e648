"""Similarity of phrases and shapes, and one-to-one matching of labelled objects with predicted ones."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from figpoint.captions import selection
from figpoint.evaluation.labels import ArrowLabel, FigureLabel, MarkerLabel, PredictedPointer
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Mask
from figpoint.results import MarkerKind, Polygon

TIP_TOLERANCE = 0.02  # of the figure's longer side
MIN_TIP_TOLERANCE = 8.0  # pixels
MAX_ANGLE_DEGREES = 30.0
MIN_MARKER_IOU = 0.5
RASTER_SIDE = 256  # pixels along the longer side of two compared polygons


def compute_word_f1(a: str | None, b: str | None) -> float:
    """Return the F1 of the words of two texts, ignoring case and articles."""
    return selection.compute_word_f1(selection.count_words(a or ""), selection.count_words(b or ""))


def compute_mask_dice(a: Mask, b: Mask) -> float:
    """Return the Dice coefficient of the non-zero pixels of two masks of one shape."""
    return float(2 * np.count_nonzero(np.logical_and(a, b)) / (np.count_nonzero(a) + np.count_nonzero(b) or 1))


def compute_polygon_dice(a: Polygon, b: Polygon) -> float:
    """Return the Dice coefficient of two polygons, rasterised at a size that does not depend on theirs."""
    points = np.array([*a, *b], float)
    origin = points.min(axis=0)
    points = ((points - origin) * ((RASTER_SIDE - 1) / max(1, *(points.max(axis=0) - origin)))).astype(np.int32)
    first, second = (
        cv2.fillPoly(np.zeros((RASTER_SIDE,) * 2, np.uint8), [part], (1,)) for part in np.split(points, [len(a)])
    )
    return compute_mask_dice(first, second)


def match_greedily[Label, Predicted](
    labels: Sequence[Label], predictions: Sequence[Predicted], compute_cost: Callable[[Label, Predicted], float | None]
) -> dict[int, int]:
    """Return prediction indexes by label index, one to one, lowest cost first. A cost of None forbids a pair."""
    costs = [
        (cost, label_index, prediction_index)
        for label_index, label in enumerate(labels)
        for prediction_index, prediction in enumerate(predictions)
        if (cost := compute_cost(label, prediction)) is not None
    ]
    pairs: dict[int, int] = {}
    matched_predictions = set()
    for _, label_index, prediction_index in sorted(costs):
        if label_index not in pairs and prediction_index not in matched_predictions:
            pairs[label_index] = prediction_index
            matched_predictions.add(prediction_index)
    return pairs


def compute_tip_tolerance(figure: FigureLabel) -> float:
    """Return the largest distance in pixels between two tips, or two asterisks, that match."""
    return max(MIN_TIP_TOLERANCE, TIP_TOLERANCE * max(figure.width, figure.height))


def match_arrows(figure: FigureLabel, predictions: Sequence[PredictedPointer]) -> dict[int, int]:
    """Match the figure's arrows by tip and direction. See `match_greedily`."""
    tolerance = compute_tip_tolerance(figure)

    def compute_cost(label: ArrowLabel, prediction: PredictedPointer) -> float | None:
        angle = math.remainder(math.atan2(*label.direction) - math.atan2(*prediction.direction), math.tau)
        distance = math.dist(label.tip, prediction.tip)
        return distance if distance <= tolerance and abs(math.degrees(angle)) <= MAX_ANGLE_DEGREES else None

    return match_greedily(figure.arrows or (), predictions, compute_cost)


def match_markers(figure: FigureLabel, predictions: Sequence[PredictedPointer]) -> dict[int, int]:
    """Match the figure's asterisks by centre, and its circles and boxes by IoU. See `match_greedily`."""
    tolerance = compute_tip_tolerance(figure)

    def compute_cost(label: MarkerLabel, prediction: PredictedPointer) -> float | None:
        distance = math.dist(geometry.compute_centre(label.box), geometry.compute_centre(prediction.box))
        if label.kind == MarkerKind.ASTERISK:
            is_close = distance <= tolerance
        else:
            is_close = geometry.compute_iou(label.box, prediction.box) >= MIN_MARKER_IOU
        return distance if is_close and label.kind == prediction.kind else None

    return match_greedily(figure.markers or (), predictions, compute_cost)
