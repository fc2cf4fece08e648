"""Conversion of a finished draft to a result, in the coordinates of the figure as displayed."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from figpoint import captions, models
from figpoint.draft import Draft
from figpoint.imaging import geometry
from figpoint.licenses import get_license_id
from figpoint.region_fields import derive_region_fields
from figpoint.results import Arrow, Box, Marker, Panel, Point, Polygon, Region, Result

SCORE_DIGITS = 3


def _round_score(score: float | None) -> float | None:
    return None if score is None else round(float(score), SCORE_DIGITS)


@dataclass(frozen=True)
class _DisplayTransform:
    """Maps decoded pixels to a figure of `width` by `height` that is `scale` times as large, and rounds values."""

    width: int
    height: int
    scale: float

    def map_polygon(self, polygon: Polygon) -> Polygon:
        points = (np.array(polygon, float).reshape(-1, 2) + 0.5) * self.scale - 0.5
        return geometry.to_polygon(points.clip(0, (self.width - 1, self.height - 1)).round(1))

    def map_point(self, point: Point) -> Point:
        return self.map_polygon((point,))[0]

    def map_box(self, box: Box) -> Box:
        left, top, right, bottom = (round(value * self.scale) for value in box)
        return max(left, 0), max(top, 0), min(right, self.width), min(bottom, self.height)

    def map_panel(self, panel: Panel) -> Panel:
        return replace(panel, box=self.map_box(panel.box), modality_score=_round_score(panel.modality_score))

    def map_arrow(self, arrow: Arrow) -> Arrow:
        return replace(
            arrow,
            tip=self.map_point(arrow.tip),
            direction=(round(float(arrow.direction[0]), 3), round(float(arrow.direction[1]), 3)),
            box=self.map_box(arrow.box),
            score=_round_score(arrow.score),
            phrase_score=_round_score(arrow.phrase_score),
            mask=tuple(map(self.map_polygon, arrow.mask)),
        )

    def map_marker(self, marker: Marker) -> Marker:
        return replace(
            marker,
            box=self.map_box(marker.box),
            score=_round_score(marker.score),
            phrase_score=_round_score(marker.phrase_score),
            outline=self.map_polygon(marker.outline),
        )

    def map_region(self, region: Region) -> Region:
        return replace(
            region,
            box=self.map_box(region.box),
            polygon=self.map_polygon(region.polygon),
            score=_round_score(region.score),
            area=round(region.area * self.scale**2),
            centroid=self.map_point(region.centroid),
        )


def build_result(draft: Draft, metadata: Result, scale: float) -> Result:
    """Combine a draft that has been through every stage with the figure's metadata.

    Args:
        draft: The panels, arrows, markers and regions, in decoded pixels.
        metadata: The figure's id, displayed size and provenance.
        scale: Displayed pixels per decoded pixel.
    """
    transform = _DisplayTransform(metadata.width, metadata.height, scale)
    result = replace(
        metadata,
        panels=tuple(map(transform.map_panel, draft.panels)),
        arrows=tuple(map(transform.map_arrow, draft.arrows)),
        markers=tuple(map(transform.map_marker, draft.markers)),
        regions=tuple(map(transform.map_region, draft.regions)),
        arrows_missing=not draft.arrows and captions.mentions_arrows(draft.caption),
        caption=draft.caption,
        method=draft.method,
        models=dict(models.get_versions(draft.method)),
    )
    return derive_region_fields(replace(result, license_id=get_license_id(result)))
