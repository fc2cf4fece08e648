"""The images of a search: the example that a user supplies, and the crops of the hits. The CLI uses them too."""

import math

from msgspec.structs import replace

from figpoint.errors import FigureError
from figpoint.results import Box
from figpoint_db.search.hits import Hit
from figpoint_workers.protocol.urls import build_image_url

BOX_PATTERN = r"^[0-9]{1,9}(,[0-9]{1,9}){3}$"


def parse_box(text: str) -> Box:
    """Convert "x0,y0,x1,y1", which must match `BOX_PATTERN`, to a box."""
    left, top, right, bottom = map(int, text.split(","))
    return left, top, right, bottom


def embed_example(data: bytes, box: Box | None, page: int = 1) -> bytes:
    """Return the embedding of `box` in an image file, as `Region.embedding` holds it.

    Args:
        data: The file's content.
        box: In pixels of the image as displayed. None is the whole image.
        page: The page of a TIFF, from 1.

    Raises:
        FigureError: The file cannot be decoded, or `box` holds none of its pixels.
    """
    from figpoint.enrichment.regions import encode_embeddings  # these import OpenCV
    from figpoint.imaging import decoding, geometry

    image = decoding.decode_image(data, page)
    image_box = (0, 0, image.width, image.height)
    clipped_box = geometry.intersect_boxes(box or image_box, image_box)
    if not geometry.compute_area(clipped_box):
        raise FigureError("bad_box", f"`box` holds none of the image's {image.width} x {image.height} pixels.")
    left, top, right, bottom = (value / image.scale for value in clipped_box)
    return encode_embeddings(image.pixels, [(int(left), int(top), math.ceil(right), math.ceil(bottom))])[0]


def link_crops(hit: Hit) -> Hit:
    """Return `hit` with `crop` and `context_crop` set to their paths on the server."""
    crop, context_crop = (
        build_image_url(hit.sha256, hit.page, box, include_hidden=hit.hidden) for box in (hit.box, hit.context_box)
    )
    return replace(hit, crop=crop, context_crop=context_crop)
