"""The classification of a page's text blocks and graphics into obstacles and the components of artwork.

Lengths are in points.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np

from figpoint.articles.pdf.captions import Caption
from figpoint.articles.pdf.content import MAX_RULE_THICKNESS, Graphic, GraphicKind
from figpoint.articles.pdf.geometry import Rect, unite_rects
from figpoint.articles.pdf.text import Block, BodyStyle, outline_lines

GRID_SIDE = 1000  # cells along the page's longer side, for connected components
MAX_FRAME_THICKNESS = 7  # of a frame's side or rounded corner
MAX_SEPARATOR_GAP = 30  # between a vertical rule and the text that it runs along
MIN_RULE_LENGTH = 60  # a shorter isolated line is a symbol in a key or a plot
MIN_BACKGROUND_LINES = 8  # of body text, in front of a graphic that is a background
MIN_OBSTACLE_LINES = 5  # of prose in another style than the body's
MAX_SUBCAPTION_LINES = 3
MAX_TEXT_BOX_GRAPHICS = 6
MAX_TABLE_TITLE_GAP = 30

_CREDIT = re.compile(
    r"©|(?i:(?:image |photo )?"
    r"(?:credit|courtesy|(?:supplied|provided) by|source:|copyright|reproduced|reprinted|adapted))"
)


class ComponentKind(Enum):
    DRAWING = auto()  # images or shapes
    GRID = auto()  # rules and rectangles only: a table, or a simple chart
    RULE = auto()  # an isolated long line
    TEXT_BOX = auto()  # prose on a rectangle
    LETTERING = auto()  # short text, such as panel labels, tick labels and keys
    NOTE = auto()  # a few lines of prose, such as a legend or a table's footnote


@dataclass(frozen=True, eq=False)
class Component:
    """Connected graphics with the text inside them, or one text `block`."""

    box: Rect
    kind: ComponentKind
    block: Block | None = None

    @property
    def is_graphic(self) -> bool:
        return self.kind in (ComponentKind.DRAWING, ComponentKind.GRID)


@dataclass(frozen=True)
class Segmentation:
    """A page's `components`, the `obstacles` that no figure may cover, and the `body` blocks among those."""

    components: list[Component]
    obstacles: list[Rect]
    body: list[Block]


def is_credit(block: Block) -> bool:
    """Return whether `block` starts like a credit line."""
    return bool(_CREDIT.match(block.lines[0].text))


def _is_subcaption(block: Block) -> bool:
    return len(block.lines) <= MAX_SUBCAPTION_LINES and bool(re.match(r"\([a-lA-L]\) [A-Z]", block.lines[0].text))


def is_body_paragraph(block: Block, body_style: BodyStyle) -> bool:
    """Return whether `block` has several lines of prose in `body_style`."""
    return block.prose_line_count >= 2 and body_style.matches(block.style)


def is_background(graphic: Graphic, blocks: list[Block], body_style: BodyStyle) -> bool:
    """Return whether many lines of body text lie in front of `graphic`."""
    if graphic.box.shorter_side < MIN_RULE_LENGTH:
        return False
    lines = (line for block in blocks if is_body_paragraph(block, body_style) for line in block.lines)
    return sum(line.is_prose and graphic.box.overlaps(line.box, 4) for line in lines) >= MIN_BACKGROUND_LINES


def segment_page(
    page: Rect, graphics: list[Graphic], blocks: list[Block], captions: list[Caption], body_style: BodyStyle
) -> Segmentation:
    """Classify the `graphics` and text `blocks` of a page. The blocks do not include the `captions`."""
    graphics = _remove_frames(page, graphics, blocks, captions, body_style)
    tables = [table for caption in captions if (table := _find_ruled_table(caption, graphics, captions))]
    graphics = [graphic for graphic in graphics if not any(table.contains(graphic.box) for table in tables)]
    blocks = [block for block in blocks if not any(table.contains(block.box, 4) for table in tables)]
    components = []
    for group in _group_graphics(page, graphics, max_gap=2):
        box = unite_rects(graphic.box for graphic in group)
        inner_blocks = []
        if box.shorter_side > MAX_FRAME_THICKNESS:
            inner_blocks = [block for block in blocks if box.intersect(block.box).area > 0.7 * block.box.area]
        if inner_blocks:
            box = unite_rects([box, *(block.box for block in inner_blocks)])
            blocks = [block for block in blocks if block not in inner_blocks]
        components.append(Component(box, _classify_graphics(box, group, inner_blocks)))
    body = _select_body_blocks(blocks, body_style)
    for block in set(blocks).difference(body):
        is_note = block.prose_line_count >= 2 or (block.prose_line_count and block.lines[-1].ends_sentence)
        kind = (
            ComponentKind.NOTE
            if (is_note and not _is_subcaption(block)) or is_credit(block)
            else ComponentKind.LETTERING
        )
        components.append(Component(block.box, kind, block))
    components.sort(key=lambda component: component.box)
    return Segmentation(components, [*tables, *(box for block in body for box in outline_lines(block.lines))], body)


def _group_graphics(page: Rect, graphics: list[Graphic], max_gap: float) -> list[list[Graphic]]:
    """Return the connected components of `graphics`, found on a grid so that the time is linear in their number."""
    if not graphics:
        return []
    scale = GRID_SIDE / max(page.longer_side, 1)
    boxes = np.array([graphic.box for graphic in graphics]) + np.array([-1, -1, 1, 1]) * max_gap / 2
    cells = (boxes * scale).clip(0, GRID_SIDE).astype(int).tolist()
    grid = np.zeros((GRID_SIDE + 1, GRID_SIDE + 1), np.uint8)
    for left, top, right, bottom in cells:
        grid[top : bottom + 1, left : right + 1] = 1
    labels = cv2.connectedComponents(grid)[1]
    groups = defaultdict(list)
    for graphic, (left, top, _, _) in zip(graphics, cells, strict=True):
        groups[labels[top, left]].append(graphic)
    return list(groups.values())


def _remove_frames(
    page: Rect, graphics: list[Graphic], blocks: list[Block], captions: list[Caption], body_style: BodyStyle
) -> list[Graphic]:
    """Remove the borders and tints around captions and body text, and the vertical rules that run along them."""
    text_boxes = [caption.box for caption in captions] + [
        block.box
        for block in blocks
        if block.prose_line_count >= MIN_OBSTACLE_LINES and body_style.matches(block.style)
    ]

    def is_frame(graphic: Graphic) -> bool:
        box = graphic.box
        if graphic.kind is GraphicKind.RULE and box.height > MIN_RULE_LENGTH:
            return any(
                box.measure_y_overlap(text) > 0.5 * text.height
                and box.measure_x_overlap(text) > -MAX_SEPARATOR_GAP
                and (
                    box.height > 0.6 * page.height
                    or box.top < text.top - 2 * MIN_RULE_LENGTH < text.bottom < box.bottom
                )
                for text in text_boxes
            )
        if graphic.resolution or box.longer_side < 20:
            return False
        encloses_label = any(
            box.measure_y_overlap(line) > 0.7 * line.height and box.left - 2 <= line.left < box.right - 20
            for line in (caption.lines[0].box for caption in captions)
        )
        return encloses_label or is_background(graphic, blocks, body_style)

    strokes = [graphic for graphic in graphics if graphic.box.shorter_side <= MAX_FRAME_THICKNESS]
    frame_parts: set[Graphic] = set()
    for group in _group_graphics(page, strokes, max_gap=0.5):
        box = unite_rects(graphic.box for graphic in group)
        if any(box.contains(text, 4) for text in text_boxes):
            frame_parts.update(group)
    return [graphic for graphic in graphics if graphic not in frame_parts and not is_frame(graphic)]


def _find_ruled_table(caption: Caption, graphics: list[Graphic], captions: list[Caption]) -> Rect | None:
    """Return the extent of the horizontal rules of equal length under a table's `caption`, if it has them."""
    if not caption.label.is_table:
        return None
    rules: list[Rect] = []
    segments = (
        graphic.box
        for graphic in graphics
        if graphic.kind is GraphicKind.RULE and graphic.box.width > graphic.box.height
    )
    for segment in sorted(segments, key=lambda box: (round(box.top), box.left)):
        if rules and rules[-1].overlaps(segment, -1.5):
            rules[-1] = rules[-1].unite(segment)
        else:
            rules.append(segment)
    rules = [
        rule
        for rule in rules
        if rule.top > caption.box.top and rule.width > MIN_RULE_LENGTH and rule.measure_x_overlap(caption.box) > 0
    ]
    if not rules or rules[0].top - caption.box.bottom > MAX_TABLE_TITLE_GAP:
        return None
    foreign_boxes = [other.box for other in captions if other is not caption] + [
        graphic.box
        for graphic in graphics
        if (graphic.kind is GraphicKind.SHAPE and graphic.box.shorter_side > 15)
        or (graphic.kind is GraphicKind.IMAGE and graphic.box.longer_side > MIN_RULE_LENGTH)
    ]
    table = rules[0]
    for rule in rules[1:]:
        if abs(rule.left - table.left) < 4 and abs(rule.right - table.right) < 4:
            if any(table.unite(rule).overlaps(box) for box in foreign_boxes):
                break
            table = table.unite(rule)
    return table if table.height > MAX_TABLE_TITLE_GAP else None


def _classify_graphics(box: Rect, graphics: list[Graphic], inner_blocks: list[Block]) -> ComponentKind:
    if box.shorter_side <= 2 * MAX_RULE_THICKNESS and box.longer_side >= MIN_RULE_LENGTH and len(graphics) <= 2:
        return ComponentKind.RULE
    if box.shorter_side <= MAX_RULE_THICKNESS:
        return ComponentKind.RULE if box.longer_side >= MIN_RULE_LENGTH else ComponentKind.GRID
    kinds = {graphic.kind for graphic in graphics}
    has_prose = sum(block.prose_line_count for block in inner_blocks) >= MIN_OBSTACLE_LINES
    if has_prose and len(graphics) <= MAX_TEXT_BOX_GRAPHICS and GraphicKind.IMAGE not in kinds:
        return ComponentKind.TEXT_BOX
    return ComponentKind.GRID if kinds <= {GraphicKind.RULE, GraphicKind.RECTANGLE} else ComponentKind.DRAWING


def _select_body_blocks(blocks: list[Block], body_style: BodyStyle) -> list[Block]:
    """Return the paragraphs, their stray lines and their headings, in the order of `blocks`."""
    paragraphs = [
        block
        for block in blocks
        if (is_body_paragraph(block, body_style) and not _is_subcaption(block))
        or block.prose_line_count >= MIN_OBSTACLE_LINES
    ]
    body = set(paragraphs)
    for block in reversed(blocks):  # from the bottom up, so that a heading above a subheading is found
        size = block.style.size
        if (
            block in body
            or _is_subcaption(block)
            or not (re.search(r"[^\W\d]{3}", block.text) or (size > body_style.size and block.text[0].isdigit()))
        ):
            continue
        is_stray_line = body_style.matches(block.style) and (
            (block.prose_line_count and block.lines[-1].ends_sentence)
            or (" " in block.text and any(abs(block.box.left - other.box.left) < 1.5 for other in paragraphs))
        )
        is_heading = size >= 0.85 * body_style.size and any(
            (-2 < other.box.top - block.box.bottom < 2.2 * size and block.box.is_aligned_with(other.box, 2 * size))
            or (
                size >= body_style.size
                and 0 < other.box.top - block.box.bottom < 3 * size
                and -2 < block.box.left - other.box.left < 3 * size
            )
            for other in body
        )
        if is_stray_line or (is_heading and block.lines[0].is_upright):
            body.add(block)
    return [block for block in blocks if block in body]
