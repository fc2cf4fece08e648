"""Selects, from all readings, the sequence of labels that names the panels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from figpoint.imaging.arrays import Floats
from figpoint.methods.default.panels.calibration import get_calibration
from figpoint.methods.default.panels.candidates import Alphabet, PanelLabel
from figpoint.methods.default.panels.label_reading import (
    LOWERCASE,
    NUMBERS,
    ROMAN_NUMERALS,
    STEMS,
    SUFFIXES,
    UPPERCASE,
    LabelReading,
)

# Factors on a sequence's score: capitals take precedence over sub-panel letters, and most numbers are axis ticks.
ALPHABET_WEIGHTS = {UPPERCASE: 1.0, LOWERCASE: 0.9, ROMAN_NUMERALS: 0.5, NUMBERS: 0.4}
HOMOGLYPHS = ("Cc", "Oo", "Ss", "Uu", "Vv", "Ww", "Xx", "Zz", "Pp", "Kk", "Jj", "Il1", "Ii")
# Tuned on the train figures and on synthetic ones. A label's score lies between 0 and 1.
CAPTION_ALPHABET_WEIGHT = 1.5  # a further factor for the alphabet that the caption uses
WRONG_CASE_WEIGHT = 0.28
MIN_LABEL_SCORE = 0.3
MIN_CAPTION_LABEL_SCORE = 0.1  # for a label that the caption names
HIGH_LABEL_SCORE = 0.65
GAP_PENALTY = 0.3  # for each skipped letter
MAX_START_PENALTY = 0.9  # for the letters skipped before the first
MIN_SEQUENCE_SCORE = 0.35
HEIGHT_TOLERANCE = 0.55  # in log2 units


@cache
def _build_class_weights(alphabet: Alphabet) -> Floats:
    """Return a (len(STEMS), len(alphabet)) matrix that maps the reader's classes to the letters of `alphabet`."""
    weights = np.zeros((len(STEMS), len(alphabet)), np.float32)
    for rank, letter in enumerate(alphabet):
        if letter.swapcase() in STEMS:
            weights[STEMS.index(letter.swapcase()), rank] = WRONG_CASE_WEIGHT
        for stem in {letter}.union(*(group for group in HOMOGLYPHS if letter in set(group))):
            weights[STEMS.index(stem), rank] = 1
    return weights


def _list_suffixes(reading: LabelReading) -> list[tuple[str, float]]:
    """Return the plausible suffixes with weights. The empty one is favoured, since noise resembles a prime."""
    probabilities = reading.suffix_probabilities
    suffixes = [("", float(probabilities[0]) ** 0.1)]
    index = 1 + int(probabilities[1:].argmax())
    if probabilities[index] > 0.5:
        suffixes.append((SUFFIXES[index], float(probabilities[index])))
    return suffixes


def _decode_labels(
    readings: Sequence[LabelReading],
    scores: Floats,
    alphabet: Alphabet,
    min_score: float,
    existing_labels: Sequence[PanelLabel] = (),
) -> list[PanelLabel]:
    """Match readings to letters greedily, by `scores` of shape (len(readings), len(alphabet)).

    The result is sorted, and includes `existing_labels`, whose texts and locations are not matched again.
    """
    labels = {label.text: label for label in existing_labels}
    rows, ranks = np.nonzero(scores > min_score)
    options = [
        PanelLabel(
            alphabet, rank, suffix, readings[row].centre, readings[row].height, float(scores[row, rank] * weight)
        )
        for row, rank in zip(rows.tolist(), ranks.tolist(), strict=True)
        for suffix, weight in _list_suffixes(readings[row])
    ]
    for label in sorted(options, key=lambda option: -option.score):
        if label.text not in labels and all(
            math.dist(label.centre, other.centre) > 2 * other.height for other in labels.values()
        ):
            labels[label.text] = label
    for text in [text for text in labels if text.endswith("''") and text[:-1] not in labels]:
        labels[text] = replace(labels[text], suffix="'")  # a double prime occurs only after a single one
    return sorted(labels.values(), key=lambda label: (label.rank, label.suffix))


def _find_best_subsequence(labels: Sequence[PanelLabel], caption_texts: set[str]) -> tuple[float, list[PanelLabel]]:
    """Return the highest score of a contiguous subsequence of the sorted `labels`, and that subsequence."""
    best_score, best_sequence = 0.0, list[PanelLabel]()
    for start, first in enumerate(labels):
        score = 0 if first.text.lower() in caption_texts else -min(MAX_START_PENALTY, GAP_PENALTY * first.rank)
        sequence: list[PanelLabel] = []
        for label in labels[start:]:
            is_in_caption = label.text.lower() in caption_texts
            if sequence and label.rank == sequence[-1].rank and label.score < 2 * MIN_LABEL_SCORE and not is_in_caption:
                continue
            skipped_count = max(0, label.rank - sequence[-1].rank - 1) if sequence else 0
            penalty = MIN_CAPTION_LABEL_SCORE if is_in_caption else MIN_LABEL_SCORE + GAP_PENALTY * skipped_count
            score += label.score - penalty
            sequence.append(label)
            if score > best_score:
                best_score, best_sequence = score, sequence.copy()
    return best_score, best_sequence


def _has_first_two_letters(scores: Floats) -> bool:
    return bool(scores[:, :2].max(axis=0).min() > HIGH_LABEL_SCORE)


def select_sequence(readings: Sequence[LabelReading], caption_labels: Sequence[str]) -> list[PanelLabel]:
    """Return the figure's panel labels in alphabetical order.

    Args:
        readings: The reader's output at every proposed location.
        caption_labels: The labels that the caption names, in order.
    """
    if not readings:
        return []
    saturation = get_calibration().saturated_label_probability
    weights = np.sqrt(np.minimum([reading.location_probability / saturation for reading in readings], 1))
    stem_scores = np.array([reading.stem_probabilities for reading in readings]) * weights[:, None]
    if stem_scores[:, 1:].max() < MIN_CAPTION_LABEL_SCORE:
        return []
    uppercase_scores, lowercase_scores = (
        stem_scores[:, [STEMS.index(letter) for letter in alphabet]] for alphabet in (UPPERCASE, LOWERCASE)
    )
    # If capitals name the panels, lowercase letters and numbers name sub-panels, however many there are.
    is_uppercase = _has_first_two_letters(uppercase_scores) and "a" not in caption_labels
    is_case_sensitive = is_uppercase and _has_first_two_letters(lowercase_scores)
    log_heights = np.log2([reading.height for reading in readings])
    caption_texts = {text.lower() for text in caption_labels}
    scored_sequences: list[tuple[float, list[PanelLabel]]] = [(MIN_SEQUENCE_SCORE, [])]
    for alphabet in [UPPERCASE] if is_uppercase else ALPHABET_WEIGHTS:
        scores = uppercase_scores if is_case_sensitive else stem_scores @ _build_class_weights(alphabet)
        height_weights = scores[:, :8].max(axis=1) ** 4 + 1e-9
        height_errors = (log_heights - height_weights @ log_heights / height_weights.sum()) / HEIGHT_TOLERANCE
        scores = scores / (1 + height_errors[:, None] ** 4)
        labels = _decode_labels(readings, scores, alphabet, MIN_CAPTION_LABEL_SCORE)
        score, sequence = _find_best_subsequence(labels, caption_texts)
        caption_weight = CAPTION_ALPHABET_WEIGHT if caption_labels and caption_labels[0] in alphabet else 1
        scored_sequences.append((score * ALPHABET_WEIGHTS[alphabet] * caption_weight, sequence))
    return max(scored_sequences, key=lambda scored_sequence: scored_sequence[0])[1]


def extend_sequence(
    readings: Sequence[LabelReading], sequence: Sequence[PanelLabel], min_score: float
) -> list[PanelLabel]:
    """Return the labels among `readings`, above `min_score`, that fill gaps in `sequence` or continue it."""
    alphabet = sequence[0].alphabet
    scores = np.stack([reading.stem_probabilities for reading in readings]) @ _build_class_weights(alphabet)
    last_rank, new_labels = max(label.rank for label in sequence), []
    for label in _decode_labels(readings, scores, alphabet, min_score, sequence):
        if label not in sequence and label.rank <= last_rank + 1:
            last_rank = max(last_rank, label.rank)
            new_labels.append(label)
    return new_labels
