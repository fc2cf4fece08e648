"""Sentence segmentation of scientific prose."""

import re

from figpoint.results import Span

_END = re.compile(
    r"[.!?][\"”’)\]]{0,2}\s+(?=[^a-z\s]|[a-z][,.:)\s–-]|[a-z]{1,2}[A-Z\d])|[。！？]|(?<=[a-z]{2})\.(?=[A-Z][a-z])"
)
_ABBREVIATION = re.compile(r"\b(?:figs?|al|e\.g|i\.e|vs|approx|cf|ca|no|dr|st|refs?|eqs?|suppl?|lt|rt)$", re.I)
_TAXON_NUMBER = re.compile(r"(?:(?<=\bsp)|(?<=\b(?:spp|ssp|var|str)))\. \d")  # "Macrostomum sp. 68"
_MAX_ABBREVIATION_LENGTH = 6
_OTHER_SPACE = re.compile(r"[^\S ]")


def split_sentences(text: str) -> list[Span]:
    """Return the span of each sentence in `text`, including the space that follows it."""
    ends = [
        end.end()
        for end in _END.finditer(text)
        if not _ABBREVIATION.search(text, max(0, end.start() - _MAX_ABBREVIATION_LENGTH), end.start())
        and not _TAXON_NUMBER.match(text, end.start())
    ]
    return [(start, end) for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if start < end]


def normalize_spaces(text: str) -> str:
    """Replace each line break, tab or special space in `text` by a space, which preserves offsets."""
    return _OTHER_SPACE.sub(" ", text)
