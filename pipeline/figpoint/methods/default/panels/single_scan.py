"""A fast test for the commonest figure, one unlabelled greyscale scan, which needs no panel search."""

import cv2
import numpy as np

from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.panels.detection import DetectionPass
from figpoint.methods.default.panels.foreground import MIN_WHITE_LEVEL, Foreground

# Tuned on the train figures, so that no compound figure passes.
MAX_ASPECT_RATIO = 1.7
MAX_WHITE_FRACTION = 0.15
MAX_CHROMA = 6  # the mean difference between a pixel's highest and lowest channel
MAX_SEPARATOR_STRENGTH = 0.48
THUMBNAIL_SIZE = 192  # pixels
LABEL_RESOLUTION = 144  # the label of a single image is large enough to be located at this resolution


def is_single_scan(pixels: Pixels) -> bool:
    """Return whether the figure is grey throughout, and has no central gutter or seam and no panel label."""
    height, width = pixels.shape[:2]
    if max(width / height, height / width) > MAX_ASPECT_RATIO:
        return False
    samples = pixels[:: height // 16, :: width // 16]
    if (samples[..., 1] >= MIN_WHITE_LEVEL).mean() > MAX_WHITE_FRACTION or np.ptp(samples, axis=2).mean() > MAX_CHROMA:
        return False
    foreground = Foreground(cv2.resize(pixels, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)), width, height)
    central_boxes = (width // 5, 0, width - width // 5, height), (0, height // 5, width, height - height // 5)
    if any(foreground.find_separator(box, axis)[0] > MAX_SEPARATOR_STRENGTH for axis, box in enumerate(central_boxes)):
        return False
    return not DetectionPass(pixels, (), LABEL_RESOLUTION).labels
