"""Fits the weights that combine the modality classifier's logits with the caption."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from scipy.optimize import minimize
from scipy.special import log_softmax

from figpoint.enrichment.modality import MODALITIES, ModalityCalibration, build_features, crop_panels
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import Panel
from training.datasets.modalities import list_image_panels
from training.datasets.rows import Row, load_image

PRIOR_WEIGHTS = (1.0, 2.0, 2.0, 1.0, 1.0)
RIDGE = 0.5  # the L2 penalty on the distance from `PRIOR_WEIGHTS`


@dataclass(frozen=True)
class LabelledFigure:
    """A figure's labelled image panels, with the network's input and the class index for each."""

    panels: list[Panel]
    caption: str | None
    crops: Pixels
    classes: list[int]


def load_labelled_figures(rows: Sequence[Row]) -> list[LabelledFigure]:
    """Load the figures among `rows` that have a panel with a modality label."""
    figures = []
    for row in rows:
        if labels := [panel for panel in list_image_panels(row) if panel.is_labelled]:
            pixels = load_image(row)
            whole_image = 0, 0, pixels.shape[1], pixels.shape[0]
            panels = [Panel(box=label.box or whole_image, caption=label.caption) for label in labels]
            classes = [MODALITIES.index(label.modality) for label in labels]
            figures.append(LabelledFigure(panels, row.get("caption"), crop_panels(pixels, panels), classes))
    return figures


def fit_calibration(model_path: Path, figures: Sequence[LabelledFigure]) -> ModalityCalibration:
    """Minimise the cross-entropy of the exported model on `figures`, each with and without its caption."""
    session, feature_arrays, classes = InferenceSession(model_path), [], []
    for figure in figures:
        (logits,) = session.run(None, {"images": figure.crops})
        feature_arrays.append(build_features(logits, figure.panels, figure.caption))
        feature_arrays.append(build_features(logits, [Panel(box=panel.box) for panel in figure.panels], None))
        classes += 2 * figure.classes
    features = np.concatenate(feature_arrays)

    def compute_objective(weights: Floats) -> float:
        log_likelihood = log_softmax(features @ weights, axis=1)[np.arange(len(classes)), classes].sum()
        return float(RIDGE * np.square(weights - PRIOR_WEIGHTS).sum() - log_likelihood)

    return ModalityCalibration(tuple(minimize(compute_objective, PRIOR_WEIGHTS).x.round(3).tolist()))
