"""Panel references by position, such as "(left)", "Top right:" and "the lower row"."""

import re
from collections.abc import Sequence

from figpoint.captions.panel_references import PanelReference
from figpoint.results import Box

MIN_ALIGNED_OVERLAP = 0.5  # of the smaller panel's extent, by which two in one row or column overlap

_SIDES = {
    "left": (0, "first"),
    "right": (0, "last"),
    "top": (1, "first"),
    "upper": (1, "first"),
    "above": (1, "first"),
    "bottom": (1, "last"),
    "lower": (1, "last"),
    "below": (1, "last"),
}
_WORD = rf"(?:{'|'.join(_SIDES)}|middle|cent(?:er|re|ral))"
_POSITION = rf"{_WORD}(?:[ ,-]{{1,2}}{_WORD})?(?:[- ]hand)?"
_PANEL_NOUN = r"(?:panel|row|column|image|picture|photo(?:graph)?|figure|graph|plot|micrograph)s?"
_REFERENCE = re.compile(
    rf"(?:\(|(?<=[;,] )(?=[^()]{{1,24}}\)))(?:(?:on|at|in) (?:the )?)?{_POSITION}(?: {_PANEL_NOUN}| side)?\)"
    rf"|(?:^|(?<=[.:;] ))(?:(?:on|at|in) the {_POSITION}\b(?: {_PANEL_NOUN})?(?=,| is| are)"
    rf"|{_POSITION}(?: {_PANEL_NOUN})? ?[:,.)–—])"
    rf"|\b(?:(?:on|in) )?(?:the )?{_POSITION} {_PANEL_NOUN}\b"
    rf"|(?<=\w )(?<!lesion )on the (?:left|right)(?= (?:shows?|is|depicts?)\b)",
    re.I,
)
_POSITION_WORD = re.compile(rf"\b{_WORD}\b", re.I)


def find_position_references(caption: str) -> tuple[PanelReference, ...]:
    """Return references whose key is a position, such as "upper left". A single position is treated as anatomy."""
    if not _POSITION_WORD.search(caption):
        return ()
    references = tuple(
        PanelReference(
            *match.span(),
            keys=(" ".join(_POSITION_WORD.findall(match[0])).lower(),),
            is_opening=match.start() == 0 or caption[match.start() - 2] in ".:" or match[0].endswith(":"),
        )
        for match in _REFERENCE.finditer(caption)
    )
    return references if len({reference.keys for reference in references}) > 1 else ()


def group_aligned_boxes(boxes: Sequence[Box], indexes: Sequence[int], axis: int) -> list[list[int]]:
    """Group `indexes` of `boxes` into columns from the left (`axis` 0) or rows from the top (`axis` 1)."""
    groups: list[list[int]] = []
    for index in sorted(indexes, key=lambda index: boxes[index][axis]):
        low, high = boxes[index][axis::2]
        group_low, group_high = boxes[groups[-1][0]][axis::2] if groups else (low, low)
        if min(high, group_high) - low > MIN_ALIGNED_OVERLAP * min(high - low, group_high - group_low):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def select_panels_at(position: str, boxes: Sequence[Box]) -> list[int]:
    """Return the indexes of the `boxes` at `position`. A side selects nothing if there is only one row or column."""
    selected = list(range(len(boxes)))
    words = sorted(position.split(), key=lambda word: -_SIDES.get(word, (-1,))[0])  # the row first, as rows may differ
    for word in words:
        if word in _SIDES:
            axis, end = _SIDES[word]
            groups = group_aligned_boxes(boxes, selected, axis)
            selected = groups[0 if end == "first" else -1] if len(groups) > 1 or len(words) > 1 else []
        else:
            inner_groups = next(
                (groups[1:-1] for axis in (0, 1) if len(groups := group_aligned_boxes(boxes, selected, axis)) > 2), []
            )
            selected = [index for group in inner_groups for index in group]
        if not selected:
            break
    return selected
