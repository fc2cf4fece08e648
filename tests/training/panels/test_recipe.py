import json

import cv2
import numpy as np
import onnxruntime
import pytest

pytest.importorskip("torch")

from figpoint.methods.default.panels.label_reading import STEMS
from tests.support import compound
from training.core.options import TrainingOptions
from training.panels import reader, samples, sources
from training.panels.composition import SourceDataset
from training.panels.recipe import run_recipe
from training.synthesis import fonts

BOXES = compound.build_grid(1, 2)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A data directory with one labelled compound figure and one single image."""
    if not any("Liberation" in path.name for path in fonts.FONT_DIRECTORY.rglob("*.ttf")):
        pytest.skip("the training fonts are not installed")
    directory = tmp_path_factory.mktemp("data")
    cv2.imwrite(directory / "figure.png", compound.compose_figure(BOXES, "AB", chart_indexes=(1,))[..., ::-1])
    cv2.imwrite(directory / "scan.png", np.asarray(compound.load_sample_image(5)))
    panels = [{"box": BOXES[0], "label": "A", "kind": "image"}, {"box": BOXES[1], "label": "B", "kind": "chart"}]
    figure = {"image": "../figure.png", "panels": panels}
    unlabelled_figure = {"image": "../figure.png", "panels": [panel | {"label": None} for panel in panels]}
    scans = [{"image": "../scan.png", "panel_count": 1, "modality": modality} for modality in ("xray", "other")]
    rows_by_set = {"figures": [figure], "layouts": [figure], "plates": [unlabelled_figure]}
    for name, rows in (rows_by_set | dict.fromkeys(["clean", "arrows", "backgrounds"], scans)).items():
        (directory / name).mkdir()
        (directory / name / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return directory


def test_the_labels_of_real_figures_are_located(data_directory, tmp_path):
    centres = [location[:2] for location in sources.load_figures(data_directory, tmp_path)[0].label_locations]
    assert np.abs(np.subtract(centres, [(17, 18), (357, 9)])).max() < 5


def test_samples_are_seeded_and_their_boxes_lie_in_the_image(data_directory, tmp_path):
    dataset = SourceDataset.load(data_directory, tmp_path)
    generated = samples.generate_samples(dataset, 60, seed=1)
    regenerated = samples.generate_samples(dataset, 5, seed=1)
    assert [sample.jpeg for sample in regenerated] == [sample.jpeg for sample in generated[:5]]
    for sample in generated:
        starts, stops = sample.panels[:, :2], sample.panels[:, 2:4]
        assert (starts >= 0).all() and (starts < stops).all() and (stops <= np.add(sample.size, 4)).all()


def test_the_recipe_trains_and_exports_the_three_networks(data_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "BATCH_PIXEL_COUNT", 200_000)
    monkeypatch.setattr(reader, "VALIDATION_STRIP_COUNT", 1)
    options = TrainingOptions(data_directory=data_directory, run_directory=tmp_path, scale=1e-4)
    run_recipe(options)
    directory = options.model_directory / "default"
    assert {path.stem for path in directory.iterdir()} == {"letter_reader", "panel_finder", "panel_voter"}
    session = onnxruntime.InferenceSession(directory / "letter_reader.onnx")
    assert session.run(None, {"crops": np.zeros((3, 3, 32, 32), np.float32)})[0].shape == (3, len(STEMS))
