"""Matching of proposals to labels, and hard negative mining in real figures."""

import math

import torch
from msgspec.structs import replace
from torch import nn

from figpoint.draft import Proposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.arrow_proposer import decode_arrow_cells, pad_image
from figpoint.methods.default.markers.scale import zoom_image
from training.arrows.generator import HardNegative
from training.arrows.networks import PIXEL_CENTRE
from training.arrows.sources import ArrowLabel, Sample, SourceFigure

IGNORE_MARGIN = 8  # pixels around an ignored box
FALSE_POSITIVE_TOLERANCE = 1.7  # a proposal that matches a label at this tolerance is not a clear false positive
MIN_HARD_NEGATIVE_SCORE = 0.2
HARD_NEGATIVES_PER_PASS = 4


def run_proposer(proposer: nn.Module, images: Pixels, min_score: float) -> list[list[Proposal]]:
    """Return the proposals of a torch `proposer` for each of `images`, (count, height, width, 3) uint8."""
    device = next(proposer.parameters()).device
    with torch.no_grad():
        batch_cells = proposer(torch.from_numpy(images).to(device).permute(0, 3, 1, 2).float() - PIXEL_CENTRE)
    return [decode_arrow_cells(cells, min_score) for cells in batch_cells.cpu().numpy()]


def undo_zoom(proposal: Proposal, zoom: float) -> Proposal:
    """Return a proposal that was made in an image resized by `zoom` in the coordinates of the original."""
    return replace(proposal, tip=(proposal.tip[0] / zoom, proposal.tip[1] / zoom), head=proposal.head / zoom)


def match_label(proposal: Proposal, sample: Sample, tolerance: float = 1.0) -> ArrowLabel | None:
    """Return the nearest label with about the proposal's tip and direction. `tolerance` scales both limits."""
    matches = [
        label
        for label in sample.labels
        if math.dist(label.tip, proposal.tip)
        < tolerance * (3 + 0.3 * (label.head_size if label.drawn else proposal.head))
        and geometry.compute_dot_product(label.direction, proposal.direction) > math.cos(math.radians(40 * tolerance))
    ]
    return min(matches, key=lambda label: math.dist(label.tip, proposal.tip), default=None)


def is_false_positive(proposal: Proposal, sample: Sample) -> bool:
    """Return whether `proposal` is far from every label and every ignored box of `sample`."""
    x, y = round(proposal.tip[0]), round(proposal.tip[1])
    neighbourhood = (x - IGNORE_MARGIN, y - IGNORE_MARGIN, x + IGNORE_MARGIN, y + IGNORE_MARGIN)
    is_ignored = any(geometry.compute_iou(box, neighbourhood) for box in sample.ignored_boxes)
    return not is_ignored and match_label(proposal, sample, FALSE_POSITIVE_TOLERANCE) is None


def mine_hard_negatives(proposer: nn.Module, sources: list[SourceFigure]) -> list[HardNegative]:
    """Return the highest-scoring false positives in each of `sources`, at its zoom and at half of it."""
    hard_negatives = []
    for source in sources:
        for zoom in (source.zoom, source.zoom / 2):
            image = pad_image(zoom_image(source.sample.pixels, zoom))
            (proposals,) = run_proposer(proposer, image[None], MIN_HARD_NEGATIVE_SCORE)
            proposals = [undo_zoom(proposal, zoom) for proposal in proposals]
            false_tips = [proposal.tip for proposal in proposals if is_false_positive(proposal, source.sample)]
            hard_negatives += [(source, tip) for tip in false_tips[:HARD_NEGATIVES_PER_PASS]]
    return hard_negatives
