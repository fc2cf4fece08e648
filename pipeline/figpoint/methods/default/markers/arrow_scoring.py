"""An arrow's calibrated score, from the networks' outputs, the caption and the clutter in the panel."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from figpoint import captions
from figpoint.methods.default.markers.arrow_verifier import VerifierPrediction
from figpoint.models.calibration import load_calibration, predict_logistic
from figpoint.results import ArrowKind

MAX_CLUTTER_LOGIT = 3.5  # a prediction below it counts as clutter

type ArrowFeatures = tuple[float, float, float, float, float, float, float]


class ArrowCalibration(Struct, frozen=True):
    """The logistic model's weight for each feature of `compute_calibration_features`."""

    weights: ArrowFeatures


def compute_calibration_features(predictions: Sequence[VerifierPrediction], caption: str | None) -> list[ArrowFeatures]:
    """Return the features of each of one figure's `predictions`.

    They are: 1; the verifier's logit; the proposer's logit; 1, -1 or 0 for a caption that mentions arrows, one that
    does not, or none; the logarithm of the number of other uncertain predictions in the panel, plus 1, since near-arrow
    shapes in a texture come in numbers; whether there is no shaft; and whether it is among as many of the best
    predictions as the caption requires.
    """
    mention = 0 if not caption else 1 if captions.mentions_arrows(caption) else -1
    clutter_counts = Counter(
        prediction.proposal.panel for prediction in predictions if prediction.logit < MAX_CLUTTER_LOGIT
    )
    best_logits = heapq.nlargest(captions.count_required_arrows(caption), (each.logit for each in predictions))
    return [
        (
            1,
            prediction.logit,
            math.log(prediction.proposal.score / (1.001 - prediction.proposal.score)),
            mention,
            math.log1p(clutter_counts[prediction.proposal.panel] - (prediction.logit < MAX_CLUTTER_LOGIT)),
            prediction.kind == ArrowKind.ARROWHEAD,
            bool(best_logits) and prediction.logit >= best_logits[-1],
        )
        for prediction in predictions
    ]


def compute_arrow_scores(predictions: Sequence[VerifierPrediction], caption: str | None) -> list[float]:
    """Return the probability that each of one figure's `predictions` is an arrow."""
    weights = load_calibration("default/verifier", ArrowCalibration).weights
    return [predict_logistic(weights, features) for features in compute_calibration_features(predictions, caption)]
