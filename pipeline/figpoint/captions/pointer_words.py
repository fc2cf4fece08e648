"""The words by which a caption names arrows, asterisks, circles and boxes."""

import re
from collections.abc import Iterator

from figpoint.results import ArrowKind, MarkerKind

type PointerKind = ArrowKind | MarkerKind

_ARROW = re.compile(
    r"(?:(?<![^\W\d])|(?<=black)|(?<=white))(?:arrow(?P<head>[ -]?(?:head|tip))?s?|arrowed)\b", re.IGNORECASE
)
_POINTER = re.compile(
    rf"{_ARROW.pattern}"
    r"|\b(?:(?P<foreign>fl[eè]ches?|flechas?)|(?P<pointer>pointers?)|(?P<triangle>triangles?)"
    r"|(?P<asterisk>ast[eé]?ri(?:s?ks?|x|xes|cks?|cs?|scos?|sques?)|stars?|starred)"
    r"|(?P<circle>(?:en)?circle[sd]?|ellipses?|ovals?|rings?|loops?|outline[sd]?|contours?|ROIs?"
    r"|(?:(?<=dashed )|(?<=dotted )|(?<=broken ))(?:\w+ )?lines?)"
    r"|(?P<box>box(?:e[sd])?|rectangles?|squares?|frame[sd]?))\b"
    r"|(?<![\w*])(?P<symbol>[*∗⁎✱✳★☆⋆]{1,2})(?!\*| ?[,:=]? ?\(?(?:p\b|\d|significan))",
    re.IGNORECASE,
)
_GROUP_KINDS: dict[str, PointerKind] = {
    "head": ArrowKind.ARROWHEAD,
    "triangle": ArrowKind.ARROWHEAD,
    "symbol": MarkerKind.ASTERISK,
    **{kind.value: kind for kind in MarkerKind},
}
# Words that also name anatomy, findings or parts of a chart. They need a drawing cue beside them.
_AMBIGUOUS = re.compile(r"triangle|star\b|oval|ring|loop|outlines?\b|contour|ROI|square|frame", re.IGNORECASE)
_CUE_BEFORE = re.compile(
    r"(?:[(\[;]|\b(?:white|black|gr[ae]y|red|orange|yellow|green|cyan|blue|purple|pink|magenta|dashed|dotted|broken"
    r"|solid|open|filled|empty|hollow|marked|(?:ed|shown) (?:by|with|in)(?: an?| the)?)) ?$",
    re.IGNORECASE,
)
_CUE_AFTER = re.compile(
    r" ?[:=]| (?:indicat|mark|denot|point|highlight|show|represent|correspond|enclos|lie|overl)", re.I
)
_IDIOM = re.compile(
    r"circle of Willis|box(?:es)?[ -](?:plot|limit|and|whisker|chart)"
    r"|outlined by (?:contrast|gas|air|fluid|fat|barium)|\w+-(?:shaped|like|enhanc)|\w+ (?:sign|artifact)\b",
    re.IGNORECASE,
)
_CUE_LENGTH = 24  # characters


def mentions_arrows(caption: str | None) -> bool:
    """Return whether `caption` contains a word for arrows or arrowheads."""
    return bool(caption and "arrow" in caption.lower() and _ARROW.search(caption))


def list_marker_kinds(caption: str | None) -> frozenset[MarkerKind]:
    """Return the marker kinds that `caption` names. "Circle of Willis", "box plot", "T2*" and "*p < 0.05" name none."""
    return frozenset(kind for _, kind in find_pointer_words(caption or "") if isinstance(kind, MarkerKind))


def find_pointer_words(caption: str) -> Iterator[tuple[re.Match[str], PointerKind]]:
    """Yield each word or symbol in `caption` that names a pointer, with the kind that it names."""
    for match in _POINTER.finditer(caption):
        kind = _GROUP_KINDS.get(match.lastgroup or "", ArrowKind.ARROW)
        if isinstance(kind, MarkerKind) and _IDIOM.match(caption, match.start()):
            continue
        if (
            not _AMBIGUOUS.match(match[0])
            or _CUE_BEFORE.search(caption, max(0, match.start() - _CUE_LENGTH), match.start())
            or _CUE_AFTER.match(caption, match.end())
        ):
            yield match, kind
