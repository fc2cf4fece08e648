"""The visible words and graphics of a PDF page, read through PDFium."""

import ctypes
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import cv2
import numpy as np
import pypdfium2
from pypdfium2 import raw

from figpoint.articles.pdf.geometry import Rect

LINE_END_HYPHEN = "\x02"  # PDFium's replacement for a hyphen at the end of a line
MAX_FORM_DEPTH = 12
MAX_RULE_THICKNESS = 2.5  # points
MAX_RECTANGLE_SEGMENTS = 5
MAX_GLYPH_HEIGHT = 24  # points
MIN_WHITE_LEVEL = 250
ASCENT = 0.78  # of the font size
MIN_FONT_SIZE = 2.5  # points; a Type 3 font may report a size far below that of its glyphs
MIN_WATERMARK_SIZE = 20  # points, of diagonal text
MIN_POSITION_FREE_LETTERS = 15  # a shorter line counts as repeated only at the same height
SEGMENTATION_SIDE = 800  # pixels
MAX_FOREGROUND_LEVEL = 225

_LINE = re.compile(rf"\S[^\r\n{LINE_END_HYPHEN}]*{LINE_END_HYPHEN}?")
_WORD = re.compile(r"\S+")
_SUBSET_TAG = re.compile(r"^[A-Z]{6}\+|\+\w\w$")
_NON_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
# Special spaces, ligatures, and Adobe's private-use code points for small capitals and old-style digits.
_REPLACEMENTS = (
    dict.fromkeys("\t\xa0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f", " ")
    | {"\ufffe": LINE_END_HYPHEN}
    | {chr(0xF700 + ord(character)): character for character in "0123456789abcdefghijklmnopqrstuvwxyz"}
)
_REPLACEABLE = re.compile(f"[{''.join(_REPLACEMENTS)}]")

type LineKey = tuple[bytes, int]


class Style(NamedTuple):
    """A font's name and its size in points."""

    font: str
    size: float

    def matches(self, other: Style) -> bool:
        return self.font == other.font and abs(self.size - other.size) <= 0.03 * other.size


class Word(NamedTuple):
    """A word on the displayed page, which is upright after `quarter_turns` clockwise rotations of the page."""

    text: str
    box: Rect
    style: Style
    quarter_turns: int
    line_key: LineKey


class GraphicKind(Enum):
    IMAGE = auto()
    RULE = auto()
    RECTANGLE = auto()
    SHAPE = auto()


class Graphic(NamedTuple):
    """The clipped bounds of an image or path. `resolution` is an image's pixels per point, and 0 for a path."""

    box: Rect
    kind: GraphicKind
    resolution: float = 0


@dataclass(frozen=True)
class PageContent:
    box: Rect
    words: list[Word]
    graphics: list[Graphic]


def read_plain_lines(page: Any) -> list[tuple[str, LineKey]]:
    """Return the page's lines in content order, each with the key that identifies it on other pages."""
    text_page = page.get_textpage()
    return [
        (match[0].rstrip(), _build_line_key(match[0], text_page.raw, match.start()))
        for match in _LINE.finditer(_replace_characters(text_page.get_text_range()))
    ]


def read_content(page: Any) -> PageContent:
    """Return the page's visible words and graphics, in points from the top left corner of the displayed page."""
    left, bottom, right, top = page.get_bbox()
    to_display = pypdfium2.PdfMatrix(
        *{
            0: (1, 0, 0, -1, -left, top),
            90: (0, 1, 1, 0, -bottom, -left),
            180: (-1, 0, 0, 1, right, -bottom),
            270: (0, -1, -1, 0, top, right),
        }[page.get_rotation()]
    )
    page_box = Rect(0, 0, *page.get_size())
    graphics, text_object_count = [], 0
    hidden_objects: set[int] = set()
    invisible_boxes: dict[int, Rect] = {}
    for handle, object_type, box in _walk_objects(_list_page_objects(page), to_display, page_box, {}, 0):
        is_clipped_out = box.width < 0 or box.height < 0
        if object_type == raw.FPDF_PAGEOBJ_TEXT:
            text_object_count += 1
            if is_clipped_out:
                hidden_objects.add(_get_address(handle))
            elif _is_invisible_text(handle):
                invisible_boxes[_get_address(handle)] = box
        elif not is_clipped_out and (graphic := _build_graphic(handle, object_type, box)):
            graphics.append(graphic)
    is_scan = any(graphic.resolution and graphic.box.area > 0.7 * page_box.area for graphic in graphics)
    if not (is_scan and len(invisible_boxes) > max(20, 0.8 * text_object_count)):  # an OCR layer is the only text
        graphics, outlined_objects = _match_glyph_outlines(graphics, invisible_boxes)
        hidden_objects |= invisible_boxes.keys() - outlined_objects
    return PageContent(page_box, list(_read_words(page.get_textpage(), to_display, hidden_objects)), graphics)


def _match_glyph_outlines(graphics: list[Graphic], text_boxes: dict[int, Rect]) -> tuple[list[Graphic], set[int]]:
    """Find the invisible text that is drawn as paths, as browsers print synthetic bold.

    Returns:
        The other graphics, and the keys of those `text_boxes`.
    """
    paths: defaultdict[int, list[Graphic]] = defaultdict(list)
    for graphic in graphics if text_boxes else ():
        if not graphic.resolution and graphic.box.height < MAX_GLYPH_HEIGHT:
            paths[int(graphic.box.bottom // MAX_GLYPH_HEIGHT)].append(graphic)
    outlines, keys = set(), set()
    for key, box in text_boxes.items():
        row = int(box.bottom // MAX_GLYPH_HEIGHT)
        matches = [
            graphic
            for graphic in (*paths[row - 1], *paths[row], *paths[row + 1])
            if graphic.box.overlaps(box) and (box.contains(graphic.box) or graphic.box.contains(box))
        ]
        if any(graphic.kind is GraphicKind.SHAPE or box.contains(graphic.box) for graphic in matches):
            outlines.update(matches)
            keys.add(key)
    return [graphic for graphic in graphics if graphic not in outlines], keys


def has_graphics(page: Any) -> bool:
    """Return whether the page has any object other than text."""
    return any(raw.FPDFPageObj_GetType(handle) != raw.FPDF_PAGEOBJ_TEXT for handle in _list_page_objects(page))


def segment_image(page: Any, image: Graphic, text_boxes: list[Rect]) -> list[Graphic]:
    """Return the foreground components of `image` outside `text_boxes`, for an image that lies behind text."""
    scale = SEGMENTATION_SIDE / max(page.get_size())
    foreground = (page.render(scale=scale, grayscale=True).to_numpy() < MAX_FOREGROUND_LEVEL).astype(np.uint8)
    for box in text_boxes:
        left, top, right, bottom = (round(side * scale) for side in box)
        cv2.rectangle(foreground, (left - 2, top - 2), (right + 2, bottom + 2), (0,), cv2.FILLED)
    contours = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes = (
        Rect(x / scale, y / scale, (x + width) / scale, (y + height) / scale).intersect(image.box)
        for x, y, width, height in map(cv2.boundingRect, contours)
    )
    return [
        image._replace(box=box, kind=GraphicKind.RULE if box.shorter_side <= MAX_RULE_THICKNESS else GraphicKind.SHAPE)
        for box in boxes
        if box.area and box.longer_side > MAX_RULE_THICKNESS
    ]


def _replace_characters(text: str) -> str:
    return _REPLACEABLE.sub(lambda match: _REPLACEMENTS[match[0]], text)


def _build_line_key(line: str, text_handle: Any, index: int) -> LineKey:
    letters = line.encode("ascii", "ignore").translate(None, _NON_LETTERS)
    if len(letters) >= MIN_POSITION_FREE_LETTERS:
        return letters, 0
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(text_handle, index, x, y)
    return letters, round(y.value / 2)


def _get_address(handle: Any) -> int:
    return ctypes.addressof(handle.contents) if handle else 0


def _list_page_objects(page: Any) -> Iterator[Any]:
    return (raw.FPDFPage_GetObject(page.raw, index) for index in range(raw.FPDFPage_CountObjects(page.raw)))


def _walk_objects(
    handles: Iterator[Any], to_display: Any, clip: Rect, clip_cache: dict[int, Rect], depth: int
) -> Iterator[tuple[Any, int, Rect]]:
    """Yield the handle, type and clipped bounds of each object, descending into form objects."""
    sides = [ctypes.c_float() for _ in range(4)]
    for handle in handles:
        object_type = raw.FPDFPageObj_GetType(handle)
        object_clip = clip
        for path_box in _list_clip_boxes(handle, clip_cache):
            object_clip = object_clip.intersect(_transform_rect(to_display, *path_box))
        if object_type != raw.FPDF_PAGEOBJ_FORM:
            if raw.FPDFPageObj_GetBounds(handle, *sides):
                yield (
                    handle,
                    object_type,
                    _transform_rect(to_display, *(side.value for side in sides)).intersect(object_clip),
                )
        elif depth < MAX_FORM_DEPTH:
            matrix = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(handle, matrix)
            children = (raw.FPDFFormObj_GetObject(handle, i) for i in range(raw.FPDFFormObj_CountObjects(handle)))
            form_to_display = pypdfium2.PdfMatrix.from_raw(matrix).multiply(to_display)
            yield from _walk_objects(children, form_to_display, object_clip, clip_cache, depth + 1)


def _list_clip_boxes(handle: Any, clip_cache: dict[int, Rect]) -> Iterator[Rect]:
    """Yield the bounds of the object's clip paths. Objects share paths, which are cached by address."""
    clip_path = raw.FPDFPageObj_GetClipPath(handle)
    for path_index in range(raw.FPDFClipPath_CountPaths(clip_path)):
        if not (address := _get_address(raw.FPDFClipPath_GetPathSegment(clip_path, path_index, 0))):
            continue
        if address not in clip_cache:
            x, y, points = ctypes.c_float(), ctypes.c_float(), []
            for index in range(raw.FPDFClipPath_CountPathSegments(clip_path, path_index)):
                raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip_path, path_index, index), x, y)
                points.append((x.value, y.value))
            xs, ys = zip(*points, strict=True)
            clip_cache[address] = Rect(min(xs), min(ys), max(xs), max(ys))
        yield clip_cache[address]


def _read_colour(getter: Any, handle: Any) -> list[int]:
    """Return RGBA from one of PDFium's colour getters; opaque black for a pattern."""
    channels = [ctypes.c_uint() for _ in "RGBA"]
    return [channel.value for channel in channels] if getter(handle, *channels) else [0, 0, 0, 255]


def _is_invisible_text(handle: Any) -> bool:
    mode = raw.FPDFTextObj_GetTextRenderMode(handle)
    if mode == raw.FPDF_TEXTRENDERMODE_FILL:
        return not _read_colour(raw.FPDFPageObj_GetFillColor, handle)[3]
    return bool(mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _build_graphic(handle: Any, object_type: int, box: Rect) -> Graphic | None:
    """Return the object as a graphic, or None for a path that is white or transparent."""
    if object_type == raw.FPDF_PAGEOBJ_IMAGE:
        width, height, matrix = ctypes.c_uint(), ctypes.c_uint(), raw.FS_MATRIX()
        raw.FPDFImageObj_GetImagePixelSize(handle, width, height)
        raw.FPDFPageObj_GetMatrix(handle, matrix)
        # The clipped box underestimates a cropped image's extent, and the matrix omits the scale of enclosing forms.
        extent = max(box.longer_side, math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d), 1)
        return Graphic(box, GraphicKind.IMAGE, max(width.value, height.value) / extent)
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    if raw.FPDFPath_GetDrawMode(handle, fill, stroke):
        modes = (fill, raw.FPDFPageObj_GetFillColor), (stroke, raw.FPDFPageObj_GetStrokeColor)
        colours = (_read_colour(getter, handle) for mode, getter in modes if mode.value)
        if not any(alpha and min(rgb) < MIN_WHITE_LEVEL for *rgb, alpha in colours):
            return None
    if box.shorter_side <= MAX_RULE_THICKNESS:
        return Graphic(box, GraphicKind.RULE)
    is_rectangle = MAX_RECTANGLE_SEGMENTS - 1 <= raw.FPDFPath_CountSegments(handle) <= MAX_RECTANGLE_SEGMENTS
    return Graphic(box, GraphicKind.RECTANGLE if is_rectangle else GraphicKind.SHAPE)


def _read_words(text_page: Any, to_display: Any, hidden_objects: set[int]) -> Iterator[Word]:
    handle = text_page.raw
    indices: range | list[int] = range(text_page.count_chars())
    if hidden_objects:
        indices = [i for i in indices if _get_address(raw.FPDFText_GetTextObject(handle, i)) not in hidden_objects]
    codes = (raw.FPDFText_GetUnicode(handle, index) for index in indices)
    text = _replace_characters("".join(chr(code) if 0 < code <= 0x10FFFF else " " for code in codes))
    for line in _LINE.finditer(text):
        line_key = _build_line_key(line[0], handle, indices[line.start()])
        for match in _WORD.finditer(text, *line.span()):
            first, last = indices[match.start()], indices[match.end() - 1]
            if geometry := _measure_word(handle, first, last, to_display):
                yield Word(match[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace"), *geometry, line_key)


def _measure_word(handle: Any, first: int, last: int, to_display: Any) -> tuple[Rect, Style, int] | None:
    """Return the box, style and orientation of the characters `first` to `last`, or None for a diagonal watermark."""
    matrix, name = raw.FS_MATRIX(), ctypes.create_string_buffer(128)
    raw.FPDFText_GetMatrix(handle, first, matrix)
    raw.FPDFText_GetFontInfo(handle, first, name, len(name), None)
    size = abs(raw.FPDFText_GetFontSize(handle, first)) * math.hypot(matrix.c, matrix.d)
    x, y = matrix.a * to_display.a + matrix.b * to_display.c, matrix.a * to_display.b + matrix.b * to_display.d
    turns = -math.atan2(y, x) / (math.pi / 2)
    quarter_turns = round(turns) % 4
    start, end = raw.FS_RECTF(), raw.FS_RECTF()
    raw.FPDFText_GetLooseCharBox(handle, first, start)
    raw.FPDFText_GetLooseCharBox(handle, last, end)
    left, right = min(start.left, end.left), max(start.right, end.right)
    box = _transform_rect(to_display, left, min(start.bottom, end.bottom), right, max(start.top, end.top))
    if size < MIN_FONT_SIZE:
        size = max(size, box.width if quarter_turns % 2 else box.height)
    if abs(turns - round(turns)) > 0.1:
        if size >= MIN_WATERMARK_SIZE:
            return None
    elif not quarter_turns:  # the ascent and descent that fonts declare are unreliable, unlike the baseline
        origin = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(handle, first, *origin)
        baseline = to_display.on_point(origin[0].value, origin[1].value)[1]
        box = Rect(box.left, baseline - ASCENT * size, box.right, baseline + (1 - ASCENT) * size)
    return box, Style(_SUBSET_TAG.sub("", name.value.decode("latin-1")), round(size, 1)), quarter_turns


def _transform_rect(matrix: Any, x0: float, y0: float, x1: float, y1: float) -> Rect:
    """Return the bounds of a transformed rectangle, several times faster than `PdfMatrix.on_rect`."""
    a, b, c, d = matrix.a, matrix.b, matrix.c, matrix.d
    x, y, half_width, half_height = (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2
    x, y = a * x + c * y + matrix.e, b * x + d * y + matrix.f
    x_extent, y_extent = abs(a * half_width) + abs(c * half_height), abs(b * half_width) + abs(d * half_height)
    return Rect(x - x_extent, y - y_extent, x + x_extent, y + y_extent)
