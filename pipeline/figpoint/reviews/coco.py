"""Edits from a COCO export that was changed in a labelling tool such as CVAT or Label Studio.

Those tools renumber annotations and categories, drop unknown fields and prefix file names. So the edited file is
compared with the original export by category name and geometry, and only the differences become edits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from msgspec import UNSET

from figpoint.evaluation.matching import compute_polygon_dice, match_greedily
from figpoint.imaging import geometry
from figpoint.results import ArrowKind, Colour, MarkerKind, Modality, PanelKind, Point, Result
from figpoint.reviews import merging
from figpoint.reviews.coco_shapes import EditedFigure, Shape
from figpoint.reviews.records import Edit, Finding, ReviewAction, ReviewStatus

VERTEX_TOLERANCE = 0.25  # pixels; tools round coordinates
MIN_BOX_IOU = 0.3  # of an annotation before and after editing
MIN_FINDING_IOU = 0.8  # of an exported annotation and the finding that it came from
MAX_REGION_DISTANCE_FRACTION = 0.1  # of the figure's longer side, from a pointer to a region drawn for it

_REGION_CATEGORY = "region"
_POINTER_CATEGORIES = (*ArrowKind, *MarkerKind)
_PANEL_CATEGORIES = tuple(f"{kind} panel" for kind in PanelKind)


@dataclass
class ImportPlan:
    """The edits for one figure, and a message for each difference that cannot be imported."""

    edits: list[Edit] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def plan_import(figure: EditedFigure, result: Result, findings: Sequence[Finding]) -> ImportPlan:
    """Return the edits that make the differences in `figure` to the current `findings` of `result`.

    A difference that is already applied gives no edit. One to a value that has changed since the export is a problem.
    """
    if figure.size != (result.width, result.height) or figure.sha256 not in (None, result.sha256):
        return ImportPlan(problems=["its image has changed since the export"])
    if not figure.edited_shapes:  # a task that nobody opened
        return ImportPlan(problems=["the edited file has no annotation for it"])
    plan = ImportPlan()
    pointers, new_pointers = _pair_by_box(figure, _POINTER_CATEGORIES)
    regions, unassigned_regions = _pair_regions(figure, pointers, new_pointers)
    original_regions = {shape.id: shape for shape in figure.original_shapes}
    for original, edited in pointers.items():
        original_region, edited_region = original_regions.get(original.region_id or 0), regions.get(original)
        is_pointer_deleted = edited is None and original.category in figure.categories
        is_region_deleted = original_region and not edited_region and _REGION_CATEGORY in figure.categories
        changes = _find_changes(original, edited, original_region, edited_region)
        if is_pointer_deleted or is_region_deleted:
            _plan_change(plan, findings, original, None)
        elif changes:
            _plan_change(plan, findings, original, changes)
    panels = _pair_by_box(figure, _PANEL_CATEGORIES)[0]
    plan.problems += (
        f"the {original.category} at {list(original.box)} was moved, which a review cannot record"
        for original, edited in (pointers | panels).items()
        if edited and _is_moved(original, edited)
    )
    for original, edited in panels.items():
        old, new = original.fields.get("modality"), edited.fields.get("modality") if edited else None
        if new and new not in Modality:
            plan.problems.append(f"the panel at {list(original.box)} has the unknown modality {new!r}")
        elif new and new != old:
            _plan_change(plan, findings, original, {"modality": (old, Modality(new))})
    for shape in new_pointers:
        _plan_addition(plan, findings, shape, regions.get(shape))
    plan.problems += (
        f"no arrow or marker points at the new region at {list(shape.box)}" for shape in unassigned_regions
    )
    return plan


type _Changes = dict[str, tuple[Any, Any]]  # the exported and the edited value, by field of `Edit`


def _is_moved(original: Shape, edited: Shape) -> bool:
    """A tool may keep one part of an annotation, so a box counts only if it extends beyond the original's."""
    left, top, right, bottom = np.subtract(edited.box, original.box).tolist()
    tip_distance = (
        math.dist(original.keypoints[0], edited.keypoints[0]) if original.keypoints and edited.keypoints else 0
    )
    return bool(max(-left, -top, right, bottom, tip_distance) > merging.MIN_TIP_TOLERANCE)


def _find_changes(
    original: Shape, edited: Shape | None, original_region: Shape | None, region: Shape | None
) -> _Changes:
    changes: _Changes = {}
    original_polygon = original_region.polygon if original_region else None
    if region and not _are_equal(original_polygon, region.polygon):
        changes["polygon"] = original_polygon, region.polygon
    for before, after in ((original_region, region), (original, edited)):
        if after and "phrase" in after.fields and after.fields["phrase"] != (before or original).fields.get("phrase"):
            changes["phrase"] = original.fields.get("phrase"), after.fields["phrase"]
    return changes


def _plan_change(plan: ImportPlan, findings: Sequence[Finding], original: Shape, changes: _Changes | None) -> None:
    """Plan `changes` to the finding that was exported as `original`, or with None its rejection."""
    description = f"the {original.category} at {list(original.box)}"
    finding = _find_finding(findings, original)
    if finding is None:
        plan.problems.append(f"{description} is no longer in the result")
        return
    is_rejected = finding.status == ReviewStatus.REJECTED
    if changes is None:
        plan.edits += (
            [] if is_rejected else [Edit(action=ReviewAction.REJECT, finding=finding.id, version=finding.version)]
        )
        return
    current_values = {
        "polygon": finding.region and finding.region.polygon,
        "phrase": finding.pointer and finding.pointer.phrase,
        "modality": finding.panel and finding.panel.modality,
    }
    pending = {name: change for name, change in changes.items() if not _are_equal(current_values[name], change[1])}
    if is_rejected or any(not _are_equal(current_values[name], old) for name, (old, _) in pending.items()):
        plan.problems.append(f"{description} has changed since the export")
    elif pending:
        values = {name: new for name, (_, new) in pending.items()}
        plan.edits.append(Edit(action=ReviewAction.CORRECT, finding=finding.id, version=finding.version, **values))


def _plan_addition(plan: ImportPlan, findings: Sequence[Finding], shape: Shape, region: Shape | None) -> None:
    """Without keypoints, an arrow's tip is its vertex nearest to its region, and its tail the farthest from that."""
    if shape.category in ArrowKind and len(shape.keypoints) == 2:
        tip, tail = shape.keypoints
    elif shape.category in ArrowKind and shape.polygon and region:
        tip = min(shape.polygon, key=lambda point: _compute_distance(point, region))
        tail = max(shape.polygon, key=lambda point: math.dist(point, tip))
    else:
        plan.problems.append(
            f"the new {shape.category} at {list(shape.box)} is not an arrow with keypoints or a region at its tip"
        )
        return
    arrows = (finding.arrow for finding in findings if finding.arrow)
    if any(math.dist(arrow.tip, tip) <= merging.MIN_TIP_TOLERANCE for arrow in arrows):
        return  # imported before
    fields = (region.fields if region else {}) | {name: value for name, value in shape.fields.items() if value}
    colour = fields.get("colour") or ""
    plan.edits.append(
        Edit(
            action=ReviewAction.ADD,
            tip=tip,
            tail=tail,
            kind=ArrowKind(shape.category),
            colour=Colour(colour) if colour in Colour else Colour.WHITE,
            polygon=region.polygon if region else None,
            phrase=fields.get("phrase") or UNSET,
        )
    )


def _find_finding(findings: Sequence[Finding], shape: Shape) -> Finding | None:
    """The two heads of a double arrow can share a box, so an arrow's tip decides between them."""

    def compute_cost(shape: Shape, finding: Finding) -> float | None:
        subject = finding.panel if shape.category in _PANEL_CATEGORIES else finding.pointer
        if subject is None or (iou := geometry.compute_iou(subject.box, shape.box)) < MIN_FINDING_IOU:
            return None
        return math.dist(finding.arrow.tip, shape.keypoints[0]) if finding.arrow and shape.keypoints else 1 - iou

    index = match_greedily([shape], findings, compute_cost).get(0)
    return None if index is None else findings[index]


def _pair_by_box(figure: EditedFigure, categories: Sequence[str]) -> tuple[dict[Shape, Shape | None], list[Shape]]:
    """Return the edited shape, if any, of each exported shape in `categories`, and the shapes that are new."""
    originals, edited_shapes = (
        [shape for shape in shapes if shape.category in categories]
        for shapes in (figure.original_shapes, figure.edited_shapes)
    )

    def compute_cost(original: Shape, edited: Shape) -> float | None:
        iou = geometry.compute_iou(original.box, edited.box)
        return 1 - iou if iou >= MIN_BOX_IOU else None

    def is_new(shape: Shape) -> bool:
        """Tools can split one annotation into its box and each of its polygons, which all lie inside it."""
        area = geometry.compute_area(shape.box)
        overlaps = (
            geometry.compute_area(geometry.intersect_boxes(shape.box, other.box))
            for other in originals
            if other.category == shape.category
        )
        return shape not in pairs.values() and all(overlap < MIN_FINDING_IOU * area for overlap in overlaps)

    indexes = match_greedily(originals, edited_shapes, compute_cost)
    pairs = {
        shape: edited_shapes[indexes[index]] if index in indexes else None for index, shape in enumerate(originals)
    }
    return pairs, list(filter(is_new, edited_shapes))


def _pair_regions(
    figure: EditedFigure, pointers: dict[Shape, Shape | None], new_pointers: list[Shape]
) -> tuple[dict[Shape, Shape], list[Shape]]:
    """Return the edited region of each exported or new pointer that has one, and the regions of no pointer.

    An edited region replaces the exported one that it overlaps most. Any other goes to the nearest pointer without one.
    """
    originals, edited_regions = (
        [shape for shape in shapes if shape.category == _REGION_CATEGORY and shape.polygon]
        for shapes in (figure.original_shapes, figure.edited_shapes)
    )

    def compute_overlap_cost(original: Shape, edited: Shape) -> float | None:
        dice = geometry.compute_iou(original.box, edited.box) and compute_polygon_dice(original.polygon, edited.polygon)
        return 1 - dice if dice else None

    def compute_distance_cost(pointer: Shape, region: Shape) -> float | None:
        points = pointer.keypoints[:1] or pointer.polygon or (geometry.compute_centre(pointer.box),)
        distance = min(_compute_distance(point, region) for point in points)
        return distance if distance <= MAX_REGION_DISTANCE_FRACTION * max(figure.size) else None

    indexes = match_greedily(originals, edited_regions, compute_overlap_cost)
    by_id: dict[int | None, Shape] = {originals[old].id: edited_regions[new] for old, new in indexes.items()}
    regions = {pointer: by_id[pointer.region_id] for pointer in pointers if pointer.region_id in by_id}
    new_regions = [region for region in edited_regions if region not in by_id.values()]
    remaining_pointers = [
        pointer for pointer, edited in pointers.items() if edited or pointer.category not in figure.categories
    ]
    free_pointers = [pointer for pointer in (*remaining_pointers, *new_pointers) if pointer not in regions]
    indexes = match_greedily(free_pointers, new_regions, compute_distance_cost)
    regions |= {free_pointers[pointer]: new_regions[region] for pointer, region in indexes.items()}
    return regions, [region for region in new_regions if region not in regions.values()]


def _compute_distance(point: Point, region: Shape) -> float:
    return max(0.0, -cv2.pointPolygonTest(np.array(region.polygon, np.float32), point, measureDist=True))


def _are_equal(a: object, b: object) -> bool:
    """Compare two values; polygons within `VERTEX_TOLERANCE`."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and np.allclose(a, b, rtol=0, atol=VERTEX_TOLERANCE)
    return a == b
