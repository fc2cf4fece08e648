"""Calibration of the marker score on held-out figures with synthetic markers drawn on them."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from figpoint.draft import MarkerProposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.marker_verifier import MarkerPrediction
from figpoint.methods.default.markers.markers import (
    MIN_NAMED_SEED_IOU,
    MarkerCalibration,
    MarkerFeatures,
    compute_marker_features,
    trace_enclosures,
    verify_marker,
)
from figpoint.methods.default.markers.proposals import propose_candidates
from figpoint.results import MarkerKind, Panel
from training.arrows.sources import SourceFigure
from training.core.calibration import fit_logistic, write_calibration
from training.markers.generator import compute_marker_box, draw_markers
from training.markers.verifier import MAX_NEGATIVE_IOU, MIN_POSITIVE_IOU, match_marker
from training.synthesis.degradation import compress_image
from training.synthesis.markers import DrawnMarker

MIN_PANEL_SIDE = 128  # pixels; a smaller panel has no room for the synthetic markers
RIDGE = np.array([0.01, 0.1, 1])
# Assumed numbers of markers of one kind in a figure. Their ratios to the synthetic number are the prior odds.
NAMED_MARKER_RATE = 1.5  # if the caption names the kind
UNNAMED_MARKER_RATE = 0.015  # if it does not
UNCAPTIONED_MARKER_RATE = 0.08


def collect_observations(
    pixels: Pixels, proposals: list[MarkerProposal], markers: list[DrawnMarker]
) -> Iterator[tuple[MarkerPrediction, bool]]:
    """Yield each clearly true or false prediction in `pixels`, and whether it is true."""
    for proposal in proposals:
        if prediction := verify_marker(pixels, proposal):
            iou, _ = match_marker(prediction.proposal, markers)
            if not MAX_NEGATIVE_IOU <= iou <= MIN_POSITIVE_IOU:
                yield prediction, iou > MIN_POSITIVE_IOU


def fit_weights(observations: list[tuple[MarkerPrediction, bool]], *, is_asterisk: bool) -> MarkerFeatures:
    """Return the weights for the asterisks among `observations`, or for the circles and boxes."""
    rows = [
        (*compute_marker_features(prediction), is_correct)
        for prediction, is_correct in observations
        if (prediction.proposal.kind == MarkerKind.ASTERISK) == is_asterisk
    ]
    table = np.array(rows, float).reshape(-1, len(RIDGE) + 1)
    bias, verifier_weight, proposer_weight = fit_logistic(table[:, :-1], table[:, -1], RIDGE)
    return bias, verifier_weight, proposer_weight


def calibrate_marker_score(held_out: list[SourceFigure], path: Path) -> None:
    """Fit the score of the networks in use on the first panel of each of `held_out`, and write it to `path`."""
    rng, marker_counts, traced_ious = np.random.default_rng(0), [], []
    observations: list[tuple[MarkerPrediction, bool]] = []
    for source in held_out:
        pixels = geometry.crop_image(source.sample.pixels, source.panel_boxes[0]).copy()
        if min(pixels.shape[:2]) >= MIN_PANEL_SIDE:
            markers = draw_markers(rng, pixels, [])
            pixels = compress_image(rng, pixels)
            candidates = propose_candidates(pixels, [Panel(box=(0, 0, pixels.shape[1], pixels.shape[0]))])
            proposals = [candidate for candidate in candidates if isinstance(candidate, MarkerProposal)]
            observations += collect_observations(pixels, proposals, markers)
            traced_ious += [
                max((geometry.compute_iou(traced.box, compute_marker_box(marker)) for marker in markers), default=0)
                for traced in trace_enclosures(pixels, proposals, MIN_NAMED_SEED_IOU)
            ]
            marker_counts.append(len(markers))
    synthetic_rate = max(1, sum(marker_counts)) / len(marker_counts) / 2  # of asterisks, or of circles and boxes
    calibration = MarkerCalibration(
        asterisk_weights=fit_weights(observations, is_asterisk=True),
        enclosure_weights=fit_weights(observations, is_asterisk=False),
        named_offset=round(math.log(NAMED_MARKER_RATE / synthetic_rate), 2),
        unnamed_offset=round(math.log(UNNAMED_MARKER_RATE / synthetic_rate), 2),
        uncaptioned_offset=round(math.log(UNCAPTIONED_MARKER_RATE / synthetic_rate), 2),
        traced_score=round((1 + sum(iou > MIN_POSITIVE_IOU for iou in traced_ious)) / (2 + len(traced_ious)), 2),
    )
    write_calibration(path, calibration)
