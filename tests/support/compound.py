"""Compound figures of known layout. Their images, font and plotting library are not used in training."""

import itertools
from functools import cache

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from skimage import data

SAMPLE_IMAGES = ("retina", "chelsea", "hubble_deep_field", "coffee", "camera", "coins")
PAGE_WORDS = ("the", "patients", "were", "examined", "with", "contrast", "and", "a", "biopsy", "showed", "of", "tissue")


@cache
def load_sample_image(index):
    return Image.fromarray(getattr(data, SAMPLE_IMAGES[index % len(SAMPLE_IMAGES)])()).convert("RGB")


@cache
def draw_chart(seed):
    """Return a line or bar plot, cropped to its foreground."""
    figure = Figure(figsize=(3.6, 2.8), dpi=120)
    axes = figure.add_axes((0.2, 0.2, 0.75, 0.75), xlabel="Time (days)", ylabel="Tumour volume")
    values = np.random.default_rng(seed).uniform(1, 9, 6)
    (axes.bar if seed % 2 else axes.plot)(range(6), values)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return image.crop(image.point(lambda level: 255 - level).getbbox())


def build_grid(row_count, column_count, gutter=10, size=(340, 270)):
    """Return the boxes of a regular grid, row by row."""
    cells = itertools.product(range(row_count), range(column_count))
    origins = [(column * (size[0] + gutter), row * (size[1] + gutter)) for row, column in cells]
    return [(x, y, x + size[0], y + size[1]) for x, y in origins]


def compose_figure(boxes, labels=(), chart_indexes=(), background="white", label_position="top left", label_height=26):
    """Return a figure with an image in each box, or a plot in those at `chart_indexes`."""
    bottom_margin = 2 * label_height if label_position == "below" else 0
    image = Image.new("RGB", (max(box[2] for box in boxes), max(box[3] for box in boxes) + bottom_margin), background)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(label_height)
    for index, (left, top, right, bottom) in enumerate(boxes):
        content = draw_chart(index) if index in chart_indexes else load_sample_image(index)
        image.paste(content.resize((right - left, bottom - top), Image.Resampling.BILINEAR), (left, top))
    for index, ((left, top, right, bottom), label) in enumerate(zip(boxes, labels, strict=False)):
        point, anchor = {
            "top left": ((left + label_height / 3, top + label_height / 3), "lt"),
            "bottom right": ((right - label_height / 2, bottom - label_height / 2), "rs"),
            "below": (((left + right) / 2, bottom + label_height / 2), "mt"),
        }[label_position]
        if label and index in chart_indexes:
            draw.text((left, top), label, "black", font, "lt")
        elif label and label_position == "below":
            draw.text(point, label, "black", font, anchor)
        elif label:
            draw.text(point, label, "white", font, anchor, stroke_width=label_height // 12, stroke_fill="black")
    return np.asarray(image)


def compose_page(figure, seed, column_count=1, has_toolbar=False):
    """Return a page with paragraphs above and below `figure`, and the figure's (x, y) on it."""
    rng, (height, width) = np.random.default_rng(seed), figure.shape[:2]
    page = Image.new("RGB", (width + int(rng.integers(200, 600)), height + 900), "white")
    font_size, margin = int(rng.integers(14, 22)), 60
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(font_size)
    x, y = (page.width - width) // 2, int(rng.integers(250, 600))
    column_width = (page.width - 2 * margin) // column_count
    line_tops = range(100, page.height - margin, round(font_size * rng.uniform(1.2, 1.5)))
    for column, top in itertools.product(range(column_count), line_tops):
        if not y - 3 * font_size < top < y + height + font_size:
            text = " ".join(rng.choice(PAGE_WORDS, 60))
            length = int((column_width - 30) / font.getlength(text) * len(text) * rng.choice([1, 1, 1, 1, 0.3]))
            draw.text((margin + column * column_width, top), text[:length], "black", font)
    if has_toolbar:
        draw.rectangle((0, 0, page.width, 60), "lightgrey")
    page.paste(Image.fromarray(figure), (x, y))
    return np.asarray(page), (x, y)
