"""Small generated figures that are all different, and cheap to analyse."""

import io
import random

import cv2
import numpy as np
from PIL import Image

IMAGE_SIZE = 128  # pixels
PHRASES = ("nodule", "cyst", "mass", "calcification", "lymph node")


def generate_figure(number):
    """Return the PNG and the caption of a dark scan with a white arrow that points at a bright spot."""
    generator = random.Random(number)
    tissue = np.random.default_rng(number).integers(30, 90, (6, 6), np.uint8)
    pixels = cv2.resize(tissue, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_CUBIC)
    centre = complex(generator.uniform(54, 74), generator.uniform(54, 74))
    radius, backward = generator.randint(6, 10), np.exp(2j * np.pi * generator.random())
    cv2.circle(pixels, (round(centre.real), round(centre.imag)), radius, generator.randint(140, 190), -1, cv2.LINE_AA)
    outline = centre + backward * (
        radius + 3 + np.array([0, 15 + 8j, 15 + 2.5j, 38 + 2.5j, 38 - 2.5j, 15 - 2.5j, 15 - 8j])
    )
    cv2.fillPoly(pixels, [np.column_stack([outline.real, outline.imag]).round().astype(np.int32)], 255, cv2.LINE_AA)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue(), f"Axial CT of patient {number} shows a {generator.choice(PHRASES)} (arrow)."
