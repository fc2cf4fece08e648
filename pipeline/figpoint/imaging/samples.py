"""Sample arrays of any depth to 8-bit images."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Samples over 4 times the range of all the others are outliers if they are at most this fraction of the image.
MAX_OUTLIER_FRACTION = 5e-5  # less than the smallest arrow
MAX_SATURATED_FRACTION = 1e-2  # if they have the highest 16-bit value, as hot pixels and burnt-in annotations do
OUTLIER_RANGE_RATIO = 4


def convert_samples(samples: NDArray[Any]) -> Image.Image:
    """Convert a (height, width) or (height, width, 1..4) array to 8 bits. Of 2 or 4 channels, the last is alpha."""
    if samples.ndim == 3 and samples.shape[2] == 1:
        samples = samples[..., 0]
    if samples.dtype == np.uint8:
        return Image.fromarray(samples)
    if samples.ndim == 2 or samples.shape[2] == 3:
        return Image.fromarray(stretch_samples(samples))
    return Image.fromarray(np.dstack([stretch_samples(samples[..., :-1]), scale_alpha(samples[..., -1])]))


def scale_alpha(alpha: NDArray[Any]) -> NDArray[Any]:
    """Return an alpha channel as uint8. In a deeper one, the highest value in use is opaque."""
    if alpha.dtype == np.uint8:
        return alpha
    return cv2.convertScaleAbs(alpha.astype(np.float32), alpha=255 / (float(alpha.max()) or 1))


def stretch_samples(samples: NDArray[Any]) -> NDArray[Any]:
    """Map the range in use onto uint8. Values within 0..1 span black to white, and outliers saturate."""
    if samples.dtype != np.uint16:  # OpenCV takes uint16 without a copy at twice the size
        samples = samples.astype(np.float32)
        is_finite = np.isfinite(samples)
        if not is_finite.all():
            samples[~is_finite] = samples[is_finite].min() if is_finite.any() else 0
    low, high = float(samples.min()), float(samples.max())
    if low >= 0 and high <= 1:
        low, high = 0, 1
    elif low == high:
        low = 0
    else:
        high = _find_highest_inlier(samples, low, high)
    gain = 255 / (high - low or 1)
    # The absolute value saturates only within the range of int32, which an outlier times the gain may exceed.
    clipped: NDArray[Any] = np.minimum(samples, samples.dtype.type(high))
    return cv2.convertScaleAbs(clipped, alpha=gain, beta=-low * gain)


def _find_highest_inlier(samples: NDArray[Any], low: float, high: float) -> float:
    is_inlier = samples < low + (high - low) / OUTLIER_RANGE_RATIO
    max_fraction = MAX_SATURATED_FRACTION if high == np.iinfo(np.uint16).max else MAX_OUTLIER_FRACTION
    if samples.size - np.count_nonzero(is_inlier) > max_fraction * samples.size:
        return high
    highest_inlier = float(samples.max(where=is_inlier, initial=low))
    return highest_inlier if highest_inlier > low else high
