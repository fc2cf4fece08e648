"""Calibration: fitted parameters, stored as JSON beside a model's weights, that turn its outputs into scores."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import msgspec
import numpy as np

from figpoint.errors import ModelError
from figpoint.imaging.arrays import Floats
from figpoint.models.directory import locate_model_file

_calibrations: dict[tuple[Path, type], Any] = {}


def load_calibration[T](name: str, schema: type[T]) -> T:
    """Return the JSON file of the model `name`, such as "default/outliner", validated as `schema`. It is read once.

    Raises:
        ModelError: The file does not match `schema`.
    """
    path = locate_model_file(f"{name}.json")
    if (path, schema) not in _calibrations:
        try:
            _calibrations[path, schema] = msgspec.json.decode(path.read_bytes(), type=schema)
        except msgspec.DecodeError as error:
            raise ModelError(f"The calibration file {path} is invalid: {error}") from error
    calibration: T = _calibrations[path, schema]
    return calibration


@overload
def compute_sigmoid(logits: float) -> float: ...
@overload
def compute_sigmoid(logits: Floats) -> Floats: ...
def compute_sigmoid(logits: float | Floats) -> float | Floats:
    """Return the logistic function of a number or, element by element, of an array. It does not overflow."""
    return 0.5 + 0.5 * (np.tanh(logits / 2) if isinstance(logits, np.ndarray) else math.tanh(logits / 2))


def predict_logistic(weights: Sequence[float], features: Sequence[float]) -> float:
    """Return the sigmoid of the dot product of `weights` and `features`, which have equal lengths."""
    return compute_sigmoid(math.sumprod(weights, features))
