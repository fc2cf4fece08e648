"""Assignment of a phrase, its score and its target type to each arrow and marker."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from figpoint.captions.matching import MentionConstraints, MentionMatch, match_pointers_to_mentions
from figpoint.captions.mentions import Mention, find_mentions
from figpoint.captions.panel_references import find_panel_letters
from figpoint.captions.selection import Phrase, compute_word_f1, count_words, reweight_candidates, select_phrase
from figpoint.captions.sentences import normalize_spaces
from figpoint.captions.subcaptions import divide_caption
from figpoint.captions.tagger import MODEL_NAME, NO_ANCHOR, PhraseCandidate, tag_window
from figpoint.models.calibration import load_calibration, predict_logistic
from figpoint.results import Arrow, ArrowKind, Marker, Panel, Pointer, Span

MAX_EQUAL_MENTIONS = 4  # with the same constraints; further ones could not be distinguished
MIN_EXPECTED_F1 = 0.15  # below it, the tagger reads the mention as having no target
MIN_IMPLICIT_EXPECTED_F1 = 0.6  # for a caption without mentions, which must clearly name one finding
CONFLICT_FACTOR = 0.7  # on the expected F1, for each contradiction of a mention; they are too rare to fit
MAX_IMPLICIT_LENGTH = 320  # characters of such a caption or sub-caption

_MEASUREMENT = re.compile(
    r"\b(?:distances?|diameters?|lengths?|widths?|heights?|depths?|thickness(?:es)?|dimensions?|sizes?|angles?|axis"
    r"|axes|intervals?|ratios?|index|offset|measure\w*|calipers?|directions?)\b|^[\d.,\s×x±]+[a-zµμ]{0,2}$",
    re.IGNORECASE,
)

type Tagger = Callable[[str, Span, Sequence[Span]], list[list[PhraseCandidate]]]


class PhraseCalibration(Struct, frozen=True):
    """`temperature` softens the tagger's probabilities, and `weights` map a proposal's features to `phrase_score`."""

    temperature: float
    weights: tuple[float, ...]


class PhraseProposal(NamedTuple):
    """A pointer's phrase, and the features from which its score is computed."""

    phrase: Phrase
    features: tuple[float, ...]


def assign_phrases(
    caption: str | None, panels: tuple[Panel, ...], arrows: tuple[Arrow, ...], markers: tuple[Marker, ...] = ()
) -> tuple[tuple[Arrow, ...], tuple[Marker, ...]]:
    """Return `arrows` and `markers` with `phrase`, `phrase_span`, `phrase_score` and `target_type` where one fits."""
    if not caption or not (arrows or markers):
        return arrows, markers
    temperature = load_calibration(MODEL_NAME, PhraseCalibration).temperature
    proposals = iter(propose_phrases(normalize_spaces(caption), panels, (*arrows, *markers), temperature))
    return (
        tuple(_apply_proposal(caption, arrow, next(proposals)) for arrow in arrows),
        tuple(_apply_proposal(caption, marker, next(proposals)) for marker in markers),
    )


def propose_phrases(
    caption: str, panels: tuple[Panel, ...], pointers: Sequence[Pointer], temperature: float, tag: Tagger = tag_window
) -> list[PhraseProposal | None]:
    """Return the proposal for each of `pointers`, or None.

    Args:
        caption: The caption, with normalised spaces.
        panels: The figure's panels, in reading order.
        pointers: Its arrows and markers.
        temperature: As in `PhraseCalibration`.
        tag: The source of candidate phrases.
    """
    mentions, constraints = _list_constraints(caption, panels)
    if not mentions:
        return _propose_implicit_phrases(caption, panels, pointers, tag, temperature)
    matches = match_pointers_to_mentions(pointers, constraints)
    phrases = _tag_mentions(caption, mentions, {match.mention_index for match in matches if match}, tag, temperature)
    word_counts = {index: count_words(caption[slice(*phrase.span)]) for index, phrase in phrases.items()}
    single_indexes = {
        match.mention_index
        for pointer, match in zip(pointers, matches, strict=True)
        if match and pointer.kind is not ArrowKind.DOUBLE
    }
    proposals: list[PhraseProposal | None] = []
    for pointer, match in zip(pointers, matches, strict=True):
        if not match or not (phrase := phrases.get(index := match.mention_index)):
            proposals.append(None)
        elif pointer.kind is ArrowKind.DOUBLE and (
            _MEASUREMENT.search(caption[slice(*phrase.span)])
            or (index in single_indexes and mentions[index].description.kind is not ArrowKind.DOUBLE)
        ):
            proposals.append(None)  # it measures something, or the mention describes other arrows
        else:
            agreement = _compute_agreement(match, word_counts) * CONFLICT_FACTOR**match.conflict_count
            proposals.append(_build_proposal(phrase, agreement, len(panels), is_implicit=False))
    return proposals


def _tag_mentions(
    caption: str, mentions: Sequence[Mention], selected_indexes: set[int], tag: Tagger, temperature: float
) -> dict[int, Phrase]:
    """Return the phrase of each selected mention that has one, by index. Mentions in one window are one batch."""
    indexes_by_window = defaultdict(list)
    for index in sorted(selected_indexes):
        indexes_by_window[mentions[index].window].append(index)
    phrases = {}
    for window, indexes in indexes_by_window.items():
        window_anchors = [mention.anchor for mention in mentions if window[0] <= mention.anchor[0] < window[1]]
        anchors = [mentions[index].anchor for index in indexes]
        for index, anchor, candidates in zip(indexes, anchors, tag(caption, window, anchors), strict=True):
            phrase = select_phrase(caption, reweight_candidates(candidates, anchor, window_anchors, temperature))
            if phrase and phrase.expected_f1 >= MIN_EXPECTED_F1:
                phrases[index] = phrase
    return phrases


def _list_constraints(caption: str, panels: tuple[Panel, ...]) -> tuple[list[Mention], list[MentionConstraints]]:
    """Return the mentions, each with the panels that it names, as "(arrows in B)" does, or whose text it is in."""
    mentions, constraints, counts = [], [], Counter[MentionConstraints]()
    for mention in find_mentions(caption):
        panel_indexes: set[int] = set()
        if len(panels) > 1:
            division, start = divide_caption(caption, panels), mention.extent[0]
            position = bisect_right(division.segments, start, key=lambda segment: segment.start) - 1
            keys = division.segments[position].keys if position >= 0 and start < division.segments[position].end else ()
            panel_indexes = division.get_panel_indexes(find_panel_letters(caption, *mention.extent))
            panel_indexes = panel_indexes or division.get_panel_indexes(keys)
        constraint = MentionConstraints(mention.description, frozenset(panel_indexes))
        counts[constraint] += 1
        if counts[constraint] <= MAX_EQUAL_MENTIONS:
            mentions.append(mention)
            constraints.append(constraint)
    return mentions, constraints


def _propose_implicit_phrases(
    caption: str, panels: tuple[Panel, ...], pointers: Sequence[Pointer], tag: Tagger, temperature: float
) -> list[PhraseProposal | None]:
    """Propose the one finding that a panel's text names, if all the panel's pointers have one kind and colour."""
    division = divide_caption(caption, panels) if len(panels) > 1 else None
    windows: dict[int, Span] = {}
    for panel in {pointer.panel for pointer in pointers}:
        if not division or not division.segments:
            windows[panel] = 0, len(caption)
        elif segments := [item for item in division.segments if panel in division.get_panel_indexes(item.keys)]:
            windows[panel] = segments[0].start, segments[-1].end
    appearances = {(item.panel, item.kind, item.colour) for item in pointers if item.kind is not ArrowKind.DOUBLE}
    appearance_counts = Counter(panel for panel, _, _ in appearances)
    windows = {
        panel: (start, end)
        for panel, (start, end) in windows.items()
        if appearance_counts[panel] == 1 and end - start <= MAX_IMPLICIT_LENGTH
    }
    proposals = {
        window: _build_proposal(phrase, 1.0, len(panels), is_implicit=True)
        for window in set(windows.values())
        for candidates in tag(caption, window, [NO_ANCHOR])
        if (phrase := select_phrase(caption, reweight_candidates(candidates, NO_ANCHOR, (), temperature)))
        and phrase.expected_f1 >= MIN_IMPLICIT_EXPECTED_F1
    }
    return [
        proposals.get(windows[pointer.panel])
        if pointer.panel in windows and pointer.kind is not ArrowKind.DOUBLE
        else None
        for pointer in pointers
    ]


def _compute_agreement(match: MentionMatch, word_counts: dict[int, Counter[str]]) -> float:
    """Return the expected word F1 between the selected mention's phrase and that of the true mention."""
    selected_words = word_counts[match.mention_index]
    return sum(
        match.probabilities[index] * compute_word_f1(selected_words, words)
        for index, words in word_counts.items()
        if match.probabilities[index] > 1e-3 or index == match.mention_index
    )


def _build_proposal(phrase: Phrase, agreement: float, panel_count: int, *, is_implicit: bool) -> PhraseProposal:
    expected_f1 = 0.01 + 0.97 * phrase.expected_f1 * agreement  # the margins bound the log-odds
    log_odds = math.log(expected_f1 / (1 - expected_f1))
    return PhraseProposal(phrase, (1.0, log_odds, panel_count > 1, is_implicit))


def _apply_proposal[P: (Arrow, Marker)](caption: str, pointer: P, proposal: PhraseProposal | None) -> P:
    if proposal is None:
        return pointer
    start, end = _balance_delimiters(caption, *proposal.phrase.span)
    score = predict_logistic(load_calibration(MODEL_NAME, PhraseCalibration).weights, proposal.features)
    return replace(
        pointer,
        phrase=caption[start:end],
        phrase_span=(start, end),
        phrase_score=round(score, 3),
        target_type=proposal.phrase.target_type,
    )


def _balance_delimiters(caption: str, start: int, end: int) -> Span:
    """Include the other half of a pair of quotation marks or brackets, so that no phrase reads `coffee bean” sign`."""
    for opener, closer in ("“”", '""', "‘’", "()"):
        text = caption[start:end]
        if sum(map(text.count, {opener, closer})) % 2:
            start -= caption.endswith(opener, 0, start) and closer in text
            end += caption.startswith(closer, end) and opener in text
    return start, end
