"""The four features, and the 5-5-1 network that selects a panel count (panel paper, section 3.1)."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import numpy as np

from figpoint import models
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey
from figpoint.methods.classic.panels.boundaries import MIN_FAINT_EDGE, detect_gray_drop_edges, iterate_splits
from figpoint.results import Box


class Choice(IntEnum):
    """The network's output: which estimate of the panel count is correct."""

    LOW_VARIANCE = 1
    GRAY_DROP = 2
    CAPTION = 3
    NONE = 4


@dataclass(frozen=True)
class Estimates:
    """The successive splits along the paper's image_1 and image_2, and the caption's count (its panel_3)."""

    low_variance: list[list[Box]]
    gray_drop: list[list[Box]]
    count: int


def estimate_splits(grey: Grey, count: int) -> Estimates:
    """Split `grey` along both kinds of boundary. `count` is the caption's panel count."""
    return Estimates(list(iterate_splits(grey)), list(iterate_splits(grey, detect_gray_drop_edges(grey))), count)


def compute_features(estimates: Estimates) -> Floats:
    """Return panel_3 / panel_1, panel_3 / panel_2, the size variation of both splits, and a bias of 1."""
    splits = estimates.low_variance[-1], estimates.gray_drop[-1]
    return np.array(
        [*(estimates.count / len(split) for split in splits), *map(compute_size_variation, splits), 1], np.float32
    )


def compute_size_variation(boxes: list[Box]) -> float:
    """Return the coefficient of variation of the boxes' areas."""
    areas = np.array([geometry.compute_area(box) for box in boxes])
    return float(areas.std() / areas.mean())


def predict_choice(estimates: Estimates) -> Choice:
    """Run the network and round its output to a `Choice`."""
    (output,) = models.run_model("classic/selector", features=compute_features(estimates)[None])
    return Choice(min(max(round(output.item()), Choice.LOW_VARIANCE), Choice.NONE))


def select_split(grey: Grey, estimates: Estimates, choice: Choice) -> list[Box]:
    """Return the split that `choice` names; for CAPTION and NONE, the split nearest to the caption's count."""
    if choice is Choice.LOW_VARIANCE:
        return estimates.low_variance[-1]
    if choice is Choice.GRAY_DROP:
        return estimates.gray_drop[-1]
    splits = estimates.low_variance + estimates.gray_drop
    if estimates.count > len(estimates.gray_drop):
        splits += islice(iterate_splits(grey, detect_gray_drop_edges(grey), MIN_FAINT_EDGE), estimates.count)
    return min(splits, key=lambda split: (abs(len(split) - estimates.count), compute_size_variation(split)))
