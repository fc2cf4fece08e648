"""Verification of the arrow proposals with test-time augmentation, reduced to one prediction for each head."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from msgspec import structs

from figpoint.draft import Proposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.arrow_verifier import (
    CROP_ANCHOR,
    CROP_HEAD_SIZE,
    CROP_SIZE,
    VerifierPrediction,
    run_verifier,
)
from figpoint.methods.default.markers.suppression import SpatialIndex, suppress_duplicates
from figpoint.results import ArrowKind

MIN_LOGIT = -1.0  # a prediction at or below it is discarded
CONFIDENT_LOGIT = 5.0  # a prediction above it needs no augmentation
MAX_CONFIDENT_OFFSET = 0.3  # of the head's size, between the proposed and the refined tip
AUGMENTATION_SCALES = (0.85, 1.15)
MIN_CORNER_PROBABILITY = 0.3  # above it, the triangle's other corners are verified
MAX_DUPLICATE_DISTANCE = 2  # head sizes
MIN_DUPLICATE_COSINE = math.cos(math.radians(45))
MIN_AXIS_COSINE = math.cos(math.radians(6))
AXIS_ALIGNED_BONUS = 1.5  # logits; train arrowheads are axis-aligned far more often than uniform angles would be


def verify_proposals(pixels: Pixels, proposals: Sequence[Proposal]) -> list[VerifierPrediction]:
    """Return at most one prediction for each arrowhead among `proposals`, in descending order of rank.

    An uncertain or misaligned proposal is verified at two more scales, and a triangle at each of its corners.
    """
    if not proposals:
        return []
    predictions, uncertain_predictions, corners = [], [], []
    proposal_index = SpatialIndex[Proposal](_compute_tip_tolerance(max(proposal.head for proposal in proposals)))
    for proposal, prediction in zip(proposals, run_verifier(pixels, proposals), strict=True):
        proposal_index.add_item(proposal.tip, proposal)
        is_misaligned = math.dist(proposal.tip, prediction.proposal.tip) > MAX_CONFIDENT_OFFSET * proposal.head
        if prediction.corner_probability > MIN_CORNER_PROBABILITY:
            corners += _propose_other_corners(proposal)
        if prediction.logit > CONFIDENT_LOGIT and not is_misaligned:
            predictions.append(prediction)
        elif prediction.logit > MIN_LOGIT:
            uncertain_predictions.append(prediction)
    new_corners = [
        corner
        for corner in corners
        if not any(_is_same_tip(corner, proposal) for proposal in proposal_index.get_neighbours(corner.tip))
    ]
    predictions += _rescore_with_augmentation(pixels, uncertain_predictions)
    predictions += [corner for corner in run_verifier(pixels, new_corners) if corner.kind == ArrowKind.ARROWHEAD]
    predictions = [prediction for prediction in predictions if prediction.logit > MIN_LOGIT]
    predictions.sort(key=_compute_rank, reverse=True)
    radius = MAX_DUPLICATE_DISTANCE * max((prediction.proposal.head for prediction in predictions), default=1)
    return suppress_duplicates(predictions, lambda prediction: prediction.proposal.tip, radius, _is_same_head)


def _rescore_with_augmentation(pixels: Pixels, predictions: list[VerifierPrediction]) -> list[VerifierPrediction]:
    """Verify each refined proposal at both `AUGMENTATION_SCALES`, and average the three logits."""
    rescaled_proposals = [
        structs.replace(prediction.proposal, head=prediction.proposal.head * scale)
        for prediction in predictions
        for scale in AUGMENTATION_SCALES
    ]
    augmented = run_verifier(pixels, rescaled_proposals)
    return [
        replace(max(smaller, larger, key=_compute_rank), logit=(original.logit + smaller.logit + larger.logit) / 3)
        for original, smaller, larger in zip(predictions, augmented[::2], augmented[1::2], strict=True)
    ]


def _compute_rank(prediction: VerifierPrediction) -> float:
    """Return the score by which `prediction` competes with the other corners of its head."""
    is_axis_aligned = max(map(abs, prediction.proposal.direction)) > MIN_AXIS_COSINE
    tip_fraction = prediction.tip_probability / (prediction.tip_probability + prediction.corner_probability)
    bonus = AXIS_ALIGNED_BONUS * (is_axis_aligned and prediction.kind == ArrowKind.ARROWHEAD)
    return prediction.logit + 2 * math.log(tip_fraction) + bonus


def _propose_other_corners(proposal: Proposal) -> list[Proposal]:
    """Return `proposal` rotated by 120 degrees in each direction about the centre of its head."""
    radius = 0.58 * proposal.head
    x, y = proposal.tip[0] - proposal.direction[0] * radius, proposal.tip[1] - proposal.direction[1] * radius
    angle = math.atan2(proposal.direction[1], proposal.direction[0])
    directions = [(math.cos(rotated), math.sin(rotated)) for rotated in (angle + math.tau / 3, angle - math.tau / 3)]
    return [structs.replace(proposal, tip=(x + radius * u, y + radius * v), direction=(u, v)) for u, v in directions]


def _compute_tip_tolerance(head_size: float) -> float:
    return 1 + 0.4 * head_size


def _is_same_tip(first: Proposal, second: Proposal) -> bool:
    return (
        math.dist(first.tip, second.tip) < _compute_tip_tolerance(max(first.head, second.head))
        and geometry.compute_dot_product(first.direction, second.direction) > MIN_DUPLICATE_COSINE
    )


def _is_same_head(weaker: VerifierPrediction, stronger: VerifierPrediction) -> bool:
    """Return whether `weaker` duplicates `stronger`, or is another corner of its head."""
    proposal, other = weaker.proposal, stronger.proposal
    if math.dist(proposal.tip, other.tip) > MAX_DUPLICATE_DISTANCE * max(proposal.head, other.head):
        return False
    axis_points = np.subtract(proposal.tip, np.outer([0.2, 0.35, 0.5, 0.65], proposal.direction) * proposal.head)
    to_crop = cv2.invertAffineTransform(stronger.to_figure)
    xs, ys = np.rint(cv2.transform(axis_points[None], to_crop)[0]).astype(int).T
    near_head = (xs >= CROP_ANCHOR[0] - 1.3 * CROP_HEAD_SIZE) & (xs < CROP_SIZE[0]) & (ys >= 0) & (ys < CROP_SIZE[1])
    return _is_same_tip(proposal, other) or int((stronger.mask_logits[ys[near_head], xs[near_head]] > 0).sum()) >= 2
