"""The library's entry point: one figure through every stage, in this process."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from figpoint.exports import notebook
from figpoint.figure import Figure, build_page_id
from figpoint.imaging import decoding
from figpoint.pipeline import run_pipeline
from figpoint.readers import File, build_path_id
from figpoint.results import Method, Result


def analyze(
    image: str | os.PathLike[str] | bytes | NDArray[Any] | Image.Image | Figure,
    caption: str | None = None,
    method: Method | str = Method.DEFAULT,
    *,
    page: int = 1,
) -> Result:
    """Detect the panels, arrows, markers and regions of one figure.

    Args:
        image: A file's path or bytes, a Pillow image, a grey, RGB or RGBA array of any depth, or a figure from
            `figpoint.inputs.find_figures`, whose id, page, caption, article, licence and source are used.
        caption: The figure's caption. It takes precedence over a `Figure`'s own.
        method: "default" or "classic".
        page: The page of a TIFF, from 1.

    Raises:
        FigureError: The figure cannot be read, or exceeds a limit.
    """
    if method not in Method:
        raise ValueError(f"method is {method!r}; it must be 'default' or 'classic'.")
    if not isinstance(caption, str | None):
        raise TypeError(f"caption must be text or None, not {type(caption).__name__}.")
    if page < 1:
        raise ValueError(f"page is {page}; pages count from 1.")
    if isinstance(image, str | os.PathLike):
        image = Figure(id=build_page_id(build_path_id(image), page), read=File(Path(image)), page=page)
    if isinstance(image, Figure):
        decoded, sha256 = _load_image(image.read(), image.page)
        metadata = image.build_metadata()
    else:
        decoded, sha256 = _load_image(image, page)
        metadata = Result(id=build_page_id(sha256, page))
    caption = metadata.caption if caption is None else caption
    result = run_pipeline(decoded, replace(metadata, sha256=sha256, caption=caption, method=Method(method)))
    notebook.attach_preview(result, image if isinstance(image, Figure) else decoded.pixels)
    return result


def _load_image(image: object, page: int) -> tuple[decoding.DecodedImage, str]:
    """Return the decoded image, and the SHA-256 of its file or, if it has none, of its pixels."""
    if isinstance(image, bytes | bytearray | memoryview):
        return decoding.decode_image(bytes(image), page), hashlib.sha256(image).hexdigest()
    if isinstance(image, np.ndarray):
        decoded = decoding.convert_array(image)
    elif isinstance(image, Image.Image):
        decoded = decoding.convert_pillow_image(image.copy())
    else:
        raise TypeError(f"image must be a path, bytes, an array or a Pillow image, not {type(image).__name__}.")
    return decoded, hashlib.sha256(decoded.pixels.data).hexdigest()
