"""The layout analysis of a PDF: plain text for every page, and full analysis only for the pages that need it."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from figpoint.articles.pdf import content
from figpoint.articles.pdf.artwork import (
    ComponentKind,
    Segmentation,
    is_background,
    is_body_paragraph,
    is_credit,
    segment_page,
)
from figpoint.articles.pdf.assignment import Placement, Side, assign_artwork, grow_uncaptioned
from figpoint.articles.pdf.captions import Caption, CaptionFinder, is_pointer
from figpoint.articles.pdf.content import Graphic
from figpoint.articles.pdf.geometry import Rect
from figpoint.articles.pdf.labels import parse_label
from figpoint.articles.pdf.text import (
    Block,
    BodyStyle,
    Line,
    build_blocks,
    build_lines,
    find_body_style,
    join_lines,
    outline_lines,
)

MIN_REPEAT_FRACTION = 0.25  # of the pages, for a running head; odd and even pages may differ
VERTICAL_MARGIN, SIDE_MARGIN = 0.11, 0.08  # of the page's height and width, where repeated content is no artwork
REFERENCE_PAGE_COUNT = 4  # pages that are sampled for the body style and for repeated graphics
MAX_SHORT_PAGE_COUNT = 5
MAX_PANEL_LETTERS = 3  # a repeated line of so few letters is a row of panel labels
MIN_UNCAPTIONED_SIDE = 80  # points
MAX_LEGEND_GAP = 30  # points between artwork and a legend that is apart from its title
MAX_TRIM_FRACTION = 0.2  # of a figure's area, to exclude text that its bounds overlap


@dataclass(frozen=True)
class Artwork:
    """A figure's position.

    Attributes:
        page_index: The page, counted from 0.
        box: The bounds, in points from the top left corner of the displayed page.
        quarter_turns: The clockwise rotations that make it upright.
        resolution: The pixels per point of its main image, or 0 if it is a vector drawing.
        masks: The boxes of caption text inside `box`, which are blanked.
        credit: The credit line next to it.
    """

    page_index: int
    box: Rect
    quarter_turns: int
    resolution: float
    masks: tuple[Rect, ...] = ()
    credit: str | None = None


@dataclass(frozen=True)
class Page:
    """A page's content, rotated clockwise by `quarter_turns` so that its captions are upright."""

    index: int
    box: Rect
    quarter_turns: int
    lines: list[Line]
    graphics: list[Graphic]

    @property
    def displayed_box(self) -> Rect:
        return self.to_display(self.box)

    def normalize_box(self, box: Rect) -> Rect:
        """Return `box` in fractions of the displayed page's width and height."""
        (left, top, right, bottom), (_, _, width, height) = self.to_display(box), self.displayed_box
        return Rect(left / width, top / height, right / width, bottom / height)

    def to_display(self, box: Rect) -> Rect:
        return box.rotate(-self.quarter_turns, self.box)


@dataclass(frozen=True)
class PageLayout:
    """A page's `captions`, its other text `blocks` without running heads, and their `segmentation`."""

    page: Page
    captions: list[Caption]
    blocks: list[Block]
    segmentation: Segmentation
    finder: CaptionFinder


class Document:
    """The pages of an open PDFium document, analysed on demand."""

    def __init__(self, pdf: Any, max_page_count: int | None = None) -> None:
        self._pdf = pdf
        self._plain_lines = []
        for page in islice(pdf, max_page_count):
            with closing(page):
                self._plain_lines.append(content.read_plain_lines(page))
        self.page_texts = ["\n".join(text for text, _ in lines) for lines in self._plain_lines]
        counts = Counter(key for lines in self._plain_lines for key in {key for _, key in lines})
        min_repeat_count = max(2, MIN_REPEAT_FRACTION * len(self.page_texts))
        self._repeated_keys = {
            key
            for key, count in counts.items()
            if count >= min_repeat_count and not 0 < len(key[0]) <= MAX_PANEL_LETTERS
        }
        self._pages: dict[int, Page] = {}
        self._layouts: dict[int, PageLayout] = {}
        self._repeated_graphics: set[tuple[int, ...]] = set()
        self.body_style = BodyStyle()
        self._margin_boxes: set[Rect] = set()
        # The part of a page that is in no margin, in fractions of its width and height.
        self._text_area = Rect(SIDE_MARGIN, VERTICAL_MARGIN, 1 - SIDE_MARGIN, 1 - VERTICAL_MARGIN)

    def learn_conventions(self, page_indices: list[int]) -> None:
        """Find the body style and the repeated graphics, from the pages at `page_indices` and a sample of others."""
        page_count = len(self.page_texts)
        first = max(0, min(1, page_count - REFERENCE_PAGE_COUNT))
        sample = [self.read_page(index) for index in range(first, min(page_count, first + REFERENCE_PAGE_COUNT))]
        pages = list({page.index: page for page in [*sample, *map(self.read_page, page_indices)]}.values())
        blocks = {page.index: build_blocks(page.lines) for page in pages}
        text_blocks = [block for page in pages for block in blocks[page.index] if not parse_label(block.lines[0].text)]
        self.body_style = find_body_style(line for block in text_blocks for line in block.lines)
        paragraphs = {
            page.index: [
                block.box
                for block in blocks[page.index]
                if is_body_paragraph(block, self.body_style) and not all(line.is_repeated for line in block.lines)
            ]
            for page in pages
        }
        for page in pages:
            for box in paragraphs[page.index]:
                if page.index or box.top < page.box.height / 2:  # the first page's footer may be a paragraph
                    self._text_area = self._text_area.unite(page.normalize_box(box))
        counts = Counter(key for page in pages for key in {_build_graphic_key(page, item) for item in page.graphics})
        for page in pages:
            for graphic in page.graphics:
                key, box = _build_graphic_key(page, graphic), graphic.box
                if counts[key] < 2:
                    continue
                if self._is_in_margin(page, box):
                    self._margin_boxes.add(page.to_display(box))
                elif not (
                    (counts[key] >= max(4, 0.8 * len(pages)) and not graphic.resolution)
                    or any(
                        box.overlaps(paragraph, min(10, box.shorter_side / 2)) for paragraph in paragraphs[page.index]
                    )
                ):
                    continue
                self._repeated_graphics.add(key)

    def _is_in_margin(self, page: Page, box: Rect) -> bool:
        return self._text_area.intersect(page.normalize_box(box)).shorter_side < 0

    def has_graphics(self, index: int) -> bool:
        with closing(self._pdf[index]) as page:
            return content.has_graphics(page)

    def read_page(self, index: int) -> Page:
        """Return the lines and graphics of the page at `index`."""
        if index not in self._pages:
            with closing(self._pdf[index]) as pdf_page:
                page = content.read_content(pdf_page)
            lines = build_lines(page.words, page.box, 0, self._repeated_keys)
            labelled_lines = [line for line in lines if parse_label(line.text)]
            quarter_turns = 0
            if labelled_lines and not any(line.is_upright for line in labelled_lines):
                box = max(labelled_lines, key=lambda line: len(line.text)).box
                quarter_turns = next((word.quarter_turns for word in page.words if box.overlaps(word.box)), 0)
                lines = build_lines(page.words, page.box, quarter_turns, self._repeated_keys)
            graphics = [item._replace(box=item.box.rotate(quarter_turns, page.box)) for item in page.graphics]
            self._pages[index] = Page(index, page.box.rotate(quarter_turns, page.box), quarter_turns, lines, graphics)
        return self._pages[index]

    def analyse_page(self, index: int) -> PageLayout:
        """Return the layout of the page at `index`."""
        if index not in self._layouts:
            self._layouts[index] = self._build_layout(self.read_page(index))
        return self._layouts[index]

    def build_body_text(self) -> str:
        """Return the document's text without running heads and, on the analysed pages, without captions."""
        texts: list[str] = []
        for index, lines in enumerate(self._plain_lines):
            if layout := self._layouts.get(index):
                blocks = [
                    block
                    for block in layout.blocks
                    if block.prose_line_count or block.lines[-1].ends_sentence or block in layout.segmentation.body
                ]
                blocks.sort(key=lambda block: block.box.left > 0.45 * layout.page.box.width)
                texts += (line.text for block in blocks for line in block.lines)
            else:
                texts += (text for text, key in lines if key not in self._repeated_keys)
        return join_lines(texts)

    def _build_layout(self, page: Page) -> PageLayout:
        graphics = [item for item in page.graphics if _build_graphic_key(page, item) not in self._repeated_graphics]
        finder = CaptionFinder(page.lines, graphics, self.body_style)
        captions = finder.find_captions()
        caption_lines = {line for caption in captions for line in caption.lines}
        blocks, running_heads = [], []
        for block in build_blocks([line for line in page.lines if line not in caption_lines and not is_pointer(line)]):
            is_repeated = all(line.is_repeated for line in block.lines)
            is_header = (
                len(block.text) > 15
                and block.box.bottom < VERTICAL_MARGIN * page.box.height
                and len(block.lines) == 1
                and not any(graphic.box.top < block.box.top < graphic.box.bottom for graphic in graphics)
            )
            # In a short article, the odd or the even pages' running head occurs only once.
            is_sole_header = (
                len(self.page_texts) <= MAX_SHORT_PAGE_COUNT
                and self._text_area.top < VERTICAL_MARGIN
                and block.box.bottom < (self._text_area.top - 0.01) * page.box.height
                and (len(block.text) > 15 or block.text.isdigit())
            )
            if is_sole_header or (is_repeated and (is_header or self._is_in_margin(page, block.box))):
                running_heads.append(page.to_display(block.box))
            elif not (is_repeated and block.style.size >= content.MIN_WATERMARK_SIZE and len(block.text) > 4):
                blocks.append(block)

        running_heads += self._margin_boxes

        def is_decoration(box: Rect) -> bool:
            """Return whether `box` is in a margin, and touches a running head or is level with one."""
            if not self._is_in_margin(page, box):
                return False
            box = page.to_display(box)
            is_header_or_footer = not self._text_area.top < box.top / page.displayed_box.height < self._text_area.bottom
            return any(
                head.overlaps(box, -2)
                or (is_header_or_footer and head.height < 50 and head.measure_y_overlap(box) > -2)
                for head in running_heads
            )

        blocks = [block for block in blocks if not is_decoration(block.box)]
        artwork_graphics = []
        for graphic in graphics:
            if graphic.resolution and not page.quarter_turns and is_background(graphic, blocks, self.body_style):
                with closing(self._pdf[page.index]) as pdf_page:
                    artwork_graphics += content.segment_image(pdf_page, graphic, [line.box for line in page.lines])
            elif not is_decoration(graphic.box):
                artwork_graphics.append(graphic)
        segmentation = segment_page(page.box, artwork_graphics, blocks, captions, self.body_style)
        return PageLayout(replace(page, graphics=artwork_graphics), captions, blocks, segmentation, finder)


def place_figures(layouts: Iterable[PageLayout]) -> dict[int, dict[Caption, Placement]]:
    """Return the placements on each page, by page index, given the side that most of the figures are on."""
    layouts = list(layouts)

    def assign_all(usual_side: Side | None) -> dict[int, dict[Caption, Placement]]:
        return {
            layout.page.index: assign_artwork(layout.captions, layout.segmentation, usual_side) for layout in layouts
        }

    placements = assign_all(None)
    counts = Counter(
        placement.side
        for page_placements in placements.values()
        for caption, placement in page_placements.items()
        if not caption.label.is_table
    )
    if not counts[Side.BELOW]:
        return placements
    return assign_all(Side.ABOVE if counts[Side.ABOVE] > counts[Side.BELOW] else Side.BELOW)


def find_uncaptioned_box(layout: PageLayout, placements: dict[Caption, Placement]) -> Rect | None:
    """Return the bounds of the page's largest artwork that is in none of the `placements`, if it is large."""
    placed_boxes = [placement.box for placement in placements.values()]
    components = [
        component
        for component in layout.segmentation.components
        if not any(box.overlaps(component.box, -1) for box in placed_boxes)
    ]
    seed = max((item for item in components if item.is_graphic), key=lambda item: item.box.area, default=None)
    if seed is None or seed.box.shorter_side < MIN_UNCAPTIONED_SIDE / 3:
        return None
    obstacles = [*layout.segmentation.obstacles, *placed_boxes, *(caption.box for caption in layout.captions)]
    box = grow_uncaptioned(seed, obstacles, components)
    return box if box.shorter_side >= MIN_UNCAPTIONED_SIDE else None


def find_detached_legend(
    layout: PageLayout, caption: Caption, placement: Placement, document: Document
) -> tuple[Line, ...]:
    """Return the legend under or beside artwork whose label and title are above it."""
    if placement.side is not Side.BELOW:
        return ()
    box = placement.box
    legends = [
        block
        for block in layout.blocks
        if block.style.size < 0.96 * document.body_style.size and block.lines[-1].ends_sentence and not is_credit(block)
    ]
    under = [
        block
        for block in legends
        if -2 < block.box.top - box.bottom < MAX_LEGEND_GAP
        and block.box.left < box.right
        and block.box.right > min(box.left, caption.box.left)
    ]
    beside = [
        block for block in legends if box.right - 2 < block.box.left and box.top - 10 < block.box.top < box.bottom
    ]
    if beside:  # another column's notes are no legend
        column = Rect(box.right + 2, caption.box.top, beside[0].box.right, beside[0].box.top - 1)
        other_boxes = [block.box for block in layout.blocks] + [other.box for other in layout.captions]
        if any(column.overlaps(other) for other in other_boxes if other != caption.box):
            beside = []
    return layout.finder.collect_lines((under + beside)[0].lines[0]) if under or beside else ()


def build_artwork(layout: PageLayout, box: Rect) -> Artwork:
    """Return the artwork within `box`, trimmed to exclude the text that overlaps its edges."""
    page = layout.page
    caption_boxes = [text for caption in layout.captions for text in outline_lines(caption.lines)]
    for text in [*caption_boxes, *layout.segmentation.obstacles]:
        if box.overlaps(text):
            options = (
                box._replace(left=text.right),
                box._replace(top=text.bottom),
                box._replace(right=text.left),
                box._replace(bottom=text.top),
            )
            trimmed_box = max(options, key=lambda option: option.area)
            removed_box = box.intersect(text)
            spans_edge = removed_box.area > 0.5 * (box.area - trimmed_box.area) or removed_box.shorter_side < 12
            if spans_edge and trimmed_box.area >= (1 - MAX_TRIM_FRACTION) * box.area:
                box = trimmed_box
    images = [item for item in page.graphics if item.resolution and box.intersect(item.box).area > 0]
    image_area = sum(image.box.area for image in images)
    main_image = max(images, key=lambda image: image.box.area) if image_area > 0.1 * box.area else None
    credits = (
        component.block.text
        for component in layout.segmentation.components
        if component.kind is ComponentKind.NOTE and component.block and is_credit(component.block)
        if box.overlaps(component.box, -MAX_LEGEND_GAP / 2)
    )
    return Artwork(
        page_index=page.index,
        box=page.to_display(box.intersect(page.box)),
        quarter_turns=page.quarter_turns,
        resolution=main_image.resolution if main_image else 0,
        masks=tuple(
            page.to_display(text)
            for text in caption_boxes
            if box.overlaps(text, 3) and not any(image.box.contains(text) for image in images)
        ),
        credit=next(credits, None),
    )


def _build_graphic_key(page: Page, graphic: Graphic) -> tuple[int, ...]:
    return *map(round, page.to_display(graphic.box)), round(100 * graphic.resolution)
