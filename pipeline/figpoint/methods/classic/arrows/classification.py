"""The BLSTMs, their combination and the sequential classifier (thesis, sections 4.2 and 4.3): the `classify` stage."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from figpoint import models
from figpoint.draft import Blob, Candidate
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.classic.arrows.colours import classify_colour
from figpoint.methods.classic.arrows.features import (
    NormalizedOutlines,
    compute_npen_features,
    compute_radon_features,
    normalize_orientation,
)
from figpoint.methods.classic.arrows.heads import HeadFit, fit_heads
from figpoint.models.calibration import compute_sigmoid
from figpoint.results import Arrow

FEATURE_EXTRACTORS: dict[str, Callable[[NormalizedOutlines], Floats]] = {
    "npen": compute_npen_features,
    "radon": compute_radon_features,
}
BATCH_SIZE = 256  # outlines; it bounds the memory

# Tuned on the rows of arrows/train, clean/train and plates/train that the networks were not trained on.
MAX_CROSS_ENTROPY = 0.35  # of a confident prediction, against the predicted class
MAX_TEMPLATE_DISTANCE = 0.005  # from the templates, in square radians

DUPLICATE_OVERLAP = 0.5  # of the smaller box, and then of the smaller shape


def predict_arrow_probabilities(outlines: Sequence[Floats]) -> Floats:
    """Return (2, outlines) arrow probabilities from the Npen++ BLSTM and the Radon BLSTM (section 4.2.2)."""
    logits = np.zeros((len(FEATURE_EXTRACTORS), len(outlines)))
    for start in range(0, len(outlines), BATCH_SIZE):
        normalized = normalize_orientation(outlines[start : start + BATCH_SIZE])
        for row, (name, compute_features) in zip(logits, FEATURE_EXTRACTORS.items(), strict=True):
            row[start : start + BATCH_SIZE] = models.run_model(
                f"classic/{name}", features=compute_features(normalized)
            )[0]
    probabilities: Floats = compute_sigmoid(logits)
    return probabilities


def combine_parallel(npen: Floats, radon: Floats) -> Floats:
    """Return the probability of the more confident classifier for each candidate (section 4.3.2.1)."""
    return np.where(np.abs(npen - 0.5) >= np.abs(radon - 0.5), npen, radon)


def combine_weighted_average(npen: Floats, radon: Floats, alpha: float) -> Floats:
    """Apply equation 4.11, in which `alpha` is the weight of the Npen++ classifier."""
    average: Floats = alpha * npen + (1 - alpha) * radon
    return average


@dataclass(frozen=True)
class Detection:
    """A blob that is classified as an arrow."""

    blob: Blob
    heads: HeadFit
    score: float


def classify_sequentially(
    blobs: Sequence[Blob], probabilities: Floats, max_cross_entropy: float = MAX_CROSS_ENTROPY
) -> Iterator[Detection]:
    """Yield the arrows among `blobs`: a confident BLSTM decides, else the template distance (section 4.2)."""
    min_confidence = math.exp(-max_cross_entropy)
    for blob, probability in zip(blobs, probabilities.tolist(), strict=True):
        if probability > 1 - min_confidence:
            heads = fit_heads(np.array(blob.outline))
            if probability >= min_confidence or heads.distance <= MAX_TEMPLATE_DISTANCE:
                yield Detection(blob, heads, probability)


def suppress_duplicate_detections(detections: Iterable[Detection]) -> list[Detection]:
    """Return one detection for each arrow that occurs in several layers: the best by score and template distance."""
    distinct_detections: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: detection.heads.distance - detection.score):
        if not any(_is_duplicate(detection, other) for other in distinct_detections):
            distinct_detections.append(detection)
    return distinct_detections


def _is_duplicate(first: Detection, second: Detection) -> bool:
    """Return whether two detections' masks overlap. Boxes are not enough: those of parallel slanted arrows overlap."""
    small, large = sorted((first.blob, second.blob), key=lambda blob: geometry.compute_area(blob.box))
    if geometry.compute_area(
        geometry.intersect_boxes(small.box, large.box)
    ) < DUPLICATE_OVERLAP * geometry.compute_area(small.box):
        return False
    inner, outer = (geometry.fill_polygons([blob.outline], small.box) for blob in (small, large))
    return bool(np.count_nonzero(inner & outer) >= DUPLICATE_OVERLAP * min(inner.sum(), outer.sum()) > 0)


def classify_candidates(
    pixels: Pixels, candidates: Sequence[Candidate], caption: str | None = None
) -> tuple[Arrow, ...]:
    """Return one arrow for each head among the `Blob` candidates. The thesis does not use `caption`."""
    blobs = [candidate for candidate in candidates if isinstance(candidate, Blob)]
    npen, radon = predict_arrow_probabilities([np.array(blob.outline) for blob in blobs])
    return build_arrows(pixels, classify_sequentially(blobs, combine_parallel(npen, radon)))


def build_arrows(pixels: Pixels, detections: Iterable[Detection]) -> tuple[Arrow, ...]:
    """Convert `detections` to arrows, without duplicates, sorted by panel and then from top to bottom."""
    arrows = [
        Arrow(
            panel=detection.blob.panel,
            tip=(float(pose.tip[0]), float(pose.tip[1])),
            direction=(float(pose.direction[0]), float(pose.direction[1])),
            box=detection.blob.box,
            kind=detection.heads.kind,
            colour=classify_colour(pixels, detection.blob.outline),
            score=detection.score,
            mask=(detection.blob.outline,),
        )
        for detection in suppress_duplicate_detections(detections)
        for pose in detection.heads.poses
    ]
    return tuple(sorted(arrows, key=lambda arrow: (arrow.panel, arrow.tip[::-1])))
