"""Draw the example figures and their manifest, on scikit-image's public-domain images: `python examples/make.py`."""

import json
import math
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from skimage import data

EXAMPLES_DIRECTORY = Path(__file__).parent
OVERSAMPLING = 4
PANEL_SIDE, GUTTER_WIDTH = 380, 10  # pixels
HEAD_LENGTH, SHAFT_WIDTH = 22, 5  # pixels

CAPTIONS = {
    "fundus": "Fundus photograph of a normal left eye, showing the optic disc (white arrow) and the fovea "
    "(black arrow).",
    "cell": "Quantitative phase image. The yellow arrow points to a single cell floating in saline.",
    "compound": "Three ways to image tissue. (A) Immunohistochemistry for FHL2 stains a colonic gland (black arrow). "
    "(B) Quantitative phase image of a floating cell (arrowhead). (C) The green channel of a retinal photograph "
    "shows a microaneurysm (red arrow).",
}


def draw_arrow(image: Image.Image, tip: tuple[int, int], degrees: float, colour: str, length: int = 70) -> Image.Image:
    """Draw an arrow that points `degrees` clockwise from the right. One no longer than its head is an arrowhead."""
    half_outline = [
        (0, 0),
        (-HEAD_LENGTH, HEAD_LENGTH * 0.42),
        (-HEAD_LENGTH, SHAFT_WIDTH / 2),
        (-length, SHAFT_WIDTH / 2),
    ]
    outline = half_outline + [(x, -y) for x, y in reversed(half_outline)]
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = [(tip[0] + x * cos - y * sin, tip[1] + x * sin + y * cos) for x, y in outline]
    mask = Image.new("L", (image.width * OVERSAMPLING, image.height * OVERSAMPLING))
    ImageDraw.Draw(mask).polygon([(x * OVERSAMPLING, y * OVERSAMPLING) for x, y in corners], 255)
    return Image.composite(Image.new("RGB", image.size, colour), image.convert("RGB"), mask.reduce(OVERSAMPLING))


def draw_compound_figure() -> Image.Image:
    size = (PANEL_SIDE, PANEL_SIDE)
    panels = [
        draw_arrow(Image.fromarray(data.immunohistochemistry()).resize(size), (184, 300), -25, "black", 62),
        draw_arrow(Image.fromarray(data.cell()[110:]).resize(size), (259, 146), 45, "white", HEAD_LENGTH),
        draw_arrow(Image.fromarray(data.microaneurysms()).resize(size), (76, 92), 205, "red"),
    ]
    figure = Image.new("RGB", (len(panels) * (PANEL_SIDE + GUTTER_WIDTH) - GUTTER_WIDTH, PANEL_SIDE), "white")
    for index, (letter, panel) in enumerate(zip("ABC", panels, strict=True)):
        ImageDraw.Draw(panel).text((10, 4), letter, "white", ImageFont.load_default(34), stroke_width=0.7)
        figure.paste(panel, (index * (PANEL_SIDE + GUTTER_WIDTH), 0))
    return figure


def main() -> None:
    fundus = Image.fromarray(data.retina()).resize((700, 700))
    figures = {
        "fundus": draw_arrow(draw_arrow(fundus, (160, 296), 150, "white"), (376, 372), 225, "black"),
        "cell": draw_arrow(Image.fromarray(data.cell()), (376, 326), 42, "yellow", 80),
        "compound": draw_compound_figure(),
    }
    for name, figure in figures.items():
        figure.save(EXAMPLES_DIRECTORY / f"{name}.jpg", quality=88, subsampling=0)
    rows = [{"id": name, "image": f"{name}.jpg", "caption": CAPTIONS[name], "license": "CC0"} for name in figures]
    (EXAMPLES_DIRECTORY / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")


if __name__ == "__main__":
    main()
