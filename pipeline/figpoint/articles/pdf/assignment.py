"""The assignment of artwork to all the captions of a page at once.

A hypothesis gives each caption a seed: the nearest component on one of its sides, or none. The seeds grow into
non-overlapping regions, and the hypothesis of lowest cost is selected. Lengths and costs are in points.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import compress

import numpy as np

from figpoint.articles.pdf.artwork import Component, ComponentKind, Segmentation, is_credit
from figpoint.articles.pdf.captions import Caption
from figpoint.articles.pdf.geometry import Rect, unite_rects
from figpoint.imaging.arrays import Floats


class Side(Enum):
    """The position of artwork relative to its caption."""

    ABOVE = auto()
    BELOW = auto()
    LEFT = auto()
    RIGHT = auto()


# The cost of each side for a figure, by the side that the document's other figures are on.
SIDE_COSTS: Mapping[Side | None, Mapping[Side, float]] = {
    None: {Side.ABOVE: 0, Side.BELOW: 35, Side.LEFT: 30, Side.RIGHT: 30},
    Side.ABOVE: {Side.ABOVE: 0, Side.BELOW: 155, Side.LEFT: 40, Side.RIGHT: 40},
    Side.BELOW: {Side.ABOVE: 60, Side.BELOW: 0, Side.LEFT: 40, Side.RIGHT: 40},
}
TABLE_SIDE_COSTS = {Side.BELOW: 0, Side.ABOVE: 50, Side.RIGHT: 50}
NO_ARTWORK_COST, NO_TABLE_COST = 150, 70
UNCOVERED_COST = 0.6  # times the square root of the area of the graphics in no region
GROWTH_COST = 0.6  # times the sum of each region's costliest growth step
SEED_KIND_COSTS = {ComponentKind.RULE: 70, ComponentKind.TEXT_BOX: 50, ComponentKind.LETTERING: 110}
CONTINUATION_COST = 40  # a continued caption is often at the top of a page, above another figure
ALIGNMENT_BONUS, MAX_EDGE_OFFSET = 22, 16  # a side caption is level with the top or bottom of its artwork
MAX_HYPOTHESES = 48

MAX_SEED_GAP = 220
MAX_GRAPHIC_GAP = 70  # between a region and a graphic that joins it
MAX_LETTERING_GAP = (50, 26)  # in x and y
MAX_TEXT_BOX_GAP = (12, 12)
MAX_PHRASE_GAP = 15  # in y, for several words in type that is large enough for a heading or a byline
MIN_PHRASE_SIZE = 9.5
OFFSET_COST = 45  # for a component that is not opposite the region's caption
TABLE_CELL_BONUS = 15  # off the x gap, for text with the baseline and style of a cell under the title
TABLE_GAP_WEIGHTS = (0.2, 0.8)  # of the x and y gaps: a table's columns are far apart
TOLERANCE = 3  # of an overlap with an obstacle
MIN_FIGURE_SIDES = (18, 50)  # shorter and longer


@dataclass(frozen=True)
class Placement:
    """The `box` of a caption's artwork, and its `side`."""

    box: Rect
    side: Side


@dataclass(frozen=True)
class _Seed:
    cost: float
    caption: Caption
    side: Side
    index: int


def assign_artwork(
    captions: list[Caption], segmentation: Segmentation, usual_side: Side | None
) -> dict[Caption, Placement]:
    """Return the placement of each caption, of a figure or a table, whose content is on the page."""
    components = segmentation.components
    if not components:
        return {}
    hypotheses: list[tuple[float, list[_Seed]]] = [(0, [])]
    for caption in captions:
        seeds = list(_find_seeds(caption, captions, segmentation, usual_side))
        hypotheses = [(cost + _get_missing_cost(caption), chosen) for cost, chosen in hypotheses] + [
            (cost + seed.cost, [*chosen, seed])
            for cost, chosen in hypotheses
            for seed in seeds
            if all(seed.index != other.index for other in chosen)
        ]
        hypotheses = sorted(hypotheses, key=lambda hypothesis: hypothesis[0])[:MAX_HYPOTHESES]
    boxes = np.array([component.box for component in components])
    areas = np.array([component.box.area * component.is_graphic for component in components])
    best_cost, best_placements = math.inf, {}
    for cost, seeds in hypotheses:
        if cost >= best_cost:
            break
        placements, is_covered = {}, np.zeros(len(components), bool)
        regions, growth_cost = _grow_regions(seeds, captions, segmentation, boxes)
        cost += GROWTH_COST * growth_cost
        for seed, box in zip(seeds, regions, strict=True):
            is_inside = _select_contained(boxes, box)
            drawn_boxes = [
                item.box for item in compress(components, is_inside) if not item.block or components[seed.index].block
            ]
            if seed.caption.label.is_table or _is_figure_sized(unite_rects(drawn_boxes)):
                placements[seed.caption] = Placement(box, seed.side)
                is_covered |= is_inside
            else:
                cost += NO_ARTWORK_COST
        cost += UNCOVERED_COST * math.sqrt(areas[~is_covered].sum())
        if cost < best_cost:
            best_cost, best_placements = cost, placements
    return best_placements


def _is_figure_sized(box: Rect) -> bool:
    """Return whether `box` is larger than a symbol or a line of text."""
    return box.shorter_side >= MIN_FIGURE_SIDES[0] and box.longer_side >= MIN_FIGURE_SIDES[1]


def grow_uncaptioned(seed: Component, obstacles: list[Rect], components: list[Component]) -> Rect:
    """Return the bounds of `seed` with all graphics and nearby lettering that do not make it cover `obstacles`."""
    box, previous_box = seed.box, None
    while box != previous_box:
        previous_box = box
        for component in components:
            is_near = component.kind is ComponentKind.LETTERING and box.overlaps(component.box, -MAX_LETTERING_GAP[1])
            if (component.is_graphic or is_near) and not _covers_obstacle(box, box.unite(component.box), obstacles):
                box = box.unite(component.box)
    return box


def _get_missing_cost(caption: Caption) -> float:
    return NO_TABLE_COST if caption.label.is_table else NO_ARTWORK_COST


def _select_contained(boxes: Floats, region: Rect) -> Floats:
    left, top, right, bottom = region
    is_contained: Floats = (boxes * (-1, -1, 1, 1) <= (1 - left, 1 - top, right + 1, bottom + 1)).all(axis=1)
    return is_contained


def _covers_obstacle(box: Rect, grown_box: Rect, obstacles: list[Rect]) -> bool:
    return any(
        grown_box.overlaps(obstacle, TOLERANCE) and not box.overlaps(obstacle, TOLERANCE) for obstacle in obstacles
    )


def _locate(box: Rect, caption: Rect) -> tuple[Side, float, Rect]:
    """Return the side of `caption` that `box` is on, their distance, and the corridor between them."""
    x_overlap, y_overlap = box.measure_x_overlap(caption), box.measure_y_overlap(caption)
    shared = box.intersect(caption)
    (left, right), (top, bottom) = sorted(shared[::2]), sorted(shared[1::2])
    if y_overlap > 0 and x_overlap < min(y_overlap, 2 * TOLERANCE):
        return Side.LEFT if box.left < caption.left else Side.RIGHT, max(0, -x_overlap), Rect(left, top, right, bottom)
    side = Side.ABOVE if box.top + box.bottom < caption.top + caption.bottom else Side.BELOW
    if x_overlap > 2 * TOLERANCE:
        return side, max(0, -y_overlap), Rect(left, top, right, bottom)
    corridor = Rect(min(box.left, caption.left), top - TOLERANCE, max(box.right, caption.right), bottom + TOLERANCE)
    return side, max(0, -y_overlap) + max(0, -x_overlap) + OFFSET_COST, corridor


def _find_seeds(
    caption: Caption, captions: list[Caption], segmentation: Segmentation, usual_side: Side | None
) -> Iterator[_Seed]:
    """Yield the cheapest component on each side of `caption` that no obstacle separates from it."""
    is_table = caption.label.is_table
    side_costs = TABLE_SIDE_COSTS if is_table else SIDE_COSTS[usual_side]
    obstacles = segmentation.obstacles + [other.box for other in captions if other is not caption]
    if is_table and any(box.overlaps(caption.box, -10) and box.top > caption.box.top for box in obstacles):
        return
    candidates = []
    for index, component in enumerate(segmentation.components):
        side, distance, corridor = _locate(component.box, caption.box)
        if side not in side_costs or distance > (MAX_LETTERING_GAP[0] if is_table else MAX_SEED_GAP):
            continue
        if is_table:
            kind_cost = 30 if component.kind is ComponentKind.DRAWING else 0
        elif not component.is_graphic and not caption.label.is_required and caption.label.key != "fig":
            continue
        elif component.block:  # a figure of text alone, such as a sequence alignment
            if side is not Side.ABOVE or distance > MAX_LETTERING_GAP[1] or len(component.block.lines) < 3:
                continue
            kind_cost = SEED_KIND_COSTS.get(component.kind, NO_ARTWORK_COST)
        else:
            kind_cost = SEED_KIND_COSTS.get(component.kind, 0 if component.box.shorter_side > 12 else 25)
        edge_offset = min(abs(component.box.top - caption.box.top), abs(component.box.bottom - caption.box.bottom))
        if side in (Side.LEFT, Side.RIGHT) and edge_offset < MAX_EDGE_OFFSET and not is_table:
            kind_cost -= ALIGNMENT_BONUS
        if caption.is_continuation and side is not Side.ABOVE:
            kind_cost += CONTINUATION_COST
        candidates.append((_Seed(side_costs[side] + kind_cost + 0.4 * distance, caption, side, index), corridor))
    found_sides = set()
    for seed, corridor in sorted(candidates, key=lambda candidate: candidate[0].cost):
        if seed.side not in found_sides and not any(corridor.overlaps(box, TOLERANCE / 2) for box in obstacles):
            found_sides.add(seed.side)
            yield seed


def _compute_growth_terms(seed: _Seed, components: list[Component], boxes: Floats) -> tuple[Floats, Floats]:
    """Return each component's maximum (x, y) gap for joining the seed's region, and its cost on top of the gap."""
    is_table, seed_kind = seed.caption.label.is_table, components[seed.index].kind
    graphic_gap, no_gap = (MAX_GRAPHIC_GAP, MAX_GRAPHIC_GAP), (-1, -1)
    is_tabular = is_table or seed_kind is ComponentKind.RULE
    max_gap_by_kind = {
        ComponentKind.DRAWING: no_gap if is_table else graphic_gap,
        ComponentKind.GRID: MAX_LETTERING_GAP if is_table else graphic_gap,
        ComponentKind.RULE: MAX_LETTERING_GAP if is_tabular else no_gap,
        ComponentKind.TEXT_BOX: MAX_LETTERING_GAP if seed_kind is not ComponentKind.DRAWING else MAX_TEXT_BOX_GAP,
        ComponentKind.LETTERING: MAX_LETTERING_GAP,
        ComponentKind.NOTE: MAX_LETTERING_GAP if is_table else no_gap,
    }
    max_gaps = np.array([max_gap_by_kind[component.kind] for component in components], float)
    for index, component in enumerate(components):
        block = component.block
        if block and not is_table and block.style.size >= MIN_PHRASE_SIZE and len(block.text) > 12:
            max_gaps[index, 1] = min(max_gaps[index, 1], MAX_PHRASE_GAP)
    left, top, right, bottom = seed.caption.box
    if seed.side in (Side.LEFT, Side.RIGHT):
        is_opposite = boxes[:, 2] < left + TOLERANCE if seed.side is Side.LEFT else boxes[:, 0] > right - TOLERANCE
        return max_gaps, np.where(is_opposite, 5, OFFSET_COST)
    is_on_side = boxes[:, 1] < top if seed.side is Side.ABOVE else boxes[:, 3] > bottom
    is_opposite = is_on_side & (boxes[:, 0] < right) & (boxes[:, 2] > left)
    # The space opposite a caption is the figure's own, however far apart its panels are.
    is_graphic: Floats = max_gaps[:, 0] == MAX_GRAPHIC_GAP
    is_distant_allowed: Floats = is_opposite & is_graphic
    max_gaps[is_distant_allowed] *= 2
    if is_table:  # a table is often wider than its title
        rows = {(round(item.box.bottom), item.block.style) for item in compress(components, is_opposite) if item.block}
        is_cell = [bool(item.block and (round(item.box.bottom), item.block.style) in rows) for item in components]
        is_opposite = is_on_side & (boxes[:, 2] > left)
        max_gaps[is_opposite & (max_gaps[:, 0] > 0), 0] = math.inf
        return max_gaps, np.where(is_opposite, np.where(is_cell, -TABLE_CELL_BONUS, 0), OFFSET_COST)
    if seed.side is Side.ABOVE:  # notes between the artwork and its caption are part of the artwork
        is_note = [
            item.kind is ComponentKind.NOTE and not (item.block and is_credit(item.block)) for item in components
        ]
        max_gaps[is_opposite & is_note & (boxes[:, 1] > boxes[seed.index, 1])] = MAX_LETTERING_GAP
    max_gaps[is_opposite & (max_gaps[:, 0] > 0), 0] = math.inf
    return max_gaps, np.where(is_opposite, 0, OFFSET_COST)


def _grow_regions(
    seeds: list[_Seed], captions: list[Caption], segmentation: Segmentation, boxes: Floats
) -> tuple[list[Rect], float]:
    """Grow all regions together, always by the cheapest component that makes no region cover an obstacle.

    Returns:
        The regions, and the sum of their costliest steps.
    """
    components = segmentation.components
    regions = [components[seed.index].box for seed in seeds]
    terms = [_compute_growth_terms(seed, components, boxes) for seed in seeds]
    drawing_boxes = [
        item.box for item in components if item.kind is ComponentKind.DRAWING and _is_figure_sized(item.box)
    ]
    max_step_costs = [0.0] * len(seeds)
    is_free = np.ones(len(boxes), bool)
    is_free[[seed.index for seed in seeds]] = False

    def compute_costs(region_index: int) -> Floats:
        region, (max_gaps, extra_costs) = regions[region_index], terms[region_index]
        gap_weights = TABLE_GAP_WEIGHTS if seeds[region_index].caption.label.is_table else (1, 1)
        is_free[_select_contained(boxes, region)] = False
        gaps_after: Floats = boxes[:, :2] - region[2:]
        gaps_before: Floats = region[:2] - boxes[:, 2:]
        gaps: Floats = np.maximum(gaps_after, gaps_before).clip(0)
        step_costs = np.maximum(gaps @ gap_weights + extra_costs, gaps[:, 1] * gap_weights[1])
        costs: Floats = np.where((gaps <= max_gaps).all(axis=1), step_costs, np.inf)
        return costs

    costs = np.array([compute_costs(index) for index in range(len(seeds))]).reshape(len(seeds), len(boxes))
    while True:
        costs[:, ~is_free] = np.inf
        if not np.isfinite(costs).any():
            return regions, sum(max_step_costs)
        region_index, index = divmod(int(costs.argmin()), len(boxes))
        caption, region, component = seeds[region_index].caption, regions[region_index], components[index]
        grown_region = region.unite(component.box)
        obstacles = [*segmentation.obstacles, *regions, *(other.box for other in captions if other is not caption)]
        if caption.label.is_table:
            obstacles += drawing_boxes
        if not _is_in_corner(caption.box, region, component):
            obstacles.append(caption.box)
        if _covers_obstacle(region, grown_region, obstacles):
            costs[region_index, index] = np.inf
        else:
            if component.is_graphic:
                max_step_costs[region_index] = max(max_step_costs[region_index], float(costs[region_index, index]))
            regions[region_index], is_free[index] = grown_region, False
            costs[region_index] = compute_costs(region_index)


def _is_in_corner(caption: Rect, region: Rect, component: Component) -> bool:
    """Return whether `component` is a panel that makes `region` an L shape with `caption` in its corner."""
    grown_region, gap = region.unite(component.box), MAX_LETTERING_GAP[1]
    return (
        component.kind is ComponentKind.DRAWING
        and component.box.shorter_side > MIN_FIGURE_SIDES[1]
        and region.overlaps(component.box, -1.5 * gap)
        and (component.box.measure_y_overlap(caption) > 0 or region.measure_y_overlap(caption) > 0)
        and (caption.left < grown_region.left + gap or caption.right > grown_region.right - gap)
    )
