"""Sampling helpers for a NumPy generator."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

type Random = np.random.Generator


def choose_item[T](rng: Random, options: Sequence[T]) -> T:
    """Return one of `options`, each with equal probability."""
    return options[int(rng.integers(len(options)))]


def choose_weighted[T](rng: Random, weights: Mapping[T, float]) -> T:
    """Return one key of `weights`, with a probability proportional to its value."""
    totals = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(totals, rng.random() * totals[-1]))]


def sample_log_uniform(rng: Random, low: float, high: float) -> float:
    """Return a value from `low` to `high` whose logarithm is uniformly distributed."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))
