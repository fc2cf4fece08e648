"""Grouping of the prompts that point at one target."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from figpoint.imaging import geometry
from figpoint.methods.default.regions.prediction import Prediction
from figpoint.methods.default.regions.prompts import Prompt, may_share_target

# Tuned on the outlines of the real arrows in the train sets.
MIN_DICE_IF_RELATED = 0.5
MIN_DICE_OTHERWISE = 0.75
COMPARISON_SIZE = (32, 32)


def group_predictions(predictions: Sequence[Prediction]) -> list[list[int]]:
    """Partition the indexes of one panel's `predictions` by target, merging the most similar pairs first.

    No group holds two different phrases.
    """
    links = [
        (similarity, first, second)
        for (first, a), (second, b) in combinations(enumerate(predictions), 2)
        if (similarity := _compute_similarity(a, b))
    ]
    groups = [[index] for index in range(len(predictions))]
    for _, first, second in sorted(links, reverse=True):
        if groups[first] is not groups[second] and not any(
            _have_different_phrases(predictions[a].prompt, predictions[b].prompt)
            for a, b in product(groups[first], groups[second])
        ):
            merged = sorted(groups[first] + groups[second])
            for index in merged:
                groups[index] = merged
    return [group for index, group in enumerate(groups) if group[0] == index]


def _have_different_phrases(a: Prompt, b: Prompt) -> bool:
    return bool(a.phrase and b.phrase) and not may_share_target(a, b)


def _compute_similarity(a: Prediction, b: Prediction) -> float:
    """Return the Dice of two outlines if it is enough to merge them, and otherwise 0."""
    if not geometry.compute_area(geometry.intersect_boxes(a.box, b.box)):
        return 0
    box = geometry.unite_boxes([a.box, b.box])
    first, second = a.rasterize(box, COMPARISON_SIZE), b.rasterize(box, COMPARISON_SIZE)
    dice = float(2 * np.minimum(first, second).sum() / (first.sum() + second.sum() + 1e-9))
    return dice if dice > (MIN_DICE_IF_RELATED if may_share_target(a.prompt, b.prompt) else MIN_DICE_OTHERWISE) else 0
