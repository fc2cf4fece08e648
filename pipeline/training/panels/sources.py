"""The real images and figures that synthesis uses, cached in the run directory.

A labelled panel has its label's text but not its location, which the letter reader in use finds.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.panels.label_reading import STEMS, LabelReading, read_labels
from figpoint.results import Box, Modality, Panel, PanelKind
from training.datasets.rows import Row, load_image, load_or_compute, read_train_rows, shrink_image

MAX_IMAGE_SIZE, MAX_PANEL_SIZE, MAX_FIGURE_SIZE = 448, 512, 800  # pixels
MIN_WHITE_LEVEL = 238

type LabelLocation = tuple[float, float, float]  # the centre's x and y, and the capital height, in pixels


@dataclass
class LabelledFigure:
    """A real or synthetic figure with its ground truth."""

    pixels: Pixels
    panels: list[Panel]
    label_locations: list[LabelLocation]

    def resize_to(self, width: int, height: int) -> LabelledFigure:
        """Return a copy of `width` by `height` pixels."""
        x_scale, y_scale = width / self.pixels.shape[1], height / self.pixels.shape[0]
        panels = [
            Panel(
                box=(round(x_scale * left), round(y_scale * top), round(x_scale * right), round(y_scale * bottom)),
                kind=panel.kind,
            )
            for panel in self.panels
            for left, top, right, bottom in [panel.box]
        ]
        mean_scale = (x_scale * y_scale) ** 0.5
        locations = [(x * x_scale, y * y_scale, size * mean_scale) for x, y, size in self.label_locations]
        return LabelledFigure(cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_AREA), panels, locations)


@dataclass(frozen=True)
class PanelCrop:
    """A real panel with its label erased. `is_single` is true if no gutter divides it."""

    pixels: Pixels
    kind: PanelKind
    is_single: bool


def read_figure_rows(data_directory: Path) -> list[Row]:
    """Return the train rows that have panel boxes."""
    return read_train_rows(data_directory, "figures") + read_train_rows(data_directory, "plates")


def load_image_groups(data_directory: Path, run_directory: Path) -> dict[str, list[Pixels]]:
    """Return single images in the groups "radiology", "other" and "blots". Blots and gels are labelled as charts."""

    def decode_groups() -> dict[str, list[Pixels]]:
        radiology_rows = read_train_rows(data_directory, "clean") + read_train_rows(data_directory, "arrows")
        background_rows = read_train_rows(data_directory, "backgrounds")
        groups = {
            "radiology": [row for row in radiology_rows if row.get("panel_count") == 1],
            "other": [row for row in background_rows if row["modality"] != Modality.OTHER],
            "blots": [row for row in background_rows if row["modality"] == Modality.OTHER],
        }
        return {name: [shrink_image(load_image(row), MAX_IMAGE_SIZE) for row in rows] for name, rows in groups.items()}

    return load_or_compute(run_directory / "images.pickle", decode_groups)


def find_foreground_box(pixels: Pixels) -> Box:
    """Return the bounding box of the pixels that are not white, or the whole image if there are none."""
    x, y, width, height = cv2.boundingRect(cv2.bitwise_not(cv2.inRange(pixels, (MIN_WHITE_LEVEL,) * 3, (255,) * 3)))
    return (x, y, x + width, y + height) if width else (0, 0, pixels.shape[1], pixels.shape[0])


def trim_image(pixels: Pixels) -> Pixels:
    """Return `pixels` without white margins."""
    return geometry.crop_image(pixels, find_foreground_box(pixels))


def _find_glyphs(pixels: Pixels) -> Floats:
    """Return a location for `read_labels` at each dark or light connected component of a letter's size."""
    grey, locations = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), []
    for mask in (grey < 70, grey < 170, grey > 130, grey > 215):
        x, y, width, height = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, :4].T
        is_glyph = (height >= 5) & (height < 0.1 * max(grey.shape)) & (width < 1.7 * height)
        locations.append(np.column_stack([x + width / 2, y + height / 2, 1.1 * height, np.ones_like(x)])[is_glyph])
    return np.vstack(locations)


def _compute_anchor_distances(box: Box, x: Floats, y: Floats) -> Floats:
    """Return the distance to the nearest anchor point of `box`. That to the top left counts half."""
    left, top, right, bottom = box
    points = [(right, top), (left, bottom), (right, bottom), ((left + right) / 2, bottom), ((left + right) / 2, top)]
    distances = [np.hypot(x - left, y - top) / 2, *(np.hypot(x - point[0], y - point[1]) for point in points)]
    return np.asarray(np.min(distances, axis=0))


def _locate_label(pixels: Pixels, glyphs: Floats, panel: Panel) -> LabelLocation | None:
    text, (left, top, right, bottom) = panel.label or "", panel.box
    x, y, height = glyphs[:, :3].T
    glyphs = glyphs[(left - 2 < x) & (x < right + 2) & (top - height < y) & (y < bottom + 5 * height)]
    order = np.argsort(_compute_anchor_distances(panel.box, glyphs[:, 0], glyphs[:, 1]) / glyphs[:, 2])
    classes = [STEMS.index(text.upper()), STEMS.index(text.lower())]

    def compute_score(reading: LabelReading) -> float:
        distance = float(_compute_anchor_distances(panel.box, *np.array(reading.centre))) / reading.height
        return float(reading.stem_probabilities[classes].sum()) / (1 + distance / 6)

    reading = max(read_labels(pixels, glyphs[order[:40]]), key=compute_score, default=None)
    return (*reading.centre, reading.height) if reading and compute_score(reading) > 0.2 else None


def _load_figure(row: Row) -> LabelledFigure | None:
    """Return the row's figure, or None if one of its labels cannot be located."""
    pixels = load_image(row)
    panels = [
        Panel(box=tuple(panel["box"]), label=panel["label"], kind=PanelKind(panel["kind"])) for panel in row["panels"]
    ]
    glyphs = _find_glyphs(pixels)
    locations = [_locate_label(pixels, glyphs, panel) for panel in panels if panel.label]
    height, width = shrink_image(pixels, MAX_FIGURE_SIZE).shape[:2]
    figure = LabelledFigure(pixels, panels, [location for location in locations if location])
    return figure.resize_to(width, height) if all(locations) else None


def load_figures(data_directory: Path, run_directory: Path) -> list[LabelledFigure]:
    """Return the train figures whose labels can all be located."""
    return load_or_compute(
        run_directory / "figures.pickle",
        lambda: [figure for figure in map(_load_figure, read_figure_rows(data_directory)) if figure],
    )


def _erase_labels(figure: LabelledFigure) -> Pixels:
    pixels = figure.pixels.copy()
    for x, y, height in figure.label_locations:
        patch = pixels[max(0, int(y - 0.8 * height)) : int(y + 0.8 * height) + 1]
        patch = patch[:, max(0, int(x - 0.9 * height)) : int(x + 0.9 * height) + 1]
        patch[:] = np.median(patch, axis=(0, 1))
    return pixels


def _has_central_gutter(pixels: Pixels) -> bool:
    foreground = pixels.min(axis=2) < 235
    profiles = foreground.mean(axis=0), foreground.mean(axis=1)
    return any(profile[len(profile) // 4 : -len(profile) // 4].min() <= 0.004 for profile in profiles)


def crop_panels(figures: list[LabelledFigure]) -> list[PanelCrop]:
    """Return every panel of `figures`."""
    crops = []
    for figure in figures:
        pixels = _erase_labels(figure)
        for panel in figure.panels:
            crop = shrink_image(trim_image(geometry.crop_image(pixels, panel.box)), MAX_PANEL_SIZE)
            crops.append(PanelCrop(crop, panel.kind, not (figure.label_locations and _has_central_gutter(crop))))
    return crops
