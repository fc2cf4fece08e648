"""Scaling and rotation without aliasing. Exact halving is several times faster than OpenCV's area filter."""

import math

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Pixels

MIN_BILINEAR_SCALE = 0.6  # bilinear interpolation aliases below this scale
MAX_SUPERSAMPLING = 4


def halve_image(image: Pixels) -> Pixels:
    """Return the mean of each 2x2 block. An odd last row or column is dropped, unless it is the only one."""
    height, width = max(1, image.shape[0] // 2), max(1, image.shape[1] // 2)
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height))


def resize_image(image: Pixels, size: tuple[int, int]) -> Pixels:
    """Return `image` at (width, height) `size`."""
    while size[0] < MIN_BILINEAR_SCALE * image.shape[1] and size[1] < MIN_BILINEAR_SCALE * image.shape[0]:
        image = halve_image(image)
    return cv2.resize(image, size)


def crop_upright(pixels: Pixels, to_figure: Floats, size: tuple[int, int]) -> Pixels:
    """Sample a crop of (width, height) `size` through the (2, 3) transform `to_figure`. Edge pixels are replicated."""
    (a, b, x), (c, d, y) = to_figure.tolist()
    factor = min(max(math.ceil(math.hypot(a, c) - 0.3), 1), MAX_SUPERSAMPLING)
    offset = (factor - 1) / 2 / factor
    transform = np.array(
        [(a / factor, b / factor, x - (a + b) * offset), (c / factor, d / factor, y - (c + d) * offset)]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    supersampled = cv2.warpAffine(
        pixels, transform, (size[0] * factor, size[1] * factor), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    if factor == 3:
        return cv2.resize(supersampled, size, interpolation=cv2.INTER_AREA)
    return resize_image(supersampled, size)
