"""Stored figures, and crops of them, as images that any browser displays. A source's own bytes are never served."""

import math
import threading
from functools import lru_cache
from typing import Literal

import cv2

from figpoint.errors import FigureError
from figpoint.imaging import decoding, geometry
from figpoint.results import Box
from figpoint_workers.runtime.store import ObjectStore

CACHED_IMAGE_COUNT = 4  # a page requests several crops of one figure
JPEG_QUALITY = 90

type Encoding = Literal["png", "jpeg"]

_rendering_slots = threading.Semaphore(2)  # the largest figure takes half a gigabyte


def render_image(
    store: ObjectStore, sha256: str, page: int, box: Box | None, max_side: int | None, encoding: Encoding
) -> bytes:
    """Encode the part of a figure in `box`, or all of it: at full resolution, or at most `max_side` pixels a side."""
    with _rendering_slots:
        image = _decode_reduced(store, sha256, page)
        if max_side is None and image.scale > 1:
            image = _decode_full(store, sha256, page)
        pixels = image.pixels
        if box is not None:
            left, top, right, bottom = (value / image.scale for value in box)
            pixels = geometry.crop_image(pixels, (int(left), int(top), math.ceil(right), math.ceil(bottom)))
            if not pixels.size:
                raise FigureError("bad_box", f"`box` holds none of the figure's {image.width} x {image.height} pixels.")
        bgr_pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        height, width = pixels.shape[:2]
        if max_side is not None and (scale := max_side / max(width, height)) < 1:
            size = math.ceil(width * scale), math.ceil(height * scale)
            bgr_pixels = cv2.resize(bgr_pixels, size, interpolation=cv2.INTER_AREA)
        options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if encoding == "jpeg" else []
        return cv2.imencode(f".{encoding}", bgr_pixels, options)[1].tobytes()


@lru_cache(maxsize=CACHED_IMAGE_COUNT)
def _decode_reduced(store: ObjectStore, sha256: str, page: int) -> decoding.DecodedImage:
    return decoding.decode_image(store.get(sha256), page)


@lru_cache(maxsize=1)
def _decode_full(store: ObjectStore, sha256: str, page: int) -> decoding.DecodedImage:
    return decoding.decode_image(store.get(sha256), page, max_side=None)
