"""Each image panel's modality: a log-linear model over a network's prediction and the modalities that text names."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from figpoint import models
from figpoint.enrichment.modality_terms import find_modalities, find_suggested_modalities
from figpoint.imaging import geometry, resampling
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.models.calibration import load_calibration
from figpoint.results import Modality, Panel, PanelKind

MODEL_NAME = "enrichment/modality_classifier"
INPUT_SIZE = 128  # pixels
MODALITIES = tuple(Modality)


class ModalityCalibration(Struct, frozen=True):
    """The weight of each feature of `build_features`, fitted on held-out train articles."""

    weights: tuple[float, ...]


def compute_softmax(logits: Floats) -> Floats:
    """Return the softmax over the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def crop_panels(pixels: Pixels, panels: Sequence[Panel]) -> Pixels:
    """Return the network's input: (len(panels), INPUT_SIZE, INPUT_SIZE, 3) uint8."""
    size = INPUT_SIZE, INPUT_SIZE
    return np.stack([resampling.resize_image(geometry.crop_image(pixels, panel.box), size) for panel in panels])


def build_features(logits: Floats, panels: Sequence[Panel], caption: str | None) -> Floats:
    """Return the features of each modality for one figure's image panels.

    Args:
        logits: The network's output, (len(panels), len(MODALITIES)).
        panels: The image panels, with their sub-captions.
        caption: The figure's caption.

    Returns:
        (len(panels), len(MODALITIES), 5): the logit; whether the caption names the modality; whether the sub-caption,
        or else the caption of a single panel, names it first; whether the vocabulary of the sub-caption, or else of the
        caption, suggests it; and its mean probability over the other panels.
    """
    features = np.zeros((*logits.shape, 5))
    features[..., 0] = logits
    caption_modalities = find_modalities(caption)
    features[:, [MODALITIES.index(modality) for modality in caption_modalities], 1] = 1
    for index, panel in enumerate(panels):
        has_subcaption = panel.caption not in (None, caption)
        modalities = find_modalities(panel.caption) if has_subcaption else caption_modalities * (len(panels) == 1)
        if modalities:
            features[index, MODALITIES.index(modalities[0]), 2] = 1
        features[index, list(map(MODALITIES.index, find_suggested_modalities(panel.caption or caption))), 3] = 1
    probabilities = compute_softmax(logits)
    features[..., 4] = (probabilities.sum(axis=0) - probabilities) / max(1, len(panels) - 1)
    return features


def assign_modalities(pixels: Pixels, panels: Sequence[Panel], caption: str | None) -> tuple[Panel, ...]:
    """Return `panels` with `modality` and `modality_score` set on each image panel. Charts are unchanged.

    Args:
        pixels: The figure, (height, width, 3) uint8 RGB.
        panels: Its panels, with their sub-captions assigned.
        caption: The figure's caption.
    """
    indexes = [index for index, panel in enumerate(panels) if panel.kind == PanelKind.IMAGE]
    if not indexes:
        return tuple(panels)
    image_panels, updated_panels = [panels[index] for index in indexes], list(panels)
    (logits,) = models.run_model(MODEL_NAME, images=crop_panels(pixels, image_panels))
    weights = load_calibration(MODEL_NAME, ModalityCalibration).weights
    all_probabilities = compute_softmax(build_features(logits, image_panels, caption) @ np.array(weights))
    for index, probabilities in zip(indexes, all_probabilities, strict=True):
        modality, score = MODALITIES[probabilities.argmax()], round(float(probabilities.max()), 3)
        updated_panels[index] = replace(panels[index], modality=modality, modality_score=score)
    return tuple(updated_panels)
