"""Arrows from proposals: verification, scoring, outlining and the pairing of double arrows."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from msgspec.structs import replace

from figpoint import limits
from figpoint.draft import Candidate, Proposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.arrow_scoring import compute_arrow_scores
from figpoint.methods.default.markers.arrow_selection import verify_proposals
from figpoint.methods.default.markers.arrow_shafts import trace_shaft
from figpoint.methods.default.markers.arrow_styles import classify_style
from figpoint.methods.default.markers.arrow_verifier import VerifierPrediction
from figpoint.results import Arrow, ArrowKind

MIN_SCORE = 0.5
MIN_MASK_LOGIT = -0.4
MAX_OPPOSITE_COSINE = -math.cos(math.radians(12))


def classify_arrows(pixels: Pixels, candidates: Sequence[Candidate], caption: str | None = None) -> tuple[Arrow, ...]:
    """Return the arrows among `candidates`, ordered by panel and from top to bottom.

    Raises:
        FigureError: There are more than `MAX_ARROWS`.
    """
    predictions = verify_proposals(pixels, [candidate for candidate in candidates if isinstance(candidate, Proposal)])
    scored_predictions = zip(predictions, compute_arrow_scores(predictions, caption), strict=True)
    accepted = [(prediction, score) for prediction, score in scored_predictions if score >= MIN_SCORE]
    # Checked here as well as in the pipeline, because pairing double arrows takes quadratic time.
    limits.check_limit(limits.MAX_ARROWS, len(accepted), reason="too_many_arrows", unit="arrows")
    arrows = [_build_arrow(pixels, prediction, score) for prediction, score in accepted]
    return tuple(sorted(_label_double_arrows(arrows), key=lambda arrow: (arrow.panel, arrow.tip[::-1])))


def _build_arrow(pixels: Pixels, prediction: VerifierPrediction, score: float) -> Arrow:
    proposal, to_figure = prediction.proposal, prediction.to_figure
    mask = (prediction.mask_logits > MIN_MASK_LOGIT).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outlines = [cv2.approxPolyDP(contour, 0.6, closed=True).astype(float) for contour in contours]
    polygons = [geometry.to_polygon(cv2.transform(outline, to_figure)) for outline in outlines]
    if prediction.kind == ArrowKind.ARROW and (shaft := trace_shaft(pixels, mask, to_figure)) is not None:
        polygons.append(geometry.to_polygon(shaft))
    height, width = pixels.shape[:2]
    tip = (min(max(proposal.tip[0], 0.0), width - 1.0), min(max(proposal.tip[1], 0.0), height - 1.0))
    box = geometry.compute_bounding_box([tip, *(point for polygon in polygons for point in polygon)])
    return Arrow(
        panel=proposal.panel,
        tip=tip,
        direction=proposal.direction,
        box=geometry.intersect_boxes(box, (0, 0, width, height)),
        kind=prediction.kind,
        colour=prediction.colour,
        style=classify_style(prediction.crop, mask),
        score=score,
        mask=tuple(polygon for polygon in polygons if len(polygon) >= 3),
    )


def _label_double_arrows(arrows: list[Arrow]) -> list[Arrow]:
    """Return `arrows` with the kind `double` for heads at the two ends of one shaft, of any length."""
    return [
        replace(arrow, kind=ArrowKind.DOUBLE) if any(_has_common_shaft(arrow, other) for other in arrows) else arrow
        for arrow in arrows
    ]


def _has_common_shaft(first: Arrow, second: Arrow) -> bool:
    if geometry.compute_dot_product(first.direction, second.direction) > MAX_OPPOSITE_COSINE:
        return False
    to_second = geometry.normalize_vector(second.tip[0] - first.tip[0], second.tip[1] - first.tip[1])
    return (
        ArrowKind.ARROWHEAD not in (first.kind, second.kind)
        and geometry.compute_dot_product(first.direction, to_second) < MAX_OPPOSITE_COSINE
        and _measure_length(first) + _measure_length(second) > 1.05 * math.dist(first.tip, second.tip)
    )


def _measure_length(arrow: Arrow) -> float:
    """Return the distance from the tip to the furthest point of the mask."""
    return max((math.dist(arrow.tip, point) for polygon in arrow.mask for point in polygon), default=0)
