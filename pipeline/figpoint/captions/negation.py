"""Detection of negated findings, such as "effusion" in "no evidence of effusion"."""

import re
from functools import lru_cache

from figpoint.results import Span

_SCOPE_WORD = (
    r"(?!(?:of|n?or|in|at|on|within|into|from|to|by|with|around|between|after|but|however|although|except|and|which"
    r"|that|while|whereas|is|are|was|were|can|could|shows?|showing|showed|reveal\w*|demonstrat\w*"
    r"|suggest\w*|indicat\w*|the|an?|seen|noted)\b)\w[\w/'’+-]{0,40}"
)
_NOUN_PHRASE = rf"(?>{_SCOPE_WORD}(?: (?:of (?:the |an? )?)?{_SCOPE_WORD}){{0,7}})"  # atomic, to bound backtracking
# Commas continue the scope only in a list that ends with "or": "no mass, effusion or adenopathy".
_FORWARD = re.compile(
    r"\b(?:no(?! longer| \d)|without(?! (?:and with|IV|intravenous|contrast)\b)|neither|negative for|free of"
    r"|(?:rul(?:es?|ed|ing) out|exclud(?:es?|ed|ing))|(?:not|n't) (?:show|reveal|demonstrate|detect))"
    r" (?:(?:\w+ )?(?:evidence|signs?|features?|findings?) (?:of|for) )?(?:(?:an?|any|the) )?"
    rf"(?P<scope>{_NOUN_PHRASE}(?:(?:, {_NOUN_PHRASE}){{0,5}},? n?or {_NOUN_PHRASE}){{0,3}})",
    re.IGNORECASE,
)
_BACKWARD_CUE = re.compile(
    r" (?:(?:is|are|was|were|has been) (?:(?:not|no longer) (?:seen|visible|present|identified|detected|observed"
    r"|found|evident|visuali[sz]ed)|ruled out|excluded)|(?:cannot|could not) be (?:seen|identified|detected))\b"
)
_SUBJECT = re.compile(rf"\b{_NOUN_PHRASE}$", re.IGNORECASE)
_MAX_SUBJECT_LENGTH = 80  # characters


@lru_cache(maxsize=4)  # one caption is tested for many spans
def find_negated_spans(text: str) -> tuple[Span, ...]:
    """Return the spans of `text` that name something as absent, without the negating words.

    A span ends at a preposition, so "no flow in the portal vein" negates "flow" only. "Absence of" and "loss of" name
    findings, and negate nothing.
    """
    subjects = (
        _SUBJECT.search(text, max(0, cue.start() - _MAX_SUBJECT_LENGTH), cue.start())
        for cue in _BACKWARD_CUE.finditer(text)
    )
    return (*(match.span("scope") for match in _FORWARD.finditer(text)), *(match.span() for match in subjects if match))


def is_negated(text: str, span: Span) -> bool:
    """Return whether `text[span[0]:span[1]]` starts inside a negated span of `text`."""
    return any(start <= span[0] < end for start, end in find_negated_spans(text))
