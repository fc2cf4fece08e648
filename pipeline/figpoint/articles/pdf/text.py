"""Words grouped into lines, and lines into blocks, by their positions and not by content order."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from figpoint.articles.pdf.content import LINE_END_HYPHEN, LineKey, Style, Word
from figpoint.articles.pdf.geometry import Rect, unite_rects

# Distances are multiples of the font size. A pitch is the distance between consecutive baselines.
MAX_WORD_GAP = 0.9
MAX_JUSTIFIED_WORD_GAP = 1.6  # between words that are also consecutive in content order
SINGLE_SPACING_PITCH = 1.7
DOUBLE_SPACING_PITCH = 2.8
MAX_RAGGEDNESS = 4
SIZE_TOLERANCE = 0.07  # a fraction of the font size

MIN_PROSE_CHARACTERS = 30  # of a line
MIN_BODY_STYLE_FRACTION = 0.15  # of the prose lines
MIN_LINE_NUMBER_COUNT = 3
LINE_NUMBER_MARGIN = 0.16  # of the page's width
ROW_HEIGHT = 6  # points, of the buckets in which lines are looked up

_SENTENCE_END = re.compile(r"[.!?][\"”’)\]]?$")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


@dataclass(frozen=True, eq=False)
class Line:
    """A line of text. `style` is that of most characters, and `is_repeated` means that many pages have the text."""

    text: str
    box: Rect
    style: Style
    first_style: Style
    is_upright: bool
    is_repeated: bool

    @property
    def ends_sentence(self) -> bool:
        return bool(_SENTENCE_END.search(self.text))

    @cached_property
    def is_prose(self) -> bool:
        """Whether it is long and mostly lower-case letters, unlike a row of tick labels or a sequence."""
        text = self.text
        is_wordy = text.count(" ") >= 3 and sum(map(str.islower, text)) > 0.4 * len(text)
        return len(text) >= MIN_PROSE_CHARACTERS and is_wordy

    def has_size_of(self, other: Line) -> bool:
        return abs(self.style.size - other.style.size) <= SIZE_TOLERANCE * other.style.size

    def measure_pitch(self, previous: Line) -> float:
        """Return the distance from the baseline of `previous`, in multiples of the larger font size."""
        return (self.box.bottom - previous.box.bottom) / max(self.style.size, previous.style.size, 1)


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive lines of one font size in one column."""

    lines: tuple[Line, ...]

    @cached_property
    def box(self) -> Rect:
        return unite_rects(line.box for line in self.lines)

    @cached_property
    def style(self) -> Style:
        return find_dominant_style(self.lines)

    @cached_property
    def prose_line_count(self) -> int:
        return sum(line.is_prose for line in self.lines)

    @property
    def text(self) -> str:
        return join_lines(line.text for line in self.lines)


@dataclass(frozen=True)
class BodyStyle:
    """The `styles` of a document's running text, commonest first. A methods section may have its own."""

    styles: tuple[Style, ...] = ()

    @property
    def size(self) -> float:
        return self.styles[0].size if self.styles else 0

    def matches(self, style: Style) -> bool:
        return any(map(style.matches, self.styles))


def find_body_style(lines: Iterable[Line]) -> BodyStyle:
    """Return the commonest style of the prose in `lines`, and other common styles that are about as large."""
    counts = Counter(line.style for line in lines if line.is_prose)
    ranked = counts.most_common()
    return BodyStyle(
        tuple(
            style
            for style, count in ranked
            if count >= MIN_BODY_STYLE_FRACTION * counts.total() and style.size >= 0.93 * ranked[0][0].size
        )
    )


def join_lines(lines: Iterable[str]) -> str:
    """Return `lines` as one string, rejoining the words that were hyphenated across them."""
    text = re.sub(rf"[{LINE_END_HYPHEN}\xad] ?", "", " ".join(" ".join(lines).split()))
    return re.sub("[ﬀ-ﬄ]", lambda match: match[0].translate(_LIGATURES), text).strip()


def outline_lines(lines: Iterable[Line]) -> list[Rect]:
    """Return rectangles that cover `lines` but not a figure that they wrap around: one for each run of equal width."""
    boxes: list[Rect] = []
    for line in lines:
        box = line.box
        if (
            boxes
            and max(abs(box.left - boxes[-1].left), abs(box.right - boxes[-1].right)) < MAX_RAGGEDNESS * box.height
        ):
            boxes[-1] = boxes[-1].unite(box)
        else:
            boxes.append(box)
    return boxes


def find_dominant_style(texts: Iterable[Line | Word]) -> Style:
    """Return the style of most characters in `texts`, or a style that matches nothing if there are none."""
    counts: Counter[Style] = Counter()
    for text in texts:
        counts[text.style] += len(text.text)
    return max(counts, key=counts.__getitem__, default=Style("", 0))


def build_lines(words: list[Word], page: Rect, quarter_turns: int, repeated_keys: Container[LineKey]) -> list[Line]:
    """Return the lines of `words`, from the top down, on the page rotated clockwise by `quarter_turns`."""
    lines = []
    for orientation in {word.quarter_turns for word in words}:
        upright_page = page.rotate(orientation, page)
        upright_words = [word for word in words if word.quarter_turns == orientation]
        if orientation:
            upright_words = [word._replace(box=word.box.rotate(orientation, page)) for word in upright_words]
        for group in _group_words(_remove_line_numbers(upright_words, upright_page)):
            style = find_dominant_style(group)
            anchor = max((word for word in group if word.style == style), key=lambda word: len(word.text)).box
            box = Rect(group[0].box.left, anchor.top, max(word.box.right for word in group), anchor.bottom)
            lines.append(
                Line(
                    text=" ".join(word.text for word in group),
                    box=box.rotate(quarter_turns - orientation, upright_page),
                    style=style,
                    first_style=next((word for word in group if len(word.text) > 1), group[0]).style,
                    is_upright=orientation == quarter_turns,
                    is_repeated=all(word.line_key in repeated_keys for word in group),
                )
            )
    return sorted(lines, key=lambda line: (round(line.box.bottom), line.box.left))


def build_blocks(lines: list[Line]) -> list[Block]:
    """Group `lines`, which are sorted from the top down, into blocks."""
    groups: list[list[Line]] = []
    open_groups: list[list[Line]] = []
    for line in lines:
        open_groups = [group for group in open_groups if line.measure_pitch(group[-1]) <= DOUBLE_SPACING_PITCH]
        group = next((group for group in reversed(open_groups) if _continues_block(group, line)), None)
        if group is None:
            groups.append(group := [])
            open_groups.append(group)
        group.append(line)
    return [Block(tuple(group)) for group in groups]


def _continues_block(group: list[Line], line: Line) -> bool:
    last = group[-1]
    if line.box.measure_x_overlap(last.box) <= 0 or not (
        line.is_upright and last.is_upright and line.has_size_of(last)
    ):
        return False
    pitch = line.measure_pitch(last)
    if len(group) > 1 and pitch > 1.25 * last.measure_pitch(group[-2]) + 0.2:
        return False
    is_aligned = line.box.is_aligned_with(last.box, 4 * line.style.size)
    if pitch > SINGLE_SPACING_PITCH:
        return is_aligned and last.is_prose and line.style.matches(last.style) and line.is_repeated == last.is_repeated
    return pitch > 0.5 and is_aligned


def _group_words(words: list[Word]) -> list[list[Word]]:
    """Group upright `words`, given in content order, into lines from left to right."""
    groups: list[list[int]] = []
    rows: defaultdict[int, list[list[int]]] = defaultdict(list)
    for index in sorted(range(len(words)), key=lambda index: words[index].box.left):
        word = words[index]
        row = int((word.box.top + word.box.bottom) / 2 / ROW_HEIGHT)
        best_group, best_overlap = None, 0.0
        for group in (group for nearby_row in (row, row - 1, row + 1) for group in rows[nearby_row][-3:]):
            last = words[group[-1]]
            small, large = sorted((word.style.size, last.style.size))
            max_gap = max(MAX_WORD_GAP * large, MAX_JUSTIFIED_WORD_GAP * small if index == group[-1] + 1 else 0)
            if word.box.left - last.box.right > max_gap:
                continue
            # The last word may be a superscript, so the overlap is also measured with the first.
            overlap = max(word.box.measure_y_overlap(last.box), word.box.measure_y_overlap(words[group[0]].box))
            if overlap > max(best_overlap, 0.45 * min(word.box.height, last.box.height)):
                best_group, best_overlap = group, overlap
        if best_group is None:
            groups.append(best_group := [])
            rows[row].append(best_group)
        best_group.append(index)
    return [[words[index] for index in group] for group in groups]


def _remove_line_numbers(words: list[Word], page: Rect) -> list[Word]:
    """Remove a manuscript's line numbers: consecutive integers in a side margin, outside all other text."""
    margin = LINE_NUMBER_MARGIN * page.width
    for margin_box in page._replace(right=margin), page._replace(left=page.right - margin):
        margin_words = [word for word in words if margin_box.contains(word.box, 0)]
        numbers = sorted(
            (word for word in margin_words if re.fullmatch(r"[0-9]{1,5}", word.text)), key=lambda word: word.box.top
        )
        run = {
            word
            for pair in pairwise(numbers)
            if int(pair[1].text) == int(pair[0].text) + 1 and pair[0].box.measure_x_overlap(pair[1].box) > 0
            for word in pair
        }
        if len(run) >= MIN_LINE_NUMBER_COUNT:
            column = unite_rects(word.box for word in run)
            strip = column._replace(left=0) if column.right < margin else column._replace(right=page.right)
            if sum(strip.overlaps(word.box) for word in margin_words) < 1.3 * len(run):
                words = [word for word in words if word not in run]
    return words
