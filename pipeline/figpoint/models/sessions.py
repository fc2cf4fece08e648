"""ONNX Runtime sessions. Each is created on first use, so that none crosses a fork."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from figpoint.errors import ModelError
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.models.directory import SHIPPED_DIRECTORY, get_model_files, locate_model_file


def _create_session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # figures, not operators, are spread over the cores
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _describe_interface(path: Path) -> str:
    """Return a network's input and output names, types and fixed dimensions, or a JSON object's keys."""
    if path.suffix == ".json":
        return ", ".join(sorted(msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])))
    session = _create_session(path)
    return ", ".join(
        f"{node.name} {node.type} [{' '.join(str(size) if isinstance(size, int) else '?' for size in node.shape)}]"
        for node in (*session.get_inputs(), *session.get_outputs())
    )


@cache
def check_models() -> None:
    """Check that each file in `FIGPOINT_MODEL_DIRECTORY` has the interface of the shipped file that it replaces.

    Raises:
        ModelError: A file cannot be loaded, or its interface differs.
    """
    for name, path in get_model_files().items():
        shipped_path = SHIPPED_DIRECTORY / name
        if path == shipped_path or path.suffix not in (".onnx", ".json"):
            continue
        try:
            interface = _describe_interface(path)
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise ModelError(f"The model file {path} cannot be loaded: {error}") from error
        if interface != (expected := _describe_interface(shipped_path)):
            raise ModelError(f"The model file {path} has the interface ({interface}); expected ({expected}).")


@cache
def _get_session(path: Path) -> Any:
    check_models()
    return _create_session(path)


def run_model(name: str, **inputs: Floats | Pixels) -> list[Floats]:
    """Run the network `name`, such as "default/proposer", on `inputs` and return its outputs in order."""
    outputs: list[Floats] = _get_session(locate_model_file(f"{name}.onnx")).run(None, inputs)
    return outputs
