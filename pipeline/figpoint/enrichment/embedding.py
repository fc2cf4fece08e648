"""An embedding of a box in its context, for similarity search. The encoder is trained to ignore drawn markers."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from figpoint import models
from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import Box

MODEL_NAME = "enrichment/region_encoder"
EMBEDDING_SIZE = 64
INPUT_SIZE = 96  # pixels
CONTEXT_FACTOR, CONTEXT_PIXELS = 1.5, 48  # a crop's side is the box's longer side times the factor, plus the pixels
BATCH_SIZE = 16


def compute_crop_side(box: Box) -> float:
    """Return the side of the square that is embedded for `box`, in image pixels."""
    return CONTEXT_FACTOR * geometry.compute_longer_side(box) + CONTEXT_PIXELS


def crop_context(pixels: Pixels, box: Box, size: int = INPUT_SIZE) -> Pixels:
    """Return the square around `box` as (size, size, 3) uint8. Border pixels are replicated outside the image."""
    centre = geometry.compute_centre(box)
    transform = geometry.build_upright_transform(centre, (1, 0), compute_crop_side(box) / size, ((size - 1) / 2,) * 2)
    return resampling.crop_upright(pixels, transform, (size, size))


def _clip_box(box: Box, width: int, height: int) -> Box:
    clipped_box = geometry.intersect_boxes(box, (0, 0, width, height))
    if not geometry.compute_area(clipped_box):
        raise ValueError(f"The box {list(box)} contains no pixel of the {width} × {height} image.")
    return clipped_box


def embed_boxes(pixels: Pixels, boxes: Sequence[Box]) -> Floats:
    """Embed each box with its surroundings.

    Args:
        pixels: The whole image, (height, width, 3) uint8 RGB.
        boxes: In the image's pixels. They are clipped to it.

    Returns:
        (len(boxes), EMBEDDING_SIZE) float32 rows of unit length, whose dot product is their cosine similarity.

    Raises:
        ValueError: A box contains no pixel of the image.
    """
    batches = [np.empty((0, EMBEDDING_SIZE), np.float32)]
    for batch in batched(boxes, BATCH_SIZE):  # noqa: B911
        crops = [crop_context(pixels, _clip_box(box, pixels.shape[1], pixels.shape[0])) for box in batch]
        batches += models.run_model(MODEL_NAME, images=np.stack(crops))
    embeddings = np.concatenate(batches)
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))
