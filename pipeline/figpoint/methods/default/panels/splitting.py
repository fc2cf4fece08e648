"""The `default` method's `split` stage: isolate the figure, select its resolution and rotation, and detect panels."""

import math
from collections.abc import Sequence

import cv2
from msgspec.structs import replace

from figpoint import captions
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.panels.detection import DetectionPass
from figpoint.methods.default.panels.margins import trim_margins
from figpoint.methods.default.panels.pages import find_page_layout
from figpoint.methods.default.panels.single_scan import is_single_scan
from figpoint.results import Box, Panel

MIN_FIGURE_SIZE = 32  # pixels; a figure with a shorter side is one panel
# A resolution is the square root of an area in pixels. These are tuned on the train figures.
RESOLUTION_FRACTION = 0.3  # of the figure's resolution
MIN_RESOLUTION, LARGE_FIGURE_RESOLUTION, MAX_RESOLUTION = 208, 320, 384
MIN_SECOND_PASS_RATIO = 1.2  # the network runs again if the panel count calls for this much more resolution
# Thresholds on `DetectionPass.compute_label_score`.
CONCLUSIVE_LABEL_SCORE = 1.5  # no other rotation is tried
MIN_ROTATED_LABEL_SCORE = 1.0
MIN_ROTATION_GAIN = 0.3

type Rotation = int | None  # cv2.ROTATE_90_CLOCKWISE or cv2.ROTATE_90_COUNTERCLOCKWISE; None for no rotation


def _select_resolution(pixels: Pixels, panel_count: int) -> float:
    """Return the network resolution, which grows with the figure's size and with `panel_count`."""
    for_size = min(RESOLUTION_FRACTION * math.sqrt(pixels.shape[0] * pixels.shape[1]), LARGE_FIGURE_RESOLUTION)
    return float(min(max(for_size, MIN_RESOLUTION * max(1, panel_count) ** 0.23), MAX_RESOLUTION))


def _translate_box(box: Box, x: int, y: int) -> Box:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y


def _extract_content(pixels: Pixels) -> tuple[Pixels, int, int]:
    """Return the figure without its margins and any page around it, and the x and y of that part in `pixels`."""
    box = trim_margins(pixels)
    content = geometry.crop_image(pixels, box)
    if layout := find_page_layout(content):
        figure = layout.crop_figure(content)
        inner_box = trim_margins(figure)
        x, y = (box[axis] + layout.figure_box[axis] + inner_box[axis] for axis in (0, 1))
        return geometry.crop_image(figure, inner_box), x, y
    return content, box[0], box[1]


def _select_rotation(upright: DetectionPass, resolution: float) -> tuple[DetectionPass, Rotation]:
    """Return the pass in which the labels read best, of `upright` and the two quarter turns, and its rotation."""
    best_pass, best_rotation = upright, None
    for rotation in cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_90_COUNTERCLOCKWISE:
        best_score = best_pass.compute_label_score()
        if best_score > CONCLUSIVE_LABEL_SCORE:
            break
        rotated = DetectionPass(cv2.rotate(upright.pixels, rotation), upright.caption_labels, resolution)
        score = rotated.compute_label_score()
        if score > best_score + MIN_ROTATION_GAIN and (score > MIN_ROTATED_LABEL_SCORE or rotated.has_figure_label()):
            best_pass, best_rotation = rotated, rotation
    return best_pass, best_rotation


def _undo_rotation(box: Box, rotation: Rotation, width: int, height: int) -> Box:
    """Map `box` from the rotated copy of a `width` by `height` image to that image."""
    left, top, right, bottom = box
    if rotation == cv2.ROTATE_90_CLOCKWISE:
        return top, height - right, bottom, height - left
    return box if rotation is None else (width - bottom, left, width - top, right)


def _detect_content_panels(pixels: Pixels, caption_labels: Sequence[str]) -> list[Panel]:
    """Detect the panels of a figure that has no margins."""
    height, width = pixels.shape[:2]
    if not caption_labels and is_single_scan(pixels):
        return [Panel(box=(0, 0, width, height))]
    resolution = _select_resolution(pixels, len(caption_labels))
    detection = DetectionPass(pixels, caption_labels, resolution)
    detection.predict_candidates()
    required_resolution = _select_resolution(pixels, detection.estimate_panel_count())
    if required_resolution > MIN_SECOND_PASS_RATIO * resolution:
        resolution = required_resolution
        detection = DetectionPass(pixels, caption_labels, resolution)
        detection.predict_candidates()
    rotation = None
    if len(detection.candidates) > 1 or caption_labels:
        detection, rotation = _select_rotation(detection, resolution)
        if rotation is not None:
            detection.predict_candidates()
    return [
        replace(panel, box=_undo_rotation(panel.box, rotation, width, height)) for panel in detection.build_panels()
    ]


def detect_panels(pixels: Pixels, caption: str | None) -> tuple[Panel, ...]:
    """Detect a figure's panels.

    Args:
        pixels: The figure, (height, width, 3) uint8 RGB.
        caption: Its caption. The labels that it names are accepted at a lower score.

    Returns:
        At least one panel: in label order if all have a label, else in reading order.
    """
    whole_figure = (Panel(box=(0, 0, pixels.shape[1], pixels.shape[0])),)
    if min(pixels.shape[:2]) < MIN_FIGURE_SIZE:
        return whole_figure
    content, x, y = _extract_content(pixels)
    panels = _detect_content_panels(content, captions.list_panel_labels(caption))
    return tuple(replace(panel, box=_translate_box(panel.box, x, y)) for panel in panels) or whole_figure
