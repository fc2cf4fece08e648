"""The annotations of a COCO export and of its edited copy, read as shapes in the coordinates of a result."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from figpoint.exports.coco import PIXEL_CENTRE_OFFSET
from figpoint.exports.names import HASH_CHARACTERS
from figpoint.imaging import geometry
from figpoint.results import Box, Polygon
from figpoint.reviews.records import ReviewError

_NAME_HASH = re.compile(rf"-([0-9a-f]{{{HASH_CHARACTERS}}})\.\w+$")


class _RunLengths(Struct):
    counts: list[Annotated[int, Meta(ge=0)]]
    size: tuple[int, int]


class _Annotation(Struct):
    id: int
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    segmentation: list[list[float]] | _RunLengths = []
    keypoints: list[float] = []
    region_id: int | None = None
    phrase: str | UnsetType | None = UNSET
    modality: str | UnsetType | None = UNSET
    colour: str | UnsetType | None = UNSET
    attributes: dict[str, Any] = {}  # where CVAT keeps custom fields


class _Image(Struct):
    id: int
    file_name: str
    width: int
    height: int
    figure_id: str | None = None
    sha256: str | None = None


class _Category(Struct):
    id: int
    name: str


class _CocoFile(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True, eq=False)
class Shape:
    """An annotation, in the coordinates of a result. `fields` has its phrase, modality and colour, if any."""

    category: str
    box: Box
    polygon: Polygon
    keypoints: Polygon
    fields: dict[str, str | None]
    id: int
    region_id: int | None


@dataclass(frozen=True)
class EditedFigure:
    """One image's annotations as exported and as edited. `categories` are the names that the edited file defines."""

    id: str
    sha256: str | None
    size: tuple[int, int]
    original_shapes: list[Shape]
    edited_shapes: list[Shape]
    categories: frozenset[str]


def read_edited_figures(edited_path: Path, original_path: Path) -> list[EditedFigure]:
    """Pair the images of two COCO files.

    Raises:
        ReviewError: A file is not COCO, or an edited image is not in the original export at the same size.
    """
    edited_file, original_file = _read_file(edited_path), _read_file(original_path)
    edited_shapes, original_shapes = _convert_shapes(edited_file), _convert_shapes(original_file)
    original_images = {_get_name_hash(image): image for image in original_file.images}
    categories = frozenset(category.name for category in edited_file.categories)
    figures = []
    for image in edited_file.images:
        original = original_images.get(_get_name_hash(image))
        if original is None or original.figure_id is None:
            raise ReviewError(f"{original_path} is not a figpoint export that holds the image {image.file_name!r}.")
        if (size := (image.width, image.height)) != (original.width, original.height):
            raise ReviewError(f"{image.file_name!r} was exported at {original.width} x {original.height} and resized.")
        shapes = original_shapes[original.id], edited_shapes[image.id]
        figures.append(EditedFigure(original.figure_id, original.sha256, size, *shapes, categories))
    return figures


def _read_file(path: Path) -> _CocoFile:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_CocoFile)
    except (OSError, ValueError) as error:
        raise ReviewError(
            f"{path} cannot be read as COCO JSON, with polygons or uncompressed masks: {error}."
        ) from error


def _get_name_hash(image: _Image) -> str:
    """Return the hash of the figure's id that ends an exported file name, or else the whole name."""
    return match[1] if (match := _NAME_HASH.search(image.file_name)) else image.file_name


def _convert_shapes(file: _CocoFile) -> dict[int, list[Shape]]:
    """Return the shapes by image id."""
    category_names = {category.id: category.name for category in file.categories}
    images = {image.id: image for image in file.images}
    shapes: dict[int, list[Shape]] = {image_id: [] for image_id in images}
    for annotation in file.annotations:
        if annotation.image_id not in images or annotation.category_id not in category_names:
            raise ReviewError(f"Annotation {annotation.id} has an unknown `image_id` or `category_id`.")
        x, y, width, height = annotation.bbox
        values = {
            name: annotation.attributes.get(name, getattr(annotation, name))
            for name in ("phrase", "modality", "colour")
        }
        shapes[annotation.image_id].append(
            Shape(
                category=category_names[annotation.category_id],
                box=(round(x), round(y), round(x + width), round(y + height)),
                polygon=max(_iterate_polygons(annotation, images[annotation.image_id]), key=_compute_area, default=()),
                keypoints=_convert_points(annotation.keypoints, 3),
                # CVAT writes "" for an attribute that was never filled in, so only null clears a value.
                fields={
                    name: value and " ".join(str(value).split())
                    for name, value in values.items()
                    if value is None or value
                },
                id=annotation.id,
                region_id=annotation.region_id,
            )
        )
    return shapes


def _iterate_polygons(annotation: _Annotation, image: _Image) -> Iterator[Polygon]:
    segmentation = annotation.segmentation
    if isinstance(segmentation, list):
        polygons = [_convert_points(coordinates, 2) for coordinates in segmentation]
    elif segmentation.size != (image.height, image.width) or sum(segmentation.counts) != image.height * image.width:
        raise ReviewError(f"The mask of annotation {annotation.id} does not have the size of its image.")
    else:
        run_values = (np.arange(len(segmentation.counts)) % 2).astype(np.uint8)
        mask = np.repeat(run_values, segmentation.counts).reshape(image.width, image.height).T.copy()
        polygons = list(map(geometry.to_polygon, cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]))
    return (polygon for polygon in polygons if len(polygon) >= 3)


def _convert_points(values: Sequence[float], stride: int) -> Polygon:
    xs, ys = values[::stride], values[1::stride]
    return tuple((x - PIXEL_CENTRE_OFFSET, y - PIXEL_CENTRE_OFFSET) for x, y in zip(xs, ys, strict=False))


def _compute_area(polygon: Polygon) -> float:
    return cv2.contourArea(np.array(polygon, np.float32))
