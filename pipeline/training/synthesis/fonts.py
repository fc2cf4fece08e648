"""Text rendering in the fonts that are installed on the system."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from figpoint.imaging.arrays import Grey
from figpoint.imaging.fonts import load_font
from training.synthesis.randomness import Random, choose_item

FONT_DIRECTORY = Path("/usr/share/fonts")
FAMILIES = ("DejaVu", "Liberation", "FreeS", "FreeMono", "Carlito", "Caladea", "OpenSans", "Nimbus", "P052", "C059")


@cache
def list_font_files() -> list[Path]:
    """Return the installed font files of `FAMILIES`, sorted.

    Raises:
        FileNotFoundError: None is installed.
    """
    paths = sorted(
        path for path in FONT_DIRECTORY.rglob("*.[ot]tf") if path.name.startswith(FAMILIES) and "Math" not in path.name
    )
    if not paths:
        raise FileNotFoundError(
            f"None of the fonts {', '.join(FAMILIES)} is in {FONT_DIRECTORY}; see docs/guides/training.md."
        )
    return paths


def sample_font(rng: Random) -> Path:
    """Return a font file. Italic and oblique fonts have a tenth of the others' weight, as they are rare in figures."""
    while True:
        path = choose_item(rng, list_font_files())
        if not any(word in path.name for word in ("Italic", "Oblique")) or rng.random() < 0.1:
            return path


def render_text(text: str, font_path: Path, size: int) -> Grey:
    """Return the alpha channel of `text` with an em of `size` pixels, cropped to its bounding box."""
    font = load_font(size, font_path)
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("L", (max(1, int(right - left)), max(1, int(bottom - top))))
    ImageDraw.Draw(image).text((-left, -top), text, font=font, fill=255)
    return np.asarray(image)
