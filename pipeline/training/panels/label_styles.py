"""The styles of printed panel labels."""

from dataclasses import dataclass
from pathlib import Path

import cv2

from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.panels.label_reading import LOWERCASE, NUMBERS, ROMAN_NUMERALS, UPPERCASE
from training.panels.text import BLACK, WHITE, Sprite, draw_alpha, render_sprite, sample_figure_font, sample_rgb
from training.synthesis.colours import Rgb
from training.synthesis.randomness import Random, choose_item

BRACKETS = (*[("", "")] * 12, *[("(", ")")] * 4, ("", ")"), ("", ")"), ("", "."), ("", ":"), ("[", "]"))
ALPHABETS = (*[UPPERCASE] * 14, *[LOWERCASE] * 11, NUMBERS, ROMAN_NUMERALS)
BACKDROPS = (*["none"] * 9, "square", "square", "square", "framed", "disc", "outline", "outline")


@dataclass(frozen=True)
class LabelStyle:
    """One figure's label style. `backdrop` is the shape that separates a label from an image behind it."""

    font: Path
    alphabet: tuple[str, ...]
    brackets: tuple[str, str]
    backdrop: str
    is_dark: bool
    tint: Rgb | None

    @staticmethod
    def sample(rng: Random) -> LabelStyle:
        tint = choose_item(rng, [(255, 255, 0), (255, 0, 0), sample_rgb(rng)]) if rng.random() < 0.08 else None
        is_dark = rng.random() < 0.6
        return LabelStyle(
            sample_figure_font(rng),
            choose_item(rng, ALPHABETS),
            choose_item(rng, BRACKETS),
            choose_item(rng, BACKDROPS),
            is_dark,
            tint,
        )

    def render_sprite(self, stem: str, suffix: str, height: float) -> Sprite:
        return render_sprite(self.font, stem, self.brackets[0], suffix + self.brackets[1]).scale_to(height)

    def draw_label(
        self, canvas: Pixels, sprite: Sprite, left: float, top: float, height: float, *, has_backdrop: bool
    ) -> None:
        """Draw `sprite` on `canvas` in place, in a colour that contrasts with its background."""
        row_count, column_count = sprite.alpha.shape
        x, y = round(left + column_count / 2), round(top + row_count / 2)
        backdrop = self.backdrop if has_backdrop else "none"
        colour, background = (BLACK, WHITE) if self.is_dark else (WHITE, BLACK)
        half_width, half_height = (
            round(max(column_count, height) / 2 + 0.3 * height),
            round(max(row_count, height) / 2 + 0.3 * height),
        )
        if backdrop == "none":
            patch = canvas[
                max(y - half_height, 0) : max(y + half_height, 1), max(x - half_width, 0) : max(x + half_width, 1)
            ]
            level = sum(cv2.mean(patch)) / 3 if patch.size else 255
            colour = BLACK if level > (105 if self.is_dark else 165) else WHITE
            if self.tint and abs(sum(self.tint) / 3 - level) > 60:
                colour = self.tint
        elif backdrop == "outline":
            if self.is_dark:  # a drop shadow
                colour, background = self.tint or WHITE, BLACK
            for x_shift, y_shift in [(1, 1)] if self.is_dark else [(-1, -1), (1, 1), (-1, 1), (1, -1)]:
                draw_alpha(canvas, sprite.alpha, left + x_shift, top + y_shift, background)
        elif backdrop == "disc":
            cv2.circle(
                canvas,
                (x, y),
                max(half_width, half_height) + 1,
                self.tint if self.tint and self.is_dark else background,
                -1,
            )
            cv2.circle(canvas, (x, y), max(half_width, half_height) + 1, colour, 1, cv2.LINE_AA)
        else:
            cv2.rectangle(canvas, (x - half_width, y - half_height), (x + half_width, y + half_height), background, -1)
            if backdrop == "framed":
                cv2.rectangle(canvas, (x - half_width, y - half_height), (x + half_width, y + half_height), colour, 1)
        draw_alpha(canvas, sprite.alpha, left, top, colour)
