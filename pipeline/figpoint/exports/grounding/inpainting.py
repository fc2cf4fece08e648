"""The removal of arrows and markers from a panel, with decoy repairs that hide which ones were real."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Mask, Pixels
from figpoint.results import Arrow, Box, MarkerKind, Pointer, Polygon

type Contour = Floats  # (n, 2) int32

# The margin around a pointer's pixels covers antialiasing, a contrasting border and JPEG ringing.
MIN_MARGIN_PIXELS = 3
MARGIN_PER_PANEL_SIDE = 1 / 170
MARGIN_PER_POINTER_SIZE = 1 / 6  # of the square root of its area
INPAINT_RADIUS_PIXELS = 2
MAX_INPAINT_SIDE = 64  # pixels; a larger patch is filled at a lower resolution, which bounds the cost
MIN_DECOY_COUNT = 3
MAX_DECOY_COUNT = 24
DECOY_PLACEMENT_ATTEMPTS = 20
MIN_DECOY_CONTRAST = 4.0  # the standard deviation of grey levels below which a repair would be invisible


@dataclass(frozen=True)
class Patch:
    """The pixels to repair: a uint8 `mask` of 0 and 255 whose top left corner is at (`left`, `top`) in the panel."""

    mask: Mask
    left: int
    top: int

    def crop_to(self, image: Pixels) -> tuple[Pixels, Mask]:
        """Return views of `image` and of the mask where the two overlap."""
        height, width = self.mask.shape
        left, top = max(self.left, 0), max(self.top, 0)
        window = image[top : max(self.top + height, 0), left : max(self.left + width, 0)]
        mask = self.mask[top - self.top :, left - self.left :]
        return window, mask[: window.shape[0], : window.shape[1]]


@dataclass(frozen=True)
class PanelFrame:
    """Maps a figure's displayed coordinates to a panel's crop. `box` is the crop in pixels `scale` times as many."""

    box: Box
    scale: float

    def map_polygon(self, polygon: Polygon) -> Contour:
        """Return the polygon's points as pixels of the crop."""
        points: Floats = np.array(polygon, float).reshape(-1, 2)
        offset = [(self.scale - 1) / 2 - corner for corner in self.box[:2]]
        contour: Contour = np.rint(points * self.scale + offset).astype(np.int32)
        return contour

    def draw_mask(self, contours: Iterable[Contour]) -> Mask:
        """Return a uint8 mask of the crop that is 255 on and inside the contours."""
        left, top, right, bottom = self.box
        mask = np.zeros((bottom - top, right - left), np.uint8)
        for contour in contours:
            cv2.fillPoly(mask, [contour], (255,))
        return mask


def remove_pointers(
    image: Pixels, frame: PanelFrame, pointers: Sequence[Pointer], targets: Mask, seed: str
) -> list[Patch]:
    """Inpaint the pointers, and patches of the same shapes at random positions, in place.

    Args:
        image: The panel's (height, width, 3) pixels.
        frame: The panel's position in its figure.
        pointers: The figure's arrows and markers. Those outside the panel are ignored.
        targets: A (height, width) mask of the regions, which decoys avoid.
        seed: Determines the decoys' positions.

    Returns:
        The decoy patches.
    """
    margin = max(MIN_MARGIN_PIXELS, round(max(image.shape[:2]) * MARGIN_PER_PANEL_SIDE))
    patches = [patch for pointer in pointers if (patch := _build_patch(pointer, frame, margin)).crop_to(image)[1].any()]
    pointer_mask = np.zeros(image.shape[:2], np.uint8)
    for patch in patches:
        _add_patch(pointer_mask, patch)
    for (
        patch
    ) in patches:  # with its neighbours masked, so that one pointer's colour does not bleed into another's repair
        _inpaint(patch.crop_to(image)[0], patch.crop_to(pointer_mask)[0])
    occupied = pointer_mask | targets
    generator = random.Random(seed)
    decoys = []
    for index in range(min(max(MIN_DECOY_COUNT, len(patches)), MAX_DECOY_COUNT) if patches else 0):
        if decoy := _place_decoy(patches[index % len(patches)].mask, image, occupied, generator):
            _inpaint(*decoy.crop_to(image))
            _add_patch(occupied, decoy)
            decoys.append(decoy)
    return decoys


def _build_patch(pointer: Pointer, frame: PanelFrame, margin: int) -> Patch:
    left, top, right, bottom = pointer.box
    box_outline = ((left, top), (right - 1, top), (right - 1, bottom - 1), (left, bottom - 1))
    outlines = pointer.mask if isinstance(pointer, Arrow) else (pointer.outline,)
    contours = list(map(frame.map_polygon, [outline for outline in outlines if outline] or [box_outline]))
    is_stroke = pointer.kind in (MarkerKind.CIRCLE, MarkerKind.BOX)
    size = math.sqrt(sum(map(cv2.contourArea, contours)))
    # A stroke's outline is its centre line, so its radius also covers half of the stroke.
    radius = margin * 2 if is_stroke else max(margin, round(size * MARGIN_PER_POINTER_SIZE))
    padding = radius + 2 * INPAINT_RADIUS_PIXELS
    left, top, width, height = cv2.boundingRect(np.concatenate(contours))
    left, top = left - padding, top - padding
    contours = [contour - np.array((left, top), np.int32) for contour in contours]
    mask = PanelFrame((0, 0, width + 2 * padding, height + 2 * padding), 1).draw_mask(() if is_stroke else contours)
    cv2.polylines(mask, contours, isClosed=True, color=(255,), thickness=2 * radius)
    return Patch(mask, left, top)


def _add_patch(panel_mask: Mask, patch: Patch) -> None:
    window, mask = patch.crop_to(panel_mask)
    window |= mask


def _place_decoy(shape: Mask, image: Pixels, occupied: Mask, generator: random.Random) -> Patch | None:
    """Return a free position for `shape`, randomly turned, on image content if possible and else on the background."""
    fallback = None
    for _ in range(DECOY_PLACEMENT_ATTEMPTS):
        mask = np.ascontiguousarray(np.rot90(shape, generator.randrange(4)))
        left = generator.randrange(image.shape[1]) - mask.shape[1] // 2
        top = generator.randrange(image.shape[0]) - mask.shape[0] // 2
        decoy = Patch(mask, left, top)
        occupied_window, visible_mask = decoy.crop_to(occupied)
        if not visible_mask.any() or (occupied_window & visible_mask).any():
            continue
        if cv2.meanStdDev(decoy.crop_to(image)[0], mask=visible_mask)[1].max() >= MIN_DECOY_CONTRAST:
            return decoy
        fallback = decoy
    return fallback


def _inpaint(window: Pixels, mask: Mask) -> None:
    factor = math.ceil(max(mask.shape) / MAX_INPAINT_SIDE)
    if factor == 1:
        window[:] = cv2.inpaint(window, mask, INPAINT_RADIUS_PIXELS, cv2.INPAINT_NS)
        return
    height, width = mask.shape
    size = math.ceil(width / factor), math.ceil(height / factor)
    small_mask = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)
    small_window = cv2.resize(window, size, interpolation=cv2.INTER_AREA)
    filled = cv2.inpaint(small_window, small_mask, INPAINT_RADIUS_PIXELS, cv2.INPAINT_NS)
    np.copyto(window, cv2.resize(filled, (width, height)), where=mask[..., None] > 0)
