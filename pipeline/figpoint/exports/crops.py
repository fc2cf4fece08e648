"""Directories of images with a metadata.jsonl, which `datasets` loads as an "imagefolder"."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import msgspec

from figpoint.exports.directories import ImageSource, compute_scale, replace_files, scale_box
from figpoint.exports.names import build_file_stem, build_image_name, is_generated_name
from figpoint.exports.provenance import build_provenance
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.region_fields import group_pointers
from figpoint.results import Panel, Region, Result, ResultStatus

METADATA_FILE_NAME = "metadata.jsonl"

type RowBuilder = Callable[[Result], Iterator[dict[str, Any]]]  # each row has `file_name` and `box`


def build_image_rows(result: Result) -> Iterator[dict[str, Any]]:
    """Yield the row of the whole figure, under the name that the COCO export gives it."""
    modalities = dict.fromkeys(panel.modality for panel in result.panels if panel.modality)
    yield {
        "file_name": build_image_name(result.id),
        "text": result.caption,
        "box": (0, 0, result.width, result.height),
        "modality": "; ".join(modalities),
        "reviewed": result.reviewed,
    }


def build_crop_rows(result: Result) -> Iterator[dict[str, Any]]:
    """Yield a row for each panel with its sub-caption, and for each region with its phrases."""
    stem = build_file_stem(result.id)
    for index, panel in enumerate(result.panels):
        row = {
            "file_name": f"{stem}-panel{index}.png",
            "type": "panel",
            "text": panel.caption,
            "box": panel.box,
            "reviewed": panel.reviewed,
        }
        yield row | _describe_panel(index, panel) | _describe_region(None)
    pointers_by_region = group_pointers((*result.arrows, *result.markers), len(result.regions))
    for index, (region, pointers) in enumerate(zip(result.regions, pointers_by_region, strict=True)):
        text = "; ".join(dict.fromkeys(pointer.phrase for pointer in pointers if pointer.phrase))
        row = {
            "file_name": f"{stem}-region{index}.png",
            "type": "region",
            "text": text,
            "box": region.box,
            "reviewed": region.reviewed,
        }
        kinds = "; ".join(dict.fromkeys(pointer.kind for pointer in pointers))
        yield row | _describe_panel(region.panel, result.panels[region.panel]) | _describe_region(region, kinds)


def write_image_directory(
    results: Iterable[Result], directory: Path, build_rows: RowBuilder, images: ImageSource, *, is_incremental: bool
) -> int:
    """Write a PNG for each row, remove an earlier export's other images, and return the number of figures written.

    If `is_incremental`, the earlier export's rows and images stay for the figures that are not among `results`.
    """
    metadata_path = directory / METADATA_FILE_NAME
    has_earlier_export = metadata_path.exists() and is_metadata_file(metadata_path)
    changed_ids: set[str] = set()
    retained_names: set[str] = set()
    figure_count = 0

    def is_obsolete(name: str) -> bool:
        return has_earlier_export and is_generated_name(name) and name not in retained_names

    def iterate_done_results() -> Iterator[Result]:
        for result in results:
            if is_incremental:
                changed_ids.add(result.id)
            if result.status == ResultStatus.DONE:
                yield result

    with (
        replace_files(directory, is_obsolete) as staging_directory,
        (staging_directory / METADATA_FILE_NAME).open("wb") as metadata_file,
    ):
        for _, lines in images.map_figures(
            partial(_write_images, staging_directory, build_rows), iterate_done_results()
        ):
            if lines is not None:
                metadata_file.write(lines)
                figure_count += 1
        if is_incremental and has_earlier_export:
            with metadata_path.open("rb") as earlier_file:
                for line in earlier_file:
                    if (row := msgspec.json.decode(line))["figure_id"] not in changed_ids:
                        metadata_file.write(line)
                        retained_names.add(row["file_name"])
    return figure_count


def is_metadata_file(path: Path) -> bool:
    """Return whether the file at `path` is empty or an export's metadata."""
    with path.open("rb") as file:
        line = file.readline()
    return not line or (line.startswith(b'{"file_name":"') and b'"figure_id":' in line and b'"models":' in line)


def _describe_panel(index: int, panel: Panel) -> dict[str, Any]:
    return {"panel": index, "label": panel.label, "modality": panel.modality}


def _describe_region(region: Region | None, pointer_kinds: str = "") -> dict[str, Any]:
    return {
        "region_id": region and region.id,
        "phrase": region and region.phrase,
        "region_score": float(region.score if region else 0),
        "phrase_score": float((region and region.phrase_score) or 0),
        "concepts": "; ".join(concept.id for concept in region.concepts) if region else "",
        "pointer_kinds": pointer_kinds,
    }


def _write_images(directory: Path, build_rows: RowBuilder, result: Result, pixels: Pixels) -> bytes:
    """Write one figure's images, and return their lines of metadata."""
    provenance, scale = build_provenance(result), compute_scale(result, pixels)
    rows: list[dict[str, Any]] = [row | provenance for row in build_rows(result)]
    for row in rows:
        crop = cv2.cvtColor(geometry.crop_image(pixels, scale_box(row["box"], scale)), cv2.COLOR_RGB2BGR)
        (directory / row["file_name"]).write_bytes(cv2.imencode(".png", crop)[1].data)
    # `datasets` infers a column's type from its first rows, and rejects a later value in a column that began as null.
    return msgspec.json.Encoder().encode_lines(
        [{name: "" if value is None else value for name, value in row.items()} for row in rows]
    )
