"""A result drawn over its figure."""

import numpy as np
from PIL import Image, ImageDraw

from figpoint.imaging.arrays import Pixels
from figpoint.imaging.fonts import load_font
from figpoint.results import Arrow, Box, PanelKind, Point, Pointer, Polygon, Result

type Rgb = tuple[int, int, int]

PANEL_COLOUR = (0, 158, 255)
ARROW_COLOUR = (255, 64, 129)
MARKER_COLOUR = (230, 120, 0)
REGION_COLOUR = (0, 230, 118)
REGION_OPACITY = 48  # of 255
BACKGROUND_GREY = 48
MAX_BACKGROUND_SIDE = 1000  # pixels
SIDE_PER_LINE_WIDTH = 400  # pixels of the image's longer side
MAX_PHRASE_CHARACTERS = 40


def draw_overlay(result: Result, pixels: Pixels | None = None) -> Image.Image:
    """Draw the panels with their modalities, the regions, and the arrows and markers with their phrases and scores.

    Args:
        result: A result with the status `done`.
        pixels: The figure as a (height, width, 3) RGB array at any scale. By default the background is grey.
    """
    if pixels is None:
        step = max(result.width, result.height, MAX_BACKGROUND_SIDE) / MAX_BACKGROUND_SIDE
        shape = (round(result.height / step) or 1, round(result.width / step) or 1, 3)
        pixels = np.full(shape, BACKGROUND_GREY, np.uint8)
    image = Image.fromarray(pixels)
    canvas = _Canvas(image, max(image.size) / max(result.width, result.height, 1))
    for panel in result.panels:
        left, top, right, bottom = panel.box
        canvas.draw_box((left, top, right - 1, bottom - 1), PANEL_COLOUR)
    for region in result.regions:
        canvas.fill_polygon(region.polygon, REGION_COLOUR)
        canvas.draw_polygon(region.polygon, REGION_COLOUR)
    for arrow in result.arrows:
        canvas.draw_box(arrow.box, ARROW_COLOUR)
        canvas.draw_dot(arrow.tip, ARROW_COLOUR)
    for marker in result.markers:
        canvas.draw_box(marker.box, MARKER_COLOUR)
    for panel in result.panels:
        if label := " ".join(
            filter(None, (panel.label, panel.kind if panel.kind == PanelKind.CHART else panel.modality))
        ):
            canvas.draw_label(label, (panel.box[2], panel.box[1]), PANEL_COLOUR, is_above=False)
    # One label for each phrase in a panel, or for each region that has none.
    pointers: tuple[Pointer, ...] = (*result.arrows, *result.markers)
    for pointer in {(pointer.panel, pointer.phrase or pointer.region): pointer for pointer in pointers}.values():
        if label := _format_pointer_label(pointer, result):
            is_above = (
                not isinstance(pointer, Arrow) or pointer.direction[1] > 0
            )  # the tail's side, clear of the region
            colour = ARROW_COLOUR if isinstance(pointer, Arrow) else MARKER_COLOUR
            canvas.draw_label(label, (pointer.box[2], pointer.box[1 if is_above else 3]), colour, is_above=is_above)
    return image


def _format_pointer_label(pointer: Pointer, result: Result) -> str:
    """Return "phrase R0.82 P0.91", with the region's and the phrase's scores."""
    phrase = pointer.phrase or ""
    parts = [phrase if len(phrase) <= MAX_PHRASE_CHARACTERS else f"{phrase[:MAX_PHRASE_CHARACTERS]}..."]
    if pointer.region is not None:
        parts.append(f"R{result.regions[pointer.region].score:.2f}")
    if phrase and pointer.phrase_score is not None:
        parts.append(f"P{pointer.phrase_score:.2f}")
    return " ".join(" ".join(parts).split())


class _Canvas:
    """Draws in the figure's coordinates on an image that is `scale` times as large."""

    def __init__(self, image: Image.Image, scale: float) -> None:
        self._draw = ImageDraw.Draw(image, "RGBA")
        self._size = image.size
        self._scale = scale
        self._line_width = max(1, round(max(image.size) / SIDE_PER_LINE_WIDTH))
        self._font = load_font(8 + 3 * self._line_width)

    def _scale_point(self, point: Point) -> Point:
        return point[0] * self._scale, point[1] * self._scale

    def draw_polygon(self, polygon: Polygon, colour: Rgb) -> None:
        self._draw.line(list(map(self._scale_point, polygon + polygon[:1])), colour, self._line_width)

    def draw_box(self, box: Box, colour: Rgb) -> None:
        left, top, right, bottom = box
        self.draw_polygon(((left, top), (right, top), (right, bottom), (left, bottom)), colour)

    def fill_polygon(self, polygon: Polygon, colour: Rgb) -> None:
        if len(polygon) > 1:
            self._draw.polygon(list(map(self._scale_point, polygon)), (*colour, REGION_OPACITY))

    def draw_dot(self, point: Point, colour: Rgb) -> None:
        self._draw.circle(self._scale_point(point), 1.5 * self._line_width, colour)

    def draw_label(self, text: str, corner: Point, colour: Rgb, *, is_above: bool) -> None:
        """Write `text` on a rectangle that ends at `corner`, shifted as far as necessary to lie inside the image."""
        _, _, width, height = (side + 2 * self._line_width for side in self._font.getbbox(text))
        x, y = self._scale_point(corner)
        x = max(0, min(x, self._size[0]) - width)
        y = max(0, min(y - height if is_above else y, self._size[1] - height))
        self._draw.rectangle((x, y, x + width, y + height), colour)
        self._draw.text((x + self._line_width, y), text, "white", self._font)
