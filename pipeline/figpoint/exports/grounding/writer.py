"""The grounding data set as Parquet shards with embedded images."""

import hashlib
import json
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

import cv2
import pyarrow
import pyarrow.parquet

from figpoint import licenses
from figpoint.exports.directories import ImageSource, compute_scale, replace_files, scale_box
from figpoint.exports.grounding.card import Statistics, render_card
from figpoint.exports.grounding.findings import Exclusion, Finding, select_findings
from figpoint.exports.grounding.inpainting import PanelFrame, remove_pointers
from figpoint.exports.grounding.splits import Split, SplitAssigner
from figpoint.exports.provenance import build_attribution
from figpoint.filters import Filter
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.results import Result, ResultStatus

type Row = dict[str, Any]

SHARD_BYTES = 64 * 2**20  # of images; a shard of each split is held in memory
ROW_GROUP_ROWS = 100
MODIFICATION_NOTICE = "Modified: cropped and inpainted."
PIXEL_HASH_STRIDE = 3

_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_PNG_OPTIONS = (cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE)
_SHARD_NAME = re.compile(rf"(?:{'|'.join(Split)})-\d{{5,}}\.parquet")
_TEXT = pyarrow.string()
_IMAGE = pyarrow.struct([("bytes", pyarrow.binary()), ("path", _TEXT)])
_BOX = pyarrow.list_(pyarrow.int32())
_SCHEMA = pyarrow.schema(
    {
        "id": _TEXT,
        "image": _IMAGE,
        "phrase": _TEXT,
        "mask": _IMAGE,
        "boxes": pyarrow.list_(_BOX),
        "modality": _TEXT,
        "concepts": pyarrow.list_(pyarrow.struct([("id", _TEXT), ("label", _TEXT)])),
        "target_type": _TEXT,
        "region_score": pyarrow.float64(),
        "phrase_score": pyarrow.float64(),
        "reviewed": pyarrow.bool_(),
        "caption": _TEXT,
        "license_id": _TEXT,
        "attribution": _TEXT,
        "split": _TEXT,
        "figure_id": _TEXT,
        "article": _TEXT,
        "sha256": _TEXT,
        "panel": pyarrow.int32(),
        "panel_box": _BOX,
        "region_ids": pyarrow.list_(_TEXT),
        "pointer_kinds": pyarrow.list_(_TEXT),
        "method": _TEXT,
    },
    # `datasets` decodes the columns that this declares as images, and takes the others' types from the schema.
    metadata={
        "huggingface": json.dumps({"info": {"features": {name: {"_type": "Image"} for name in ("image", "mask")}}})
    },
)


def write_grounding(results: Iterable[Result], directory: Path, result_filter: Filter, images: ImageSource) -> int:
    """Write the data set and its card to `directory`, and return the number of figures that have a row.

    Rows wait in a temporary file, because a split is final only when every figure has been seen.
    """
    for name in result_filter.licenses:
        licenses.check_license_name(name)
    statistics, splits = Statistics(), SplitAssigner()

    def iterate_selected_results() -> Iterator[Result]:
        for result in results:
            statistics.figure_count += 1
            statistics.failed_figure_count += result.status == ResultStatus.FAILED
            splits.add_figure(result)  # also if it is left out, so that no filter changes a split
            findings, exclusions = select_findings(result, result_filter)
            statistics.exclusions.update(exclusions)
            if findings:
                yield result

    with (
        replace_files(directory, lambda name: bool(_SHARD_NAME.fullmatch(name))) as staging_directory,
        tempfile.TemporaryFile(dir=staging_directory) as row_file,
    ):
        row_count = 0
        for result, rows in images.map_figures(partial(_build_rows, result_filter), iterate_selected_results()):
            if rows is None:
                findings, _ = select_findings(result, result_filter)
                statistics.exclusions[Exclusion.IMAGE_UNAVAILABLE] += sum(len(finding.pointers) for finding in findings)
                continue
            statistics.exported_figure_count += 1
            statistics.model_versions.update(f"{name} {version}" for name, version in result.models.items())
            split_key = splits.add_figure(result)
            for pixel_hash, row in rows:
                splits.add_image(split_key, pixel_hash)
                pickle.dump((split_key, row), row_file)
                row_count += 1
        _write_shards(_load_rows(row_file, row_count, splits, statistics), staging_directory)
        (staging_directory / "README.md").write_text(render_card(statistics, result_filter), "utf-8")
    return statistics.exported_figure_count


def _build_rows(result_filter: Filter, result: Result, pixels: Pixels) -> list[tuple[str, Row]]:
    """Return a figure's rows without their split, each with the hash of its panel's original pixels."""
    findings, _ = select_findings(result, result_filter)
    scale, rows = compute_scale(result, pixels), []
    figure_fields = {
        "license_id": licenses.get_license_id(result),
        "attribution": f"{build_attribution(result)}. {MODIFICATION_NOTICE}",
        "figure_id": result.id,
        "article": result.article,
        "sha256": result.sha256,
        "method": result.method,
    }
    for index, panel_findings in groupby(sorted(findings, key=attrgetter("panel")), attrgetter("panel")):
        panel = result.panels[index]
        box = geometry.intersect_boxes(scale_box(panel.box, scale), (0, 0, pixels.shape[1], pixels.shape[0]))
        frame = PanelFrame(box, scale)
        image = cv2.cvtColor(geometry.crop_image(pixels, box), cv2.COLOR_RGB2BGR)
        pixel_hash = hashlib.sha256(image[::PIXEL_HASH_STRIDE].tobytes()).hexdigest()
        targets = frame.draw_mask(
            frame.map_polygon(region.polygon) for region in result.regions if region.panel == index
        )
        remove_pointers(image, frame, (*result.arrows, *result.markers), targets, seed=pixel_hash)
        panel_fields = {
            "image": _encode_image(image, ".jpg", _JPEG_OPTIONS),
            "modality": panel.modality,
            "caption": panel.caption or result.caption,
            "panel": index,
            "panel_box": panel.box,
        }
        rows += [
            (pixel_hash, figure_fields | panel_fields | _describe_finding(finding, frame)) for finding in panel_findings
        ]
    return rows


def _describe_finding(finding: Finding, frame: PanelFrame) -> Row:
    left, top, right, bottom = frame.box
    contours = [frame.map_polygon(region.polygon) for region in finding.regions]
    boxes = ((x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, contours))
    concepts = {concept.id: concept.label for region in finding.regions for concept in region.concepts}
    phrase_scores = [pointer.phrase_score for pointer in finding.pointers if pointer.phrase_score is not None]
    region_ids = [region.id for region in finding.regions]
    return {
        "id": hashlib.sha256(json.dumps([finding.phrase, region_ids]).encode()).hexdigest()[:20],
        "phrase": finding.phrase,
        "mask": _encode_image(frame.draw_mask(contours), ".png", _PNG_OPTIONS),
        "boxes": [geometry.intersect_boxes(box, (0, 0, right - left, bottom - top)) for box in boxes],
        "concepts": [{"id": concept_id, "label": label} for concept_id, label in concepts.items()],
        "target_type": finding.pointers[0].target_type,
        "region_score": min(region.score for region in finding.regions),
        "phrase_score": min(phrase_scores, default=None),
        "reviewed": all(pointer.reviewed for pointer in finding.pointers),
        "region_ids": region_ids,
        "pointer_kinds": [pointer.kind for pointer in finding.pointers],
    }


def _encode_image(image: Pixels, suffix: str, options: tuple[int, ...]) -> Row:
    return {"bytes": cv2.imencode(suffix, image, options)[1].tobytes(), "path": None}


def _load_rows(row_file: IO[bytes], row_count: int, splits: SplitAssigner, statistics: Statistics) -> Iterator[Row]:
    row_file.seek(0)
    for _ in range(row_count):
        split_key, row = pickle.load(row_file)
        row["split"] = splits.get_split(split_key)
        statistics.rows_by_split[row["split"]] += 1
        statistics.rows_by_modality[row["modality"] or "unknown"] += 1
        statistics.rows_by_license[row["license_id"] or "unknown or reserved"] += 1
        statistics.exported_pointer_count += len(row["pointer_kinds"])
        yield row


def _write_shards(rows: Iterable[Row], directory: Path) -> None:
    pending_rows: dict[Split, list[Row]] = {split: [] for split in Split}
    pending_bytes, shard_counts = dict.fromkeys(Split, 0), dict.fromkeys(Split, 0)

    def write_shard(split: Split) -> None:
        table = pyarrow.Table.from_pylist(pending_rows[split], _SCHEMA)
        path = directory / f"{split}-{shard_counts[split]:05}.parquet"
        pyarrow.parquet.write_table(
            table, path, row_group_size=ROW_GROUP_ROWS, compression="none", use_dictionary=False
        )
        pending_rows[split], pending_bytes[split] = [], 0
        shard_counts[split] += 1

    for row in rows:
        split = row["split"]
        pending_rows[split].append(row)
        pending_bytes[split] += len(row["image"]["bytes"]) + len(row["mask"]["bytes"])
        if pending_bytes[split] >= SHARD_BYTES:
            write_shard(split)
    for split in Split:
        if pending_rows[split]:
            write_shard(split)
    if not any(shard_counts.values()):
        write_shard(Split.TRAIN)
