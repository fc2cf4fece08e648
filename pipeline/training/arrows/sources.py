"""The real figures that training samples are cropped from, with their labelled arrows."""

import math
from dataclasses import dataclass
from pathlib import Path

from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.scale import compute_zoom
from figpoint.results import ArrowKind, Box, Colour, PanelKind, Point
from training.datasets.rows import Row, is_held_out, load_image, read_train_rows
from training.synthesis.arrows import DrawnArrow

DATASET_NAMES = ("arrows", "plates", "figures", "clean", "backgrounds", "masks")
MASKS_STRIDE = 4  # one in this many images of `masks` is used as a background


@dataclass(frozen=True)
class ArrowLabel:
    """One arrowhead. Only a synthetic one has `drawn`, and therefore a size and a mask."""

    tip: Point
    direction: Point
    kind: ArrowKind
    colour: Colour | None
    drawn: DrawnArrow | None = None

    @property
    def head_size(self) -> float:
        """The size of the head in pixels, or NaN for a real arrow."""
        return self.drawn.head_size if self.drawn else math.nan


@dataclass(frozen=True)
class Sample:
    """An image in which every arrow outside `ignored_boxes` is one of `labels`."""

    pixels: Pixels
    labels: list[ArrowLabel]
    ignored_boxes: list[Box]


@dataclass(frozen=True)
class SourceFigure:
    """A real figure, the boxes of its image panels, and the zoom at which they would be searched."""

    dataset: str
    sample: Sample
    panel_boxes: list[Box]
    zoom: float
    caption: str | None


def load_sources(data_directory: Path, *, held_out: bool = False) -> list[SourceFigure]:
    """Return the figures to train on or, with `held_out`, those for validation and calibration."""
    sources = [
        load_source(name, row)
        for name in DATASET_NAMES
        for row in read_train_rows(data_directory, name)[:: MASKS_STRIDE if name == "masks" else 1]
        if ("arrows" in row or name in ("backgrounds", "masks")) and is_held_out(row) == held_out
    ]
    return [source for source in sources if source.panel_boxes]


def load_source(dataset: str, row: Row) -> SourceFigure:
    """Decode the figure of `row`. Its charts are ignored, because their arrows are not labelled."""
    pixels = load_image(row)
    panels = row.get("panels") or [{"box": (0, 0, pixels.shape[1], pixels.shape[0]), "kind": PanelKind.IMAGE}]
    panel_boxes = [tuple(panel["box"]) for panel in panels if panel["kind"] == PanelKind.IMAGE]
    chart_boxes = [panel["box"] for panel in panels if panel["kind"] == PanelKind.CHART]
    labels = [
        ArrowLabel(tuple(arrow["tip"]), tuple(arrow["direction"]), arrow["kind"], arrow["colour"])
        for arrow in row.get("arrows", [])
    ]
    zoom = min(compute_zoom(panel_boxes[0]) if panel_boxes else 1.0, 1.0 if len(panels) > 1 else 1.3)
    sample = Sample(pixels, labels, [tuple(box) for box in row.get("ignore", []) + chart_boxes])
    return SourceFigure(dataset, sample, panel_boxes, zoom, row.get("caption"))
