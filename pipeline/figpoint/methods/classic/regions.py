"""The `grow` stage: seed points, region growing and the smallest plausible region (thesis, section 5.1.2)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Grey, Mask, Pixels
from figpoint.methods.measurement import measure_region
from figpoint.results import Arrow, Box, Panel, Point, Pointer, Region

SEED_DISTANCES = (0.007, 0.016, 0.028, 0.045, 0.07)  # from the tip, as fractions of the panel's longer side

# Tuned on masks/train and the targets of arrows/train.
SMOOTHING_SIGMA = 1.0  # pixels of Gaussian blur
TOLERANCES = (6, 10, 15, 22, 32, 46, 66)  # grey levels from the seed's; the thesis names none, so each is tried
MAX_AREA = 0.15  # of the square on the image's longer side; a larger region is the background

GROWN = 2  # in the flood's mask, where 1 is blocked
FLOOD_FILL_FLAGS = 4 | GROWN << 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY

# Tuned on masks/train and the targets of arrows/train. Sizes are fractions of the image's longer side.
MIN_AREA = 0.01**2
MAX_GAP = 0.04  # between the tip and the region
MAX_BEHIND = 0.2  # of the region's length, behind the tip
MAX_LATERAL_OFFSET = 0.8  # 0 is centred on the arrow's line, and 1 is wholly to one side
AREA_POWER = 0.35  # by which a longer border counts as stronger
MIN_RELATIVE_STRENGTH = 0.9  # of the best region's
HALF_SCORE_CONTRAST = 20  # grey levels across the border of a region that scores 0.5

GROWING_SIDE = 320  # pixels; regions are grown on the panel downscaled to this
SHARED_REGION_IOU = 0.7  # the IoU of two boxes from which their arrows share a region


def sample_seed_points(tip: Point, direction: Point, longer_side: float, blocked: Mask) -> list[tuple[int, int]]:
    """Return the (x, y) pixels ahead of `tip` that are inside `blocked` and zero in it."""
    points = np.rint(tip + np.outer(SEED_DISTANCES, direction) * longer_side).astype(int).tolist()
    height, width = blocked.shape
    return [(x, y) for x, y in points if 0 <= x < width and 0 <= y < height and not blocked[y, x]]


def smooth_masked(grey: Grey, blocked: Mask) -> Grey:
    """Blur `grey`, giving the `blocked` pixels (the arrows) a weight of 0."""
    free = (blocked == 0).astype(np.float32)
    levels, weights = (cv2.GaussianBlur(plane, (0, 0), SMOOTHING_SIGMA) for plane in (grey * free, free))
    return np.asarray(levels / (weights + 1e-4), np.uint8)


def grow_regions(grey: Grey, blocked: Mask, seed: tuple[int, int]) -> Iterator[Floats]:
    """Yield the (x, y) outline of the region around `seed` at each tolerance, until its area exceeds MAX_AREA."""
    padded_mask = np.pad(blocked, 1)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for tolerance in TOLERANCES:
        mask = padded_mask.copy()
        area, _, _, (x, y, width, height) = cv2.floodFill(
            grey, mask, seed, (0,), (tolerance,), (tolerance,), FLOOD_FILL_FLAGS
        )
        if area > MAX_AREA * max(grey.shape) ** 2:
            return
        grown = (mask[y : y + height + 2, x : x + width + 2] == GROWN).view(np.uint8)
        opened = cv2.morphologyEx(grown, cv2.MORPH_OPEN, cross)  # cuts thin leaks
        for contour in cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(x - 1, y - 1))[0]:
            if cv2.pointPolygonTest(contour, seed, measureDist=False) >= 0:
                yield contour[:, 0]


@dataclass(frozen=True)
class GrownRegion:
    """A region's `outline`, its `area` in pixels, and the `contrast` across its border times its squared solidity."""

    outline: Floats
    area: float
    contrast: float

    @property
    def border_strength(self) -> float:
        return float(self.contrast * self.area**AREA_POWER)

    @property
    def score(self) -> float:
        return self.contrast / (self.contrast + HALF_SCORE_CONTRAST)


def select_smallest_plausible(
    outlines: Iterable[Floats], edges: Grey, tip: Point, direction: Point
) -> GrownRegion | None:
    """Return the smallest region that lies just ahead of `tip` and has a strong border, or None.

    Without the border test, the smallest region is nearly always noise inside the target.
    """
    longer_side = max(edges.shape)
    regions = [
        _measure_outline(outline, edges) for outline in outlines if _is_ahead(outline, tip, direction, longer_side)
    ]
    regions = [region for region in regions if region.area >= MIN_AREA * longer_side**2 and region.contrast > 0]
    min_strength = MIN_RELATIVE_STRENGTH * max((region.border_strength for region in regions), default=0)
    return min(
        (region for region in regions if region.border_strength >= min_strength),
        key=lambda region: region.area,
        default=None,
    )


def _is_ahead(outline: Floats, tip: Point, direction: Point, longer_side: int) -> bool:
    x, y = direction
    axial, lateral = np.array([[x, y], [-y, x]]) @ (outline - tip).T
    near, far, left, right = axial.min(), axial.max(), lateral.min(), lateral.max()
    return bool(
        -MAX_BEHIND * (far - near) <= near <= MAX_GAP * longer_side
        and abs(left + right) <= MAX_LATERAL_OFFSET * (right - left + 1)
        and cv2.pointPolygonTest(outline, tip, measureDist=False) < 0
    )


def _measure_outline(outline: Floats, edges: Grey) -> GrownRegion:
    area, hull = (cv2.contourArea(points) + len(outline) / 2 for points in (outline, cv2.convexHull(outline)))
    return GrownRegion(outline, area, float(edges[outline[:, 1], outline[:, 0]].mean()) * (area / hull) ** 2)


class _PreparedPanel:
    """A panel that is downscaled and smoothed, with its arrows' pixels blocked."""

    def __init__(self, pixels: Pixels, box: Box, arrows: Sequence[Arrow]) -> None:
        self.pixels, self.box = pixels, box
        self.arrow_mask = geometry.fill_polygons([polygon for arrow in arrows for polygon in arrow.mask], box)
        full = np.array(self.arrow_mask.shape[::-1])
        size = np.ceil(full * min(1, GROWING_SIDE / full.max())).astype(int)
        self.step = full / size
        grey = cv2.cvtColor(geometry.crop_image(pixels, box), cv2.COLOR_RGB2GRAY)
        grey, arrow_mask = (
            cv2.resize(plane, size.tolist(), interpolation=cv2.INTER_AREA) for plane in (grey, self.arrow_mask * 255)
        )
        square = np.ones((3, 3), np.uint8)
        self.blocked = cv2.dilate((arrow_mask > 0).view(np.uint8), square)
        self.grey = smooth_masked(grey, self.blocked)
        self.edges = cv2.morphologyEx(self.grey, cv2.MORPH_GRADIENT, square)

    def grow_region(self, arrow: Arrow) -> Region | None:
        tip = tuple((np.subtract(arrow.tip, self.box[:2]) + 0.5) / self.step - 0.5)
        seeds = sample_seed_points(tip, arrow.direction, max(self.grey.shape), self.blocked)
        outlines = (outline for seed in seeds for outline in grow_regions(self.grey, self.blocked, seed))
        grown = select_smallest_plausible(outlines, self.edges, tip, arrow.direction)
        if grown is None:
            return None
        mask = geometry.fill_polygons(
            [geometry.to_polygon((grown.outline + 0.5) * self.step - 0.5 + self.box[:2])], self.box
        )
        return measure_region(
            self.pixels, cv2.subtract(mask, self.arrow_mask), self.box, panel=arrow.panel, score=grown.score
        )


def segment_regions(
    pixels: Pixels, panels: Sequence[Panel], pointers: Sequence[Pointer]
) -> tuple[tuple[Arrow, ...], tuple[Region, ...]]:
    """Return `pointers`, which `classic` makes of arrows only, with `region` set, and the regions that it indexes."""
    arrows = [pointer for pointer in pointers if isinstance(pointer, Arrow)]
    prepared_panels = {
        index: _PreparedPanel(pixels, panels[index].box, arrows) for index in {arrow.panel for arrow in arrows}
    }
    regions: list[Region] = []
    linked_arrows = []
    for arrow in arrows:
        region = prepared_panels[arrow.panel].grow_region(arrow)
        linked_arrows.append(replace(arrow, region=None if region is None else _insert_region(regions, region)))
    return tuple(linked_arrows), tuple(regions)


def _insert_region(regions: list[Region], region: Region) -> int:
    """Return the index of `region` in `regions`, appending it unless an equivalent region is present."""
    for index, other in enumerate(regions):
        if other.panel == region.panel and geometry.compute_iou(other.box, region.box) >= SHARED_REGION_IOU:
            return index
    regions.append(region)
    return len(regions) - 1
