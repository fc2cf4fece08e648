"""The verifier's training records: upright crops at the proposer's true and false positives."""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum

import cv2
import numpy as np
from msgspec.structs import replace
from torch import nn

from figpoint.draft import Proposal
from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Grey
from figpoint.methods.default.markers.arrow_verifier import (
    ARROW_KINDS,
    COLOURS,
    CROP_ANCHOR,
    CROP_HEAD_SIZE,
    CROP_SIZE,
    build_crop_transform,
    encode_bearing,
)
from figpoint.results import ArrowKind, Point
from training.arrows.mining import is_false_positive, match_label, run_proposer
from training.arrows.sources import ArrowLabel, Sample
from training.synthesis.randomness import Random
from training.synthesis.replay import Record

MAX_SHIFT = 2  # extra pixels on each side of a stored crop, for shift augmentation
STORED_SIZE = (CROP_SIZE[0] + 2 * MAX_SHIFT, CROP_SIZE[1] + 2 * MAX_SHIFT)
STORED_ANCHOR = (CROP_ANCHOR[0] + MAX_SHIFT, CROP_ANCHOR[1] + MAX_SHIFT)
UNLABELLED = 255  # in `mask`, `kind` and `colour`
MAX_MASK_VALUE = 254
RECORD_DTYPE = np.dtype(
    [
        ("pixels", np.uint8, (*STORED_SIZE[::-1], 3)),
        ("bearing", np.float32, 3),
        ("class", np.uint8),
        ("pose", np.float32, 4),  # the x and y offsets to the tip in crop pixels, rotation, log scale; NaN if unknown
        ("kind", np.uint8),
        ("colour", np.uint8),
        ("mask", np.uint8, STORED_SIZE[::-1]),
    ]
)
MIN_PROPOSAL_SCORE = 0.15
HARD_NEGATIVE_SCORE = 0.33  # every false positive from this score becomes a record; weaker ones are subsampled


class CropClass(IntEnum):
    """What is at a crop's anchor. `CORNER` is one of an arrowhead's two other corners."""

    BACKGROUND = 0
    TIP = 1
    CORNER = 2


def extract_records(rng: Random, samples: Sequence[Sample], proposer: nn.Module) -> Iterator[Record]:
    """Yield records for each arrow's best proposal, a quarter of its other proposals, and the false positives."""
    all_proposals = run_proposer(proposer, np.stack([sample.pixels for sample in samples]), MIN_PROPOSAL_SCORE)
    for sample, proposals in zip(samples, all_proposals, strict=True):
        matched_label_ids = set()
        for proposal in proposals:
            label = match_label(proposal, sample)
            if label is None:
                probability = (proposal.score / HARD_NEGATIVE_SCORE) ** 2
                is_selected = rng.random() < probability and is_false_positive(proposal, sample)
            else:
                is_selected = id(label) not in matched_label_ids or rng.random() < 0.25
                matched_label_ids.add(id(label))
            if is_selected:
                yield _build_record(sample, jitter_proposal(rng, proposal), label)


def jitter_proposal(rng: Random, proposal: Proposal) -> Proposal:
    """Return `proposal` with noise added to its direction and its head's size."""
    angle = math.atan2(proposal.direction[1], proposal.direction[0]) + rng.normal(0, 0.04)
    head_size = proposal.head * math.exp(rng.normal(0, 0.13))
    return replace(proposal, direction=(math.cos(angle), math.sin(angle)), head=head_size)


def _build_record(sample: Sample, proposal: Proposal, label: ArrowLabel | None) -> Record:
    to_sample = build_crop_transform(proposal, STORED_ANCHOR)
    inputs = (resampling.crop_upright(sample.pixels, to_sample, STORED_SIZE), encode_bearing(proposal))
    if label is None:
        crop_class = CropClass.CORNER if _is_corner(sample, proposal) else CropClass.BACKGROUND
        return *inputs, crop_class, np.nan, UNLABELLED, UNLABELLED, UNLABELLED
    to_crop = cv2.invertAffineTransform(to_sample)
    x, y = to_crop @ (*label.tip, 1) - STORED_ANCHOR
    u, v = to_crop[:, :2] @ label.direction
    pose = (x, y, math.atan2(v, u), math.log(label.head_size / proposal.head))
    colour = COLOURS.index(label.colour) if label.colour else UNLABELLED
    kind = _encode_visible_kind(sample, label, proposal)
    return *inputs, CropClass.TIP, pose, kind, colour, _crop_mask(sample, label, to_sample)


def _is_corner(sample: Sample, proposal: Proposal) -> bool:
    """Return whether the head of `proposal` has about the centre of a labelled arrowhead."""

    def compute_head_centre(head: Proposal | ArrowLabel, size: float) -> Point:
        return head.tip[0] - 0.55 * size * head.direction[0], head.tip[1] - 0.55 * size * head.direction[1]

    centre = compute_head_centre(proposal, proposal.head)
    return any(
        math.dist(compute_head_centre(label, size := label.head_size if label.drawn else proposal.head), centre)
        < 0.45 * size
        for label in sample.labels
        if label.kind == ArrowKind.ARROWHEAD
    )


def _encode_visible_kind(sample: Sample, label: ArrowLabel, proposal: Proposal) -> int:
    """Return the kind's index. A double arrow whose other head is outside the crop counts as a plain arrow."""
    if label.kind != ArrowKind.DOUBLE:
        return ARROW_KINDS.index(label.kind)
    if label.drawn is None:
        return UNLABELLED
    tips, side = [tip for tip, _ in label.drawn.heads], len(sample.pixels)
    is_in_crop = math.dist(*tips) < CROP_ANCHOR[0] * proposal.head / CROP_HEAD_SIZE + proposal.head / 3
    is_in_sample = all(geometry.contains_point((0, 0, side, side), tip) for tip in tips)
    return ARROW_KINDS.index(ArrowKind.DOUBLE if is_in_crop and is_in_sample else ArrowKind.ARROW)


def _crop_mask(sample: Sample, label: ArrowLabel, to_sample: Floats) -> Grey | int:
    if label.drawn is None:
        return UNLABELLED
    alpha = np.zeros(sample.pixels.shape[:2], np.uint8)
    geometry.crop_image(alpha, label.drawn.box)[:] = label.drawn.alpha
    mask = resampling.crop_upright(alpha, to_sample, STORED_SIZE)
    return cv2.convertScaleAbs(mask, alpha=1.4).clip(0, MAX_MASK_VALUE)  # includes a thin line's partial pixels
