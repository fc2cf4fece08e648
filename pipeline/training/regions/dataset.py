"""All samples in flat buffers on the training device, with a sampling weight for each example."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Any

import numpy as np
import torch
from torch import Tensor

from figpoint.imaging.arrays import Floats
from figpoint.methods.default.regions.log_polar import build_pyramid
from figpoint.methods.default.regions.prompts import MAX_RELATED_ARROWS, encode_target_type
from figpoint.results import TargetType
from training.core.options import TrainingOptions
from training.datasets.rows import is_held_out
from training.regions.sources import FIGURE_SETS, load_figure_samples, load_mask_samples, read_rows
from training.regions.synthesis import generate_samples
from training.regions.targets import Group, Sample, Target

ARROW_SLOT_COUNT = 1 + MAX_RELATED_ARROWS
AIM_POINT_COUNT = 24
TYPE_COUNT = 1 + len(TargetType)  # index 0 is no type


def load_samples(options: TrainingOptions) -> list[Sample]:
    """Load every labelled set, and generate the synthetic samples."""
    backgrounds = [
        row for row in read_rows(options, "clean") + read_rows(options, "backgrounds") if not is_held_out(row)
    ]
    loaders: list[Callable[[], list[Sample]]] = [
        *(partial(load_figure_samples, name, row) for name in FIGURE_SETS for row in read_rows(options, name)),
        *(partial(load_mask_samples, row) for row in read_rows(options, "masks")),
        *(partial(generate_samples, seed, row) for seed, row in enumerate(backgrounds)),
    ]
    with ThreadPoolExecutor(options.thread_count) as pool:
        return [sample for samples in pool.map(call, loaders) for sample in samples if sample.targets]


def _sample_aim_points(rng: np.random.Generator, target: Target) -> Floats:
    """Return (AIM_POINT_COUNT, 2) points inside the target that an author might aim at, mostly near its centroid."""
    stride = 1 + max(target.mask.shape) // 24
    inside = np.argwhere(target.mask[::stride, ::stride])[:, ::-1] * stride
    inside = inside if len(inside) else np.argwhere(target.mask)[:, ::-1]
    deviations = stride * math.sqrt(len(inside)) * rng.choice([0.13, 0.13, 0.13, 0.35], (AIM_POINT_COUNT, 1))
    points = inside.mean(axis=0) + rng.normal(size=(AIM_POINT_COUNT, 2)) * deviations
    nearest: Floats = inside[np.square(inside[None] - points[:, None]).sum(axis=2).argmin(axis=1)]
    return nearest + target.origin


class RegionDataset:
    """An example is a target with one real arrow, or with none, in which case each batch draws a synthetic one.

    Attributes:
        pixels: Every pyramid level of every image, flattened.
        masks: Every mask, flattened.
        image_table: (examples, levels, 4): offset in `pixels`, width, height and channel count.
        mask_table: (examples, 5): offset in `masks`, width, height, left and top.
        aim_points: (examples, AIM_POINT_COUNT, 2).
        arrows: (examples, ARROW_SLOT_COUNT, 4): tip and direction of the real arrow and its related ones, or zeros.
        target_types: (examples,): the labelled type, as `encode_target_type` gives it.
        phrase_types: (examples,): for a real arrow, the type that a classifier guessed from its phrase.
        groups: (examples,): indexes into `Group`.
    """

    def __init__(self, samples: Sequence[Sample], device: str) -> None:
        rng, levels, masks = np.random.default_rng(0), [], []
        pixel_offset = mask_offset = 0
        examples: list[tuple[Any, ...]] = []
        self._strata: list[tuple[Group, str, int]] = []
        for sample_index, sample in enumerate(samples):
            image_entry = []
            for level in map(np.atleast_3d, build_pyramid(sample.image)):
                image_entry.append((pixel_offset, level.shape[1], level.shape[0], level.shape[2]))
                levels.append(level.ravel())
                pixel_offset += level.size
            for target in sample.targets:
                mask_entry = (mask_offset, *target.mask.shape[::-1], *target.origin)
                masks.append(target.mask.ravel())
                mask_offset += target.mask.size
                aim_points = _sample_aim_points(rng, target)
                for arrow in (None, *target.arrows):
                    poses, group = np.zeros((ARROW_SLOT_COUNT, 4)), Group.REAL_ARROW if arrow else target.group
                    if arrow:
                        poses[: len(arrow.poses)] = arrow.poses
                    types = map(encode_target_type, (target.target_type, arrow.phrase_type if arrow else None))
                    examples.append((image_entry, mask_entry, aim_points, poses, *types, list(Group).index(group)))
                    self._strata.append((group, sample.source, sample_index))
        self.device = device
        self.pixels, self.masks = (torch.from_numpy(np.concatenate(parts)).to(device) for parts in (levels, masks))
        columns = [torch.from_numpy(np.array(column)).to(device) for column in zip(*examples, strict=True)]
        self.image_table, self.mask_table, _, _, self.target_types, self.phrase_types, self.groups = columns
        self.aim_points, self.arrows = columns[2].float(), columns[3].float()
        self.type_confusion = self._estimate_type_confusion()

    def select_group(self, group: Group) -> Tensor:
        """Return the indexes of the examples in `group`."""
        return (self.groups == list(Group).index(group)).nonzero()[:, 0]

    def compute_sampling_weights(self, group_weights: Mapping[Group, float]) -> Tensor:
        """Return each example's probability.

        An image's weight grows with the square root of its example count. Among the masks, images weigh the same
        within a source, and a source's weight grows with the square root of its image count.
        """
        example_counts = Counter(self._strata)
        image_counts = Counter((group, source) for group, source, _ in example_counts)
        weights = np.array(
            [
                1 / example_counts[key] / math.sqrt(image_counts[key[:2]])
                if key[0] == Group.MASK
                else example_counts[key] ** -0.5
                for key in self._strata
            ]
        )
        groups = np.array([group for group, _, _ in self._strata])
        for group in map(Group, set(groups)):
            weights[groups == group] *= group_weights.get(group, 0) / weights[groups == group].sum()
        return torch.tensor(weights / weights.sum(), dtype=torch.float32, device=self.device)

    def _estimate_type_confusion(self) -> Tensor:
        """Return (TYPE_COUNT, TYPE_COUNT) counts of the real arrows' phrase types, by row of labelled type."""
        indexes = self.select_group(Group.REAL_ARROW)
        pairs = self.target_types[indexes] * TYPE_COUNT + self.phrase_types[indexes]
        return torch.bincount(pairs, minlength=TYPE_COUNT**2).view(TYPE_COUNT, TYPE_COUNT) + 0.5
