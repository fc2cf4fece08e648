"""Fitting and writing calibration files."""

from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import minimize

from figpoint.files import write_atomically
from figpoint.imaging.arrays import Floats
from figpoint.models.calibration import compute_sigmoid


def fit_logistic(features: Floats, outcomes: Floats, ridge: float | Floats = 0.01) -> tuple[float, ...]:
    """Fit the weights of `figpoint.models.calibration.predict_logistic` by cross-entropy.

    Args:
        features: (sample_count, feature_count). Include a column of ones for a bias.
        outcomes: (sample_count,), each from 0 to 1, such as a Dice or whether a detection is correct.
        ridge: The L2 penalty on all weights, or on each.
    """

    def compute_objective(weights: Floats) -> tuple[float, Floats]:
        logits = features @ weights
        loss = (np.logaddexp(0, logits) - outcomes * logits).sum() + (ridge * weights**2).sum()
        return float(loss), features.T @ (compute_sigmoid(logits) - outcomes) + 2 * ridge * weights

    solution = minimize(compute_objective, np.zeros(features.shape[1]), jac=True)
    return tuple(round(float(weight), 4) for weight in solution.x)


def write_calibration(path: Path, calibration: object) -> None:
    """Write a `msgspec.Struct` or dataclass to `path` as indented JSON."""
    with write_atomically(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(calibration)) + b"\n")
