"""The modality classifier's training images, and their augmentation."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.enrichment.modality import INPUT_SIZE, MODALITIES
from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import Modality
from training.datasets.modalities import list_image_panels
from training.datasets.rows import Row, load_image
from training.synthesis.distractors import draw_distractor
from training.synthesis.randomness import Random, choose_item

STORED_SIZE = 192  # pixels
# Factors on the sampling weight. Published radiology is the commonest input; other sets have a factor of 1.
SET_WEIGHTS = {"arrows": 2.5, "clean": 3.0, "outlines": 2.0, "masks": 0.5}
FLUOROPHORE_COLOURS = ((0, 1, 0), (1, 0, 0), (0, 0.2, 1), (1, 0, 1), (0, 1, 1), (1, 1, 0), (1, 1, 1))
RADIOLOGY = MODALITIES[: MODALITIES.index(Modality.NUCLEAR) + 1]


def _convert_to_grey(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _recolour_image(rng: Random, pixels: Pixels, modality: Modality) -> Pixels:
    """Return `pixels`, at times in another display convention of `modality`."""
    draw = rng.random()
    match modality:
        case Modality.FLUORESCENCE if draw < 0.5:
            colours = np.array([choose_item(rng, FLUOROPHORE_COLOURS) for _ in range(3)])
            return cv2.transform(pixels, colours.T * rng.uniform(0.3, 1, 3))
        case Modality.ANGIOGRAPHY | Modality.NUCLEAR | Modality.ELECTRON_MICROSCOPY if draw < 0.12:
            return cv2.bitwise_not(pixels)
        case Modality.ELECTRON_MICROSCOPY if draw < 0.3:  # false colour
            levels = np.linspace(0, 1, 256)[None, :, None]
            return cv2.LUT(_convert_to_grey(pixels), (255 * levels ** rng.uniform(0.4, 2.5, 3)).astype(np.uint8))
        case Modality.ELECTRON_MICROSCOPY if draw < 0.55:
            return _convert_to_grey(pixels)
        case Modality.LIGHT_MICROSCOPY | Modality.PHOTOGRAPH if draw < 0.25:
            return np.ascontiguousarray(pixels[..., rng.permutation(3)])
        case Modality.LIGHT_MICROSCOPY | Modality.PHOTOGRAPH if draw < 0.32:
            return _convert_to_grey(pixels)
    return pixels


def augment_image(rng: Random, pixels: Pixels, modality: Modality) -> Pixels:
    """Return a random view, of `INPUT_SIZE`, of an image of `STORED_SIZE`."""
    sizes = (STORED_SIZE * np.minimum((1.05 - 0.55 * rng.random() ** 2) * rng.uniform(0.85, 1.15, 2), 1)).astype(int)
    (x, y), (width, height) = rng.integers(STORED_SIZE + 1 - sizes), sizes
    image = _recolour_image(rng, pixels[y : y + height, x : x + width], modality)
    image = cv2.flip(image, 1) if rng.random() < 0.5 else image
    if rng.random() < (0.08 if modality in RADIOLOGY else 0.6):
        image = cv2.rotate(image, int(rng.integers(3)))
    levels = np.linspace(0, 1, 256)[None, :, None] ** math.exp(rng.normal(0, 0.22))
    levels = (
        (levels - rng.uniform(-0.06, 0.06))
        * rng.uniform(0.85, 1.2)
        * (1 + rng.normal(0, 0.05, 3) * (rng.random() < 0.3))
    )
    image = cv2.LUT(image, np.clip(255 * levels, 0, 255).astype(np.uint8))
    if rng.random() < 0.2:
        draw_distractor(rng, image)
    if rng.random() < 0.2:
        top, bottom, left, right = (rng.integers(30, size=4) * (rng.random(4) < 0.5)).tolist()
        image = cv2.copyMakeBorder(
            image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(choose_item(rng, (0, 255, 255)),) * 3
        )
    return cv2.resize(image, (INPUT_SIZE, INPUT_SIZE))


@dataclass(frozen=True)
class ModalityDataset:
    """Images of `STORED_SIZE`, each with its modality and its sampling probability."""

    images: list[Pixels]
    modalities: list[Modality]
    probabilities: Floats

    def sample_batch(self, rng: Random, batch_size: int) -> tuple[Pixels, list[int]]:
        """Return augmented images, (batch_size, INPUT_SIZE, INPUT_SIZE, 3) uint8, and their class indexes."""
        indexes = rng.choice(len(self.images), batch_size, p=self.probabilities)
        images = [augment_image(rng, self.images[index], self.modalities[index]) for index in indexes]
        return np.stack(images), [MODALITIES.index(self.modalities[index]) for index in indexes]


def build_dataset(rows: Sequence[Row]) -> ModalityDataset:
    """Load the panels with a known modality from rows of `read_image_rows`.

    The images of one source and modality are sampled, together, in proportion to the square root of their number.
    """
    images, groups = [], list[tuple[str, str, Modality]]()
    for row in rows:
        pixels = load_image(row)
        for panel in list_image_panels(row):
            if panel.modality:
                image = geometry.crop_image(pixels, panel.box) if panel.box else pixels
                images.append(resampling.resize_image(image, (STORED_SIZE, STORED_SIZE)))
                groups.append((row["set_name"], row.get("credit", "")[:12], panel.modality))
    group_sizes = Counter(groups)
    weights = np.array([SET_WEIGHTS.get(group[0], 1) / math.sqrt(group_sizes[group]) for group in groups])
    return ModalityDataset(images, [modality for *_, modality in groups], weights / weights.sum())
