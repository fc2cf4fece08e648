"""A region's score: its expected Dice."""

import math
from collections.abc import Sequence
from statistics import fmean

import cv2
import numpy as np
from msgspec import Struct

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.regions.fusion import FusedMask
from figpoint.methods.default.regions.prediction import MODEL_NAME, Prediction
from figpoint.models.calibration import load_calibration, predict_logistic

RIM_WIDTH = 0.06  # of a region's longer side: the surroundings that its contrast is measured against
HALF_VISIBLE_CONTRAST = 8.0  # grey levels
TYPICAL_DIAMETER = 0.08  # of the panel's longer side


class OutlinerCalibration(Struct, frozen=True):
    """The logistic regression's weight for each value of `compute_calibration_features`."""

    weights: tuple[float, ...]


def compute_calibration_features(
    pixels: Pixels, fused: FusedMask, predictions: Sequence[Prediction], longer_side: int
) -> tuple[float, ...]:
    """Return a bias, the network's two estimates of the Dice, the region's faintness and its log size.

    Faintness is included because the network can be certain of a shape in pure noise.
    """
    patch, radius = geometry.crop_image(pixels, fused.box), 1 + round(RIM_WIDTH * max(fused.mask.shape))
    rim = cv2.dilate(fused.mask, np.ones((2 * radius + 1,) * 2, np.uint8)) - fused.mask
    contrast = max(abs(a - b) for a, b in zip(cv2.mean(patch, fused.mask), cv2.mean(patch, rim), strict=True))
    diameter = math.sqrt(1 + cv2.countNonZero(fused.mask)) / longer_side
    return (
        1,
        fmean(prediction.dice_logit for prediction in predictions),
        fused.soft_dice,
        HALF_VISIBLE_CONTRAST / (HALF_VISIBLE_CONTRAST + contrast),
        math.log(diameter / TYPICAL_DIAMETER),
    )


def score_region(features: Sequence[float]) -> float:
    """Return the expected Dice, from 0 to 1, for the result of `compute_calibration_features`."""
    return predict_logistic(load_calibration(MODEL_NAME, OutlinerCalibration).weights, features)
