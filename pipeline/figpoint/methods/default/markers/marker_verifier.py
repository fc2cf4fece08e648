"""The network that classifies and outlines a marker proposal on a crop of the full-resolution pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from figpoint import models
from figpoint.draft import MarkerProposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.arrow_verifier import COLOURS
from figpoint.methods.default.markers.marker_proposer import MARKER_KINDS, build_box
from figpoint.results import Box, Colour, MarkerKind, Polygon

CROP_SIDE = 64  # pixels
ASTERISK_CONTEXT = 3.2  # the crop's side divided by an asterisk's diameter
ENCLOSURE_CONTEXT = 1.45  # the crop's sides divided by those of a circle or box
MIN_WINDOW_SIDE = 20  # figure pixels
MAX_WINDOW_ASPECT = 2.5
MIN_MASK_LOGIT = -0.5


@dataclass(frozen=True)
class MarkerPrediction:
    """The verifier's output for one proposal.

    Attributes:
        proposal: The proposal, with its kind and box refined.
        logit: The log odds that it is a marker.
        colour: The most probable colour.
        outline: The contour of an asterisk's pixels, or of the area that a circle or box encloses.
    """

    proposal: MarkerProposal
    logit: float
    colour: Colour
    outline: Polygon


def run_marker_verifier(pixels: Pixels, proposal: MarkerProposal) -> MarkerPrediction | None:
    """Return the prediction for `proposal` in the figure `pixels`, or None if its mask has no area in the figure.

    A circle may become a box, or the reverse. An asterisk stays one, since its crop has another scale.
    """
    window = compute_window(proposal)
    crops = crop_window(pixels, window)[None]
    (kind_logits,), (colour_logits,), (mask_logits,) = models.run_model("default/marker_verifier", crops=crops)
    mask = (mask_logits > MIN_MASK_LOGIT).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    contour = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 0.6, closed=True)[:, 0]
    points = (contour + 0.5) * np.subtract(window[2:], window[:2]) / CROP_SIDE - 0.5 + window[:2]
    outline = geometry.to_polygon(points.clip(0, (pixels.shape[1] - 1, pixels.shape[0] - 1)))
    if len(outline) < 3:
        return None
    logits = {
        kind: logit
        for kind, logit in zip(MARKER_KINDS, kind_logits.tolist(), strict=True)
        if (kind == MarkerKind.ASTERISK) == (proposal.kind == MarkerKind.ASTERISK)
    }
    kind = max(logits, key=logits.__getitem__)
    refined = replace(proposal, kind=kind, box=geometry.compute_bounding_box(outline))
    return MarkerPrediction(refined, logits[kind], COLOURS[colour_logits.argmax()], outline)


def compute_window(proposal: MarkerProposal) -> Box:
    """Return the box of the figure that the verifier sees. It may extend beyond the figure."""
    left, top, right, bottom = proposal.box
    width, height = float(right - left), float(bottom - top)
    if proposal.kind == MarkerKind.ASTERISK:
        width = height = ASTERISK_CONTEXT * (width + height) / 2
    else:
        width, height = ENCLOSURE_CONTEXT * width, ENCLOSURE_CONTEXT * height
    min_side = max(MIN_WINDOW_SIDE, max(width, height) / MAX_WINDOW_ASPECT)
    return build_box((left + right) / 2, (top + bottom) / 2, max(width, min_side), max(height, min_side))


def crop_window(pixels: Pixels, window: Box) -> Pixels:
    """Return `window`, which must overlap `pixels`, resized to `CROP_SIDE`. Edge pixels are replicated."""
    visible = geometry.intersect_boxes(window, (0, 0, pixels.shape[1], pixels.shape[0]))
    left, top, right, bottom = (abs(inner - outer) for inner, outer in zip(visible, window, strict=True))
    crop = cv2.copyMakeBorder(geometry.crop_image(pixels, visible), top, bottom, left, right, cv2.BORDER_REPLICATE)
    while (factors := [1 + (side > 1.6 * CROP_SIDE) for side in crop.shape[:2]]) != [1, 1]:  # avoids aliasing
        crop = cv2.resize(crop, (crop.shape[1] // factors[1], crop.shape[0] // factors[0]))
    return cv2.resize(crop, (CROP_SIDE, CROP_SIDE))
