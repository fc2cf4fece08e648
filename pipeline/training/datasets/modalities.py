"""Every train image or image panel, with its modality where a label, a source or a caption gives one."""

from dataclasses import dataclass
from pathlib import Path

from figpoint.enrichment.modality_terms import find_modalities
from figpoint.results import Box, Modality, PanelKind
from training.datasets.rows import Row, read_train_rows

SET_NAMES = ("arrows", "clean", "figures", "plates", "outlines", "backgrounds", "masks")
MASK_STRIDE = 3
# The `masks` set describes each source in free text. These descriptions name no modality, or a misleading one.
MASK_MODALITIES = {
    "microscopy (fluorescence, bright-field, H&E)": None,
    "blood smear microscopy": Modality.LIGHT_MICROSCOPY,
    "OCT angiography": Modality.OPHTHALMIC,
}


@dataclass(frozen=True)
class ImagePanel:
    """A panel of a train image.

    Attributes:
        box: In the image's pixels, or None for the whole image.
        modality: None if unknown. A chart has `Modality.OTHER`, for when the panel detector takes one for an image.
        caption: The labelled sub-caption, if any.
        is_labelled: Whether `modality` is a label of this panel, and not derived from its kind, source or caption.
    """

    box: Box | None
    modality: Modality | None
    caption: str | None = None
    is_labelled: bool = False


def read_image_rows(data_directory: Path) -> list[Row]:
    """Return the rows of every set of images, each with its `set_name`. The repetitive `masks` set is subsampled."""
    return [
        row | {"set_name": name}
        for name in SET_NAMES
        for row in read_train_rows(data_directory, name)[:: MASK_STRIDE if name == "masks" else 1]
    ]


def list_image_panels(row: Row) -> list[ImagePanel]:
    """Return the panels of a row of `read_image_rows`. A figure without labelled boxes is one panel."""
    if "panels" in row:
        return [
            ImagePanel(tuple(panel["box"]), Modality(panel["modality"]), panel.get("caption"), is_labelled=True)
            if panel.get("modality")
            else ImagePanel(tuple(panel["box"]), Modality.OTHER if panel["kind"] == PanelKind.CHART else None)
            for panel in row["panels"]
        ]
    description = row.get("modality", "")
    if description in Modality:
        return [ImagePanel(None, Modality(description), is_labelled=True)]
    if description in MASK_MODALITIES:
        return [ImagePanel(None, MASK_MODALITIES[description])]
    modalities = find_modalities(description or row.get("caption"))
    return [ImagePanel(None, modalities[0] if len(modalities) == 1 else None)]
