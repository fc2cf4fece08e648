"""Character recognition at the locations where the finder predicts a panel label."""

import string
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint import models
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import Point

UPPERCASE, LOWERCASE = tuple(string.ascii_uppercase), tuple(string.ascii_lowercase)
ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
NUMBERS = tuple(str(number) for number in range(1, 13))
# The reader's classes. The empty stem is the background class.
STEMS = ("", *UPPERCASE, *LOWERCASE, *NUMBERS, *(numeral for numeral in ROMAN_NUMERALS if len(numeral) > 1))
SUFFIXES = ("", "'", "''", "1", "2", "3", "4")
CROP_SIZE = 32  # pixels
CROP_SPAN = 2.8  # a crop's width, in capital heights


@dataclass(frozen=True)
class LabelReading:
    """The reader's output for one location.

    Attributes:
        centre: The refined centre, in figure pixels.
        height: The refined capital height, in figure pixels.
        location_probability: The finder's probability of a label at this location.
        stem_probabilities: One for each of `STEMS`.
        suffix_probabilities: One for each of `SUFFIXES`.
    """

    centre: Point
    height: float
    location_probability: float
    stem_probabilities: Floats
    suffix_probabilities: Floats


def _crop_label(pixels: Pixels, x: float, y: float, height: float) -> Pixels:
    """Return the reader's input for a label centred at (x, y), padded with white outside the figure."""
    size = max(4, round(CROP_SPAN * height))
    left, top = round(x - size / 2), round(y - size / 2)
    crop = np.full((size, size, 3), 255, np.uint8)
    visible = pixels[max(top, 0) : max(top + size, 0), max(left, 0) : max(left + size, 0)]
    crop[max(-top, 0) :, max(-left, 0) :][: visible.shape[0], : visible.shape[1]] = visible
    interpolation = cv2.INTER_AREA if size > 1.3 * CROP_SIZE else cv2.INTER_LINEAR
    return cv2.resize(crop, (CROP_SIZE, CROP_SIZE), interpolation=interpolation)


def read_labels(pixels: Pixels, locations: Floats) -> list[LabelReading]:
    """Run the reader on each row of `locations`: x, y and capital height in figure pixels, and a probability."""
    if not len(locations):
        return []
    crops = np.stack([_crop_label(pixels, x, y, height) for x, y, height, _ in locations.tolist()])
    outputs = models.run_model("default/letter_reader", crops=crops.transpose(0, 3, 1, 2).astype(np.float32))
    return [
        LabelReading((x + x_shift * height, y + y_shift * height), height * 2**log_scale, probability, stems, suffixes)
        for (x, y, height, probability), stems, suffixes, (x_shift, y_shift, log_scale) in zip(
            locations.tolist(), outputs[0], outputs[1], outputs[2].tolist(), strict=True
        )
    ]
