"""Segmentation of a caption by its panel references."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from figpoint.captions.panel_references import PanelReference, is_cross_reference
from figpoint.captions.sentences import split_sentences
from figpoint.results import Span

MAX_SHORT_ITEM_WORDS = 6  # items this short, as in "axial (a) and coronal (b) CT", share the rest of their sentence

_LEADING_CONJUNCTION = re.compile(r"[\s,;.]*(?:(?:and|or|but|while|whereas|versus|vs\.?|as well as|with|&)\s+)?")
_TRAILING_CONJUNCTION = re.compile(r"(?:\s(?:and|or|but(?: not)?|versus|vs\.?|&))?\s*$")
_COORDINATOR = re.compile(r"\s(?:and|or|versus|vs\.?|&)\s*$")
_ENDS_ITEM = re.compile(r"\s*(?:[,;.:]|and\b|or\b|$)")
_LEADS_ITEM = re.compile(r"(?:[,:;]|\b(?:of|in|with|for|from|by|at|on|the|an?|and|show(?:s|ing|n)?|are|is))\s*$", re.I)
_BREAKS = [re.compile(separator) for separator in (r";", r",? (?:while|whereas|but)\b", r", and\b", r" and\b", r",")]
_CLAUSE_SEPARATOR = re.compile(r";|, (?:and|while|whereas|but)\b")
_VERB = re.compile(r"\b(?:is|are|was|were|show(?:s|ed|ing)?|reveal\w*|demonstrat\w*)\b")
_SCOPE_PREFIX = re.compile(r"(?:In|For|Insets? in)(?: both| panels?)? $")
# Kinds of note that close a caption and are about the whole figure, unless other panels have one of their own.
_NOTES = re.compile(
    r"""(?P<scale>\(?(?:(?:the|all)\s)?(?:scale|bars?\s?[=:,]|bars?\s\w+\s\d|(?:original\s)?magnifications?))
    |(?P<spread>\(?(?:error\sbars|data\s|values\s|results\sare|bars\s|box\splots|mean\s|n\s?=|statistic))
    |(?P<significance>\W{0,6}(?:p\s?[<=≤>]|n\.?s\b)|\(?\*|asterisks?\s.{0,30}signific)
    |(?P<always>\(?(?:credit|see\s|doi|https?:|abbreviations?|source|reprinted|reproduced|adapted|modified\sfrom
        |copyright|©|for\sinterpretation|(?:in\s|for\s)?all\s(?:the\s)?(?:panels|images|data|values|experiments|samples|sections|error|micrographs)|(?:images?|photos?)\scourtesy|courtesy|the\sunderlying))
    |(?P<key>\(?(?!(?-i:[A-Za-z][a-z]{2,}\b))[\w/+-]{1,10}\s?[,:=]\s?[^;,.]{2,50}[;,]\s[\w/+-]{1,10}\s?[,:=]|(?-i:[A-Z]\w?[A-Z]\w{0,5})\s?[,:=]\s)""",
    re.I | re.X,
)


class Segment(NamedTuple):
    """A span of the caption that describes the panels `keys`."""

    start: int
    end: int
    keys: tuple[str, ...]


def segment_caption(caption: str, references: Sequence[PanelReference]) -> list[Segment]:
    """Return the segments that describe panels, in order. The title and the closing notes are excluded."""
    if references and references[-1].is_opening and not caption[references[-1].end :].strip():
        return _segment_at_closing_references(references)
    units = list(_split_units(caption, references))
    claimed_keys = {key for reference in references if reference.is_opening for key in reference.keys}
    single_keys = {reference.keys[0] for reference in references if reference.is_opening and len(reference.keys) == 1}
    segments: list[Segment] = []
    current_keys: tuple[str, ...] = ()
    introduced_keys: set[tuple[str, ...]] = set()
    notes_start = 0
    for start, end, unit_references in units:
        active = [
            reference
            for reference in unit_references
            if reference.is_opening or not claimed_keys.issuperset(reference.keys)
        ]
        claimed_keys.update(key for reference in active for key in reference.keys)
        named_keys = tuple(
            key
            for reference in unit_references
            if not is_cross_reference(caption, reference.start)
            for key in reference.keys
        )
        if active:
            members = _find_group_members(caption, unit_references)
            parts, current_keys = _segment_sentence(caption, start, end, members or active)
            current_keys = active[0].keys if members else current_keys
            segments += parts
            if not introduced_keys.issuperset(reference.keys for reference in active):  # unlike "Scale bars: (A) 5 mm"
                notes_start = len(segments)
            introduced_keys.update(reference.keys for reference in active)
        elif unit_references and _SCOPE_PREFIX.fullmatch(caption, start, unit_references[0].start):
            segments.append(Segment(start, end, unit_references[0].keys))
        elif named_keys and not _NOTES.match(caption, start, end) and not set(current_keys) <= set(named_keys):
            segments.append(
                Segment(
                    start,
                    end,
                    named_keys if len(current_keys) != 1 or single_keys.isdisjoint(named_keys) else current_keys,
                )
            )
        elif current_keys:
            segments.append(Segment(start, end, current_keys))
    return _remove_closing_notes(caption, segments, notes_start)


def _segment_at_closing_references(references: Sequence[PanelReference]) -> list[Segment]:
    """Segment a caption such as "Axial CT. (A) Coronal CT. (B)", in which each reference follows its sentence."""
    closing = [reference for reference in references if reference.is_opening]
    starts = [0, *(reference.end for reference in closing)]
    return [Segment(start, reference.end, reference.keys) for start, reference in zip(starts, closing, strict=False)]


def _split_units(caption: str, references: Sequence[PanelReference]) -> Iterator[tuple[int, int, list[PanelReference]]]:
    """Yield the start, end and references of each sentence, split again at each opening reference."""
    starts = [reference.start for reference in references]

    def is_inside_reference(position: int) -> bool:
        reference = references[max(bisect_right(starts, position - 1) - 1, 0)]
        return (
            reference.is_opening or caption[reference.end - 1] == "."
        ) and reference.start < position <= reference.end + 1

    boundaries = {end for _, end in split_sentences(caption) if not is_inside_reference(end)}
    boundaries |= {0, len(caption), *(reference.start for reference in references if reference.is_opening)}
    for start, end in pairwise(sorted(boundaries)):
        yield start, end, list(references[bisect_right(starts, start - 1) : bisect_right(starts, end - 1)])


def _find_group_members(caption: str, references: list[PanelReference]) -> list[PanelReference]:
    """Return the inner references of "a, b Schematic of this (a), and a summary of that (b)" if each has a clause."""
    group, *inner = [
        reference
        for reference in references
        if reference.is_opening or not is_cross_reference(caption, reference.start)
    ] or references
    covers_group = (
        group.is_opening
        and len(inner) > 1
        and [key for reference in inner for key in reference.keys] == list(group.keys)
    )
    gaps = [caption[first.end : second.start] for first, second in pairwise(inner)]
    return (
        inner
        if covers_group
        and all(len(gap.split()) > MAX_SHORT_ITEM_WORDS and _CLAUSE_SEPARATOR.search(gap) for gap in gaps)
        else []
    )


def _segment_sentence(
    caption: str, start: int, end: int, references: list[PanelReference]
) -> tuple[list[Segment], tuple[str, ...]]:
    """Return the segments of one sentence, and the keys that the following sentences inherit."""
    if len(references) == 1:
        return [Segment(start, end, references[0].keys)], references[0].keys
    references_lead = references[0].is_opening or (
        not any(_ENDS_ITEM.match(caption, reference.end, end) for reference in references)
        and (
            _LEADS_ITEM.search(caption, max(start, references[0].start - 10), references[0].start)
            or _LEADS_ITEM.search(caption, references[1].start - 10, references[1].start)
        )
    )
    items = (
        _find_items_after(caption, end, references)
        if references_lead
        else _find_items_before(caption, start, end, references)
    )
    all_keys = tuple(dict.fromkeys(key for reference in references for key in reference.keys))
    segments = [Segment(*item, reference.keys) for item, reference in zip(items, references, strict=True)]
    head, tail = Segment(start, items[0][0], all_keys), Segment(items[-1][1], end, all_keys)
    is_shared = tail.start < tail.end or _count_words(caption, *items[-1]) <= MAX_SHORT_ITEM_WORDS
    return [head, *segments, tail], () if is_shared else references[-1].keys


def _count_words(caption: str, start: int, end: int) -> int:
    return len(caption[start:end].split())


def _find_items_after(caption: str, end: int, references: list[PanelReference]) -> list[Span]:
    """Return the item spans of "(A) axial and (B) coronal CT"."""
    items = []
    for reference, following in pairwise(references):
        separator = _TRAILING_CONJUNCTION.search(caption, max(reference.end, following.start - 10), following.start)
        items.append((reference.start, separator.start() if separator else following.start))
    last = references[-1]
    word_count = _count_words(caption, references[-2].end, items[-1][1])
    if word_count <= MAX_SHORT_ITEM_WORDS and _COORDINATOR.search(caption, items[-1][1], last.start):
        last_item = re.compile(rf"(?:\s*\S+){{0,{word_count}}}").match(caption, last.end, end)
        end = last_item.end() if last_item and not _VERB.search(caption, *items[-1]) else end
    return [*items, (last.start, end)]


def _find_items_before(caption: str, start: int, end: int, references: list[PanelReference]) -> list[Span]:
    """Return the item spans of "axial (A) and coronal (B) CT", or of "CT (A) shows this, and MRI (B) shows that"."""
    starts, ends = [start], []
    has_clauses = False
    for reference, following in pairwise(references):
        boundary = reference.end
        if not _ENDS_ITEM.match(caption, boundary) or caption[boundary] == ",":
            breaks = (list(separator.finditer(caption, boundary, following.start)) for separator in _BREAKS)
            boundary = next(
                (parts[-1].start() for parts in breaks if parts and parts[-1].start() > boundary + 1), boundary
            )
            boundary = (
                boundary
                if _count_words(caption, reference.end, following.start) > MAX_SHORT_ITEM_WORDS
                else reference.end
            )
        separator = _LEADING_CONJUNCTION.match(caption, boundary, following.start)
        ends.append(boundary)
        starts.append(separator.end() if separator else boundary)
        has_clauses |= boundary > reference.end or bool(_VERB.search(caption, reference.end, following.start))
    word_count = _count_words(caption, starts[1], references[1].start)
    if has_clauses or word_count > MAX_SHORT_ITEM_WORDS:
        return list(zip(starts, [*ends, end], strict=True))
    words = [word.start() for word in re.finditer(r"\S+", caption[start : references[0].start])]
    starts[0] += (
        words[-word_count] if 0 < word_count < len(words) and (word_count == 1 or word_count + 1 < len(words)) else 0
    )
    return list(zip(starts, [*ends, references[-1].end], strict=True))


def _remove_closing_notes(caption: str, segments: list[Segment], notes_start: int) -> list[Segment]:
    kinds = [
        note.lastgroup if (note := _NOTES.match(caption, segment.start, segment.end)) else None for segment in segments
    ]
    panel_note_kinds = set(kinds[:notes_start]) - {"always"}
    closing = (
        index for index in range(notes_start, len(segments)) if kinds[index] and kinds[index] not in panel_note_kinds
    )
    return segments[: next(closing, len(segments))]
