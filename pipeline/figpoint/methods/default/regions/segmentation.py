"""The `grow` stage of `default`. A network outlines the targets of arrows and asterisks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
from msgspec.structs import replace

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Mask, Pixels
from figpoint.methods.default.regions.fusion import fuse_predictions
from figpoint.methods.default.regions.grouping import group_predictions
from figpoint.methods.default.regions.prediction import predict_outlines
from figpoint.methods.default.regions.prompts import Prompt
from figpoint.methods.default.regions.scoring import compute_calibration_features, score_region
from figpoint.methods.measurement import measure_region
from figpoint.results import Arrow, ArrowKind, Box, Marker, MarkerKind, Panel, Pointer, Region


@dataclass(frozen=True)
class Segment:
    """An unscored `region`, the `indexes` of the pointers at it, and the `features` that its score follows from."""

    indexes: list[int]
    region: Region
    features: tuple[float, ...]


def segment_regions(
    pixels: Pixels, panels: Sequence[Panel], pointers: Sequence[Pointer]
) -> tuple[tuple[Pointer, ...], tuple[Region, ...]]:
    """Return `pointers` in order with `region` set, and the regions that it indexes.

    A double arrow without a phrase is a distance mark, and gets no region.
    """
    groups = [
        (segment.indexes, replace(segment.region, score=score_region(segment.features)))
        for segment in segment_targets(pixels, panels, pointers)
    ]
    groups += [
        ([index], region)
        for index, pointer in enumerate(pointers)
        if isinstance(pointer, Marker) and pointer.kind != MarkerKind.ASTERISK
        if (region := _measure_enclosure(pixels, panels[pointer.panel].box, pointer))
    ]
    region_indexes = {index: region_index for region_index, (indexes, _) in enumerate(groups) for index in indexes}
    linked = (replace(pointer, region=region_indexes.get(index)) for index, pointer in enumerate(pointers))
    return tuple(linked), tuple(region for _, region in groups)


def segment_targets(pixels: Pixels, panels: Sequence[Panel], pointers: Sequence[Pointer]) -> Iterator[Segment]:
    """Yield the target of each group of arrows and asterisks among `pointers`, panel by panel."""
    prompts_by_panel: defaultdict[int, dict[int, Prompt]] = defaultdict(dict)
    for index, pointer in enumerate(pointers):
        if prompt := _build_prompt(pointer, panels[pointer.panel].box):
            prompts_by_panel[pointer.panel][index] = prompt
    for panel, prompts in sorted(prompts_by_panel.items()):
        longer_side, indexes = geometry.compute_longer_side(panels[panel].box), list(prompts)
        predictions = predict_outlines(pixels, panels[panel].box, list(prompts.values()))
        arrows = [pointer for pointer in pointers if isinstance(pointer, Arrow) and pointer.panel == panel]
        for group in group_predictions(predictions):
            if members := [predictions[member] for member in group if geometry.compute_area(predictions[member].box)]:
                fused = fuse_predictions(members)
                features = compute_calibration_features(pixels, fused, members, longer_side)
                _exclude_arrows(fused.mask, fused.box, arrows)
                if region := measure_region(pixels, fused.mask, fused.box, panel=panel, score=0):
                    yield Segment([indexes[member] for member in group], region, features)


def _build_prompt(pointer: Pointer, panel_box: Box) -> Prompt | None:
    """Return the outliner's prompt for `pointer`, or None if it takes none."""
    if isinstance(pointer, Arrow):
        if pointer.kind == ArrowKind.DOUBLE and not pointer.phrase:
            return None
        tip, direction = pointer.tip, pointer.direction
    elif pointer.kind == MarkerKind.ASTERISK:
        tip, centre = geometry.compute_centre(pointer.box), geometry.compute_centre(panel_box)
        direction = geometry.normalize_vector(centre[0] - tip[0], centre[1] - tip[1])
    else:
        return None
    return Prompt(
        tip=tip,
        direction=direction,
        colour=pointer.colour,
        phrase=pointer.phrase,
        target_type=pointer.target_type,
        is_asterisk=isinstance(pointer, Marker),
    )


def _measure_enclosure(pixels: Pixels, panel_box: Box, marker: Marker) -> Region | None:
    """Return the region inside a circle or box. It is as certain as the marker's detection."""
    box = geometry.intersect_boxes(marker.box, panel_box)
    if not marker.outline or not geometry.compute_area(box):
        return None
    return measure_region(
        pixels, geometry.fill_polygons([marker.outline], box), box, panel=marker.panel, score=marker.score
    )


def _exclude_arrows(mask: Mask, box: Box, arrows: Sequence[Arrow]) -> None:
    """Clear the arrows' pixels in `mask`. A polygon has no holes, so an arrow wholly inside gets a slit to the edge."""
    for arrow in arrows:
        if not arrow.mask or not geometry.compute_area(geometry.intersect_boxes(arrow.box, box)):
            continue
        arrow_mask = geometry.fill_polygons(arrow.mask, box) > 0
        if arrow_mask.any() and mask[arrow_mask].all():
            x, y, length = round(arrow.tip[0]) - box[0], round(arrow.tip[1]) - box[1], sum(mask.shape)
            end = (round(x - length * arrow.direction[0]), round(y - length * arrow.direction[1]))
            cv2.line(mask, (x, y), end, (0,), 1, cv2.LINE_4)
        mask[arrow_mask] = 0
