"""Image degradation as in publishing: resampling, blur, sharpening, noise, lossy compression and tone changes."""

import cv2
import numpy as np

from figpoint.imaging.arrays import Pixels
from training.synthesis.randomness import Random, choose_item, choose_weighted


def compress_image(rng: Random, pixels: Pixels) -> Pixels:
    """Return `pixels` encoded and decoded as JPEG or, rarely, WebP, at a random quality."""
    suffix, flag = (".webp", cv2.IMWRITE_WEBP_QUALITY) if rng.random() < 0.06 else (".jpg", cv2.IMWRITE_JPEG_QUALITY)
    _, encoded = cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [flag, int(rng.triangular(25, 85, 97))])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def degrade_image(rng: Random, pixels: Pixels, max_blur: float = 1.0) -> Pixels:
    """Return a degraded copy of `pixels` of the same size. `max_blur` bounds the blur's sigma, in pixels."""
    height, width = pixels.shape[:2]
    match choose_weighted(rng, {"none": 38, "blur": 27, "upsample": 20, "sharpen": 15}):
        case "blur":
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, max(0.4, max_blur)))
        case "upsample":
            factor = rng.uniform(1.05, 1.1 + max_blur)
            reduced = cv2.resize(pixels, (int(width / factor), int(height / factor)), interpolation=cv2.INTER_AREA)
            method = choose_item(rng, (cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_CUBIC, cv2.INTER_NEAREST_EXACT))
            pixels = cv2.resize(compress_image(rng, reduced), (width, height), interpolation=method)
        case "sharpen":
            amount = rng.uniform(0.3, 1.3)
            blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.7, 1.6))
            pixels = cv2.addWeighted(pixels, 1 + amount, blurred, -amount, 0)
    if rng.random() < 0.12:
        noise = rng.standard_normal((height, width, 1), np.float32) * rng.uniform(2, 9)
        pixels = np.clip(pixels + noise, 0, 255).astype(np.uint8)
    return compress_image(rng, pixels) if rng.random() < 0.8 else pixels.copy()


def jitter_tones(rng: Random, pixels: Pixels) -> Pixels:
    """Return a copy of `pixels` with a random inversion, gamma, gain, tint and channel order."""
    levels = np.linspace(0, 1, 256)[:, None]
    if rng.random() < 0.15:
        levels = 1 - levels
    if rng.random() < 0.5:
        levels = (levels ** np.exp(rng.normal(0, 0.3)) - rng.uniform(-0.1, 0.15)) * rng.uniform(0.75, 1.5)
    tint = rng.uniform(0.7, 1.15, 3) if rng.random() < 0.15 else np.ones(3)
    lookup_table = np.clip(levels * tint * 255, 0, 255).astype(np.uint8)
    jittered: Pixels = cv2.LUT(pixels, lookup_table[None])
    return np.ascontiguousarray(jittered[..., rng.permutation(3)]) if rng.random() < 0.3 else jittered
