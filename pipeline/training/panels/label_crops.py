"""The letter reader's samples: synthetic labels and words on patches of real figures."""

from collections.abc import Sequence

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.panels.label_reading import CROP_SIZE, CROP_SPAN, STEMS, SUFFIXES
from training.panels.label_styles import LabelStyle
from training.panels.text import BLACK, WHITE, WORDS, draw_alpha, render_sprite, render_word, sample_rgb
from training.synthesis.randomness import Random, choose_item, sample_log_uniform

OFFSET_STD = 0.19  # standard deviation of the detector's error, in capital heights
LOG_SCALE_STD = 0.27  # and of its error in height, in log2 units
STRIP_LENGTH = 16  # crops are JPEG-compressed together, in strips of this many


def _sample_patch(rng: Random, image: Pixels, size: int) -> Pixels:
    """Return a random square of `image`, resized to `size` pixels. Blank squares are resampled up to three times."""
    span = min(int(size * rng.uniform(0.7, 2)), *image.shape[:2])
    for _ in range(4):
        y, x = (int(rng.random() * (extent - span)) for extent in image.shape[:2])
        if image[y + span // 2, x : x + span].min() < 200:
            break
    return cv2.resize(image[y : y + span, x : x + span], (size, size))


def _draw_surroundings(
    rng: Random, canvas: Pixels, figure_patch: Pixels, label_box: tuple[float, float, float, float], label_height: float
) -> None:
    """Draw gutters, lines or parts of `figure_patch` beyond random edges of `label_box`."""
    for edge in range(4):
        if rng.random() < 0.3:
            gap = label_height * rng.uniform(0, 0.7)
            position = max(0, round(label_box[edge] + (gap if edge > 1 else -gap)))
            depth = choose_item(rng, [1, 2, 4, 99, 99, 99])
            band = slice(position, position + depth) if edge > 1 else slice(max(0, position - depth), position)
            slices = (band, slice(None)) if edge % 2 else (slice(None), band)
            canvas[slices] = figure_patch[slices] if rng.random() < 0.5 else choose_item(rng, [255, 255, 0])


def _sample_crop(rng: Random, figures: Sequence[Pixels], images: Sequence[Pixels]) -> tuple[Pixels, list[float]]:
    """Return a crop and its targets: the stem index, suffix index, x shift, y shift and log2 scale."""
    height = sample_log_uniform(rng, 5.5, 19)
    log_scale, x_shift, y_shift = np.clip(rng.normal(size=3), -2.3, 2.3) * (LOG_SCALE_STD, OFFSET_STD, OFFSET_STD)
    estimated_height = height / 2**log_scale
    size = round(CROP_SPAN * estimated_height)
    figure_patch = _sample_patch(rng, choose_item(rng, figures), size)
    category = rng.random()
    if category < 0.17:
        return figure_patch, [0, 0, 0, 0, 0]
    is_on_image = rng.random() < 0.5 or category < 0.22
    canvas = _sample_patch(rng, choose_item(rng, images), size) if is_on_image else np.full_like(figure_patch, 255)
    if category < 0.22:
        return canvas, [0, 0, 0, 0, 0]
    style = LabelStyle.sample(rng)
    stem = style.alphabet[int(len(style.alphabet) * rng.random() ** 1.9)]
    suffix = choose_item(rng, SUFFIXES) if stem in "ABCDEFabcdef" and rng.random() < 0.2 else ""
    sprite = style.render_sprite(stem, suffix.replace("'", choose_item(rng, "'’")), height)
    if category < 0.32:
        phrase = choose_item(
            rng, [*WORDS, *["0", "0.5", "1.0", "20", "100", "40", "15", "-1", "*", "**", "+", "2.5"] * 3]
        )
        index = int(rng.integers(len(phrase)))
        sprite, stem, suffix = (
            render_sprite(style.font, phrase[index], phrase[:index], phrase[index + 1 :]).scale_to(height),
            "",
            "",
        )
    left, top = size / 2 + x_shift * estimated_height - sprite.x, size / 2 + y_shift * estimated_height - sprite.y
    row_count, column_count = sprite.alpha.shape
    _draw_surroundings(rng, canvas, figure_patch, (left, top, left + column_count, top + row_count), height)
    if rng.random() < 0.15:
        title = render_word(style.font, choose_item(rng, WORDS), max(4, round(height * rng.uniform(0.55, 1))))
        colour = choose_item(rng, [WHITE, sample_rgb(rng)]) if is_on_image else BLACK
        draw_alpha(
            canvas,
            title,
            left + column_count + height * rng.uniform(0.35, 0.9),
            top + row_count - title.shape[0],
            colour,
        )
    style.draw_label(canvas, sprite, left, top, height, has_backdrop=is_on_image or rng.random() < 0.2)
    return canvas, [STEMS.index(stem), SUFFIXES.index(suffix), x_shift, y_shift, log_scale]


def sample_batch(
    rng: Random, figures: Sequence[Pixels], images: Sequence[Pixels], strip_count: int
) -> tuple[Pixels, Floats]:
    """Return `strip_count * STRIP_LENGTH` crops, and a row of targets for each."""
    crops, targets = zip(*(_sample_crop(rng, figures, images) for _ in range(strip_count * STRIP_LENGTH)), strict=True)
    resized = np.stack([cv2.resize(crop, (CROP_SIZE, CROP_SIZE)) for crop in crops])
    strips = []
    for strip in resized.reshape(strip_count, -1, CROP_SIZE, 3):
        if rng.random() < 0.3:
            strip = cv2.GaussianBlur(strip, (3, 3), rng.uniform(0.4, 0.9))
        strip = (
            cv2.convertScaleAbs(strip, alpha=rng.uniform(0.75, 1), beta=rng.uniform(0, 40))
            if rng.random() < 0.3
            else strip
        )
        _, encoded = cv2.imencode(".jpg", strip, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 100))])
        strips.append(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)))
    return np.stack(strips).reshape(resized.shape), np.array(targets, np.float32)
