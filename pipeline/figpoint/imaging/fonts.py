"""Font loading."""

from functools import lru_cache
from pathlib import Path

from PIL import ImageFont


@lru_cache(maxsize=1024)
def load_font(size: float, path: Path | None = None) -> ImageFont.FreeTypeFont:
    """Return the font file at `path`, or else Pillow's bundled font, with an em of `size` pixels."""
    if path:
        return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
    font = ImageFont.load_default(size)
    assert isinstance(font, ImageFont.FreeTypeFont), "Pillow was built without FreeType"
    return font
