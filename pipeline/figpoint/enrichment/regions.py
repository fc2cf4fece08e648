"""The fields that every method's regions get in `grow`: phrase, concepts and embedding."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from figpoint.enrichment.concepts import link_concepts
from figpoint.enrichment.embedding import embed_boxes
from figpoint.imaging.arrays import Pixels
from figpoint.region_fields import copy_phrase, group_pointers
from figpoint.results import Box, Pointer, Region

EMBEDDING_SCALE = 127  # of a unit vector's components, to signed bytes


def encode_embeddings(pixels: Pixels, boxes: Sequence[Box]) -> list[bytes]:
    """Return the embedding of each box as `Region.embedding` holds it. Arguments and errors are `embed_boxes`'s."""
    return [row.tobytes() for row in np.rint(EMBEDDING_SCALE * embed_boxes(pixels, boxes)).astype(np.int8)]


def enrich_regions(
    pixels: Pixels, regions: Sequence[Region], pointers: Sequence[Pointer], context: str
) -> tuple[Region, ...]:
    """Return `regions` with their phrases, concepts and embeddings.

    Args:
        pixels: The whole figure, (height, width, 3) uint8 RGB.
        regions: In the coordinates of `pixels`.
        pointers: The arrows and markers, whose `region` indexes `regions`.
        context: Text that may define abbreviations in the phrases.
    """
    embeddings = encode_embeddings(pixels, [region.box for region in regions])
    named_regions = map(copy_phrase, regions, group_pointers(pointers, len(regions)), strict=True)
    return tuple(
        replace(region, concepts=link_concepts(region.phrase, context), embedding=embedding)
        for region, embedding in zip(named_regions, embeddings, strict=True)
    )
