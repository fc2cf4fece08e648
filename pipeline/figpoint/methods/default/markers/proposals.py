"""The `binarize` stage of `default`: a dense pass over each image panel, at that panel's scale."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from figpoint import models
from figpoint.draft import MarkerProposal, Proposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.markers.arrow_proposer import decode_arrow_cells, pad_image, suppress_duplicate_proposals
from figpoint.methods.default.markers.marker_proposer import decode_marker_cells, suppress_duplicate_markers
from figpoint.methods.default.markers.scale import compute_mean_side, compute_zoom, zoom_image
from figpoint.results import Box, Panel, PanelKind, Point

# Sizes are in pixels of the pass that they apply to.
COARSE_ZOOM = 0.33  # relative to the main pass; the coarse pass finds the heads that are too large for the main one
MIN_COARSE_HEAD_SIZE = 7.0
FINE_ZOOM = 2.0  # relative to the main pass; the fine pass runs if the main one finds heads at its lower size limit
MAX_SMALL_HEAD_SIZE = 12.0  # the proposer overestimates heads that are below its limit of about 6
MIN_SMALL_HEAD_COUNT = 8
MAX_ZOOM_BEFORE_FINE_PASS = 0.65
MIN_ARROW_SCORE = 0.25  # tuned on the held-out train articles
MIN_MARKER_SCORE = 0.16
MARGIN_FRACTION = 0.03  # of a panel's mean side; the margin includes heads that extend into the gutter
MIN_IMAGE_SIDE = 12
MIN_BORDER_IOU = 0.7  # a circle or box that overlaps its panel more is the panel's border


def propose_candidates(pixels: Pixels, panels: Sequence[Panel]) -> tuple[Proposal | MarkerProposal, ...]:
    """Return the arrow proposals in the image panels and then the marker proposals, each in descending order of score.

    Args:
        pixels: The figure, (height, width, 3) uint8 RGB.
        panels: All of its panels. A proposal belongs to the one that is nearest to its tip or its centre.
    """
    figure_box = (0, 0, pixels.shape[1], pixels.shape[0])
    arrows: list[Proposal] = []
    markers: list[MarkerProposal] = []
    for index, panel in enumerate(panels):
        if panel.kind != PanelKind.IMAGE:
            continue
        margin = round(MARGIN_FRACTION * compute_mean_side(panel.box)) + 4
        left, top, right, bottom = panel.box
        box = geometry.intersect_boxes((left - margin, top - margin, right + margin, bottom + margin), figure_box)
        zoom = min(compute_zoom(panel.box), max(1.0, compute_zoom(figure_box)))
        panel_arrows, panel_markers = _search_box(pixels, box, zoom)
        arrows += [replace(arrow, panel=index) for arrow in panel_arrows if _find_panel(arrow.tip, panels) == index]
        markers += [
            replace(marker, panel=index)
            for marker in panel_markers
            if geometry.contains_point(panel.box, centre := geometry.compute_centre(marker.box))
            and _find_panel(centre, panels) == index
            and geometry.compute_iou(marker.box, panel.box) < MIN_BORDER_IOU
        ]
    arrows.sort(key=lambda arrow: -arrow.score)
    return *suppress_duplicate_proposals(arrows), *suppress_duplicate_markers(markers)


def _search_box(pixels: Pixels, box: Box, zoom: float) -> tuple[list[Proposal], list[MarkerProposal]]:
    """Return the proposals in `box`: markers at `zoom`, and arrows also at a coarser and possibly a finer scale."""
    crop = geometry.crop_image(pixels, box)
    if min(crop.shape[:2]) * zoom < MIN_IMAGE_SIDE:
        return [], []
    image = zoom_image(crop, zoom)
    arrows, features = _propose_arrows(image, box)
    levels = models.run_model("default/marker_proposer", **features)
    markers = decode_marker_cells(levels, MIN_MARKER_SCORE, box[:2], _compute_scale(image, box))
    small_head_count = sum(arrow.head * zoom < MAX_SMALL_HEAD_SIZE for arrow in arrows)
    if zoom < MAX_ZOOM_BEFORE_FINE_PASS and small_head_count >= MIN_SMALL_HEAD_COUNT:
        arrows += _propose_arrows(zoom_image(crop, min(1.0, zoom * FINE_ZOOM)), box)[0]
    if min(image.shape[:2]) * COARSE_ZOOM >= MIN_IMAGE_SIDE:
        image = zoom_image(image, COARSE_ZOOM)
        min_head_size = MIN_COARSE_HEAD_SIZE * _compute_scale(image, box)[0]
        arrows += [arrow for arrow in _propose_arrows(image, box)[0] if arrow.head >= min_head_size]
    return arrows, markers


def _compute_scale(image: Pixels, box: Box) -> Point:
    """Return the figure pixels, in x and y, for each pixel of `image`, which is the figure's `box` resized."""
    return (box[2] - box[0]) / image.shape[1], (box[3] - box[1]) / image.shape[0]


def _propose_arrows(image: Pixels, box: Box) -> tuple[list[Proposal], dict[str, Floats]]:
    """Return the arrow proposals in `image`, in figure coordinates, and the marker proposer's inputs."""
    x_scale, y_scale = _compute_scale(image, box)
    (cells,), fine, coarse = models.run_model("default/proposer", pictures=pad_image(image)[None])
    arrows = []
    for arrow in decode_arrow_cells(cells, MIN_ARROW_SCORE):
        tip = (box[0] + (arrow.tip[0] + 0.5) * x_scale - 0.5, box[1] + (arrow.tip[1] + 0.5) * y_scale - 0.5)
        arrows.append(replace(arrow, tip=tip, head=arrow.head * x_scale))
    return arrows, {"fine_features": fine, "coarse_features": coarse}


def _find_panel(point: Point, panels: Sequence[Panel]) -> int:
    """Return the index of the panel nearest to `point`; of nested panels, the smallest."""
    x, y = point

    def compute_sort_key(index: int) -> tuple[float, int]:
        left, top, right, bottom = box = panels[index].box
        return math.hypot(max(left - x, 0, x - right), max(top - y, 0, y - bottom)), geometry.compute_area(box)

    return min(range(len(panels)), key=compute_sort_key)
