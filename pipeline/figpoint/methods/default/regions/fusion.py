"""Fusion of the predictions for one target into one mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Mask
from figpoint.methods.default.regions.prediction import Prediction
from figpoint.results import Box, TargetType

MAX_RASTER_SIDE = 96  # pixels; the log-polar grid has no more detail than this across a target
# Tuned on the outlines of held-out real arrows.
INITIAL_THRESHOLD = 0.4  # of the highest probability
THRESHOLD_PER_DICE = 0.55
# A cell or a structure lies among similar ones, into which its probabilities spread.
FIXED_THRESHOLDS: dict[TargetType | None, float] = {TargetType.CELL: 0.55, TargetType.ANATOMY: 0.55}


@dataclass(frozen=True)
class FusedMask:
    """A uint8 `mask` of `box` in the figure, connected and without holes.

    `soft_dice` is the Dice that the probabilities themselves imply for it.
    """

    mask: Mask
    box: Box
    soft_dice: float


def fuse_predictions(predictions: Sequence[Prediction]) -> FusedMask:
    """Average and threshold `predictions`, whose boxes are not empty."""
    box = geometry.unite_boxes(prediction.box for prediction in predictions)
    width, height = box[2] - box[0], box[3] - box[1]
    size = (min(width, MAX_RASTER_SIDE), min(height, MAX_RASTER_SIDE))
    probabilities: Floats = cv2.resize(
        np.mean([prediction.rasterize(box, size) for prediction in predictions], axis=0), (width, height)
    )
    peak = float(probabilities.max())
    initial_dice = _compute_soft_dice(probabilities, (probabilities > INITIAL_THRESHOLD * peak).view(np.uint8))
    # A pixel raises the expected Dice if its probability exceeds about half of that Dice.
    threshold = FIXED_THRESHOLDS.get(predictions[0].prompt.target_type, THRESHOLD_PER_DICE * initial_dice)
    foreground = (probabilities > threshold * peak).view(np.uint8)
    contours, _ = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros((height, width), np.uint8)
    if contours:
        cv2.drawContours(mask, [max(contours, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return FusedMask(mask, box, _compute_soft_dice(probabilities, mask))


def _compute_soft_dice(probabilities: Floats, mask: Mask) -> float:
    area = cv2.countNonZero(mask)
    return 2 * cv2.mean(probabilities, mask)[0] * area / (area + float(probabilities.sum()) or 1)
