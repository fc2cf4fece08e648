"""The modality and embedding recipes, for one step each, from a randomly initialised backbone."""

import json

import msgspec
import numpy as np
import onnxruntime
import pytest

pytest.importorskip("timm")

import timm
import torch

from figpoint.enrichment import embedding, modality
from tests.support.compound import load_sample_image
from training.core.options import TrainingOptions
from training.datasets.modalities import SET_NAMES, list_image_panels
from training.datasets.rows import compute_fold
from training.embedding import recipe as embedding_recipe
from training.modality import recipe as modality_recipe
from training.synthesis import fonts


def build_random_backbone(*_, **__):
    torch.manual_seed(0)
    network = timm.models.mobilenetv4_conv_small()
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):  # export merges equal biases, which quantisation does not support
            torch.nn.init.uniform_(parameter, 0, 0.1)
    return network


@pytest.fixture
def options(tmp_path, monkeypatch):
    if not any("Liberation" in path.name for path in fonts.FONT_DIRECTORY.rglob("*.ttf")):
        pytest.skip("the training fonts are not installed")
    monkeypatch.setattr(timm, "create_model", build_random_backbone)
    held_out_articles = [article for article in map(str, range(40)) if compute_fold(article) == 0][:2]
    arrow = {"outline": [[100, 100], [150, 110], [120, 160]], "target_type": "lesion"}
    rows = []
    for index, article in enumerate([*held_out_articles, "first", "second"]):
        load_sample_image(index).resize((300, 300)).save(tmp_path / f"{index}.png")
        rows.append({"image": f"../{index}.png", "article": article, "modality": ("ct", "photograph")[index % 2]})
    for name in SET_NAMES:
        set_rows = {"arrows": [row | {"arrows": [arrow]} for row in rows], "clean": rows}.get(name, [])
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.jsonl").write_text("\n".join(map(json.dumps, set_rows)))
    return TrainingOptions(data_directory=tmp_path, run_directory=tmp_path / "run", scale=1e-4)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"modality": "mri"}, ("mri", True)),
        ({"modality": "chest X-ray"}, ("xray", False)),
        ({"caption": "Axial CT of the liver."}, ("ct", False)),
        ({"caption": "CT and MRI of the liver."}, (None, False)),
    ],
)
def test_a_modality_comes_from_the_label_the_source_or_the_caption(row, expected):
    assert [(panel.modality, panel.is_labelled) for panel in list_image_panels(row)] == [expected]


def test_the_modality_recipe_writes_a_model_and_its_calibration(options, monkeypatch):
    monkeypatch.setattr(modality_recipe, "BATCH_SIZE", 4)
    monkeypatch.setattr(modality_recipe, "CALIBRATION_BATCH_SIZE", 1)
    modality_recipe.run_recipe(options)
    path = options.model_directory / f"{modality.MODEL_NAME}.onnx"
    images = np.zeros((3, modality.INPUT_SIZE, modality.INPUT_SIZE, 3), np.uint8)
    (logits,) = onnxruntime.InferenceSession(path).run(None, {"images": images})
    calibration = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=modality.ModalityCalibration)
    assert logits.shape == (3, len(modality.MODALITIES))
    assert len(calibration.weights) == modality.build_features(logits[:0], [], None).shape[2]


def test_the_embedding_recipe_writes_a_model(options):
    embedding_recipe.run_recipe(options)
    session = onnxruntime.InferenceSession(options.model_directory / f"{embedding.MODEL_NAME}.onnx")
    (embeddings,) = session.run(
        None, {"images": np.zeros((3, embedding.INPUT_SIZE, embedding.INPUT_SIZE, 3), np.uint8)}
    )
    assert embeddings.shape == (3, embedding.EMBEDDING_SIZE)
    assert np.isfinite(embeddings).all()
