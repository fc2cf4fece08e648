"""Size, shape and WDD features, and particle swarm clustering of object boxes (panel paper, section 3.2, step 3)."""

import cv2
import numpy as np
from skimage.measure import moments_coords

from figpoint.imaging.arrays import Floats, Mask
from figpoint.methods.classic.panels.objects import compute_box_gaps

WDD_SECTION_COUNT = 20  # horizontal sections of a shape, as in the paper

_WDD_POSITIONS = (np.arange(WDD_SECTION_COUNT) + 0.5) / WDD_SECTION_COUNT
# The paper cites its six functions without giving them. These are of the same kind: for one, two and three half-waves
# over the shape's height, one that is even about the middle and one that is odd.
WDD_FUNCTIONS = np.stack(
    [wave(waves * 2 * np.pi * _WDD_POSITIONS) for waves in (0.5, 1, 1.5) for wave in (np.sin, np.cos)], axis=1
)

DIRECTION_COUNT = 24  # a convex hull is measured as the polygon around it with a side in each of these
ANGLE_STEP = 2 * np.pi / DIRECTION_COUNT
_ANGLES = np.arange(DIRECTION_COUNT) * ANGLE_STEP
UNIT_VECTORS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
MOMENT_ORDERS = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)  # the powers of x and y

SEED = 0
PARTICLE_COUNT = 48
ITERATION_COUNT = 12
MAX_VELOCITY = 2  # as in the paper
START_VELOCITY = 1.0  # standard deviation
INERTIA, ATTRACTION = 0.72, 1.49  # the usual values

# The paper names a position constraint but gives it no formula. Tuned on figures/train.
GAP_WEIGHT = 2.0  # for the gap from each cluster to its nearest, as a fraction of the figure's longer side


def compute_wdd_features(sections: Floats) -> Floats:
    """Return (..., 12) weighted density distribution features of (..., WDD_SECTION_COUNT) `sections`."""
    steps = np.abs(np.diff(sections, axis=-1, prepend=sections[..., :1]))
    features: Floats = np.concatenate([sections @ WDD_FUNCTIONS, steps @ WDD_FUNCTIONS], axis=-1) / WDD_SECTION_COUNT
    return features


class ObjectMeasures:
    """Measures of each object that combine by sum or maximum, so that a whole swarm is evaluated at once."""

    def __init__(self, mask: Mask, boxes: Floats) -> None:
        self.longer_side = max(mask.shape)
        self.support_values = np.zeros((len(boxes), DIRECTION_COUNT))
        self.moments = np.zeros((len(boxes), len(MOMENT_ORDERS)))
        rows = np.zeros((len(boxes), mask.shape[0] + 1))
        for index, (left, top, right, bottom) in enumerate(boxes):
            part = mask[top:bottom, left:right]
            contours = cv2.findContours(part, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0]
            self.support_values[index] = ((np.concatenate(contours)[:, 0] + 0.5) @ UNIT_VECTORS).max(axis=0) + 0.5
            moments = moments_coords(np.argwhere(part)[:, ::-1] + (left, top), order=2)
            self.moments[index] = [moments[orders] for orders in MOMENT_ORDERS]
            rows[index, top + 1 : bottom + 1] = part.sum(axis=1)
        self.area_above = rows.cumsum(axis=1)

    def compute_features(self, members: Mask) -> tuple[Floats, Floats, Floats]:
        """Return the box, the 5 size features and the 14 shape features of each cluster.

        `members` is a (particles, clusters, objects) membership mask. No cluster may be empty.
        """
        support_values = np.where(members[..., None], self.support_values, -np.inf).max(axis=-2)
        right, bottom, left, top = np.moveaxis(support_values[..., :: DIRECTION_COUNT // 4], -1, 0)
        boxes = np.rint(np.stack([-left, -top, right, bottom], axis=-1))
        width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
        area, *sums = np.moveaxis(members @ self.moments, -1, 0)
        major, minor = _compute_axis_lengths(*(total / area for total in sums))
        size = np.stack(
            [*(length / self.longer_side for length in (width, height, major, minor)), minor / major], axis=-1
        )

        neighbour_sums = np.roll(support_values, 1, axis=-1) + np.roll(support_values, -1, axis=-1)
        hull = (support_values * (neighbour_sums - 2 * np.cos(ANGLE_STEP) * support_values) / np.sin(ANGLE_STEP)).sum(
            axis=-1
        ) / 2
        levels = np.rint(np.linspace(boxes[..., 1], boxes[..., 3], WDD_SECTION_COUNT + 1, axis=-1)).astype(int)
        cumulative_areas = np.einsum("pcsn,pcn->pcs", self.area_above.T[levels], members)
        sections = np.diff(cumulative_areas) * WDD_SECTION_COUNT / (width * height)[..., None]
        solidity, extent = area / hull, area / (width * height)
        return boxes, size, np.dstack([solidity, extent, compute_wdd_features(sections)])


def _compute_axis_lengths(x: Floats, y: Floats, xx: Floats, xy: Floats, yy: Floats) -> tuple[Floats, Floats]:
    """Return the axis lengths of the ellipse with the given normalised raw moments."""
    x_variance, y_variance, covariance = xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y
    middle, spread = (x_variance + y_variance) / 2, np.hypot((x_variance - y_variance) / 2, covariance)
    return 4 * np.sqrt(middle + spread), 4 * np.sqrt(np.maximum(middle - spread, 0))


def cluster_boxes(mask: Mask, boxes: Floats, count: int) -> Floats:
    """Return the bounding boxes of the best `count` clusters of `boxes`, which are more than `count`.

    A particle has one coordinate for each object in `mask`; coordinates that round to the same value form a cluster.
    """
    rng = np.random.default_rng(SEED)
    objects = ObjectMeasures(mask, boxes)
    position = np.array([_sample_initial_position(rng, boxes, count) for _ in range(PARTICLE_COUNT)], float)
    velocity = rng.normal(0, START_VELOCITY, position.shape)
    best, best_fitness = position.copy(), compute_fitness(objects, position, count)
    for _ in range(ITERATION_COUNT):
        cognitive, social = rng.random((2, *position.shape))
        pull = cognitive * (best - position) + social * (best[best_fitness.argmin()] - position)
        velocity = (INERTIA * velocity + ATTRACTION * pull).clip(-MAX_VELOCITY, MAX_VELOCITY)
        position = (position + velocity).clip(0, count - 1)
        current_fitness = compute_fitness(objects, position, count)
        is_improved = current_fitness < best_fitness
        best[is_improved], best_fitness[is_improved] = position[is_improved], current_fitness[is_improved]
    cluster_bounds: Floats = objects.compute_features(_decode_memberships(best[[best_fitness.argmin()]], count))[0][
        0
    ].astype(int)
    return cluster_bounds


def compute_fitness(objects: ObjectMeasures, positions: Floats, count: int) -> Floats:
    """Return each particle's variance of cluster features plus its position penalty. Lower is better."""
    members = _decode_memberships(positions, count)
    complete = members.sum(axis=2).min(axis=1) > 0
    boxes, size, shape = objects.compute_features(members[complete])
    nearest = (compute_box_gaps(boxes, boxes) / objects.longer_side + np.eye(count) * 2).min(axis=2)
    position_penalty = -GAP_WEIGHT * nearest.mean(axis=1)
    total = np.full(len(positions), np.inf)
    total[complete] = size.var(axis=1).sum(axis=1) + shape.var(axis=1).sum(axis=1) + position_penalty
    return total


def _decode_memberships(positions: Floats, count: int) -> Mask:
    members: Mask = np.rint(positions)[:, None, :] == np.arange(count)[:, None]
    return members


def _sample_initial_position(rng: np.random.Generator, boxes: Floats, count: int) -> Floats:
    """Return cluster labels from random bisections of large groups, biased towards wide gaps."""
    groups = [np.arange(len(boxes))]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    while len(groups) < count:
        sizes = [areas[group].sum() * (len(group) > 1) for group in groups]
        group = groups.pop(int(np.argmax(sizes * rng.uniform(0.2, 1, len(sizes)))))
        orders = group[np.argsort(boxes[group, :2], axis=0).T]
        starts: Floats = boxes[orders, [[0], [1]]]
        ends: Floats = np.maximum.accumulate(boxes[orders, [[2], [3]]], axis=1)
        distances: Floats = starts[:, 1:] - ends[:, :-1]
        gaps: Floats = distances.clip(0) + 0.1
        axis, cut_index = np.unravel_index((gaps * rng.random(gaps.shape) ** 2).argmax(), gaps.shape)
        groups += [orders[axis, : cut_index + 1], orders[axis, cut_index + 1 :]]
    labels = np.zeros(len(boxes))
    for label, group in enumerate(sorted(groups, key=min)):
        labels[group] = label
    return labels
