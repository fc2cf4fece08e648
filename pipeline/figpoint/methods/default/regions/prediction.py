"""The outliner network's prediction for each prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint import models
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Mask, Pixels
from figpoint.methods.default.regions import log_polar
from figpoint.methods.default.regions.prompts import CONDITION_COUNT, Prompt, encode_target_type, list_related_arrows
from figpoint.models.calibration import compute_sigmoid
from figpoint.results import Box

MODEL_NAME = "default/outliner"
MIN_PROBABILITY = 0.15  # of a cell in an outline; tuned on held-out masks
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Prediction:
    """One prompt's outline.

    Attributes:
        prompt: The arrow or asterisk.
        probabilities: (rings, rays): the probability that each cell belongs to the target.
        to_upright: The (2, 3) transform from figure pixels to the prompt's upright coordinates.
        box: Contains every cell with `MIN_PROBABILITY` or more, clipped to the panel.
        dice_logit: The network's own estimate of the outline's Dice, uncalibrated.
    """

    prompt: Prompt
    probabilities: Floats
    to_upright: Floats
    box: Box
    dice_logit: float

    def rasterize(self, box: Box, size: tuple[int, int]) -> Floats:
        """Return the probabilities over `box` of the figure, as an image of (width, height) `size`."""
        xs, ys = (
            box[axis] - 0.5 + (np.arange(size[axis], dtype=np.float32) + 0.5) * (box[axis + 2] - box[axis]) / size[axis]
            for axis in (0, 1)
        )
        upright = (a * xs + (b * ys + c)[:, None] for a, b, c in self.to_upright.tolist())
        return log_polar.invert_log_polar(self.probabilities, *upright)


def predict_outlines(pixels: Pixels, panel_box: Box, prompts: Sequence[Prompt]) -> list[Prediction]:
    """Return a prediction for each of `prompts`, which are in the panel `panel_box` of the figure `pixels`."""
    pyramid = log_polar.build_pyramid(geometry.crop_image(pixels, panel_box))
    return [_predict_outline(pyramid, panel_box, prompt, list_related_arrows(prompt, prompts)) for prompt in prompts]


def _predict_outline(pyramid: list[Pixels], panel_box: Box, prompt: Prompt, related: Sequence[Prompt]) -> Prediction:
    longer_side = geometry.compute_longer_side(panel_box)
    to_figure = geometry.build_upright_transform(prompt.tip, prompt.direction, longer_side, (0, 0))
    to_upright = cv2.invertAffineTransform(to_figure)
    points = cv2.transform(log_polar.UPRIGHT_POINTS, to_figure - [(0, 0, panel_box[0]), (0, 0, panel_box[1])])
    related_poses = [
        np.array([geometry.transform_point(to_upright, other.tip), to_upright[:, :2] @ other.direction * longer_side])
        for other in related
    ]
    conditions = np.zeros((1, CONDITION_COUNT), np.float32)
    conditions[0, [encode_target_type(prompt.target_type), -1]] = 1, prompt.is_asterisk
    mask_logits, dice_logits = models.run_model(
        MODEL_NAME,
        colours=log_polar.sample_log_polar(pyramid, points, longer_side).transpose(2, 0, 1)[None].astype(np.float32),
        related_arrows=log_polar.draw_related_arrows(related_poses)[None],
        conditions=conditions,
    )
    probabilities = compute_sigmoid(mask_logits[0, 0])
    component = _select_component(probabilities)
    x, y, width, height = cv2.boundingRect(points.reshape(-1, 2).take(np.flatnonzero(component), axis=0))
    left, top = panel_box[0] + x, panel_box[1] + y
    margin = 2 + max(width, height) // 16  # the cells at the far edge are wide
    box = geometry.intersect_boxes(
        (left - margin, top - margin, left + width + margin, top + height + margin), panel_box
    )
    return Prediction(
        prompt, probabilities * cv2.dilate(component, _NEIGHBOURHOOD), to_upright, box, dice_logits.item()
    )


def _select_component(probabilities: Floats) -> Mask:
    """Return the connected cells with the most probability. Summing by area would penalise small targets."""
    candidates: Mask = (probabilities >= min(MIN_PROBABILITY, probabilities.max())).view(np.uint8)
    count, components = cv2.connectedComponents(candidates)
    if count == 2:
        return candidates
    best = np.bincount(components.ravel().astype(np.intp), probabilities.ravel() ** 2)[1:].argmax() + 1
    component: Mask = (components == best).view(np.uint8)
    return component
