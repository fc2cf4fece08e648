"""Panel references in a caption, such as "(A)", "B," and "c–e", distinguished from the article "A" and "E. coli"."""

import re
from collections.abc import Iterator
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from figpoint.captions.sentences import normalize_spaces

Alphabet = tuple[str, ...]

UPPER, LOWER = tuple(ascii_uppercase), tuple(ascii_lowercase)
ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
DIGITS = tuple(map(str, range(1, 21)))
MIN_RUN_ON_LENGTH = 24  # characters of a sentence, before a reference can be taken to start the next one
MAX_PARENTHETICAL_LENGTH = 40  # characters
CONTEXT_LENGTH = 14  # characters that are examined on each side of a reference

_DASH = r"[-‐‑–—−~]|to\b|through\b"


def _compile_reference_pattern(label: str) -> re.Pattern[str]:
    single_label = rf"(?!H ?& ?E)(?:{label})(?![\w'’′]|[-‐]\w\w)"
    separator = rf"(?:\s?(?:{_DASH}|,? ?and\b|[,&+/])\s?|\)\s?(?:{_DASH}|,? ?and\b|[,&])\s?\(|\)\()"
    name = r"(?i:panels?|images?|parts?|fig(?:ure)?s?\.?)\s?"
    return re.compile(
        rf"(?P<open>[(\[]\(? ?)?(?<![\w'’°/%+^=&-])(?P<name>{name})?"
        rf"(?P<list>{single_label}(?:{separator}{single_label}){{0,25}})"
        r"(?P<close> ?[)\]]\)?|[,;:] (?:(?![,;] [A-Za-z][,:] )[^()]){1,30}\)(?(open)|(?!)))?(?P<stop> ?[,.:]| ?[-–—] )?"
    )


_LETTERS = _compile_reference_pattern(r"(?:\d{1,2}(?=[A-Za-z]))?[A-Za-z](?:['’′″]{1,3}|\d)?")
_NUMERALS = _compile_reference_pattern(r"[ivx]{1,4}|\d{1,2}")
_LETTER_OR_RANGE = re.compile(rf"(?<![A-Za-z])([A-Za-z])(?![A-Za-z])|({_DASH})")
_NUMERAL_OR_RANGE = re.compile(rf"\b([ivx]+|\d+)\b|({_DASH})")
_CLAUSE_START = re.compile(r"(?:^|[.:;!?][)”\"]?)\s*$")
_ITEM_START = re.compile(r"(?:[,)]|\band|\bor)\s+$")
_CROSS_REFERENCE_CUE = re.compile(r"\b(?:in|from|as|see|to|of|panels?)\s$", re.I)
_RUN_ON = re.compile(rf"[^.:]{{{MIN_RUN_ON_LENGTH - 4}}}\w{{3}}(?<!with|ough| for| the| and) ")
_GROUP_HEADING = re.compile(r"\(([A-Za-z]) ?[-–] ?[A-Za-z]\) [^()]+\(\1\)$")  # "(A-E) M. sp. 68 (A)"
_OTHER_FIGURE = re.compile(r" (?:of|in) Fig")
_NEW_SENTENCE = re.compile(r"\s?[A-Z][a-z]{2,}\b")


class PanelReference(NamedTuple):
    """A span that names the panels `keys`. It starts their text if `is_opening`, else it is inside a sentence."""

    start: int
    end: int
    keys: tuple[str, ...]
    is_opening: bool


class _Candidate(NamedTuple):
    """A possible reference. `style` is ")" for any bracket, else the punctuation that follows, else empty."""

    reference: PanelReference
    style: str
    before_capital: bool


def list_panel_labels(caption: str | None) -> tuple[str, ...]:
    """Return the panel letters that `caption` names, in order; empty unless it names at least two."""
    labels = {key for reference in find_panel_references(normalize_spaces(caption or "")) for key in reference.keys}
    return tuple(map(chr, range(ord(min(labels)), ord(max(labels)) + 1))) if labels else ()


@lru_cache(maxsize=4)  # the stages parse one caption several times
def find_panel_references(caption: str, *, numerals: bool = False) -> tuple[PanelReference, ...]:
    """Return the references of the outermost series in `caption`: of letters, or of numerals if `numerals` is set."""
    pattern, item_pattern = (_NUMERALS, _NUMERAL_OR_RANGE) if numerals else (_LETTERS, _LETTER_OR_RANGE)
    matches = [(match, item_pattern.findall(match["list"])) for match in pattern.finditer(caption)]
    series_candidates = []
    for alphabet in (ROMAN, DIGITS) if numerals else (UPPER, LOWER):
        candidates = [
            candidate
            for match, parts in matches
            if (candidate := _parse_candidate(caption, match, _expand_labels(parts, alphabet)))
        ]
        if len(candidates) > 1 or (candidates and len(candidates[0].reference.keys) > 1):
            series_candidates += [
                (start, series)
                for start, series in _generate_series(candidates, alphabet)
                if len(_collect_keys(series)) > 1
            ]
    _, first_series = min(series_candidates, key=lambda series: series[0], default=(0, []))
    return tuple(first_series)


def find_panel_letters(caption: str, start: int, end: int) -> list[str]:
    """Return the lower-case letters in `caption[start:end]`, such as "(arrows in B–D)", except the article "a"."""
    return [
        key
        for match in _LETTERS.finditer(caption, start, end)
        if match["list"] not in ("a", "A")
        or match["close"]
        or match["stop"]
        or is_cross_reference(caption, match.start())
        for key in _expand_labels(_LETTER_OR_RANGE.findall(match["list"].lower()), LOWER)
    ]


def is_cross_reference(caption: str, start: int) -> bool:
    """Return whether the reference at `start` only cites a panel, as in "the same cell as in (A)"."""
    return bool(_CROSS_REFERENCE_CUE.search(caption, max(0, start - CONTEXT_LENGTH), start))


def _collect_keys(references: list[PanelReference]) -> set[str]:
    return {key for reference in references for key in reference.keys}


def _expand_labels(parts: list[tuple[str, str]], alphabet: Alphabet) -> tuple[str, ...]:
    """Return the labels of a list such as "A, C–E"; empty if any is not in `alphabet`."""
    labels: list[str] = []
    in_range = False
    for label, dash in parts:
        if label and label not in alphabet:
            return ()
        if label:
            first = alphabet.index(labels[-1]) + 1 if in_range and labels else alphabet.index(label)
            labels += alphabet[first : alphabet.index(label) + 1]
        in_range = bool(dash)
    return tuple(dict.fromkeys(labels))


def _parse_candidate(caption: str, match: re.Match[str], keys: tuple[str, ...]) -> _Candidate | None:
    if not keys or _OTHER_FIGURE.match(caption, match.end()):
        return None
    start, end = match.span()
    preceding_text, punctuation = caption[max(0, start - CONTEXT_LENGTH) : start], (match["stop"] or "").strip()
    is_opening = bool(_CLAUSE_START.search(preceding_text)) and (start < CONTEXT_LENGTH or not preceding_text.isspace())
    before_capital = caption[end : end + 3].lstrip()[:1].isupper()
    cross_reference = is_cross_reference(caption, start)
    if match["close"]:
        if not (match["open"] or is_opening or cross_reference) and _is_in_brackets(caption, start):
            return None  # "(vitamin A)"
        if not (is_opening or cross_reference or _ITEM_START.search(preceding_text)):
            is_opening = punctuation == ":" or (not punctuation and _is_run_on(caption, start, end))
        return _Candidate(
            PanelReference(start, end if is_opening else match.end("close"), keys, is_opening), ")", before_capital
        )
    has_figure_number = match["list"][0].isdigit() and match["list"][-1].isalpha()  # "1A", perhaps of another figure
    if (
        punctuation in (",", ":")
        and not has_figure_number
        and (match["open"] or (preceding_text[-2:] in (", ", "; ") and _is_in_brackets(caption, start)))
    ):
        return _Candidate(PanelReference(start, end, keys, False), ")", before_capital)  # "(A: axial, B: coronal)"
    if match["name"] and not is_opening:
        return (
            None
            if has_figure_number
            else _Candidate(PanelReference(start, match.end("list"), keys, False), ")", before_capital)
        )
    if (has_figure_number and not match["name"] and not (is_opening and punctuation)) or not (
        punctuation or caption[end : end + 1].isspace()
    ):
        return None
    if (
        is_opening
        or punctuation == ":"
        or (before_capital and not cross_reference)
        or _ITEM_START.search(preceding_text)
    ):
        return _Candidate(
            PanelReference(start, end, keys, is_opening), punctuation or (":" if match["name"] else ""), before_capital
        )
    return None


def _is_in_brackets(caption: str, start: int) -> bool:
    search_start = max(0, start - MAX_PARENTHETICAL_LENGTH)
    return caption.rfind("(", search_start, start) > caption.rfind(")", search_start, start)


def _is_run_on(caption: str, start: int, end: int) -> bool:
    """Return whether a reference starts a sentence after a missing full stop: "in mice (A) Sections were"."""
    preceding_text = caption[max(0, start - MIN_RUN_ON_LENGTH) : start]
    heading_start = max(0, start - MAX_PARENTHETICAL_LENGTH)
    return bool(
        _NEW_SENTENCE.match(caption, end)
        and (_RUN_ON.fullmatch(preceding_text) or _GROUP_HEADING.search(caption, heading_start, end))
    )


def _generate_series(candidates: list[_Candidate], alphabet: Alphabet) -> Iterator[tuple[int, list[PanelReference]]]:
    """Yield the start offset and references of the bracketed, the punctuated and the unpunctuated series."""
    bracketed = [candidate.reference for candidate in candidates if candidate.style == ")"]
    if consecutive := _filter_consecutive(bracketed, alphabet):
        yield (
            min((reference.start for reference in consecutive if reference.is_opening), default=consecutive[0].start),
            consecutive,
        )
    for unpunctuated in (False, True):
        unbracketed = _select_ordered(
            [candidate for candidate in candidates if candidate.style != ")" and (not candidate.style) == unpunctuated],
            alphabet,
        )
        if len(_collect_keys(unbracketed)) > 1 and any(reference.is_opening for reference in unbracketed):
            yield unbracketed[0].start, _filter_consecutive(sorted(unbracketed + bracketed), alphabet)


def _filter_consecutive(references: list[PanelReference], alphabet: Alphabet) -> list[PanelReference]:
    """Drop letters such as "(T)" that are not consecutive from A. One letter may be skipped before an opening."""
    labels, opening_labels = (
        _collect_keys(references),
        _collect_keys([reference for reference in references if reference.is_opening]),
    )
    length = 0
    while length < len(alphabet) and (
        alphabet[length] in labels or opening_labels.intersection(alphabet[length + 1 : length + 2])
    ):
        length += 1
    consecutive = set(alphabet[:length])
    return [reference for reference in references if consecutive.issuperset(reference.keys)]


def _select_ordered(candidates: list[_Candidate], alphabet: Alphabet) -> list[PanelReference]:
    """Return the unbracketed references that are in alphabetical order and in the style of the first."""
    second_start = next(
        (candidate.reference.start for candidate in candidates if alphabet[1] in candidate.reference.keys), -1
    )
    first_candidates = [
        candidate
        for candidate in candidates
        if candidate.reference.keys[0] == alphabet[0] and candidate.reference.start <= second_start
    ]
    if not first_candidates:
        return []
    first = max(first_candidates, key=lambda candidate: (candidate.reference.is_opening, candidate.before_capital))
    if alphabet is UPPER and not (first.style or first.before_capital or len(first.reference.keys) > 1):
        return []  # "A cyst. B cells"
    references = [first.reference._replace(is_opening=True)]
    used_labels, group = set(first.reference.keys), first.reference.keys
    for reference, style, before_capital in candidates:
        same_style = style == first.style and (before_capital or style != "." or not first.before_capital)
        if reference.start <= first.reference.start or not (same_style or (before_capital and reference.is_opening)):
            continue
        next_labels = [label for label in alphabet[: len(used_labels) + 2] if label not in used_labels][
            : 2 if reference.is_opening else 1
        ]
        if reference.keys[0] in next_labels:
            references.append(reference)
            used_labels.update(reference.keys)
            group = reference.keys
        elif reference.is_opening and set(reference.keys) < set(group) and (style or before_capital):
            references.append(reference)
    return references
