import json

import numpy as np
import pytest

from figpoint import models
from figpoint.enrichment.modality import assign_modalities
from figpoint.enrichment.modality_terms import find_modalities, find_suggested_modalities
from figpoint.imaging.decoding import decode_image
from figpoint.results import Modality, Panel, PanelKind
from tests.support.compound import build_grid, compose_figure


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Axial computed tomography (CT) of the chest.", ["ct"]),
        ("CT angiography and MR angiography.", ["ct", "mri"]),
        ("Fused FDG PET/CT image.", ["nuclear"]),
        ("Fluorescein angiogram of the left eye.", ["ophthalmic"]),
        ("Endoscopic ultrasound, then an H&E section.", ["ultrasound", "light_microscopy"]),
        ("Endoscopic retrograde cholangiography.", ["angiography"]),
        ("Data are mean ± SEM; let us see the effect on a pet.", []),
        (None, []),
    ],
)
def test_captions_name_modalities_in_order(text, expected):
    assert find_modalities(text) == expected


def test_vocabulary_suggests_modalities():
    assert find_suggested_modalities("Parasternal long-axis view.") == {Modality.ULTRASOUND}
    assert find_suggested_modalities("Follow-up at one year.") == set()


def test_only_image_panels_get_a_modality():
    boxes = build_grid(1, 2)
    panels = Panel(box=boxes[0], label="A"), Panel(box=boxes[1], label="B", kind=PanelKind.CHART)
    image, chart = assign_modalities(compose_figure(boxes, chart_indexes=(1,)), panels, None)
    assert (image.label, image.modality, chart) == ("A", Modality.OPHTHALMIC, panels[1])
    assert 0 < image.modality_score <= 1
    assert assign_modalities(compose_figure(boxes), panels[1:], None) == panels[1:]


def test_subcaptions_resolve_panels_whose_logits_are_equal(monkeypatch):
    monkeypatch.setattr(models, "run_model", lambda _, images: [np.zeros((len(images), len(Modality)))])
    captions = "(A) Axial CT.", "(B) Axial MRI."
    panels = [
        Panel(box=box, caption=caption) for box, caption in zip(build_grid(1, 2, 0, (400, 400)), captions, strict=True)
    ]
    panels = assign_modalities(np.zeros((400, 800, 3), np.uint8), panels, " ".join(captions))
    assert [panel.modality for panel in panels] == [Modality.CT, Modality.MRI]


@pytest.mark.parametrize(("width", "height"), [(1, 1), (3000, 2), (2, 3000)])
def test_a_panel_of_any_size_gets_a_modality(width, height):
    (panel,) = assign_modalities(np.zeros((height, width, 3), np.uint8), [Panel(box=(0, 0, width, height))], None)
    assert panel.modality in Modality


def test_real_radiology_figures_are_classified(shared_data):
    rows = [json.loads(line) for line in (shared_data / "arrows" / "dev.jsonl").read_bytes().splitlines()[::3]]
    matches = []
    for row in rows:
        if row.get("modality"):
            pixels = decode_image((shared_data / "arrows" / row["image"]).read_bytes()).pixels
            (panel,) = assign_modalities(pixels, [Panel(box=(0, 0, row["width"], row["height"]))], row["caption"])
            matches.append(panel.modality == row["modality"])
    assert np.mean(matches) > 0.93
