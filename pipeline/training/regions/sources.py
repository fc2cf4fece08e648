"""The `train` rows of each labelled set, converted to samples."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Mask
from figpoint.methods.default.regions.prompts import Prompt, list_related_arrows
from figpoint.results import Box, PanelKind, TargetType
from training.core.options import TrainingOptions
from training.datasets.rows import Row, compute_fold, is_held_out, load_image, read_train_rows, shrink_image
from training.regions.structures import STRETCH_LENGTH
from training.regions.targets import Group, RealArrow, Sample, Target, drop_redundant_channels, trim_target

ARROW_SETS = ("arrows", "plates", "figures")
FIGURE_SETS = (*ARROW_SETS, "outlines", "clean", "backgrounds")
CALIBRATION_FOLD_COUNT = 2  # of the figures with arrows: one fold has too few arrows to calibrate a score
PSEUDO_LABEL_PATH = Path(__file__).with_name("pseudo_labels.jsonl")
MAX_FIGURE_SIDE, MAX_MASK_SIDE, MIN_PANEL_SIDE = 720, 512, 64  # pixels
MAX_INSTANCE_COUNT = 12  # of one mask file


def read_rows(options: TrainingOptions, set_name: str) -> list[Row]:
    """Return the train rows of a set, or an evenly spaced subset if `options.scale` is below 0.1."""
    return read_train_rows(options.data_directory, set_name)[:: math.ceil(0.1 / options.scale)]


def is_calibration_row(row: Row) -> bool:
    """Return whether a row of `ARROW_SETS` validates and calibrates the outliner, and does not train it."""
    return compute_fold(row["article"]) < CALIBRATION_FOLD_COUNT


def load_figure_samples(set_name: str, row: Row) -> list[Sample]:
    """Return a sample for each image panel of a row of `FIGURE_SETS`."""
    pixels, samples = load_image(row), []
    figure_box = (0, 0, pixels.shape[1], pixels.shape[0])
    panel_boxes = [panel["box"] for panel in row.get("panels", []) if panel.get("kind") != PanelKind.CHART]
    held_out = is_calibration_row(row) if set_name in ARROW_SETS else is_held_out(row)
    for panel_box in panel_boxes if row.get("panels") else [figure_box]:
        box = geometry.intersect_boxes(panel_box, figure_box)
        if min(box[2] - box[0], box[3] - box[1]) >= MIN_PANEL_SIDE:
            image = drop_redundant_channels(shrink_image(geometry.crop_image(pixels, box), MAX_FIGURE_SIDE))
            targets = list(_rasterize_outlines(set_name, row, box, image.shape[:2]))
            samples.append(Sample(image, targets, set_name, held_out))
    return samples


def load_mask_samples(row: Row) -> list[Sample]:
    """Return the sample for a row of `masks`."""
    image = drop_redundant_channels(shrink_image(load_image(row), MAX_MASK_SIDE))
    instances = np.asarray(cv2.imread(str(row["mask"]), cv2.IMREAD_GRAYSCALE))
    instances = cv2.resize(instances, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    areas, rng = np.bincount(instances.ravel().astype(np.intp)), np.random.default_rng(0)
    values = np.flatnonzero((areas[1:] > 0) & (areas[1:] < 0.6 * instances.size)) + 1
    targets = [
        target
        for value in rng.permutation(values)[:MAX_INSTANCE_COUNT]
        for mask in _split_long_vessel(rng, instances == value, row["target_type"])
        for target in trim_target(mask, Group.MASK, row["target_type"])
    ]
    case = str(row["case"] or row["image"].name)
    return [Sample(image, targets, row["dataset"], compute_fold(case, 16) == 0)]


def _split_long_vessel(rng: Generator, mask: Mask, target_type: str) -> Iterator[Mask]:
    """Yield `mask`, or random stretches of it if it is a long vessel, since an arrow means only the nearby stretch."""
    side = max(mask.shape)
    extent = max(cv2.boundingRect(mask.view(np.uint8))[2:])
    if target_type != TargetType.VESSEL or extent < 1.7 * STRETCH_LENGTH * side or mask.sum() > 0.25 * extent**2:
        yield mask
        return
    for y, x in rng.choice(np.argwhere(mask), 2 + 8 * extent // side).tolist():
        disc = cv2.circle(np.zeros(mask.shape, np.uint8), (x, y), round(0.55 * STRETCH_LENGTH * side), (1,), cv2.FILLED)
        components = cv2.connectedComponents(disc & mask)[1]
        yield components == components[y, x]


@cache
def _read_pseudo_labels() -> dict[tuple[str, str], list[list[float]]]:
    lines = map(json.loads, PSEUDO_LABEL_PATH.read_bytes().splitlines())
    return {(line["set"], line["id"]): line["polygons"] for line in lines}


def _rasterize_outlines(set_name: str, row: Row, box: Box, shape: tuple[int, ...]) -> Iterator[Target]:
    """Yield the row's outlines within the panel `box`, whose image has been resized to `shape`."""
    scale = max(shape) / geometry.compute_longer_side(box)

    def to_panel(points: object) -> Floats:
        positions: Floats = np.array(points, float).reshape(-1, 2) - box[:2]
        scaled: Floats = (positions + 0.5) * scale - 0.5
        return scaled

    def rasterize(outline: object) -> Mask:
        return cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(to_panel(outline) * 8).astype(np.int32)], (1,), shift=3)

    arrows = [arrow for arrow in row.get("arrows", []) if geometry.contains_point(box, arrow["tip"])]
    prompts = [
        Prompt(**{name: arrow.get(name) for name in ("tip", "direction", "colour", "phrase")}) for arrow in arrows
    ]
    arrows_by_outline = defaultdict(list)
    for arrow, prompt in zip(arrows, prompts, strict=True):
        if arrow.get("outline"):
            poses = [(*to_panel(p.tip)[0], *p.direction) for p in (prompt, *list_related_arrows(prompt, prompts))]
            key = tuple(map(tuple, arrow["outline"])), arrow["target_type"]
            arrows_by_outline[key].append(RealArrow(np.array(poses), arrow.get("phrase_type")))
    for (outline, target_type), real_arrows in arrows_by_outline.items():
        yield from trim_target(rasterize(outline), Group.OUTLINE, target_type, arrows=tuple(real_arrows))
    for target in row.get("targets", []):
        yield from trim_target(rasterize(target["outline"]), Group.OUTLINE, target["target_type"])
    for polygon in _read_pseudo_labels().get((set_name, row["id"]), []):
        yield from trim_target(rasterize(polygon), Group.PSEUDO_LABEL, None)
