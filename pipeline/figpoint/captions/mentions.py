"""Mentions of arrows and markers in a caption, and their descriptions."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from figpoint.captions.pointer_words import PointerKind, find_pointer_words
from figpoint.captions.sentences import split_sentences
from figpoint.results import ArrowKind, ArrowStyle, Colour, Span

MAX_CONTEXT_LENGTH = 260  # characters of a window on each side of a mention
MAX_PARENTHETICAL_LENGTH = 80  # characters from a mention to each of its brackets
MAX_MODIFIER_LENGTH = 48  # characters before a pointer word

_SIZES = dict.fromkeys(("long", "longer", "large", "larger", "big", "bigger"), "long")
_SIZES |= dict.fromkeys(("short", "shorter", "small", "smaller", "little"), "short")
_SIZES |= dict.fromkeys(("thick", "thicker", "wide", "broad", "bold", "block", "fat", "heavy"), "thick")
_SIZES |= dict.fromkeys(("thin", "thinner", "narrow", "slim", "fine"), "thin")
_POSITIONS = {"left": "left", "right": "right", "horizontal": "horizontal", "vertical": "vertical"}
_POSITIONS |= dict.fromkeys(("upper", "top", "higher", "superior"), "upper")
_POSITIONS |= dict.fromkeys(("lower", "bottom", "low", "inferior"), "lower")
_POSITIONS |= dict.fromkeys(("up", "upward", "upwards"), "up")
_POSITIONS |= dict.fromkeys(("down", "downward", "downwards"), "down")
_COLOURS = {colour.value: colour for colour in Colour}
_COLOURS |= {"gray": Colour.GREY, "magenta": Colour.PINK, "violet": Colour.PURPLE, "dark": Colour.BLACK}
_COLOURS |= {"turquoise": Colour.CYAN, "teal": Colour.CYAN, "gold": Colour.YELLOW, "brown": Colour.ORANGE}
_STYLES = dict.fromkeys(("dashed", "dotted", "broken", "interrupted", "discontinuous", "dash"), ArrowStyle.DASHED)
_STYLES |= dict.fromkeys(("open", "hollow", "empty", "outlined", "outline", "unfilled", "void"), ArrowStyle.OPEN)
_STYLES |= dict.fromkeys(("solid", "filled", "closed", "continuous", "full"), ArrowStyle.SOLID)
_MODIFIERS = {*_SIZES, *_POSITIONS, *_COLOURS, *_STYLES, "curved", "straight", "notched", "light", "bright", "line"}
_MODIFIERS |= {"double", "headed", "ended", "sided", "bidirectional", "single", "two", "three"}
_MODIFIERS |= {"colored", "coloured", "color", "colour", "pointing", "facing"}

_WORD = re.compile(r"[A-Za-z]+|[^\sA-Za-z-]")
_PANEL_SUFFIX = re.compile(
    r"(?: \d\b)?(?: ?\([^()]{1,30}\))?"
    r"(?: (?:in|on|at) (?:panels? |the )?\(?\w+(?:(?:[–-]|, | and )\w\b)*\)?(?: panels?| images?)?)?"
)
_TWO_HEADS = re.compile(r"bidirectional|(?:double|two) (?:headed|ended|sided)")
_ANAPHOR = re.compile(r"\b(?:these|them|they|it|this|both|some|examples?|such|each)\b", re.IGNORECASE)
_FRAGMENT_PREFIX = re.compile(r"(?:[(\[](?:\S+ ){0,5}|(?:\S+ ){0,2})\(?")  # of "(Marked by the arrow)" or "See arrow"


class PointerDescription(NamedTuple):
    """What a mention says of its arrows or markers. `size` and `position` are canonical words, such as "long"."""

    kind: PointerKind
    colours: tuple[Colour, ...] = ()
    size: str | None = None
    position: str | None = None
    style: ArrowStyle | None = None
    is_plural: bool = False


class Mention(NamedTuple):
    """A mention of arrows or markers, in character offsets.

    Attributes:
        anchor: The word that identifies the mention to the tagger.
        extent: The anchor with its modifiers and brackets, which may name panels.
        window: The text that the tagger reads.
        description: The appearance of the pointers.
    """

    anchor: Span
    extent: Span
    window: Span
    description: PointerDescription


def find_mentions(caption: str) -> list[Mention]:
    """Return the mentions in `caption`, in order. "Red and blue arrows, respectively" is two mentions."""
    sentences = split_sentences(caption)
    mentions = []
    for match, kind in find_pointer_words(caption):
        groups = _find_modifier_groups(caption, match.start())
        modifiers = [word for group in groups for word in group]
        window = select_window(caption, sentences, match.span())
        extent = _find_extent(caption, modifiers[0].start() if modifiers else match.start(), match.end())
        if len(groups) > 1 and "respectively" in caption[match.end() : window[1]]:
            mentions += [Mention(group[-1].span(), extent, window, _describe(kind, match, group)) for group in groups]
        else:
            mentions.append(Mention(match.span(), extent, window, _describe(kind, match, modifiers)))
    return mentions


def count_required_arrows(caption: str | None) -> int:
    """Return the fewest arrows that `caption` implies: one for each distinct description, or two for a plural one."""
    descriptions = {mention.description for mention in find_mentions(caption or "")}
    singulars = {each._replace(is_plural=False) for each in descriptions if isinstance(each.kind, ArrowKind)}
    return sum(1 + (each._replace(is_plural=True) in descriptions) for each in singulars)


def select_window(caption: str, sentences: Sequence[Span], anchor: Span) -> Span:
    """Return the sentence around `anchor`, with the previous one if it is only a mention or refers back to it."""
    index = bisect_right(sentences, anchor[0], key=lambda sentence: sentence[0]) - 1
    min_start, max_end = max(0, anchor[0] - MAX_CONTEXT_LENGTH), anchor[1] + MAX_CONTEXT_LENGTH
    start, end = max(sentences[index][0], min_start), min(sentences[index][1], max_end)
    prefix = caption[start : anchor[0]]
    is_fragment = _FRAGMENT_PREFIX.fullmatch(prefix) and not caption[anchor[1] : end].strip(" .)]")
    if index and (is_fragment or (len(prefix) < MAX_PARENTHETICAL_LENGTH and _ANAPHOR.search(prefix))):
        start = max(sentences[index - 1][0], min_start)
    return start, end


def _find_modifier_groups(caption: str, noun_start: int) -> list[list[re.Match[str]]]:
    """Return the modifiers before a pointer word, split at conjunctions: "long red and blue" is two groups."""
    groups: list[list[re.Match[str]]] = [[]]
    for word in reversed(list(_WORD.finditer(caption, max(0, noun_start - MAX_MODIFIER_LENGTH), noun_start))):
        text = word[0].lower()
        if text in _MODIFIERS:
            groups[0].insert(0, word)
        elif text in ("and", "or", "/") and groups[0]:
            groups.insert(0, [])
        elif text == "," and len(groups) > 1:  # "red, green, and blue"
            groups[:0] = [[]] if groups[0] else []
        else:
            break
    return [group for group in groups if group]


def _describe(kind: PointerKind, noun: re.Match[str], modifiers: list[re.Match[str]]) -> PointerDescription:
    words = [word[0].lower() for word in modifiers]
    is_plural = noun[0].lower().endswith("s")
    if kind is ArrowKind.ARROW and "curved" in words:
        kind = ArrowKind.CURVED
    elif kind is ArrowKind.ARROW and (_TWO_HEADS.search(" ".join(words)) or ("double" in words and not is_plural)):
        kind = ArrowKind.DOUBLE
    colours = [_COLOURS[word] for word in words if word in _COLOURS]
    return PointerDescription(
        kind=kind,
        colours=tuple(colours[1:] if len(colours) > 1 and "dark" in words else colours),  # "dark blue"
        size=next((_SIZES[word] for word in words if word in _SIZES), None),
        position=next((_POSITIONS[word] for word in words if word in _POSITIONS), None),
        style=next((_STYLES[word] for word in words if word in _STYLES), None),
        is_plural=is_plural,
    )


def _find_extent(caption: str, start: int, end: int) -> Span:
    """Extend a mention to the brackets around it, or else over a following "in panel B"."""
    for opener, closer in ("()", "[]"):
        opening = caption.rfind(opener, max(0, start - MAX_PARENTHETICAL_LENGTH), start)
        if opening >= 0 and caption.find(closer, opening, start) < 0:
            return opening, max(end, caption.find(closer, end, end + MAX_PARENTHETICAL_LENGTH) + 1)
    suffix = _PANEL_SUFFIX.match(caption, end)
    return start, suffix.end() if suffix else end
