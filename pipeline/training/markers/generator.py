"""Training samples: a crop of a real figure without markers, with synthetic markers and distractors drawn on it."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from figpoint.draft import MarkerProposal
from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.marker_proposer import build_box
from figpoint.results import Box, MarkerKind
from training.arrows.sources import MASKS_STRIDE, SourceFigure, load_source
from training.datasets.rows import is_held_out, read_train_rows
from training.synthesis.arrows import draw_arrow
from training.synthesis.degradation import compress_image, degrade_image, jitter_tones
from training.synthesis.distractors import draw_distractor
from training.synthesis.marker_distractors import draw_marker_distractor
from training.synthesis.markers import DrawnMarker, draw_asterisk, draw_box, draw_circle
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform
from training.synthesis.shapes import sample_shape

SAMPLE_SIDE = 320  # pixels
DATASET_WEIGHTS = {"clean": 30, "outlines": 22, "arrows": 14, "backgrounds": 16, "masks": 8, "figures": 6, "plates": 2}
UNMARKED_PROBABILITY = 0.08
ASTERISK_DIAMETER_WEIGHTS = {(5.0, 8.0): 24, (8.0, 18.0): 54, (18.0, 50.0): 22}  # by interval, in pixels
ENCLOSURE_SIZE_WEIGHTS = {(13.0, 35.0): 20, (35.0, 130.0): 50, (130.0, 290.0): 30}
# A figure whose caption matches may have unlabelled markers. The pattern is deliberately broad.
MARKER_WORDS = re.compile(
    r"asteri|\bstar(s|red)?\b|[*∗⁎★☆]|circle|ellip|\boval|\bbox|rectang|square|inset|outline|dashed|dotted|contour"
    r"|\bROIs?\b|regions? of interest|delineat|frame",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class MarkerSample:
    """An image whose only markers are `markers`. `distractors` are drawn shapes that resemble markers."""

    pixels: Pixels
    markers: list[DrawnMarker]
    distractors: list[MarkerProposal]


def load_backgrounds(data_directory: Path, *, held_out: bool = False) -> list[SourceFigure]:
    """Return the figures without markers to train on or, with `held_out`, those for validation and calibration."""
    sources = [
        load_source(name, row)
        for name in DATASET_WEIGHTS
        for row in read_train_rows(data_directory, name)[:: MASKS_STRIDE if name == "masks" else 1]
        if is_held_out(row) == held_out and not MARKER_WORDS.search(row.get("caption") or "")
    ]
    return [source for source in sources if source.panel_boxes]


def compute_marker_box(marker: DrawnMarker) -> Box:
    """Return the bounding box of `marker`."""
    x, y, width, height = marker.extent.tolist()
    return build_box(x + 0.5, y + 0.5, width, height)


class MarkerSampleGenerator:
    """Generates samples of `SAMPLE_SIDE` pixels from figures without markers."""

    def __init__(self, backgrounds: list[SourceFigure]) -> None:
        self._backgrounds_by_dataset = defaultdict(list)
        for source in backgrounds:
            self._backgrounds_by_dataset[source.dataset].append(source)
        self._dataset_weights = {name: DATASET_WEIGHTS[name] for name in self._backgrounds_by_dataset}

    def generate_sample(self, rng: Random) -> MarkerSample:
        """Return a sample, which with `UNMARKED_PROBABILITY` is a real crop with nothing drawn on it."""
        pixels = self._crop_background(rng)
        if rng.random() < UNMARKED_PROBABILITY:
            return MarkerSample(pixels, [], [])
        pixels = jitter_tones(rng, pixels) if rng.random() < 0.4 else pixels
        distractors = []
        for _ in range(rng.integers(5)):
            box, is_asterisk = draw_marker_distractor(rng, pixels, lambda: self._crop_background(rng))
            kind = MarkerKind.ASTERISK if is_asterisk else MarkerKind.BOX
            distractors.append(MarkerProposal(panel=0, kind=kind, box=box, score=0))
        if rng.random() < 0.3:
            draw_distractor(rng, pixels, {"line": 18, "gutter": 4, "trace": 3})
        markers = draw_markers(rng, pixels, [distractor.box for distractor in distractors])
        if rng.random() < 0.65:
            min_size = min((float(marker.extent[2:].max()) for marker in markers), default=20)
            pixels = degrade_image(rng, pixels, min(1.1, min_size / 14))
        elif rng.random() < 0.7:
            pixels = compress_image(rng, pixels)
        return MarkerSample(pixels, markers, distractors)

    def _crop_background(self, rng: Random) -> Pixels:
        """Return part of an image panel at about the zoom at which it is searched, padded if it is too small."""
        source = choose_item(rng, self._backgrounds_by_dataset[choose_weighted(rng, self._dataset_weights)])
        zoom = source.zoom * (0.6 if rng.random() < 0.2 else 1) * sample_log_uniform(rng, 0.7, 1.45)
        panel = geometry.crop_image(source.sample.pixels, choose_item(rng, source.panel_boxes))
        height, width = (min(side, int(SAMPLE_SIDE / zoom)) for side in panel.shape[:2])
        top, left = (
            int(rng.random() * (side - size + 1)) for side, size in zip(panel.shape, (height, width), strict=False)
        )
        size = max(1, int(width * zoom)), max(1, int(height * zoom))
        crop = resampling.resize_image(panel[top : top + height, left : left + width], size)
        x_padding, y_padding = SAMPLE_SIDE - size[0], SAMPLE_SIDE - size[1]
        left, top = int(rng.integers(x_padding + 1)), int(rng.integers(y_padding + 1))
        level = choose_item(rng, (0, 255))
        padding = (top, y_padding - top, left, x_padding - left)
        crop = cv2.copyMakeBorder(crop, *padding, cv2.BORDER_CONSTANT, value=(level, level, level))
        return cv2.flip(crop, int(rng.integers(-1, 2))) if rng.random() < 0.3 else crop


def draw_markers(rng: Random, pixels: Pixels, occupied_boxes: list[Box]) -> list[DrawnMarker]:
    """Draw circles, boxes, arrows and asterisks on `pixels` in place. Asterisks avoid `occupied_boxes`."""
    markers: list[DrawnMarker] = []
    image_size = np.array(pixels.shape[1::-1])
    for _ in range(choose_weighted(rng, {0: 10, 1: 40, 2: 35, 3: 15})):
        side = sample_log_uniform(rng, *choose_weighted(rng, ENCLOSURE_SIZE_WEIGHTS))
        log_aspect = 0 if rng.random() < 0.25 else rng.normal(0, 0.2 if rng.random() < 0.85 else 0.45)
        size = np.clip(side * np.exp([log_aspect, -log_aspect]), 10, image_size - 10)
        x, y = (size / 2 + (image_size - size) * rng.beta(1.4, 1.4, 2)).tolist()
        box = build_box(x, y, *size)
        if all(
            geometry.compute_iou(box, other) < 0.2 for other in [*occupied_boxes, *map(compute_marker_box, markers)]
        ):
            draw = draw_circle if rng.random() < 0.62 else draw_box
            markers.append(draw(rng, pixels, (x, y), (size[0], size[1])))
    for _ in range(rng.integers(3)):
        (x, y), angle = rng.uniform(4, image_size - 4), rng.uniform(0, math.tau)
        draw_arrow(
            rng, pixels, (x, y), (math.cos(angle), math.sin(angle)), sample_shape(rng, sample_log_uniform(rng, 5, 28))
        )
    occupied_boxes = [box for box in occupied_boxes if geometry.compute_longer_side(box) < 60]
    for _ in range(rng.integers(8)):
        diameter = sample_log_uniform(rng, *choose_weighted(rng, ASTERISK_DIAMETER_WEIGHTS))
        x, y = (diameter + (image_size - 2 * diameter) * rng.beta(1.4, 1.4, 2)).tolist()
        box = build_box(x, y, 2 * diameter + 8, 2 * diameter + 8)
        if not any(geometry.compute_iou(box, other) for other in occupied_boxes):
            is_pair = rng.random() < 0.05 and x + 2 * diameter < image_size[0]
            for offset in (0, 1.15 * diameter)[: 1 + is_pair]:
                markers.append(draw_asterisk(rng, pixels, (x + offset, y), diameter))
                occupied_boxes.append(compute_marker_box(markers[-1]))
    return markers
