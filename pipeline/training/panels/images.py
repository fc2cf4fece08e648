"""Fits real images and panels to the cells of a synthetic figure, and annotates them. Cells are modified in place."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from figpoint.imaging.arrays import Pixels
from training.panels.charts import ChartStyle
from training.panels.sources import PanelCrop
from training.panels.text import BLACK, WHITE, WORDS, draw_alpha, render_word, sample_rgb
from training.synthesis.randomness import Random, choose_item, choose_weighted


def fill_cell(rng: Random, image: Pixels, cell: Pixels, *, zoom: float = 1.0) -> None:
    """Cover `cell` with a slightly stretched crop of `image`, whose size is scaled by `zoom`."""
    row_count, column_count = image.shape[:2]
    aspect_mismatch = (column_count / row_count / (cell.shape[1] / cell.shape[0])) ** 0.7
    width, height = (
        max(2, int(zoom * column_count / max(aspect_mismatch, 1))),
        max(2, int(zoom * row_count * min(aspect_mismatch, 1))),
    )
    x, y = int((column_count - width) * rng.uniform(0.3, 0.7)), int((row_count - height) * rng.uniform(0.3, 0.7))
    crop = cv2.resize(image[y : y + height, x : x + width], cell.shape[1::-1])
    cell[:] = cv2.flip(crop, 1) if rng.random() < 0.5 else crop


def sample_lookup_table(rng: Random) -> Pixels | None:
    """Return a lookup table that imitates bright-field microscopy or one fluorescence channel, or None."""
    levels = np.linspace(0, 1, 256)[None, :, None]
    pale = (
        1 - rng.uniform(0.02, 0.15, 3) * rng.random() - rng.uniform(0.3, 0.8) * choose_item(rng, (levels, 1 - levels))
    )
    fluorescent = levels ** rng.uniform(1, 3) * choose_item(
        rng, ((0, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 0), (0, 0.3, 1))
    )
    variant = choose_weighted(rng, {"none": 78, "pale": 12, "glowing": 10})
    return None if variant == "none" else (255 * (pale if variant == "pale" else fluorescent)).astype(np.uint8)


def draw_annotations(style: ChartStyle, cell: Pixels, image: Pixels) -> None:
    """Randomly add a scale bar, an inset, a stain's name, arrows, and letters that are not panel labels."""
    rng, (row_count, column_count), text_height = style.rng, cell.shape[:2], style.text_height
    colour = BLACK if cell[::8, ::8].mean() > 150 else WHITE
    if rng.random() < 0.3:
        cell[
            row_count - text_height - 2 : row_count - text_height,
            int(column_count * rng.uniform(0.65, 0.85)) : column_count - text_height,
        ] = colour
    if rng.random() < 0.09 and min(row_count, column_count) > 40:
        height, width = (int(side * rng.uniform(0.25, 0.45)) for side in (row_count, column_count))
        inset = cell[
            choose_item(rng, (slice(height), slice(-height, None))),
            choose_item(rng, (slice(width), slice(-width, None))),
        ]
        fill_cell(rng, image, inset, zoom=0.4)
        cv2.rectangle(inset, (0, 0), (width - 1, height - 1), choose_item(rng, (WHITE, colour)), style.line_width)
    if rng.random() < 0.3:
        alpha = render_word(style.font, choose_item(rng, WORDS), text_height)
        left, top = (
            (column_count - alpha.shape[1] - 3) * choose_item(rng, (0.02, 0.5, 1)),
            choose_item(rng, (3, row_count - 2 * text_height)),
        )
        draw_alpha(cell, alpha, left, top, choose_item(rng, (colour, colour, sample_rgb(rng))))
    for _ in range(rng.integers(1, 5) if rng.random() < 0.35 else 0):
        x, y = (rng.uniform(0.2, 0.8, 2) * (column_count, row_count)).astype(int).tolist()
        if rng.random() < 0.4:
            draw_alpha(
                cell,
                render_word(style.font, choose_item(rng, "ABCDLMNSTVabcm123*"), int(text_height * rng.uniform(1, 1.8))),
                x,
                y,
                colour,
            )
        else:
            tail = (rng.normal((x, y), 2.5 * text_height)).astype(int).tolist()
            cv2.arrowedLine(
                cell, tail, (x, y), choose_item(rng, (colour, sample_rgb(rng))), style.line_width + 1, tipLength=0.3
            )


def draw_callouts(style: ChartStyle, cell: Pixels, image: Pixels) -> None:
    """Draw `image` with words beside it, and leader lines into it."""
    rng, (row_count, column_count) = style.rng, cell.shape[:2]
    margin = int(min(8 * style.text_height, column_count / 4))
    left = choose_item(rng, (0, margin))
    fill_cell(rng, image, cell[:, left : column_count - margin])
    for _ in range(rng.integers(2, 7)):
        y, is_left = row_count * rng.uniform(0.1, 0.9), left and rng.random() < 0.5
        x = left - 3 if is_left else column_count - margin + 3
        style.draw_line(cell, [(x, y), (column_count * rng.uniform(0.3, 0.7), y + rng.normal(0, row_count / 10))])
        style.draw_text(cell, x, y, align=float(is_left))


def paste_panel(rng: Random, crops: Sequence[PanelCrop], cell: Pixels) -> None:
    """Fill `cell` with the one of six random `crops` that is nearest to its shape."""

    def compute_shape_error(crop: PanelCrop) -> float:
        y_ratio, x_ratio = (math.log(crop.pixels.shape[axis] / cell.shape[axis]) for axis in (0, 1))
        return abs(x_ratio - y_ratio) + 0.15 * abs(x_ratio + y_ratio)

    pixels = min((choose_item(rng, crops) for _ in range(6)), key=compute_shape_error).pixels
    while pixels.shape[0] > 1.6 * cell.shape[0] and pixels.shape[1] > 1.6 * cell.shape[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    cell[:] = np.take(cv2.resize(pixels, cell.shape[1::-1]), rng.permutation(3), axis=2)
