"""Asterisks, circles and boxes from proposals: verification and calibrated scoring."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct, structs

from figpoint import captions
from figpoint.draft import MarkerProposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.marker_proposer import suppress_duplicate_markers
from figpoint.methods.default.markers.marker_strokes import trace_closed_strokes
from figpoint.methods.default.markers.marker_verifier import MarkerPrediction, run_marker_verifier
from figpoint.models.calibration import compute_sigmoid, load_calibration
from figpoint.results import Marker, MarkerKind

MIN_SCORE = 0.5
MIN_UNNAMED_PROPOSAL_SCORE = 0.5  # a weaker proposal is verified only if the caption names its kind
MAX_WEAK_RANK = 20  # and only if it is among this many of the best, since a texture gives hundreds
MIN_LOGIT = -3.0  # a prediction at or below it is not verified again
MIN_NAMED_SEED_IOU = 0.08  # the proposer often gives only a part of a concave or a thin loop
MIN_SAME_ENCLOSURE_IOU = 0.45
MIN_PART_OVERLAP = 0.6
MAX_LETTER_SIZE = 45  # pixels
MIN_TRACED_LOGIT = -1.5

type MarkerFeatures = tuple[float, float, float]


class MarkerCalibration(Struct, frozen=True):
    """The logistic model of the score.

    Attributes:
        asterisk_weights: The weight of each feature of `compute_marker_features`, for an asterisk.
        enclosure_weights: The same for a circle or a box.
        named_offset: Is added to the logit if the caption names the marker's kind.
        unnamed_offset: Is added if there is a caption that does not.
        uncaptioned_offset: Is added if there is no caption.
        traced_score: The precision of `trace_enclosures`.
    """

    asterisk_weights: MarkerFeatures
    enclosure_weights: MarkerFeatures
    named_offset: float
    unnamed_offset: float
    uncaptioned_offset: float
    traced_score: float


def classify_markers(pixels: Pixels, proposals: Sequence[MarkerProposal], caption: str | None) -> list[Marker]:
    """Return the markers among `proposals`, which are best first, ordered by panel and from top to bottom."""
    if not proposals:
        return []
    proposals = [
        proposal
        for rank, proposal in enumerate(proposals)
        if rank < MAX_WEAK_RANK or proposal.score >= MIN_UNNAMED_PROPOSAL_SCORE
    ]
    calibration = load_calibration("default/marker_verifier", MarkerCalibration)
    named_kinds = captions.list_marker_kinds(caption)
    names_enclosure = bool(named_kinds - {MarkerKind.ASTERISK})  # either word is used for either kind
    # The named marker is in one of the panels, so each panel has a fraction of the prior.
    named_offset = calibration.named_offset - math.log(len({proposal.panel for proposal in proposals}))
    other_offset = calibration.unnamed_offset if caption else calibration.uncaptioned_offset
    markers = []
    for proposal in proposals:
        is_asterisk = proposal.kind == MarkerKind.ASTERISK
        is_named = proposal.kind in named_kinds if is_asterisk else names_enclosure
        if (is_named or proposal.score >= MIN_UNNAMED_PROPOSAL_SCORE) and (
            prediction := verify_marker(pixels, proposal)
        ):
            weights = calibration.asterisk_weights if is_asterisk else calibration.enclosure_weights
            logit = math.sumprod(weights, compute_marker_features(prediction))
            score = compute_sigmoid(
                logit + (max(named_offset, calibration.uncaptioned_offset) if is_named else other_offset)
            )
            if score >= MIN_SCORE:
                markers.append(_build_marker(prediction, score))
    markers = suppress_duplicate_markers(markers)
    seeds = proposals if names_enclosure else markers
    traced = trace_enclosures(pixels, seeds, MIN_NAMED_SEED_IOU if names_enclosure else MIN_SAME_ENCLOSURE_IOU)
    markers = _merge_traced_enclosures(
        markers, [structs.replace(marker, score=calibration.traced_score) for marker in traced]
    )
    return sorted(markers, key=lambda marker: (marker.panel, marker.box[1], marker.box[0]))


def _build_marker(prediction: MarkerPrediction, score: float) -> Marker:
    proposal = prediction.proposal
    return Marker(
        panel=proposal.panel,
        kind=proposal.kind,
        box=proposal.box,
        colour=prediction.colour,
        score=score,
        outline=prediction.outline,
    )


def trace_enclosures(pixels: Pixels, seeds: Sequence[MarkerProposal | Marker], min_iou: float) -> list[Marker]:
    """Return, with a score of 1, the closed strokes whose IoU with a circle or box of `seeds` is above `min_iou`."""
    seeds_by_panel = defaultdict(list)
    for seed in seeds:
        if seed.kind != MarkerKind.ASTERISK:
            seeds_by_panel[seed.panel].append(seed.box)
    markers, figure_box = [], (0, 0, pixels.shape[1], pixels.shape[0])
    for panel, boxes in seeds_by_panel.items():
        left, top, right, bottom = geometry.unite_boxes(boxes)
        margin = round(max(map(geometry.compute_longer_side, boxes)) * (min_iou**-0.5 - 1))
        window = (left - margin, top - margin, right + margin, bottom + margin)
        for stroke in trace_closed_strokes(pixels, geometry.intersect_boxes(window, figure_box)):
            if any(geometry.compute_iou(stroke.box, box) > min_iou for box in boxes):
                marker = Marker(
                    panel=panel, kind=stroke.kind, box=stroke.box, colour=stroke.colour, score=1, outline=stroke.outline
                )
                markers += [marker] if _is_plausible(pixels, marker) else []
    return suppress_duplicate_markers(markers)


def _is_plausible(pixels: Pixels, traced: Marker) -> bool:
    """Return whether the verifier does not reject `traced` as a letter, an inset's frame or a scanner's box."""
    if traced.kind == MarkerKind.CIRCLE and geometry.compute_longer_side(traced.box) > MAX_LETTER_SIZE:
        return True
    prediction = run_marker_verifier(pixels, MarkerProposal(panel=0, kind=traced.kind, box=traced.box, score=1))
    return prediction is not None and prediction.logit > MIN_TRACED_LOGIT


def _merge_traced_enclosures(markers: list[Marker], traced_markers: list[Marker]) -> list[Marker]:
    """Return both lists as one. A traced marker replaces the same enclosure, and uncertain ones within its box."""
    for traced in traced_markers:
        score, remaining_markers = traced.score, []
        for marker in markers:
            overlap_area = geometry.compute_area(geometry.intersect_boxes(marker.box, traced.box))
            is_part = marker.score < traced.score and overlap_area > MIN_PART_OVERLAP * geometry.compute_area(
                marker.box
            )
            is_same = geometry.compute_iou(marker.box, traced.box) > MIN_SAME_ENCLOSURE_IOU
            if marker.kind == MarkerKind.ASTERISK or not (is_part or is_same):
                remaining_markers.append(marker)
            else:
                score = max(score, marker.score)
        markers = [*remaining_markers, structs.replace(traced, score=score)]
    return markers


def verify_marker(pixels: Pixels, proposal: MarkerProposal) -> MarkerPrediction | None:
    """Verify `proposal`, then its refined box, and average the logits. Return None for a clear negative."""
    first = run_marker_verifier(pixels, proposal)
    if first is None or first.logit <= MIN_LOGIT:
        return None
    second = run_marker_verifier(pixels, first.proposal)
    return second and replace(second, logit=(first.logit + second.logit) / 2)


def compute_marker_features(prediction: MarkerPrediction) -> MarkerFeatures:
    """Return 1, the verifier's logit and the proposer's logit."""
    score = prediction.proposal.score
    return 1, prediction.logit, math.log(score / (1.001 - score))
