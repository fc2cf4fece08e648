"""Selection of one phrase from the tagger's candidates, by its expected word F1."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from figpoint.captions.negation import find_negated_spans
from figpoint.captions.tagger import PhraseCandidate
from figpoint.results import Span, TargetType

MIN_CANDIDATE_PROBABILITY = 0.01
SEPARATED_SPAN_FACTOR = 0.2  # tuned on held-out train figures and on the dev captions
_CONTENT_WORD = re.compile(r"\b(?!(?:an?|the)\b)\w+")


class Phrase(NamedTuple):
    """A span of the caption, with its expected word F1 under the candidates' probabilities."""

    span: Span
    expected_f1: float
    target_type: TargetType


def count_words(text: str) -> Counter[str]:
    """Count the lower-cased words of `text`, except articles."""
    return Counter(_CONTENT_WORD.findall(text.lower()))


def compute_word_f1(first: Counter[str], second: Counter[str]) -> float:
    """Return the F1 of two word counts, from 0 to 1."""
    common_count = sum(min(first[word], second[word]) for word in first.keys() & second.keys())
    return 2 * common_count / (first.total() + second.total() or 1)


def reweight_candidates(
    candidates: Sequence[PhraseCandidate], anchor: Span, anchors: Sequence[Span], temperature: float
) -> list[PhraseCandidate]:
    """Soften the probabilities by `temperature`, and lower those of spans that another mention separates from `anchor`.

    `anchors` are those of every mention in the window.
    """
    weights = []
    for (start, end), probability, _ in candidates:
        low, high = min(start, anchor[0]), max(end, anchor[0])
        is_separated = any(low <= other[0] < high and other != anchor for other in anchors)
        weights.append(probability ** (1 / temperature) * (SEPARATED_SPAN_FACTOR if is_separated else 1))
    total = sum(weights) + max(0, 1 - sum(candidate.probability for candidate in candidates)) ** (1 / temperature)
    return [
        candidate._replace(probability=weight / total) for candidate, weight in zip(candidates, weights, strict=True)
    ]


def select_phrase(caption: str, candidates: Sequence[PhraseCandidate]) -> Phrase | None:
    """Return the candidate with the highest expected word F1 that contains no negated finding, if there is one."""
    negated_spans = find_negated_spans(caption)
    candidates = [
        candidate
        for candidate in candidates
        if candidate.probability >= MIN_CANDIDATE_PROBABILITY
        and not any(start < candidate.span[1] and candidate.span[0] < end for start, end in negated_spans)
    ]
    word_counts = [count_words(caption[slice(*candidate.span)]) for candidate in candidates]
    scored = [
        (
            sum(
                other.probability * compute_word_f1(words, other_words)
                for other, other_words in zip(candidates, word_counts, strict=True)
            ),
            candidate,
        )
        for candidate, words in zip(candidates, word_counts, strict=True)
        if words
    ]
    if not scored:
        return None
    expected_f1, best = max(scored, key=lambda pair: pair[0])
    return Phrase(best.span, expected_f1, list(TargetType)[np.argmax(best.type_probabilities)])
