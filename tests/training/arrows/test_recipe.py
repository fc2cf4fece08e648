import json

import cv2
import numpy as np
import pytest
from skimage import data

pytest.importorskip("torch")

from figpoint.methods.default.markers.arrow_proposer import decode_arrow_cells
from training.__main__ import main
from training.arrows import proposer
from training.arrows.generator import SampleGenerator
from training.arrows.sources import DATASET_NAMES, load_sources
from training.core.options import TrainingOptions

SCALE = 0.0003


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Data sets in which every image is the moon with one red arrow, in a training and a held-out article."""
    directory = tmp_path_factory.mktemp("data")
    image = cv2.cvtColor(data.moon()[:256, :256], cv2.COLOR_GRAY2BGR)
    cv2.arrowedLine(image, (80, 120), (140, 120), (0, 0, 255), 3, tipLength=0.25)
    cv2.imwrite(str(directory / "moon.png"), image)
    arrow = {"tip": [141, 120], "direction": [1, 0], "kind": "arrow", "colour": "red"}
    row = {"image": "../moon.png", "arrows": [arrow]}
    for name in DATASET_NAMES:
        (directory / name).mkdir()
        rows = [row, row | {"article": ""}] if name == "arrows" else [row]
        (directory / name / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return directory


def test_target_cells_decode_to_the_labelled_arrows(data_directory):
    generator = SampleGenerator(load_sources(data_directory), [], proposer.SAMPLE_SIDE, hard_negative_weight=0)
    proposal_count = 0
    for seed in range(20):
        sample = generator.generate_sample(np.random.default_rng(seed))
        cells = np.nan_to_num(proposer.encode_target_cells(sample))
        cells[0] = np.where(cells[0] == 1, 5, -5)
        poses = [(*label.tip, *label.direction) for label in sample.labels]
        for proposal in decode_arrow_cells(cells, 0.5):
            assert np.abs(np.subtract(poses, (*proposal.tip, *proposal.direction))).max(axis=1).min() < 1e-6
            proposal_count += 1
    assert proposal_count > 20


def test_recipe_writes_every_model_and_resumes_to_the_same_file(data_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("training.arrows.crops.MIN_PROPOSAL_SCORE", 0.001)  # the proposer is nearly untrained
    for module in ("proposer", "verifier"):
        monkeypatch.setattr(f"training.arrows.{module}.BATCH_SIZE", 8)
    main(["arrows", f"--data={data_directory}", f"--run-directory={tmp_path}", f"--scale={SCALE}", "--device=cpu"])
    model_directory = tmp_path / "models" / "default"
    assert {path.name for path in model_directory.iterdir()} == {"proposer.onnx", "verifier.onnx", "verifier.json"}
    expected = (model_directory / "proposer.onnx").read_bytes()
    (tmp_path / "proposer-4.pt").unlink()
    options = TrainingOptions(data_directory=data_directory, run_directory=tmp_path, scale=SCALE)
    proposer.train_proposer(options, load_sources(data_directory), load_sources(data_directory, held_out=True))
    assert (model_directory / "proposer.onnx").read_bytes() == expected
