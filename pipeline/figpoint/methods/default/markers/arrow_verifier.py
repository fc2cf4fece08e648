"""The network that classifies an arrow proposal on an upright crop of the full-resolution pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from figpoint import models
from figpoint.draft import Proposal
from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import ArrowKind, Colour, Point

CROP_SIZE = (80, 48)  # width and height, in pixels
CROP_ANCHOR = (62.0, 23.5)  # the position of the proposed tip in the crop
CROP_HEAD_SIZE = 15.0  # the size of the proposed head in the crop, in pixels
TIP_OFFSET_UNIT = 4.0  # crop pixels for each unit of the predicted offset
BATCH_SIZE = 32
MAX_LOGIT = 30
ARROW_KINDS = tuple(ArrowKind)
COLOURS = tuple(Colour)


@dataclass(frozen=True)
class VerifierPrediction:
    """The verifier's output for one proposal.

    Attributes:
        proposal: The proposal, with its tip, direction and head size refined.
        tip_probability: The probability that it is an arrow's tip.
        corner_probability: The probability that it is one of an arrowhead's other two corners.
        logit: The log odds that it should be reported.
        kind: The most probable kind.
        colour: The most probable colour.
        crop: The network's input, (48, 80, 3) uint8.
        mask_logits: (48, 80), the log odds that each pixel of the crop belongs to the arrow.
        to_figure: The 2x3 transform from the crop to the figure.
    """

    proposal: Proposal
    tip_probability: float
    corner_probability: float
    logit: float
    kind: ArrowKind
    colour: Colour
    crop: Pixels
    mask_logits: Floats
    to_figure: Floats


def build_crop_transform(proposal: Proposal, anchor: Point = CROP_ANCHOR) -> Floats:
    """Return the 2x3 transform to the figure from a crop in which `proposal` points right, its tip at `anchor`."""
    return geometry.build_upright_transform(proposal.tip, proposal.direction, proposal.head / CROP_HEAD_SIZE, anchor)


def encode_bearing(proposal: Proposal) -> tuple[float, float, float]:
    """Return the crop's rotation up to a reflection, which distinguishes a letter A from an arrowhead of its shape."""
    x, y = proposal.direction
    return abs(x), y, max(abs(x), abs(y)) ** 32


def run_verifier(pixels: Pixels, proposals: Sequence[Proposal]) -> list[VerifierPrediction]:
    """Return a prediction for each of `proposals` in the figure `pixels`, in order."""
    predictions = []
    for batch in batched(proposals, BATCH_SIZE, strict=False):
        transforms = [build_crop_transform(proposal) for proposal in batch]
        crops = np.array([resampling.crop_upright(pixels, to_figure, CROP_SIZE) for to_figure in transforms])
        bearings = np.array([encode_bearing(proposal) for proposal in batch], np.float32)
        outputs = models.run_model("default/verifier", crops=crops, bearings=bearings)
        for proposal, to_figure, crop, logits, pose, kinds, colours, mask in zip(
            batch, transforms, crops, *outputs, strict=True
        ):
            refined, probabilities = _refine_proposal(proposal, to_figure, pose), _decode_logits(logits)
            kind, colour = ARROW_KINDS[kinds.argmax()], COLOURS[colours.argmax()]
            predictions.append(VerifierPrediction(refined, *probabilities, kind, colour, crop, mask, to_figure))
    return predictions


def _decode_logits(logits: Floats) -> tuple[float, float, float]:
    """Return `tip_probability`, `corner_probability` and `logit`.

    Uncertainty about which corner of a triangle is its tip does not lower `logit`.
    """
    tip_odds, corner_odds = (math.exp(min(max(logit, -MAX_LOGIT), MAX_LOGIT)) for logit in logits.tolist())
    ambiguous_odds, total = min(corner_odds, 2 * tip_odds), 1 + tip_odds + corner_odds
    logit = math.log((tip_odds + ambiguous_odds) / (1 + corner_odds - ambiguous_odds))
    return tip_odds / total, corner_odds / total, logit


def _refine_proposal(proposal: Proposal, to_figure: Floats, pose: Floats) -> Proposal:
    x, y, rotation, log_scale = pose.tolist()
    crop_tip = (CROP_ANCHOR[0] + x * TIP_OFFSET_UNIT, CROP_ANCHOR[1] + y * TIP_OFFSET_UNIT)
    angle = math.atan2(proposal.direction[1], proposal.direction[0]) + rotation
    return Proposal(
        panel=proposal.panel,
        tip=geometry.transform_point(to_figure, crop_tip),
        direction=(math.cos(angle), math.sin(angle)),
        head=proposal.head * math.exp(log_scale),
        score=proposal.score,
    )
