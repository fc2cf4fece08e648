"""Training samples: a crop of a real figure, with synthetic arrows and distractors drawn on it."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats
from figpoint.results import Point
from training.arrows.sources import ArrowLabel, Sample, SourceFigure
from training.synthesis.arrows import draw_arrow
from training.synthesis.degradation import compress_image, degrade_image, jitter_tones
from training.synthesis.distractors import draw_distractor, draw_text
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform
from training.synthesis.shapes import ArrowShape, sample_shape

DATASET_WEIGHTS = {"clean": 34, "backgrounds": 32, "arrows": 14, "figures": 8, "masks": 7, "plates": 5}
HEAD_SIZE_WEIGHTS = {(5.0, 9.0): 20, (9.0, 20.0): 54, (20.0, 52.0): 26}  # by interval, in pixels
ASSUMED_HEAD_SIZE = 24.0  # pixels, of a real arrow

type HardNegative = tuple[SourceFigure, Point]


class SampleGenerator:
    """Generates square samples: synthetic arrows, real arrows, and `hard_negatives` of an earlier network.

    Args:
        sources: The real figures.
        hard_negatives: The positions of false positives.
        side: The side of a sample in pixels.
        hard_negative_weight: Their sampling weight, against 0.82 for the other samples.
    """

    def __init__(
        self, sources: list[SourceFigure], hard_negatives: list[HardNegative], side: int, hard_negative_weight: float
    ) -> None:
        self._sources_by_dataset = defaultdict(list)
        for source in sources:
            self._sources_by_dataset[source.dataset].append(source)
        self._dataset_weights = {
            name: weight for name, weight in DATASET_WEIGHTS.items() if name in self._sources_by_dataset
        }
        self._labelled_sources = [source for source in sources if source.sample.labels]
        self._hard_negatives = hard_negatives
        self._side = side
        self._weights = {"synthetic": 0.58, "real": 0.24, "hard": hard_negative_weight if hard_negatives else 0}

    def generate_sample(self, rng: Random) -> Sample:
        """Return one sample."""
        match choose_weighted(rng, self._weights):
            case "real":
                sample = self.crop_real_arrow(rng)
                sample = _jitter_sample(rng, sample) if rng.random() < 0.4 else sample
                sample = _annotate_sample(rng, sample, int(rng.integers(2)), distractor_count=0)
                return replace(sample, pixels=compress_image(rng, sample.pixels)) if rng.random() < 0.4 else sample
            case "hard":
                source, position = choose_item(rng, self._hard_negatives)
                sample = self._crop_source(rng, source, position, sample_log_uniform(rng, 0.7, 1.4))
                sample = _jitter_sample(rng, sample) if rng.random() < 0.3 else sample
                return _annotate_sample(rng, sample, int(rng.integers(2)), distractor_count=0)
        sample = _annotate_sample(rng, self._crop_background(rng), int(rng.integers(2, 6)), int(rng.integers(3)))
        min_head_size = min((label.head_size for label in sample.labels if label.drawn), default=10.0)
        return replace(sample, pixels=degrade_image(rng, sample.pixels, min(1.3, min_head_size / 11)))

    def crop_real_arrow(self, rng: Random) -> Sample:
        """Return a crop around a labelled arrow."""
        source = choose_item(rng, self._labelled_sources)
        tip = choose_item(rng, source.sample.labels).tip
        return self._crop_source(rng, source, tip, sample_log_uniform(rng, 0.6, 1.6))

    def _crop_background(self, rng: Random) -> Sample:
        """Return a crop of any image panel, with its tones jittered."""
        source = choose_item(rng, self._sources_by_dataset[choose_weighted(rng, self._dataset_weights)])
        left, top, right, bottom = choose_item(rng, source.panel_boxes)
        centre = (left + (right - left) * rng.beta(1.6, 1.6), top + (bottom - top) * rng.beta(1.6, 1.6))
        zoom = sample_log_uniform(rng, 0.6, 1.4) if source.sample.labels else sample_log_uniform(rng, 0.33, 1.5)
        return _jitter_sample(rng, self._crop_source(rng, source, centre, zoom))

    def _crop_source(self, rng: Random, source: SourceFigure, position: Point, zoom: float) -> Sample:
        """Return a rotated and scaled crop that contains `position`. `zoom` is relative to `source.zoom`."""
        angle = rng.uniform(0, math.tau) if rng.random() < 0.3 else 0.0
        anchor = (rng.uniform(0.22, 0.78) * self._side, rng.uniform(0.22, 0.78) * self._side)
        to_figure = geometry.build_upright_transform(
            position, (math.cos(angle), math.sin(angle)), 1 / (zoom * source.zoom), anchor
        )
        to_crop = cv2.invertAffineTransform(to_figure)
        map_point = partial(geometry.transform_point, to_crop)
        labels = [
            replace(
                label, tip=map_point(label.tip), direction=geometry.normalize_vector(*to_crop[:, :2] @ label.direction)
            )
            for label in source.sample.labels
        ]
        ignored_boxes = [
            geometry.compute_bounding_box(map_point((x, y)) for x in box[::2] for y in box[1::2])
            for box in source.sample.ignored_boxes
        ]
        pixels = resampling.crop_upright(source.sample.pixels, to_figure, (self._side, self._side))
        return Sample(pixels, labels, ignored_boxes)


def crop_real_arrows(sources: list[SourceFigure], side: int, count: int) -> list[Sample]:
    """Return `count` seeded crops of `side` pixels around the labelled arrows of `sources`, for validation."""
    generator, rng = SampleGenerator(sources, [], side, hard_negative_weight=0), np.random.default_rng(0)
    return [generator.crop_real_arrow(rng) for _ in range(count)]


def _jitter_sample(rng: Random, sample: Sample) -> Sample:
    """Return `sample` with jittered tones, after which its arrows' colours are unknown."""
    labels = [replace(label, colour=None) for label in sample.labels]
    return Sample(jitter_tones(rng, sample.pixels), labels, sample.ignored_boxes)


def _annotate_sample(rng: Random, sample: Sample, arrow_count: int, distractor_count: int) -> Sample:
    """Draw on `sample.pixels` in place, and return the sample with its new labels. No arrowhead is occluded."""
    labels, side = list(sample.labels), len(sample.pixels)
    if not any(geometry.contains_point((0, 0, side, side), label.tip) for label in labels):
        for _ in range(distractor_count):
            draw_distractor(rng, sample.pixels)
    for _ in range(arrow_count):
        shape = sample_shape(rng, sample_log_uniform(rng, *choose_weighted(rng, HEAD_SIZE_WEIGHTS)))
        tip, direction = _sample_pose(rng, shape, labels[-1] if labels else None, side)
        axis_points = np.array(tip) - np.outer(np.linspace(0, min(shape.length, side), 24), direction)
        if not geometry.contains_point((2, 2, side - 2, side - 2), tip) or any(
            _occludes_label(axis_points, shape.head_size, label) for label in labels
        ):
            continue
        if rng.random() < 0.06 and not labels:
            x, y = axis_points[-1] - 12 * np.array(direction)
            draw_text(rng, sample.pixels, int(x) - 8, int(y) - 6)
        drawn = draw_arrow(rng, sample.pixels, tip, direction, shape)
        labels += [ArrowLabel(*head, drawn.kind, drawn.colour, drawn) for head in drawn.heads]
    return replace(sample, labels=labels)


def _sample_pose(rng: Random, shape: ArrowShape, previous: ArrowLabel | None, side: int) -> tuple[Point, Point]:
    """Return a tip and a direction: anywhere or, as in a crowded plate, next to `previous` or aimed at its target."""
    angle = rng.integers(8) * math.tau / 8 if rng.random() < 0.3 else rng.uniform(0, math.tau)
    if shape.is_equilateral:
        angle = rng.integers(4) * math.tau / 4
    size, direction = shape.head_size, (math.cos(angle), math.sin(angle))
    if previous and previous.drawn:
        x, y = previous.tip
        if not shape.is_equilateral and rng.random() < 0.15:
            gap = (size + previous.head_size) * rng.uniform(0.5, 0.9)
            tip = (x - previous.direction[1] * gap, y + previous.direction[0] * gap)
            return tip, previous.direction if rng.random() < 0.6 else direction
        if geometry.compute_dot_product(previous.direction, direction) < 0.5 and rng.random() < 0.15:
            gap = size * rng.uniform(0.1, 0.6)
            return (x - direction[0] * gap, y - direction[1] * gap), direction
    x, y = rng.uniform(4, side - 4, 2)
    margin = (size + 4) / 2
    base = np.clip((x - direction[0] * size, y - direction[1] * size), margin, side - margin)
    return (base[0] + direction[0] * size, base[1] + direction[1] * size), direction


def _occludes_label(axis_points: Floats, head_size: float, label: ArrowLabel) -> bool:
    """Return whether an arrow along `axis_points` would cross the head of `label`, or have its own head on it."""
    label_size = label.head_size if label.drawn else ASSUMED_HEAD_SIZE
    centre = np.array(label.tip) - np.array(label.direction) * label_size / 2
    x, y = axis_points[1]
    drawn = label.drawn
    if (
        drawn
        and geometry.contains_point(drawn.box, (x, y))
        and drawn.alpha[int(y) - drawn.box[1], int(x) - drawn.box[0]]
    ):
        return True
    return bool(np.hypot(*(axis_points - centre).T).min() < 0.38 * (label_size + head_size))
