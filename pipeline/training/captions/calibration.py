"""Calibration of `phrase_score` on detected arrows, with phrases from articles that the tagger did not see."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

import figpoint
from figpoint.captions.phrases import PhraseCalibration, propose_phrases
from figpoint.captions.sentences import normalize_spaces
from figpoint.captions.tagger import PhraseCandidate
from figpoint.evaluation.labels import FigureLabel, PredictedPointer
from figpoint.evaluation.matching import compute_word_f1, match_arrows
from figpoint.results import Result, Span
from training.captions.augmentation import POINTER_ASIDE
from training.core.calibration import fit_logistic
from training.datasets.rows import Row

RIDGE = np.array([0.3, 0.3, 4, 1])  # for each feature; few held-out figures have several panels
TEMPERATURES = (1.0, 1.4, 1.8)

type PredictionTable = dict[tuple[str, Span], list[PhraseCandidate]]


def calibrate_scores(rows: Sequence[Row], predictions: PredictionTable) -> PhraseCalibration:
    """Select the temperature with the highest word F1 on the arrows in `rows`, and fit the score to that F1.

    `predictions` are keyed by caption and anchor.
    """
    results = [figpoint.analyze(row["image"], row["caption"]) for row in rows]
    samples = {
        temperature: [
            sample
            for row, result in zip(rows, results, strict=True)
            for sample in collect_samples(row, result, predictions, temperature)
        ]
        for temperature in TEMPERATURES
    }
    temperature = max(TEMPERATURES, key=lambda value: np.mean([word_f1 for _, word_f1 in samples[value]]))
    features, outcomes = zip(*samples[temperature], strict=True)
    return PhraseCalibration(temperature, fit_logistic(np.array(features, float), np.array(outcomes), RIDGE))


def collect_samples(
    row: Row, result: Result, predictions: PredictionTable, temperature: float
) -> Iterator[tuple[tuple[float, ...], float]]:
    """Yield the features and word F1 of each labelled arrow's phrase, and again with the caption's mentions removed."""

    def look_up_candidates(text: str, _: Span, anchors: Sequence[Span]) -> list[list[PhraseCandidate]]:
        return [predictions.get((text, anchor), []) for anchor in anchors]

    label = msgspec.convert(row | {"image": str(row["image"])}, FigureLabel)
    arrows = msgspec.convert(result.arrows, list[PredictedPointer], from_attributes=True)
    caption = normalize_spaces(row["caption"])
    for text in dict.fromkeys((caption, POINTER_ASIDE.sub("", caption))):
        proposals = propose_phrases(text, result.panels, result.arrows, temperature, look_up_candidates)
        for label_index, arrow_index in match_arrows(label, arrows).items():
            if (expected := row["arrows"][label_index].get("phrase")) and (proposal := proposals[arrow_index]):
                yield proposal.features, compute_word_f1(expected, text[slice(*proposal.phrase.span)])
