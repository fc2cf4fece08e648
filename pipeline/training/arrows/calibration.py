"""Calibration of the arrow score on the train articles that neither network was trained on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from figpoint.draft import Proposal
from figpoint.methods.default.markers.arrow_scoring import ArrowFeatures, compute_calibration_features
from figpoint.methods.default.markers.arrow_selection import verify_proposals
from figpoint.methods.default.markers.proposals import propose_candidates
from figpoint.methods.default.markers.scale import zoom_image
from figpoint.models.calibration import compute_sigmoid
from figpoint.results import Panel
from training.arrows.mining import is_false_positive, match_label, undo_zoom
from training.arrows.sources import SourceFigure
from training.core.calibration import fit_logistic, write_calibration

ZOOMS = (0.6, 0.8, 1.0, 1.5)
# The caption's weight has the largest penalty: the sets were selected by their captions, and a feed's figures are not.
RIDGE = np.array([0.1, 0.1, 1, 8, 2, 4, 1])
SCORE_BIN_EDGES = (0.1, 0.5, 0.9, 0.99, 1.0)


def collect_observations(source: SourceFigure, zoom: float) -> Iterator[tuple[ArrowFeatures, bool]]:
    """Yield each clearly true or false prediction's features, with and without the caption, and whether it is true."""
    pixels = zoom_image(source.sample.pixels, zoom)
    panels = [Panel(box=tuple(box)) for box in np.rint(np.array(source.panel_boxes) * zoom).astype(int).tolist()]
    proposals = [candidate for candidate in propose_candidates(pixels, panels) if isinstance(candidate, Proposal)]
    predictions = verify_proposals(pixels, proposals)
    for caption in (source.caption, None):
        for prediction, features in zip(predictions, compute_calibration_features(predictions, caption), strict=True):
            proposal = undo_zoom(prediction.proposal, zoom)
            is_correct = match_label(proposal, source.sample) is not None
            if is_correct or is_false_positive(proposal, source.sample):
                yield features, is_correct


def calibrate_arrow_score(held_out: list[SourceFigure], path: Path) -> None:
    """Fit the score of the networks in use on `held_out`, write it to `path`, and print its reliability table."""
    observations = [item for source in held_out for zoom in ZOOMS for item in collect_observations(source, zoom)]
    features = np.array([features for features, _ in observations], float).reshape(-1, len(RIDGE))
    outcomes = np.array([is_correct for _, is_correct in observations], int)
    weights = fit_logistic(features, outcomes, RIDGE)
    write_calibration(path, {"weights": weights})
    bins = np.digitize(compute_sigmoid(features @ weights), SCORE_BIN_EDGES, right=True)
    for index, edge in enumerate(SCORE_BIN_EDGES):
        print(f"score up to {edge}: {outcomes[bins == index].sum()} arrows in {(bins == index).sum()} predictions")
