"""The captions among a page's lines. Distances are multiples of the font size unless a unit is given."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from figpoint.articles.pdf.content import Graphic, Style
from figpoint.articles.pdf.geometry import Rect, unite_rects
from figpoint.articles.pdf.labels import CONTINUED, Label, parse_label
from figpoint.articles.pdf.text import (
    DOUBLE_SPACING_PITCH,
    MIN_PROSE_CHARACTERS,
    SINGLE_SPACING_PITCH,
    BodyStyle,
    Line,
    find_dominant_style,
    join_lines,
)

MAX_LABEL_GAP = 6  # from a label to its text on the same baseline
MAX_LABEL_PITCH = 4.2  # from a label that is a paragraph of its own to the legend
MAX_PARAGRAPH_PITCH = 2.5
MAX_COLUMN_GAP = 9
MIN_COLUMN_WIDTH = 15
MAX_CAPTION_BOX_HEIGHT = 14
MAX_TITLE_PITCH = 35  # from a title above artwork to its legend below
MAX_TITLE_LINES = 3

_POINTER = re.compile(
    r"[(\[]?(?:(?:fig(?:ure|\.)? ?\S{1,4}|(?:figure )?legend|caption) )?"
    r"continue[ds] (?:on|from) (?:the )?\w+ page\.?[)\]]?"
    r"|[(\[]?see (?:(?:legend|figure|caption) on (?:the )?\w+ page|\w+ page for (?:caption|legend))\.?[)\]]?"
    r"|\((?:figure )?(?:legend|caption) (?:on (?:the )?\w+ page|continues)\.?\)|[◂◀▸▶]",
    re.IGNORECASE,
)
_CONTINUED_HEADING = re.compile(rf"[—–-]? ?{CONTINUED}(?:(?<=[.)\]])[.:]? ?|[.:] ?|$| (?=[A-Z(]))")
_TRAILING_CONTINUED = re.compile(r" ?\((?i:continued|continues)\)\.?$")
_TRAILER = re.compile(
    r"(?:Full-size\W+)?(?:(?i:doi):? ?)?(?:https?://(?:dx\.)?doi\.org/)?10\.\d{4,9}/\S+(?:\.g?\d{3}|/fig-\d+)$"
    r"|The (?:online version of this article includes the )?following (?:figure supp|source|video)"
)


@dataclass(frozen=True, eq=False)
class Caption:
    """A caption. `lines` start with the label's line, and `box` bounds the part that is next to the label."""

    label: Label
    lines: tuple[Line, ...]
    box: Rect

    @cached_property
    def _raw_text(self) -> str:
        texts = [self.lines[0].text[self.label.end :]]
        for line in self.lines[1:]:
            if _TRAILER.match(line.text):
                break
            texts.append(line.text)
        return join_lines(texts)

    @cached_property
    def text(self) -> str:
        """The text without the label, a "continued" heading and pointers to other pages."""
        text = " ".join(_POINTER.sub("", self._raw_text).split())
        heading = _CONTINUED_HEADING.match(text)
        return _TRAILING_CONTINUED.sub("", text[heading.end() :] if heading else text).lstrip(".:|–— ")

    @property
    def is_continuation(self) -> bool:
        """Whether the label is followed by "continued"."""
        return bool(_CONTINUED_HEADING.match(self._raw_text) or re.match(r"\W?[Cc]ontinued from", self._raw_text))

    @property
    def has_pointer(self) -> bool:
        """Whether it says that it continues on another page."""
        return bool(_POINTER.search(self._raw_text) or _TRAILING_CONTINUED.search(self._raw_text))

    @property
    def is_closed(self) -> bool:
        """Whether the figure's DOI or list of supplements follows it, so that no later text is part of it."""
        return any(_TRAILER.match(line.text) for line in self.lines)

    @cached_property
    def style(self) -> Style:
        return find_dominant_style(self.lines)

    def extend(self, lines: tuple[Line, ...]) -> Caption:
        """Return the caption with `lines` appended, which are elsewhere than in `box`."""
        return replace(self, lines=self.lines + lines)


def is_pointer(line: Line) -> bool:
    """Return whether `line` only refers to another page, as "(legend continued on next page)" does."""
    return bool(_POINTER.fullmatch(line.text) or _TRAILING_CONTINUED.fullmatch(line.text))


class CaptionFinder:
    """Finds the captions on one page."""

    def __init__(self, lines: list[Line], graphics: list[Graphic], body_style: BodyStyle) -> None:
        self._lines = [line for line in lines if line.is_upright and not is_pointer(line)]
        self._graphic_boxes = [graphic.box for graphic in graphics if graphic.box.shorter_side > 6]
        self._body_style = body_style
        self._labels = {
            line: label
            for line in self._lines
            if (label := parse_label(line.text)) and self._starts_caption(line, label)
        }
        self._used_lines: set[Line] = set(self._labels)

    def find_captions(self) -> list[Caption]:
        """Return the captions of figures and tables, from the top down."""
        captions = []
        for first, label in self._labels.items():
            lines = self.collect_lines(first, label)
            captions.append(Caption(label, lines, unite_rects(line.box for line in lines)))
        # Authors often leave the label in their artwork too, where it is lettering.
        described_keys = {caption.label.key for caption in captions if len(caption.text) >= MIN_PROSE_CHARACTERS}
        return [
            caption
            for caption in captions
            if caption.label.key not in described_keys
            or caption.is_continuation
            or len(caption.text) >= MIN_PROSE_CHARACTERS
        ]

    def collect_lines(self, first: Line, label: Label | None = None) -> tuple[Line, ...]:
        """Return `first` and the lines that continue it, down its column and in further columns."""
        lines = column = self._collect_column(first, label)
        while not (label and label.is_table) and (next_first := self._find_next_column(column)):
            column = self._collect_column(next_first, None)
            lines = lines + column
        return tuple(lines)

    def _is_body(self, line: Line) -> bool:
        return self._body_style.matches(line.style)

    def _find_previous_line(self, line: Line, max_pitch: float) -> Line | None:
        previous_lines = (
            other
            for other in reversed(self._lines)
            if 0.5 < line.measure_pitch(other) <= max_pitch and other.box.measure_x_overlap(line.box) > 0
        )
        return next(previous_lines, None)

    def _starts_caption(self, line: Line, label: Label) -> bool:
        """Return whether a line that starts with `label` is a caption, and not a citation in running text."""
        text = line.text[label.end :]
        is_plain = self._body_style.matches(line.first_style)
        if not label.is_punctuated:
            starts_in_lower_case = re.match(r"[a-z]{2,}\b(?!-)", text) and not re.match(CONTINUED, text)
            if self._is_body(line) and (starts_in_lower_case or (is_plain and re.match(r"[(\[][^A-Za]|a ", text))):
                return False
        if label.text.isalpha() and not label.is_punctuated and is_plain:
            return False
        previous = self._find_previous_line(line, DOUBLE_SPACING_PITCH)
        if previous is None or not previous.is_prose or previous.ends_sentence or _TRAILER.match(previous.text):
            return True
        size = line.style.size
        earlier = self._find_previous_line(previous, DOUBLE_SPACING_PITCH)
        max_pitch = 1.12 * previous.measure_pitch(earlier) if earlier else SINGLE_SPACING_PITCH
        is_wrapped = (
            line.measure_pitch(previous) <= max_pitch
            and previous.has_size_of(line)
            and -size < previous.box.left - line.box.left < 4 * size
            and previous.box.right > line.box.right - 6 * size
        )
        has_distinct_label = line.first_style.font != previous.style.font
        return not is_wrapped or (has_distinct_label and not (self._is_body(previous) and self._is_body(line)))

    def _collect_row(self, first: Line, right_limit: float, max_gap: float) -> list[Line]:
        """Return `first` and the fragments on its baseline that start before `right_limit` or within `max_gap`."""
        row = [first]
        fragments = [line for line in self._lines if line.box.measure_y_overlap(first.box) > 0.5 * line.box.height]
        for line in sorted(fragments, key=lambda line: line.box.left):
            if line.box.left > first.box.left and line not in self._used_lines:
                limit = row[-1].box.right + (max_gap * first.style.size if len(row) == 1 else 0)
                is_near = line.box.left - row[-1].box.right < MAX_LABEL_GAP * first.style.size
                if line.box.left > max(right_limit, limit) or not is_near:
                    break
                row.append(line)
        self._used_lines.update(row)
        return row

    def _collect_column(self, first: Line, label: Label | None) -> list[Line]:
        is_bare_label = label is not None and len(first.text) <= label.end + 1
        rows = [self._collect_row(first, 0, MAX_LABEL_GAP if is_bare_label else 0)]
        is_bare_label = is_bare_label and len(rows[0]) == 1
        box = unite_rects(line.box for line in rows[0])
        while True:
            last = max(rows[-1], key=lambda line: len(line.text))
            below = [
                line
                for line in self._lines
                if 0.6 < line.measure_pitch(last) <= MAX_LABEL_PITCH and line.box.measure_x_overlap(box) > 0
            ]
            if not below or _TRAILER.fullmatch(last.text):
                break
            next_lines = (
                line for line in below if line.measure_pitch(last) < SINGLE_SPACING_PITCH and line.style == last.style
            )
            nearest = next(next_lines, next((line for line in below if len(line.text) > 3), below[0]))
            row = [line for line in below if abs(line.measure_pitch(nearest)) < 0.5]
            line = max(row, key=lambda line: len(line.text))
            row = [other for other in row if other.has_size_of(line) or other.box.overlaps(line.box, -line.style.size)]
            if not self._used_lines.isdisjoint(row) or not self._continues(rows, box, row, line, is_bare_label):
                break
            rows.append(self._collect_row(min(row, key=lambda line: line.box.left), box.right, 0))
            box = unite_rects([box, *(line.box for line in rows[-1])])
            is_bare_label = False
            if label and label.is_table and len(rows) > MAX_TITLE_LINES:
                break
        return [line for row in rows for line in row]

    def _continues(self, rows: list[list[Line]], box: Rect, row: list[Line], line: Line, is_bare_label: bool) -> bool:
        """Return whether `row`, whose longest fragment is `line`, continues the caption `rows` within `box`."""
        main_lines = [max(fragments, key=lambda fragment: len(fragment.text)) for fragments in rows]
        last, row_box = main_lines[-1], unite_rects(fragment.box for fragment in row)
        size, pitch = last.style.size, line.measure_pitch(last)
        is_aligned = any(row_box.is_aligned_with(other, 2.5 * size) for other in (box, last.box, rows[0][-1].box))
        is_aligned = is_aligned or box.left < row_box.left < box.left + 8 * size
        gap = Rect(row_box.left, last.box.bottom - 1, row_box.right, row_box.bottom)
        is_on_tint = any(other.contains(last.box) for other in self._graphic_boxes)
        if not is_aligned or any(
            other.top > gap.top and other.overlaps(gap) and not (is_on_tint and other.contains(row_box))
            for other in self._graphic_boxes
        ):
            return False
        if _TRAILER.match(line.text) or self._share_caption_box(box, row_box, size):
            return True
        is_sentence = line.is_prose or line.ends_sentence
        if is_bare_label:
            return is_sentence or (pitch <= SINGLE_SPACING_PITCH and len(line.text) > 8)
        is_body_caption = any(map(self._is_body, main_lines))
        is_finished = rows[-1][-1].ends_sentence
        is_title = len(rows) <= MAX_TITLE_LINES and all(other.style == rows[0][0].first_style for other in main_lines)
        if line.style.size > 1.07 * max(other.style.size for other in main_lines):
            return False
        if self._is_body(line) and not is_body_caption and not line.has_size_of(last):
            return False
        pitches = [second.measure_pitch(first) for first, second in pairwise(main_lines)]
        usual_pitch = pitches[-1] if pitches else 0
        if pitch <= (min(1.2 * usual_pitch + 0.1, DOUBLE_SPACING_PITCH) if pitches else SINGLE_SPACING_PITCH):
            is_heading = is_body_caption and is_finished and line.style.font != last.style.font and not is_sentence
            return not is_heading and (line.has_size_of(last) or is_sentence)
        if line.is_repeated and not line.has_size_of(last):
            return False
        if not pitches and pitch <= DOUBLE_SPACING_PITCH and last.is_prose and line.has_size_of(last):
            following = self._find_following_pitch(line)
            is_evenly_spaced = following is not None and abs(following - pitch) < 0.1
            if is_evenly_spaced or (not is_finished and (following is None or following > pitch)):
                return True
        # A further paragraph must differ from the body text, or follow a title, or start with a panel label.
        has_caption_font = any(other.style.font == line.style.font for other in main_lines)
        is_legend = (
            (has_caption_font and not self._is_body(line))
            or (is_title and not is_body_caption and (not self._is_body(line) or line.has_size_of(last)))
            or re.match(r"\(?[A-Ha-h][).,] ", line.text)
        )
        return bool(is_legend and is_sentence and pitch <= max(MAX_PARAGRAPH_PITCH, 1.3 * usual_pitch))

    def _share_caption_box(self, caption: Rect, row: Rect, size: float) -> bool:
        """Return whether `row` is inside a border or tint that starts at `caption` and holds no artwork."""
        return any(
            frame.contains(caption.unite(row))
            and caption.top - frame.top < 2 * size
            and frame.height < MAX_CAPTION_BOX_HEIGHT * size
            and not any(other != frame and frame.overlaps(other, size) for other in self._graphic_boxes)
            for frame in self._graphic_boxes
        )

    def _find_following_pitch(self, line: Line) -> float | None:
        pitches = (other.measure_pitch(line) for other in self._lines if other.box.measure_x_overlap(line.box) > 0)
        return next((pitch for pitch in pitches if pitch > 0.6), None)

    def _find_next_column(self, column: list[Line]) -> Line | None:
        """Return the first line of a column that starts level with `column`, to its right and in its style."""
        box, style = unite_rects(line.box for line in column), find_dominant_style(column)
        if box.width < MIN_COLUMN_WIDTH * style.size:
            return None
        styles = {line.style for line in column}
        for line in self._lines:
            if (
                abs(line.box.top - box.top) < 0.6 * style.size
                and 0 < line.box.left - box.right < MAX_COLUMN_GAP * style.size
                and line not in self._used_lines
                and (line.is_prose or line.ends_sentence or len(line.text) > 0.7 * len(column[0].text))
                and abs(line.style.size - style.size) <= 0.03 * style.size
                and (not self._is_body(line) or (line.style in styles and not column[-1].ends_sentence))
            ):
                previous = self._find_previous_line(line, SINGLE_SPACING_PITCH)
                # The line may be the legend or footnote under a title in the next column.
                has_own_title = any(
                    abs(other.box.left - line.box.left) < style.size and 0 < line.measure_pitch(other) < MAX_TITLE_PITCH
                    for other in self._labels
                )
                return None if has_own_title or (previous and previous.has_size_of(line)) else line
        return None
