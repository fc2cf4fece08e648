"""The region encoder's training crops: labelled targets and random boxes, each plain and with markers drawn on it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.enrichment.embedding import INPUT_SIZE, compute_crop_side, crop_context
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.results import Box, Modality, TargetType
from training.datasets.modalities import list_image_panels
from training.datasets.rows import Row
from training.synthesis.arrows import draw_arrow
from training.synthesis.distractors import draw_distractor
from training.synthesis.markers import draw_asterisk, draw_box, draw_circle
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform
from training.synthesis.shapes import sample_shape

MAX_MASK_INSTANCE_COUNT = 1
# The number of jittered crops of each labelled target, and of random boxes in each panel, by set.
TARGET_VIEW_COUNTS = {"masks": 1, "outlines": 1, "arrows": 3, "figures": 3, "plates": 3}
RANDOM_BOX_COUNTS = {"clean": 2, "backgrounds": 3, "figures": 2, "plates": 2}


@dataclass(frozen=True)
class Target:
    """A box to embed, with its labels where they are known."""

    box: Box
    modality: Modality | None
    target_type: TargetType | None = None


def list_outlined_targets(row: Row) -> list[Target]:
    """Return the distinct outlines of a row that have a target type, each with its panel's modality."""
    panels, targets = list_image_panels(row), {}
    for label in [*row.get("arrows", ()), *row.get("targets", ())]:
        if label.get("outline") and label.get("target_type"):
            box = geometry.compute_bounding_box(label["outline"])
            centre = geometry.compute_centre(box)
            modalities = (
                panel.modality for panel in panels if not panel.box or geometry.contains_point(panel.box, centre)
            )
            targets[box] = Target(box, next(modalities, None), TargetType(label["target_type"]))
    return list(targets.values())


def _list_mask_targets(rng: Random, row: Row) -> list[Target]:
    mask, (panel,) = np.asarray(cv2.imread(row["mask"], cv2.IMREAD_UNCHANGED)), list_image_panels(row)
    values: list[int] = np.unique(mask).tolist()
    instances = rng.permutation([value for value in values if value])[:MAX_MASK_INSTANCE_COUNT]
    rectangles = (cv2.boundingRect((mask == instance).view(np.uint8)) for instance in instances)
    target_type = TargetType(row["target_type"])
    return [Target((x, y, x + width, y + height), panel.modality, target_type) for x, y, width, height in rectangles]


def _sample_box(rng: Random, outer_box: Box) -> Box:
    """Return a box of a typical region's size, most often near the centre of `outer_box`."""
    x, y = (rng.triangular(outer_box[axis], sum(outer_box[axis::2]) / 2, outer_box[axis + 2]) for axis in (0, 1))
    radii = geometry.compute_longer_side(outer_box) * sample_log_uniform(rng, 0.012, 0.25) * rng.uniform(0.6, 1, 2)
    return geometry.compute_bounding_box([(x - radii[0], y - radii[1]), (x + radii[0], y + radii[1])])


def _jitter_box(rng: Random, box: Box) -> Box:
    """Return `box` with errors like those of a predicted outline."""
    errors = rng.normal(0, 0.1 * geometry.compute_longer_side(box) + 2, (2, 2))
    return geometry.compute_bounding_box(map(tuple, np.reshape(box, (2, 2)) + errors))


def _draw_markers(rng: Random, crop: Pixels, box: Box) -> Pixels:
    """Return a copy of the crop around `box` with markers that point at, lie on or enclose the box."""
    crop, centre = crop.copy(), (INPUT_SIZE / 2, INPUT_SIZE / 2)
    scale = INPUT_SIZE / compute_crop_side(box)
    width, height = scale * (box[2] - box[0]), scale * (box[3] - box[1])
    marker_size = float(np.clip(scale * sample_log_uniform(rng, 9, 40), 4, 32))
    match choose_weighted(rng, {"arrow": 82, "asterisk": 10, "enclosure": 8}):
        case "arrow":
            for _ in range(choose_item(rng, (1, 1, 1, 2, 3))):
                angle, distance = rng.uniform(0, 2 * math.pi), rng.uniform(0.3, 0.7)
                x, y = math.cos(angle), math.sin(angle)
                tip = centre[0] - x * (distance * width + 1), centre[1] - y * (distance * height + 1)
                draw_arrow(rng, crop, tip, (x, y), sample_shape(rng, marker_size))
        case "asterisk":
            draw_asterisk(rng, crop, centre, max(5, 0.7 * marker_size))
        case _:
            choose_item(rng, (draw_circle, draw_box))(rng, crop, centre, (max(width, 10), max(height, 10)))
    if rng.random() < 0.1:
        draw_distractor(rng, crop)
    return crop


def sample_targets(rng: Random, row: Row, width: int, height: int) -> list[Target]:
    """Return jittered copies of the labelled targets of a row of `read_image_rows`, and random boxes in its panels."""
    targets = [
        Target(_jitter_box(rng, target.box), target.modality, target.target_type)
        for target in (_list_mask_targets(rng, row) if "mask" in row else list_outlined_targets(row))
        for _ in range(TARGET_VIEW_COUNTS[row["set_name"]])
    ]
    return targets + [
        Target(_sample_box(rng, panel.box or (0, 0, width, height)), panel.modality)
        for panel in list_image_panels(row)
        if panel.is_labelled or not panel.box
        for _ in range(RANDOM_BOX_COUNTS.get(row["set_name"], 0))
    ]


def render_pair(rng: Random, pixels: Pixels, box: Box) -> Pixels:
    """Return the crop around `box` as published and with synthetic markers: (2, INPUT_SIZE, INPUT_SIZE, 3)."""
    crop = crop_context(pixels, box)
    crop = cv2.flip(crop, 1) if rng.random() < 0.5 else crop
    return np.stack([crop, _draw_markers(rng, crop, box)])
