"""Text as cached bitmaps, which take microseconds to draw."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from figpoint.imaging.arrays import Grey, Pixels
from figpoint.imaging.fonts import load_font
from training.synthesis.colours import Rgb
from training.synthesis.fonts import list_font_files
from training.synthesis.randomness import Random, choose_item

WHITE: Rgb = (255, 255, 255)
BLACK: Rgb = (0, 0, 0)
CAPITAL_HEIGHT = 24  # pixels; of the cached bitmaps
COMMON_FAMILIES = ("LiberationSans-", "NimbusSans-", "LiberationSerif-", "Carlito-", "OpenSans-", "FreeSans")
RARE_FAMILIES = ("DejaVuSans", "DejaVuSerif", "Caladea-", "P052-", "C059-", "NimbusRoman-", "Liberation")
_VOCABULARY = (
    "Control|WT|KO|Time (s)|Time (min)|Merge|DAPI|GFP|Relative expression|Cells (%)|Day 7|mRNA|kDa|Actin|Vehicle|"
    "Frequency (Hz)|n = 12|p < 0.05|Fold change|Number of cells|Distance (µm)|Amplitude|Treated|Survival|Mutant|"
    "100 µm|50 nm|Intensity (a.u.)|Age|ns|Input|IgG|CD4|Stage II|membrane|nucleus|protein|binding site|response|"
    "Left|Right|Before|After|ATP|DNA|Ca2+|Model|Data|Score|log2 ratio|Position (kb)|24 h|Group 1|RV|LA|Ao|pH|"
    "Wild type"
)
WORDS = _VOCABULARY.split("|")


def sample_rgb(rng: Random, low: int = 0, high: int = 256) -> Rgb:
    """Return a colour whose channels are uniform from `low` to below `high`."""
    red, green, blue = (int(low + (high - low) * rng.random()) for _ in range(3))
    return red, green, blue


@cache
def _list_family_files(families: tuple[str, ...], is_italic: bool) -> list[Path]:
    files = [file for file in list_font_files() if file.name.startswith(families)]
    return [file for file in files if ("Ita" in file.name or "Obl" in file.name) == is_italic]


def sample_figure_font(rng: Random) -> Path:
    """Return a font file, distributed roughly as in published figures."""
    return choose_item(
        rng, _list_family_files(COMMON_FAMILIES if rng.random() < 0.75 else RARE_FAMILIES, rng.random() < 0.06)
    )


@cache
def _load_scaled_font(file: Path) -> ImageFont.FreeTypeFont:
    capital_height = -load_font(100, file).getbbox("H", anchor="ls")[1]
    return load_font(100 * CAPITAL_HEIGHT / capital_height, file)


@dataclass(frozen=True)
class Sprite:
    """A text's alpha channel, in which (`x`, `y`) is the centre of the stem."""

    alpha: Grey
    x: float
    y: float

    def scale_to(self, height: float) -> Sprite:
        """Return the sprite with a capital height of `height` pixels."""
        row_count, column_count = self.alpha.shape
        size = max(1, round(column_count * height / CAPITAL_HEIGHT)), max(1, round(row_count * height / CAPITAL_HEIGHT))
        alpha = cv2.resize(
            self.alpha, size, interpolation=cv2.INTER_AREA if height < 0.7 * CAPITAL_HEIGHT else cv2.INTER_LINEAR
        )
        return Sprite(alpha, self.x * size[0] / column_count, self.y * size[1] / row_count)


@lru_cache(maxsize=100_000)
def render_sprite(font_file: Path, stem: str, prefix: str = "", suffix: str = "") -> Sprite:
    """Render `prefix + stem + suffix` at `CAPITAL_HEIGHT`."""
    font, text = _load_scaled_font(font_file), prefix + stem + suffix
    left, top, right, bottom = (int(edge) for edge in font.getbbox(text, anchor="ls"))
    image = Image.new("L", (max(1, right - left), max(1, bottom - top)))
    ImageDraw.Draw(image).text((-left, -top), text, 255, font, anchor="ls")
    box = font.getbbox(stem, anchor="ls")
    return Sprite(np.asarray(image), font.getlength(prefix) + (box[0] + box[2]) / 2 - left, (box[1] + box[3]) / 2 - top)


@lru_cache(maxsize=200_000)
def render_word(font_file: Path, text: str, height: int) -> Grey:
    """Return the alpha channel of `text` with a capital height of `height` pixels."""
    return render_sprite(font_file, text).scale_to(height).alpha


def draw_alpha(canvas: Pixels, alpha: Grey, left: float, top: float, colour: Rgb) -> None:
    """Draw `alpha` on `canvas` in place, clipped to it. It uses integer arithmetic, and is fastest for black."""
    x, y = round(left), round(top)
    box = (x, y, x + alpha.shape[1], y + alpha.shape[0])
    patch = canvas[max(y, 0) : max(box[3], 0), max(x, 0) : max(box[2], 0)]
    if patch.size:
        coverage = cv2.cvtColor(
            alpha[max(-y, 0) :, max(-x, 0) :][: patch.shape[0], : patch.shape[1]], cv2.COLOR_GRAY2RGB
        )
        cleared = cv2.multiply(patch, cv2.bitwise_not(coverage), scale=1 / 255)
        patch[:] = cleared if colour == BLACK else cv2.add(cleared, cv2.multiply(coverage, (*colour, 0), scale=1 / 255))
