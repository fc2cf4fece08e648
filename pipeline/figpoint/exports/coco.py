"""COCO: panels, regions and markers as masks, and arrows as masks with keypoints."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import compress, count
from typing import IO, Any

import msgspec

from figpoint import licenses
from figpoint.exports.names import build_image_name
from figpoint.exports.provenance import build_provenance
from figpoint.results import Arrow, ArrowKind, Box, MarkerKind, PanelKind, Point, Pointer, Polygon, Result, ResultStatus

SIGNATURE = b'{"info":{"description":"figpoint"}'
PIXEL_CENTRE_OFFSET = 0.5  # COCO measures from a pixel's corner, and results from its centre
KEYPOINT_VISIBLE = 2

# A category's id is its position, so new categories go last.
_CATEGORIES: list[dict[str, Any]] = [
    {"name": "region", "supercategory": "region"},
    *(
        {"name": kind, "supercategory": "arrow", "keypoints": ["tip", "tail"], "skeleton": [[1, 2]]}
        for kind in ArrowKind
    ),
    *({"name": f"{kind} panel", "supercategory": "panel"} for kind in PanelKind),
    *({"name": kind, "supercategory": "marker"} for kind in MarkerKind),
]
_CATEGORY_IDS = {category["name"]: category_id for category_id, category in enumerate(_CATEGORIES, 1)}


def write_coco(results: Iterable[Result], file: IO[bytes]) -> int:
    """Write the results that are done, and return their number. Hidden and deleted ids are listed under `removed`."""
    encode = msgspec.json.Encoder().encode
    categories = [{"id": category_id, **category} for category_id, category in enumerate(_CATEGORIES, 1)]
    file.write(SIGNATURE + b',"categories":%b,"images":[' % encode(categories))
    image_id, annotation_ids = 0, count(1)
    license_numbers: dict[str | None, int] = {}
    removed_ids = []
    with tempfile.TemporaryFile() as annotation_file:
        for result in results:
            if result.status in (ResultStatus.HIDDEN, ResultStatus.DELETED):
                removed_ids.append(result.id)
            if result.status != ResultStatus.DONE:
                continue
            image_id += 1
            file.write((b",\n" if image_id > 1 else b"\n") + encode(_build_image(result, image_id, license_numbers)))
            if annotations := _build_annotations(result, image_id, annotation_ids):
                annotation_file.write((b",\n" if annotations[0]["id"] > 1 else b"\n") + encode(annotations)[1:-1])
        file.write(b'],"annotations":[')
        annotation_file.seek(0)
        shutil.copyfileobj(annotation_file, file)
    license_entries = [
        {"id": number, "name": name or "Unknown or reserved", "url": (name and licenses.build_license_url(name)) or ""}
        for name, number in license_numbers.items()
    ]
    file.write(b'],"licenses":%b,"removed":%b}\n' % (encode(license_entries), encode(removed_ids)))
    return image_id


def _build_image(result: Result, image_id: int, license_numbers: dict[str | None, int]) -> dict[str, object]:
    return {
        "id": image_id,
        "file_name": build_image_name(result.id),
        "width": result.width,
        "height": result.height,
        "caption": result.caption,
        **build_provenance(result),
        "license": license_numbers.setdefault(licenses.get_license_id(result), len(license_numbers) + 1),
        "license_text": result.license,
    }


def _build_annotations(result: Result, image_id: int, annotation_ids: Iterator[int]) -> list[dict[str, Any]]:
    def build_annotation(
        category: str, box: Box, polygons: Iterable[Polygon], panel: int, **fields: object
    ) -> dict[str, Any]:
        left, top, right, bottom = box
        outlines = [[value + PIXEL_CENTRE_OFFSET for point in polygon for value in point] for polygon in polygons]
        areas = list(map(_compute_polygon_area, outlines))
        outlines = list(compress(outlines, areas)) or [[left, top, right, top, right, bottom, left, bottom]]
        return {
            "id": next(annotation_ids),
            "image_id": image_id,
            "category_id": _CATEGORY_IDS[category],
            "bbox": (left, top, right - left, bottom - top),
            "area": round(sum(areas), 2) or (right - left) * (bottom - top),
            "segmentation": outlines,
            "iscrowd": 0,
            "modality": result.panels[panel].modality,
            **fields,
        }

    def describe_pointer(pointer: Pointer) -> dict[str, object]:
        region = {} if pointer.region is None else regions[pointer.region]
        return {
            "score": pointer.score,
            "colour": pointer.colour,
            "phrase": pointer.phrase,
            "phrase_score": pointer.phrase_score,
            "region_id": region.get("id"),
            "region_score": region.get("score"),
            "reviewed": pointer.reviewed,
        }

    panels = [
        build_annotation(
            f"{panel.kind} panel",
            panel.box,
            (),
            index,
            label=panel.label,
            caption=panel.caption,
            modality_score=panel.modality_score,
            reviewed=panel.reviewed,
        )
        for index, panel in enumerate(result.panels)
    ]
    regions = [
        build_annotation(
            "region",
            region.box,
            [region.polygon],
            region.panel,
            stable_id=region.id,
            score=region.score,
            region_score=region.score,
            phrase=region.phrase,
            phrase_score=region.phrase_score,
            concepts=region.concepts,
            reviewed=region.reviewed,
        )
        for region in result.regions
    ]
    arrows = [
        build_annotation(
            arrow.kind, arrow.box, arrow.mask, arrow.panel, **_describe_keypoints(arrow), **describe_pointer(arrow)
        )
        for arrow in result.arrows
    ]
    markers = [
        build_annotation(marker.kind, marker.box, [marker.outline], marker.panel, **describe_pointer(marker))
        for marker in result.markers
    ]
    return panels + regions + arrows + markers


def _compute_polygon_area(coordinates: list[float]) -> float:
    """Apply the shoelace formula to a flat list of x and y."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return abs(math.sumprod(xs, ys[1:] + ys[:1]) - math.sumprod(ys, xs[1:] + xs[:1])) / 2


def _describe_keypoints(arrow: Arrow) -> dict[str, object]:
    points = (arrow.tip, _compute_tail(arrow))
    triples = ((x + PIXEL_CENTRE_OFFSET, y + PIXEL_CENTRE_OFFSET, KEYPOINT_VISIBLE) for x, y in points)
    return {"keypoints": [value for triple in triples for value in triple], "num_keypoints": len(points)}


def _compute_tail(arrow: Arrow) -> Point:
    """Return where the line back from the tip leaves the arrow's box."""
    (x, y), (dx, dy), (left, top, right, bottom) = arrow.tip, arrow.direction, arrow.box
    length_x = (x - (left if dx > 0 else right - 1)) / dx if dx else math.inf
    length_y = (y - (top if dy > 0 else bottom - 1)) / dy if dy else math.inf
    length = max(0.0, min(length_x, length_y)) if dx or dy else 0.0
    return round(x - length * dx, 1), round(y - length * dy, 1)
