"""The figures of a whole PDF: captions paired with artwork on the same page or on another, and continued captions."""

import re
from dataclasses import dataclass

from figpoint.articles.pdf.artwork import is_body_paragraph
from figpoint.articles.pdf.assignment import Placement
from figpoint.articles.pdf.captions import Caption, is_pointer
from figpoint.articles.pdf.labels import find_citations, may_contain_caption
from figpoint.articles.pdf.layout import (
    Artwork,
    Document,
    PageLayout,
    build_artwork,
    find_detached_legend,
    find_uncaptioned_box,
    place_figures,
)
from figpoint.articles.pdf.text import MIN_PROSE_CHARACTERS, Line, join_lines

FULL_LINE_FRACTION = 0.85  # of the caption's width; a shorter line is its last
MAX_OVERFLOW_LINES = 25
MAX_PLATE_CHARACTERS = 300  # of body text on a page that holds only a figure
MIN_PHOTOGRAPH_SIDE = 100  # points, of an image in a document without captions

_REFERENCES_HEADING = re.compile(r"^\W*(?:\d+\W*)?(?:references|bibliography|literature cited)\W*$", re.I | re.M)


@dataclass
class FigureEntry:
    """A figure's label, caption text and artwork; each may be absent.

    `page_index` is the caption's page or, if the figure `is_only_cited`, the first page that cites it.
    """

    page_index: int
    key: str
    label: str | None = None
    text: str = ""
    artwork: Artwork | None = None
    is_required: bool = True
    is_continuation: bool = False
    is_closed: bool = False
    is_only_cited: bool = False


def extract_figures(document: Document) -> tuple[list[FigureEntry], dict[str, list[str]]]:
    """Return the document's figures, and the sentences that cite each, by label key.

    A figure of the main article that is captioned or cited, but whose artwork was not found, has no `artwork`.
    """
    indices = [index for index, text in enumerate(document.page_texts) if may_contain_caption(text)]
    citations = find_citations(document.build_body_text())
    entries: list[FigureEntry] = []
    if indices or citations:
        document.learn_conventions(indices)
        entries = _match_captions(document, indices)
        # In content order, a caption may follow other text on its line.
        if missing_numbers := _list_missing_numbers(entries, citations):
            pattern = re.compile(rf"(?<!\()Fig(?:ure|\.)? ?(?:{'|'.join(map(str, missing_numbers))})\b", re.IGNORECASE)
            indices = sorted({*indices, *(i for i, text in enumerate(document.page_texts) if pattern.search(text))})
            entries = _match_captions(document, indices)
        citations = find_citations(document.build_body_text())
    missing_numbers = _list_missing_numbers(entries, citations)
    if not entries:
        entries = _list_uncaptioned(document)
    return entries + _build_cited_entries(document, missing_numbers), citations


def _build_cited_entries(document: Document, numbers: list[int]) -> list[FigureEntry]:
    """Return an entry for each of the figure `numbers`, which are cited but have no caption."""
    first_page_indices: dict[str, int] = {}
    for index, text in enumerate(document.page_texts if numbers else ()):
        first_page_indices = dict.fromkeys(find_citations(text), index) | first_page_indices
    return [
        FigureEntry(first_page_indices.get(f"fig{number}", 0), f"fig{number}", f"Figure {number}", is_only_cited=True)
        for number in numbers
    ]


def _list_missing_numbers(entries: list[FigureEntry], citations: dict[str, list[str]]) -> list[int]:
    """Return the cited or skipped figure numbers that have no entry. A number beyond a gap is another work's."""
    numbers = {int(match[1]) for entry in entries if (match := re.fullmatch(r"fig(\d+)[a-z]?", entry.key))}
    if any(entry.key == "fig" for entry in entries):
        numbers.add(1)
    last = max(numbers, default=0)
    while f"fig{last + 1}" in citations:
        last += 1
    return [number for number in range(1, last + 1) if number not in numbers and f"fig{number}" in citations]


def _match_captions(document: Document, indices: list[int]) -> list[FigureEntry]:
    layouts = [document.analyse_page(index) for index in indices]
    placements = place_figures(layouts)
    # A sentence that ends in a citation can look like a caption, but it lacks the true caption's distinct style.
    distinct_keys = {
        caption.label.key
        for page_placements in placements.values()
        for caption in page_placements
        if len(caption.text) >= MIN_PROSE_CHARACTERS and not document.body_style.matches(caption.style)
    }
    entries = []
    for layout in layouts:
        index = layout.page.index
        for caption in layout.captions:
            placement = placements[index].get(caption)
            is_plain = all(map(document.body_style.matches, (caption.style, caption.lines[0].first_style)))
            if caption.label.is_table or (placement and is_plain and caption.label.key in distinct_keys):
                continue
            legend = find_detached_legend(layout, caption, placement, document) if placement else ()
            extended_caption = caption.extend(legend or _find_overflow(document, layout, caption, placements[index]))
            label = caption.label
            artwork = build_artwork(layout, placement.box) if placement else None
            entries.append(
                FigureEntry(
                    index,
                    label.key,
                    label.text,
                    extended_caption.text,
                    artwork,
                    label.is_required,
                    caption.is_continuation,
                    extended_caption.is_closed,
                )
            )
    entries = _merge_repeated_labels(entries)
    _attach_distant_artwork(document, entries, placements)
    return [entry for entry in entries if entry.artwork or entry.is_required]


def _find_overflow(
    document: Document, layout: PageLayout, caption: Caption, placements: dict[Caption, Placement]
) -> tuple[Line, ...]:
    """Return the lines on the next page that continue `caption` without repeating its label."""
    if caption.is_closed or layout.page.index + 1 == len(document.page_texts):
        return ()
    last, size = caption.lines[-1], caption.style.size
    other_boxes = [block.box for block in layout.blocks if block.prose_line_count]
    other_boxes += [other.box for other in layout.captions] + [placement.box for placement in placements.values()]
    if any(box.top > caption.box.bottom and box.measure_x_overlap(last.box) > 0 for box in other_boxes):
        return ()
    is_announced = caption.has_pointer or any(
        is_pointer(line) and line.box.top > caption.box.top for line in layout.page.lines
    )
    widest = max(line.box.width for line in caption.lines)
    is_cut_off = last.is_prose and last.box.width >= FULL_LINE_FRACTION * widest and not last.ends_sentence
    is_body_style = document.body_style.matches(caption.style)
    is_at_bottom = caption.box.bottom > 0.85 * layout.page.box.height
    if not (is_announced or is_cut_off or is_at_bottom):
        return ()
    following = document.analyse_page(layout.page.index + 1)
    if any(other.label.key == caption.label.key for other in following.captions):
        return ()
    obstacles = [block.box for block in following.blocks] + [other.box for other in following.captions]
    is_in_legend_list = len(layout.captions) > 1 and bool(following.captions) and not placements
    for block in sorted(following.blocks, key=lambda block: (round(block.box.left / 100), block.box.top)):
        is_first = not any(box.bottom < block.box.top + 1 for box in obstacles)
        has_style = abs(block.style.size - size) <= 0.03 * size and any(
            line.style.font == block.style.font for line in caption.lines
        )
        if not has_style or not (block.lines[-1].ends_sentence or block.prose_line_count > 1):
            continue
        if is_body_style:
            is_overflow = is_first and (is_announced or is_cut_off or is_in_legend_list)
        else:
            # A reference list is often in the captions' style, but no body text follows it.
            later_blocks = [other for other in following.blocks if other.box.top > block.box.bottom]
            is_references = len(block.lines) > MAX_OVERFLOW_LINES or (
                later_blocks and not any(is_body_paragraph(other, document.body_style) for other in later_blocks)
            )
            is_overflow = is_announced or (is_first and not is_references)
        if is_overflow:
            return following.finder.collect_lines(block.lines[0])
    return ()


def _merge_repeated_labels(entries: list[FigureEntry]) -> list[FigureEntry]:
    """Combine the entries of each label into one for each piece of artwork, or into one if there is no artwork.

    A label recurs above a continued caption, next to artwork whose legend is on another page, in a list of figures,
    and on each page of a figure that spans several.
    """
    groups: dict[str, list[FigureEntry]] = {}
    for entry in entries:
        groups.setdefault(entry.key, []).append(entry)
    merged_entries = []
    for group in groups.values():
        placed = [entry for entry in group if entry.artwork]
        legend = max(
            (entry for entry in group if not entry.is_continuation), key=lambda entry: len(entry.text), default=group[0]
        )
        titled = [entry for entry in placed if entry.text and not entry.is_continuation]
        if titled and not legend.artwork and not _starts_alike(legend.text, titled[0].text):
            legend = titled[0]
        parts = [legend]
        for entry in group:
            if entry.is_continuation and not (entry.artwork or entry is legend or parts[-1].is_closed):
                parts.append(entry)
        text = join_lines(part.text for part in parts)
        for entry in placed or [legend]:
            if entry is legend or not entry.text or (entry in titled and not legend.artwork):
                entry.text = text
            merged_entries.append(entry)
    return merged_entries


def _starts_alike(legend: str, title: str) -> bool:
    return legend[:20].casefold() == title[:20].casefold() or len(title) < 20


def _attach_distant_artwork(
    document: Document, entries: list[FigureEntry], placements: dict[int, dict[Caption, Placement]]
) -> None:
    """Give each caption without artwork the uncaptioned artwork of an adjacent page or a manuscript's last pages."""
    unplaced = [(entry.page_index, entry) for entry in entries if not entry.artwork]
    used_indices: set[int] = set()

    def find_artwork(index: int) -> Artwork | None:
        if index in used_indices or not 0 <= index < len(document.page_texts) or not document.has_graphics(index):
            return None
        layout = document.analyse_page(index)
        if index not in placements:
            placements.update(place_figures([layout]))
        box = find_uncaptioned_box(layout, placements[index])
        return build_artwork(layout, box) if box else None

    def is_plate(index: int) -> bool:
        layout = document.analyse_page(index)
        return not layout.captions and sum(len(block.text) for block in layout.segmentation.body) < MAX_PLATE_CHARACTERS

    required = [(index, entry) for index, entry in unplaced if entry.is_required]
    if not required:
        required = [
            (index, entry) for index, entry in unplaced if entry.key == "fig" or entry.key.startswith("extended")
        ]
    page_indices = [index for index, _ in required]
    if not page_indices:
        return

    def find_adjacent_artwork(index: int) -> Artwork | None:
        artwork = find_artwork(index)
        # The top of the first page is a banner or a graphical abstract, unless the page has nothing else.
        is_banner = artwork and not index and not is_plate(0) and artwork.box.top < document.read_page(0).box.height / 2
        return None if is_banner else artwork

    is_legend_list = len(set(page_indices)) < len(page_indices)
    if is_legend_list or not any(find_adjacent_artwork(index - 1) for index in page_indices):
        later_indices = range(max(page_indices) + 1, len(document.page_texts))
        plates = [artwork for index in later_indices if (artwork := find_artwork(index)) and is_plate(index)]
        # The order is reliable only if the counts agree, with or without the supplementary figures.
        for candidates in required, unplaced:
            if len(plates) == len(candidates) and (is_legend_list or len(unplaced) == len(entries)):
                for (_, entry), artwork in zip(candidates, plates, strict=True):
                    entry.artwork = artwork
                return
        if is_legend_list:
            used_indices.update(plate.page_index for plate in plates)
    # A journal puts its captions on the same side of all its full-page figures, so the commoner offset goes first.
    offsets = sorted((-1, 1), key=lambda offset: -sum(bool(find_adjacent_artwork(i + offset)) for i in page_indices))
    for offset in offsets:
        # Of several captions on one page, only the one nearest to the artwork's page is considered.
        for index, entry in dict(required[::offset]).items():
            if not entry.artwork and (artwork := find_adjacent_artwork(index + offset)):
                entry.artwork = artwork
                used_indices.add(artwork.page_index)


def _list_uncaptioned(document: Document) -> list[FigureEntry]:
    """Return the artwork of a PDF without captions. In an article it is logos and advertisements, and is omitted."""
    if any(map(_REFERENCES_HEADING.search, document.page_texts)):
        return []
    entries = []
    for index in filter(document.has_graphics, range(len(document.page_texts))):
        layout = document.analyse_page(index)
        if box := find_uncaptioned_box(layout, {}):
            artwork = build_artwork(layout, box)
            if not layout.segmentation.body or (artwork.resolution and box.shorter_side >= MIN_PHOTOGRAPH_SIDE):
                entries.append(FigureEntry(index, f"page{index + 1}", artwork=artwork))
    return entries
