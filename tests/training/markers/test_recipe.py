import json

import cv2
import numpy as np
import pytest
from skimage import data

pytest.importorskip("torch")

from figpoint.imaging import geometry
from figpoint.methods.default.markers.marker_proposer import decode_marker_cells
from training.__main__ import main
from training.markers.generator import DATASET_WEIGHTS, MarkerSampleGenerator, compute_marker_box, load_backgrounds
from training.markers.proposer import encode_target_cells


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Data sets of the moon: each has a figure to train on and one with a marker, and one has a held-out figure."""
    directory = tmp_path_factory.mktemp("data")
    cv2.imwrite(str(directory / "moon.png"), data.moon()[:256, :256])
    row = {"image": "../moon.png"}
    for name in DATASET_WEIGHTS:
        (directory / name).mkdir()
        rows = [row, row | {"caption": "A crater (asterisk)."}] + [row | {"article": ""}] * (name == "clean")
        (directory / name / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return directory


def test_figures_whose_captions_name_a_marker_are_not_backgrounds(data_directory):
    assert [source.caption for source in load_backgrounds(data_directory)] == [None] * len(DATASET_WEIGHTS)


def test_target_cells_decode_to_the_drawn_markers(data_directory):
    generator, proposal_count, marker_count = MarkerSampleGenerator(load_backgrounds(data_directory)), 0, 0
    for seed in range(20):
        markers = generator.generate_sample(np.random.default_rng(seed)).markers
        levels = [
            np.vstack([np.where(cells[0] == np.arange(1, 4)[:, None, None], 5, -5), cells[1:]])[None]
            for cells in encode_target_cells(markers)
        ]
        for proposal in decode_marker_cells(levels, 0.5):
            boxes = [compute_marker_box(marker) for marker in markers if marker.kind == proposal.kind]
            assert max(geometry.compute_iou(proposal.box, box) for box in boxes) > 0.8
            proposal_count += 1
        marker_count += len(markers)
    assert proposal_count > 0.95 * marker_count > 50


def test_recipe_writes_every_model(data_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("training.markers.verifier.BATCH_SIZE", 4)
    monkeypatch.setattr("training.markers.proposer.BATCH_SIZE", 2)
    main(["markers", f"--data={data_directory}", f"--run-directory={tmp_path}", "--scale=0.0005", "--device=cpu"])
    names = {path.name for path in (tmp_path / "models" / "default").iterdir()}
    assert names == {"marker_proposer.onnx", "marker_verifier.onnx", "marker_verifier.json"}
