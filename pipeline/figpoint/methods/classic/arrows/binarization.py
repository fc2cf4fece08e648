"""Fuzzy-entropy binarization and connected components (thesis, section 3.2.1): the `binarize` stage."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import cv2
import numpy as np

from figpoint.draft import Blob
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey, Mask, Pixels
from figpoint.results import Panel, PanelKind

BINS = 32
LEVELS_PER_BIN = 256 // BINS
NEIGHBOURHOOD = (3, 3)  # pixels in the local mean

# All were chosen on arrows/train, for the most arrows found.
HIGH_CUT = 0.4  # the fraction of the crisp dark range that passes
LOW_CUT = 0.7  # the minimum membership that passes
CHROMA_CUTS = (25, 100)  # levels between a pixel's strongest and weakest channel

# Limits on the size, raggedness and blur of a drawn arrow. Tuned on arrows/train and plates/train.
MIN_LENGTH = 10  # pixels
MIN_LENGTH_FRACTION = 0.012  # of the panel's longer side
MAX_LENGTH_FRACTION = 0.7
MAX_RAGGEDNESS = 1.8  # the outline's length over its convex hull's
MIN_SHARPNESS = 35  # levels across three pixels, as the median along the outline

DUPLICATE_BOX_TOLERANCE = 1  # pixels by which the sides of a duplicate's box may differ
DUPLICATE_AREA_RATIO = 0.8  # the minimum ratio of two duplicates' areas

MAX_PANEL_SIDE = (
    1200  # pixels; a larger panel is downscaled by an integer factor, which also sharpens an upscaled image
)
MAX_BLOBS = 400  # in a panel, the sharpest first; it bounds the cost of a noisy image


@dataclass(frozen=True)
class ZFunction:
    """Membership of the dark class: 1 up to the grey level `start`, then two parabolas down to 0 at `end`."""

    start: float
    end: float

    def compute_level(self, membership: float) -> float:
        """Return the grey level at which the function equals `membership`, from 0 to 1."""
        fraction = ((1 - membership) / 2) ** 0.5 if membership >= 0.5 else 1 - (membership / 2) ** 0.5
        return float(self.start + fraction * (self.end - self.start))


def compute_2d_histogram(grey: Grey) -> Floats:
    """Return the (BINS, BINS) fractions of pixels by grey level (rows) and local mean (columns)."""
    counts = cv2.calcHist([grey, cv2.blur(grey, NEIGHBOURHOOD)], [0, 1], None, [BINS, BINS], [0, 256, 0, 256])
    fractions: Floats = counts / grey.size
    return fractions


def find_fuzzy_partition(histogram: Floats) -> ZFunction:
    """Return the Z-function that maximises the summed entropy of its four regions, by exhaustive search.

    The regions are crisp dark, fuzzy dark, fuzzy bright and crisp bright. A cell of `histogram` takes the darker of
    its two levels, and its entropy term is weighted by its membership.
    """
    starts, ends, regions, memberships = _enumerate_z_functions()
    darker = np.minimum.outer(np.arange(BINS), np.arange(BINS)).ravel()
    fractions = np.bincount(darker, histogram.ravel())
    information = np.bincount(darker, _compute_x_log_x(histogram.ravel()))
    totals = np.maximum(regions @ fractions, 1e-12)
    entropies = (memberships @ fractions * np.log(totals) - memberships @ information) / totals
    best = entropies.sum(axis=0).argmax()
    return ZFunction(float(starts[best] * LEVELS_PER_BIN), float(ends[best] * LEVELS_PER_BIN))


@cache
def _enumerate_z_functions() -> tuple[Floats, Floats, Floats, Floats]:
    """Return each Z-function's start and end bin, and its (4, functions, BINS) region masks and memberships."""
    starts, ends = np.triu_indices(BINS + 1, 1)
    fraction = ((np.arange(BINS) + 0.5 - starts[:, None]) / (ends - starts)[:, None]).clip(0, 1)
    dark = np.where(fraction < 0.5, 1 - 2 * fraction**2, 2 * (1 - fraction) ** 2)
    regions = np.array([dark == 1, (dark < 1) & (dark >= 0.5), (dark < 0.5) & (dark > 0), dark == 0], float)
    return starts, ends, regions, regions * np.maximum(dark, 1 - dark)


def _compute_x_log_x(values: Floats) -> Floats:
    products: Floats = values * np.log(np.maximum(values, 1e-30))
    return products


@dataclass(frozen=True)
class Layer:
    """A binary `mask`, and `edges`, the morphological gradient of the channel that was thresholded."""

    mask: Mask
    edges: Grey


def threshold_grey_layers(pixels: Pixels) -> Iterator[Layer]:
    """Yield the thesis's four layers: two dark thresholds, then the same two on the inverted image."""
    grey: Grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    histogram, edges = compute_2d_histogram(grey), _compute_morphological_gradient(grey)
    for levels, fractions in (grey, histogram), (~grey, histogram[::-1, ::-1]):
        z_function = find_fuzzy_partition(fractions)
        for cut in HIGH_CUT * z_function.start, z_function.compute_level(LOW_CUT):
            yield Layer(cv2.threshold(levels, cut, 1, cv2.THRESH_BINARY_INV)[1], edges)


def threshold_colour_layers(pixels: Pixels) -> Iterator[Layer]:
    """Yield up to two chroma layers, which the thesis lacks: a red or blue arrow is neither dark nor bright."""
    red, green, blue = cv2.split(pixels)
    chroma = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    strongest = chroma.max()
    if cuts := [cut for cut in CHROMA_CUTS if cut < strongest]:
        edges = _compute_morphological_gradient(chroma)
        for cut in cuts:
            yield Layer(cv2.threshold(chroma, cut, 1, cv2.THRESH_BINARY)[1], edges)


def _compute_morphological_gradient(channel: Grey) -> Grey:
    return cv2.morphologyEx(channel, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_RECT, (3, 3)))


@dataclass(frozen=True)
class Component:
    """The outer `contour` of a component, as (x, y) rows, and the median gradient along it, in grey levels."""

    contour: Floats
    sharpness: float


def find_connected_components(layer: Layer) -> Iterator[Component]:
    """Yield the components that pass the size, raggedness and sharpness limits. Holes are filled."""
    longer_side = max(layer.mask.shape)
    min_length = max(MIN_LENGTH, MIN_LENGTH_FRACTION * longer_side)
    for contour in cv2.findContours(layer.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if (
            len(contour) < 2 * min_length or cv2.contourArea(contour, oriented=True) >= 0
        ):  # holes have the opposite winding
            continue
        if not min_length <= max(cv2.boundingRect(contour)[2:]) <= MAX_LENGTH_FRACTION * longer_side:
            continue
        points: Floats = contour[:, 0]
        sharpness = float(np.sort(layer.edges[points[:, 1], points[:, 0]])[len(points) // 2])
        if sharpness >= MIN_SHARPNESS and _compute_raggedness(contour) <= MAX_RAGGEDNESS:
            yield Component(points, sharpness)


def suppress_duplicate_components(components: Sequence[Component], max_count: int) -> list[Component]:
    """Return the `max_count` sharpest components, without those that duplicate a sharper one."""
    ranked = sorted(components, key=lambda component: -component.sharpness)[:max_count]
    boxes = np.array([cv2.boundingRect(component.contour) for component in ranked], np.int16).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    areas = np.array([cv2.contourArea(component.contour) for component in ranked])
    is_similar = np.minimum.outer(areas, areas) >= DUPLICATE_AREA_RATIO * np.maximum.outer(areas, areas)
    for sides in boxes.T:
        is_similar &= np.abs(sides[:, None] - sides) <= DUPLICATE_BOX_TOLERANCE
    duplicate_flags = np.tril(is_similar, -1).any(axis=1)
    return [component for component, is_duplicate in zip(ranked, duplicate_flags, strict=True) if not is_duplicate]


def _compute_raggedness(contour: Floats) -> float:
    return cv2.arcLength(contour, closed=True) / cv2.arcLength(cv2.convexHull(contour), closed=True)


def propose_candidates(pixels: Pixels, panels: Sequence[Panel]) -> tuple[Blob, ...]:
    """Return the connected components of the image panels, in figure coordinates. Charts are skipped."""
    return tuple(
        blob
        for index, panel in enumerate(panels)
        if panel.kind == PanelKind.IMAGE
        for blob in _find_blobs(pixels, panel, index)
    )


def _find_blobs(pixels: Pixels, panel: Panel, index: int) -> Iterator[Blob]:
    image = geometry.crop_image(pixels, panel.box)
    factor = math.ceil(max(image.shape[:2]) / MAX_PANEL_SIDE)
    height, width = (side // factor for side in image.shape[:2])
    if not height or not width:
        return
    if factor > 1:
        image = cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
    layers = chain(threshold_grey_layers(image), threshold_colour_layers(image))
    for component in suppress_duplicate_components(
        [component for layer in layers for component in find_connected_components(layer)], MAX_BLOBS
    ):
        corners = cv2.approxPolyDP(component.contour, 0, closed=True)[:, 0] * factor + factor // 2 + panel.box[:2]
        outline = geometry.to_polygon(corners)
        yield Blob(panel=index, box=geometry.compute_bounding_box(outline), outline=outline)
