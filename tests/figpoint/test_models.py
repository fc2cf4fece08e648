import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from figpoint import models
from figpoint.models.calibration import compute_sigmoid

CHECK = "from figpoint import models; models.check_models(); print(models.get_pipeline_version('default'))"


def check_directory(directory):
    environment = os.environ | {"FIGPOINT_MODEL_DIRECTORY": str(directory)}
    return subprocess.run([sys.executable, "-c", CHECK], env=environment, capture_output=True, text=True)


def copy_model(name, destination):
    destination.parent.mkdir()
    shutil.copyfile(models.locate_model_file(name), destination)


def test_a_replaced_model_changes_the_pipeline_version(tmp_path):
    path = tmp_path / "default/proposer.onnx"
    copy_model("default/proposer.onnx", path)
    assert check_directory(tmp_path).stdout.strip() == models.get_pipeline_version("default")
    path.write_bytes(path.read_bytes() + b"\x32\x01x")  # a protobuf field that sets the model's doc string
    assert check_directory(tmp_path).stdout.strip() not in ("", models.get_pipeline_version("default"))


@pytest.mark.parametrize(
    ("source", "destination", "message"),
    [
        ("default/verifier.onnx", "default/outliner.onnx", "has the interface"),
        ("default/verifier.onnx", "default/outlner.onnx", "default/outlner.onnx replaces no model"),
        (None, None, "has no file such as"),
    ],
)
def test_an_unusable_model_directory_is_rejected(tmp_path, source, destination, message):
    if source:
        copy_model(source, tmp_path / destination)
    assert message in check_directory(tmp_path).stderr


@given(st.floats(-1e6, 1e6))
def test_sigmoid_agrees_with_scipy_for_numbers_and_arrays(logit):
    assert [compute_sigmoid(logit), *compute_sigmoid(np.array([logit]))] == pytest.approx([expit(logit)] * 2, abs=1e-12)
