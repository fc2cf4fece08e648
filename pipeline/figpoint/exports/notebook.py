"""The PNG that a notebook displays for a result."""

import hashlib
import io
import math
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2

from figpoint.errors import FigureError
from figpoint.figure import Figure, ImageReader
from figpoint.imaging import decoding
from figpoint.imaging.arrays import Pixels
from figpoint.readers import File, InMemoryFile
from figpoint.results import Result

MAX_PREVIEW_SIDE = 1200  # pixels
PREVIEW_JPEG_QUALITY = 90


def attach_preview(result: Result, source: Figure | Pixels) -> None:
    """Make a notebook draw `result` over its figure. The preview lives as long as `result` and is not serialised.

    Args:
        result: The final result. A copy made with `replace` has no preview.
        source: A figure, which is read again on display, or RGB pixels, which are kept as a small JPEG.
    """
    if isinstance(source, Figure):
        render = partial(render_png, read=source.read, page=source.page)
    else:
        step = math.ceil(max(source.shape[:2]) / MAX_PREVIEW_SIDE)
        thumbnail = cv2.cvtColor(source[::step, ::step], cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_JPEG_QUALITY])
        render = partial(render_png, read=InMemoryFile(jpeg.tobytes()), check_hash=False)
    result.__dict__["render_png"] = render


def render_png(result: Result, *, read: ImageReader | None = None, page: int = 1, check_hash: bool = True) -> bytes:
    """Draw the result's overlay on its figure, or on grey if the figure is unavailable or has changed.

    Args:
        result: A result with the status `done`.
        read: Returns the image file. By default the result's id is read as a path.
        page: The page of that file, from 1.
        check_hash: Whether the file must have the result's `sha256`.
    """
    from figpoint.exports.overlay import draw_overlay

    pixels = None
    with suppress(FigureError):
        data = (read or File(Path(result.id)))()
        if not check_hash or hashlib.sha256(data).hexdigest() == result.sha256:
            pixels = decoding.decode_image(data, page, max_side=MAX_PREVIEW_SIDE).pixels
    png = io.BytesIO()
    draw_overlay(result, pixels).save(png, "PNG", compress_level=1)
    return png.getvalue()
