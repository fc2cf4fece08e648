"""Batches: examples with their arrows and augmentation, drawn with torch's generator on the training device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from figpoint.methods.default.regions.log_polar import PYRAMID_LEVEL_COUNT
from figpoint.methods.default.regions.prompts import encode_target_type
from figpoint.results import TargetType
from training.regions import rendering
from training.regions.dataset import AIM_POINT_COUNT, ARROW_SLOT_COUNT, TYPE_COUNT, RegionDataset
from training.regions.targets import Group

ASTERISK_FRACTION = 0.08  # of the synthetic prompts at targets larger than MIN_ASTERISK_EXTENT
MIN_ASTERISK_EXTENT = 0.07  # of the longer side
TYPE_NOISE_FRACTION = 0.45  # of the types are drawn from the confusion of a phrase classifier
THIN_TYPES = (TargetType.VESSEL, TargetType.LINE, TargetType.DEVICE)
# The mean gap between a tip and its target, as a fraction of the longer side: real arrows leave 0.008, and the wider
# one covers authors who leave more.
MEAN_GAP, WIDE_MEAN_GAP = 0.009, 0.014
# Fractions of each group that get no type, and a fifth of that for `THIN_TYPES`: without a phrase, a compact object is
# the likeliest target.
UNTYPED_FRACTIONS = {
    Group.REAL_ARROW: 0.08,
    Group.OUTLINE: 0.04,
    Group.PSEUDO_LABEL: 1.0,
    Group.MASK: 0.65,
    Group.SYNTHETIC: 0.6,
}


def _normalize_vectors(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors, dim=-1)


class Batch:
    """The examples at `indexes`. Without `augment`, they must have real arrows, and are rendered unchanged.

    `conditions` is (batch, CONDITION_COUNT). Arrow slot 0 is the prompt, and the others are its related arrows.
    """

    def __init__(self, dataset: RegionDataset, indexes: Tensor, *, augment: bool) -> None:
        self._dataset, self._indexes, count, device = dataset, indexes, len(indexes), dataset.device
        self._image_table, self._mask_table = dataset.image_table[indexes], dataset.mask_table[indexes]
        self._side, self._arrows = self._image_table[:, 0, 1:3].amax(1).float(), dataset.arrows[indexes]
        self._is_valid = self._arrows[..., 2:].abs().sum(-1) > 0
        self._is_real, self._types = self._is_valid[:, :1].clone(), dataset.phrase_types[indexes]
        self._is_asterisk = torch.zeros(count, 1, dtype=torch.bool, device=device)
        self._matrix = torch.eye(2, device=device).repeat(count, 1, 1)
        self._warp = torch.zeros(count, 2, 4, device=device)
        self._tone = (torch.arange(8, device=device) < 4).float().repeat(count, 1)
        self._noise, self._blur = torch.zeros(count, 1, device=device), torch.ones(count, 1, device=device)
        if augment:
            self._augment_arrows()
            self._augment_geometry()
            self._augment_tones()
            self._augment_types()
        self._origin, self._matrix = self._arrows[:, 0, :2].contiguous(), self._matrix * self._side[:, None, None]
        to_frame = torch.linalg.inv_ex(self._matrix).inverse.mT
        tips = (self._arrows[..., :2] - self._origin[:, None]) @ to_frame
        self._poses = torch.cat([tips, _normalize_vectors(self._arrows[..., 2:] @ to_frame)], -1)
        self.conditions = torch.cat([functional.one_hot(self._types, TYPE_COUNT), self._is_asterisk], 1).float()
        self._is_drawn = torch.cat([self._is_valid & ~self._is_real & ~self._is_asterisk, self._is_asterisk], 1)
        self._style = self._sample_style()

    def rotate_points(self, upright_points: Tensor) -> Tensor:
        """Return (count, 2) `upright_points` turned to each prompt's direction, as (batch, count, 2)."""
        (x, y), (cos, sin) = upright_points.unbind(-1), self._poses[:, 0, 2:, None].unbind(1)
        return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)

    def render_inputs(self, points: Tensor, cell_widths: Tensor) -> Tensor:
        """Return (batch, count, 5) at `points`: RGB in 0 to 255, and the two planes of related arrows.

        `cell_widths` is (count,): each point's footprint in the virtual frame, which selects its pyramid level.
        """
        footprints = (cell_widths * self._side[:, None]).clamp_min(1)
        levels = torch.maximum(footprints, self._blur).log2().long().clamp(0, PYRAMID_LEVEL_COUNT - 1)
        noise = torch.randn_like(footprints) * self._noise / footprints
        positions = rendering.transform_points(points, self._warp, self._matrix, self._origin)
        colours = rendering.sample_images(self._dataset.pixels, self._image_table, positions, levels, self._tone, noise)
        blur = 1.3 * footprints / self._side[:, None]
        colours = rendering.draw_markers(colours, points, blur, self._poses, self._is_drawn, self._style)
        related = rendering.draw_related_planes(points, self._poses[:, 1:], self._is_valid[:, 1:])
        return torch.cat([colours * 255, related], -1)

    def render_masks(self, points: Tensor) -> Tensor:
        """Return (batch, count): the targets' masks at `points`, from 0 to 1."""
        positions = rendering.transform_points(points, self._warp, self._matrix, self._origin)
        return rendering.sample_masks(self._dataset.masks, self._mask_table, positions)

    def _sample_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(len(self._indexes), *shape, device=self._dataset.device).uniform_(low, high)

    def _sample_log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self._sample_uniform(math.log(low), math.log(high), *shape).exp()

    def _sample_normal(self, deviation: float, *shape: int) -> Tensor:
        return torch.empty(len(self._indexes), *shape, device=self._dataset.device).normal_(0, deviation)

    def _sample_flags(self, probability: float | Tensor, *shape: int) -> Tensor:
        return self._sample_uniform(0, 1, *shape) < probability

    def _augment_arrows(self) -> None:
        """Choose the zoom, give synthetic arrows to the examples without real ones, and jitter all arrows."""
        extent = self._mask_table[:, 1:3].amax(1).float()
        zoom_out = torch.where(self._sample_flags(0.12) & ~self._is_real[:, 0], self._sample_log_uniform(1, 2.5), 1)
        self._side = torch.maximum(self._side * self._sample_log_uniform(0.72, 1.35) * zoom_out, 1.1 * extent)
        is_large = (extent > MIN_ASTERISK_EXTENT * self._side)[:, None]
        self._is_asterisk = self._sample_flags(ASTERISK_FRACTION, 1) & ~self._is_real & is_large
        synthetic_arrows, is_valid = self._aim_arrows(extent[:, None])
        self._arrows = torch.where(self._is_real[..., None], self._arrows, synthetic_arrows)
        self._is_valid = torch.where(
            self._is_real, self._is_valid & self._sample_flags(0.88, ARROW_SLOT_COUNT), is_valid
        )
        self._is_valid[:, 0] = True
        self._arrows[..., :2] += self._sample_normal(0.0015, ARROW_SLOT_COUNT, 2) * self._side[:, None, None]
        self._arrows[..., 2:] = _normalize_vectors(
            self._arrows[..., 2:] + self._sample_normal(0.03, ARROW_SLOT_COUNT, 2)
        )

    def _measure_edge_distances(self, aim_points: Tensor, directions: Tensor, extent: Tensor) -> Tensor:
        """Return (batch, slots): how far each target extends behind `aim_points` along `directions`, in pixels."""
        steps = torch.linspace(0, 1.2, 96, device=extent.device) * extent[..., None]
        positions = aim_points[:, :, None] - steps[..., None] * directions[:, :, None]
        coverage = rendering.sample_masks(self._dataset.masks, self._mask_table, positions.flatten(1, 2))
        return ((coverage.view(positions.shape[:3]) > 0.5) * steps).amax(2) + 0.5

    def _aim_arrows(self, extent: Tensor) -> tuple[Tensor, Tensor]:
        """Return synthetic poses and their validity. Related arrows surround the target or point elsewhere."""
        slots, side = ARROW_SLOT_COUNT, self._side[:, None]
        choices = self._sample_uniform(0, AIM_POINT_COUNT - 1e-3, slots).long()
        aim_points = self._dataset.aim_points[self._indexes[:, None], choices]
        first, second = (_normalize_vectors(self._sample_normal(1, slots, 2)) for _ in range(2))
        first_edge, second_edge = (self._measure_edge_distances(aim_points, each, extent) for each in (first, second))
        use_second = second_edge < 0.6 * first_edge  # authors point across a long structure more often than along it
        directions = torch.where(use_second[..., None], second, first)
        edge = torch.where(use_second, second_edge, first_edge)
        is_outline = self._dataset.groups[self._indexes, None] == list(Group).index(Group.OUTLINE)
        mean_gap = torch.where(is_outline, MEAN_GAP, WIDE_MEAN_GAP)
        gap = -self._sample_uniform(1e-4, 1, slots, 2).log().sum(2) * mean_gap / 2 * side
        gap = torch.where(self._sample_flags(0.15, slots), -self._sample_uniform(0, 1, slots, 2).amin(2) * edge, gap)
        tips = aim_points - ((edge + gap) * ~self._is_asterisk)[..., None] * directions
        is_surrounded = self._sample_flags(0.2 * (extent / side / 0.12).clamp_max(1.4), 1)
        at_target = is_surrounded & self._sample_flags(0.45, slots)
        elsewhere = self._sample_flags(0.3, 1) & self._sample_flags(0.4, slots) & ~at_target
        elsewhere[:, 0] = False
        distances = 0.8 * extent + self._sample_log_uniform(0.03, 0.4, slots) * side
        other_tips = aim_points + _normalize_vectors(self._sample_normal(1, slots, 2)) * distances[..., None]
        tips = torch.where(elsewhere[..., None], other_tips, tips)
        parallel = _normalize_vectors(directions[:, :1] + 0.3 * directions)
        directions = torch.where((elsewhere & self._sample_flags(0.4, 1))[..., None], parallel, directions)
        is_valid = (at_target | elsewhere) & ((tips - tips[:, :1]).norm(dim=-1) > 0.015 * side) & ~self._is_asterisk
        return torch.cat([tips, directions], -1), is_valid

    def _augment_geometry(self) -> None:
        angle = torch.where(
            self._sample_flags(0.25), self._sample_uniform(-math.pi, math.pi), self._sample_normal(0.15)
        )
        flip = torch.where(self._sample_flags(0.5), -1.0, 1.0)
        rotation = torch.stack([angle.cos() * flip, -angle.sin(), angle.sin() * flip, angle.cos()], 1).view(-1, 2, 2)
        self._matrix = rotation @ (self._matrix + self._sample_normal(0.08, 2, 2))
        frequencies, phases = self._sample_normal(9, 2, 2), self._sample_uniform(0, math.tau, 2, 1)
        self._warp = torch.cat([frequencies, phases, self._sample_normal(0.007, 2, 1)], 2)

    def _augment_tones(self) -> None:
        strength = self._sample_uniform(0, 1, 1)
        tint = self._sample_normal(0.2, 3) * self._sample_flags(0.25, 1)
        gain = ((self._sample_normal(0.25, 1) + tint) * strength).exp()
        gain = torch.where(self._sample_flags(0.06, 1), -gain, gain)
        bias = torch.where(gain < 0, 0.6, 0.4) - 0.4 * gain + self._sample_normal(0.06, 1) * strength
        gamma = (self._sample_normal(0.35, 1) * strength).exp()
        self._tone = torch.cat([gamma, gain, bias, self._sample_flags(0.08, 1).float()], 1)
        self._noise = self._sample_log_uniform(0.005, 0.05, 1) * self._sample_flags(0.3, 1)
        self._blur = torch.where(self._sample_flags(0.15, 1), self._sample_log_uniform(1, 3, 1), 1)

    def _augment_types(self) -> None:
        types, groups = self._dataset.target_types[self._indexes], self._dataset.groups[self._indexes]
        confusion = self._dataset.type_confusion[types]
        confused_types = (confusion / torch.empty_like(confusion).exponential_()).argmax(1)
        is_untyped = torch.zeros_like(types, dtype=torch.bool)
        is_thin = torch.isin(types, types.new_tensor(list(map(encode_target_type, THIN_TYPES))))
        for index, group in enumerate(Group):
            is_untyped |= (groups == index) & self._sample_flags(UNTYPED_FRACTIONS[group] / (1 + 4 * is_thin))
        self._types = torch.where(self._sample_flags(TYPE_NOISE_FRACTION), confused_types, types) * ~is_untyped

    def _sample_style(self) -> Tensor:
        """Return (batch, 12): the six dimensions that `rendering.draw_markers` unpacks, then fill and border RGB."""
        length = self._sample_log_uniform(0.013, 0.065)
        half_width = length * self._sample_uniform(0.28, 0.7)
        shaft_width = torch.where(self._sample_flags(0.78), half_width * self._sample_log_uniform(0.12, 0.55), -1)
        notch = self._sample_uniform(0, 0.6) * self._sample_flags(0.4)
        border = self._sample_uniform(0.0015, 0.004) * self._sample_flags(0.2)
        colour = torch.where(
            self._sample_flags(0.6, 1), self._sample_flags(0.5, 3).float(), self._sample_uniform(0, 1, 3)
        )
        fill = torch.where(self._sample_flags(0.68, 1), self._sample_flags(0.68, 1).float().expand(-1, 3), colour)
        border_colour = (fill.mean(1, keepdim=True) < 0.5).float().expand(-1, 3)
        dimensions = [length, half_width, shaft_width, length * self._sample_uniform(1.7, 5), notch, border]
        return torch.cat([torch.stack(dimensions, 1), fill, border_colour], 1)
