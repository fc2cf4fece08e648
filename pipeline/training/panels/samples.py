"""The panel detector's samples: figures that are generated once, stored as JPEG, and batched by size."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.panels.network import BASE_LABEL_HEIGHT, STRIDE, build_hint_map, compute_input_size
from figpoint.results import PanelKind
from training.panels.composition import SourceDataset, compose_figure, sample_real_figure
from training.panels.sources import LabelledFigure
from training.synthesis.randomness import Random, choose_item

REAL_FRACTION = 0.09
BATCH_PIXEL_COUNT = 560_000


@dataclass(frozen=True)
class Sample:
    """A network input. Rows of `panels` are a box and 1 for a chart; of `label_locations`, a centre and a height."""

    jpeg: bytes
    size: tuple[int, int]
    panels: Floats
    label_locations: Floats


def _encode_sample(rng: Random, figure: LabelledFigure) -> Sample:
    row_count, column_count = figure.pixels.shape[:2]
    size = compute_input_size(column_count, row_count, (row_count * column_count) ** 0.5 / 2)
    image = cv2.resize(figure.pixels, (2 * size[0], 2 * size[1]))
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(85, 97))]
    jpeg_options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    x_scale, y_scale = size[0] / column_count, size[1] / row_count
    panels = np.array([(*panel.box, panel.kind == PanelKind.CHART) for panel in figure.panels]) * (
        x_scale,
        y_scale,
        x_scale,
        y_scale,
        1,
    )
    label_locations = np.array(figure.label_locations).reshape(-1, 3) * (x_scale, y_scale, (x_scale * y_scale) ** 0.5)
    return Sample(cv2.imencode(".jpg", image, jpeg_options)[1].tobytes(), size, panels, label_locations)


def generate_samples(dataset: SourceDataset, count: int, seed: int) -> list[Sample]:
    """Return `count` samples, each of which depends only on `seed` and its index."""
    generators = (np.random.default_rng([seed, index]) for index in range(count))
    return [
        _encode_sample(rng, (sample_real_figure if rng.random() < REAL_FRACTION else compose_figure)(rng, dataset))
        for rng in generators
    ]


def _augment_sample(rng: Random, sample: Sample) -> tuple[Pixels, Floats, Floats]:
    """Decode `sample` with random colour changes and, if it has only unlabelled images, a random flip."""
    image = np.asarray(cv2.imdecode(np.frombuffer(sample.jpeg, np.uint8), cv2.IMREAD_COLOR))
    panels = sample.panels
    if rng.random() < 0.6:
        image = cv2.LUT(image, (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3))).astype(np.uint8))
    if rng.random() < 0.25:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    elif rng.random() < 0.1:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if not len(sample.label_locations) and not panels[:, 4].any() and rng.random() < 0.5:
        image = cv2.flip(image, 1)
        panels = panels[:, [2, 1, 0, 3, 4]] * (-1, 1, -1, 1, 1) + (image.shape[1], 0, image.shape[1], 0, 0)
    return image, panels, sample.label_locations


def _build_panel_targets(panels: Floats, row_count: int, column_count: int) -> Floats:
    """Return for each cell the distances to its panel's edges, 1 for a chart, and a weight that is 0 outside panels."""
    targets = np.zeros((6, row_count, column_count), np.float32)
    ys, xs = np.mgrid[:row_count, :column_count] + 0.5
    for *box, is_chart in sorted(panels.tolist(), key=lambda panel: (panel[0] - panel[2]) * (panel[3] - panel[1])):
        left, top, right, bottom = (edge / STRIDE for edge in box)
        cells = slice(max(0, round(top)), round(bottom)), slice(max(0, round(left)), round(right))
        x, y = xs[cells], ys[cells]
        targets[:4, *cells] = np.maximum([x - left, y - top, right - x, bottom - y], 0)
        targets[4, *cells], targets[5, *cells] = is_chart, max(x.size, 4) ** -0.5
    return targets


def _build_label_targets(label_locations: Floats, row_count: int, column_count: int) -> Floats:
    """Return for each cell: 1 if it contains a label's centre, that label's offset and height, and 1 if it is near."""
    targets = np.zeros((5, row_count, column_count), np.float32)
    for x, y, height in (label_locations / (STRIDE, STRIDE, BASE_LABEL_HEIGHT)).tolist():
        for row in {min(max(int(y + shift), 0), row_count - 1) for shift in (-0.25, 0.25)}:
            for column in {min(max(int(x + shift), 0), column_count - 1) for shift in (-0.25, 0.25)}:
                targets[1:, row, column] = x - column - 0.5, y - row - 0.5, np.log2(height), 1
        targets[0, min(int(y), row_count - 1), min(int(x), column_count - 1)] = 1
    return targets


def _corrupt_labels(rng: Random, label_locations: Floats, size: tuple[int, int]) -> list[tuple[float, float]]:
    """Return the labels' centres with errors like the reader's: false negatives and, rarely, a false positive."""
    miss_probability = choose_item(rng, (*[0.0] * 15, 0.15, 0.15, 0.15, 0.4, 1.0))
    centres = [(x, y) for x, y, _ in label_locations.tolist() if rng.random() >= miss_probability]
    return centres + [(size[0] * rng.random(), size[1] * rng.random())] * (rng.random() < 0.05)


class BatchSampler:
    """Draws batches of samples of one size."""

    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples
        self.by_size: defaultdict[tuple[int, int], list[Sample]] = defaultdict(list)
        for sample in samples:
            self.by_size[sample.size].append(sample)

    def sample_batch(self, rng: Random) -> list[Floats]:
        """Return images, hint maps, label targets and panel targets."""
        width, height = size = choose_item(rng, self.samples).size
        grid, items = (height // STRIDE, width // STRIDE), []
        for _ in range(round(BATCH_PIXEL_COUNT / width / height)):
            image, panels, label_locations = _augment_sample(rng, choose_item(rng, self.by_size[size]))
            hints = build_hint_map(_corrupt_labels(rng, label_locations, size), *grid)[None]
            items.append(
                (image, hints, _build_label_targets(label_locations, *grid), _build_panel_targets(panels, *grid))
            )
        return [np.stack(column) for column in zip(*items, strict=True)]
