"""Arrow outlines with known tips, for the tests of `classic`."""

import math

import cv2
import numpy as np

# Each points right, with its tip at the origin.
BLOCK = [(0, 0), (-20, 12), (-20, 4), (-60, 4), (-60, -4), (-20, -4), (-20, -12)]
OPEN = [(0, 0), (-15, 12), (-17, 10), (-6, 1), (-60, 1), (-60, -1), (-6, -1), (-17, -10), (-15, -12)]
TRIANGLE = [(0, 0), (-32, 11), (-32, -11)]
DART = [(0, 0), (-32, 14), (-22, 0), (-32, -14)]
DOUBLE = [(0, 0), (-18, 10), (-18, 2), (-72, 2), (-72, 10), (-90, 0), (-72, -10), (-72, -2), (-18, -2), (-18, -10)]


def compute_direction(degrees):
    return np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])


def transform_shape(shape, tip=(0, 0), degrees=0):
    x, y = compute_direction(degrees)
    return np.array(shape, float) @ [[x, y], [-y, x]] + tip


def paint_shape(pixels, outline, colour):
    cv2.fillPoly(pixels, [np.rint(outline).astype(np.int32)], colour)
    return pixels


def trace_shape(shape, degrees=0):
    """The pixel outline of `shape` with its tip at (100, 100)."""
    mask = paint_shape(np.zeros((200, 200), np.uint8), transform_shape(shape, (100, 100), degrees), 1)
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0][:, 0].astype(float)


def generate_texture(height=300, width=400, seed=0):
    """A soft mid-grey texture."""
    coarse = np.random.default_rng(seed).uniform(85, 165, (height // 12 + 2, width // 12 + 2))
    return np.dstack([cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).astype(np.uint8)] * 3)
