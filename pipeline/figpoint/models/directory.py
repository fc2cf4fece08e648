"""The location of model files. A file in `FIGPOINT_MODEL_DIRECTORY` replaces the shipped file of the same name."""

import os
from functools import cache
from pathlib import Path

from figpoint.errors import ModelError

SHIPPED_DIRECTORY = Path(__file__).parent
DIRECTORY_VARIABLE = "FIGPOINT_MODEL_DIRECTORY"


def list_model_files(directory: Path) -> dict[str, Path]:
    """Return the model files under `directory` by name, such as "default/outliner.onnx"."""
    return {path.relative_to(directory).as_posix(): path for path in sorted(directory.glob("[!._]*/[!.]*"))}


@cache
def get_model_files() -> dict[str, Path]:
    """Return the path of every model file in use by name.

    Raises:
        ModelError: `FIGPOINT_MODEL_DIRECTORY` holds no model file, or one with an unknown name.
    """
    shipped_files = list_model_files(SHIPPED_DIRECTORY)
    if not (directory := os.environ.get(DIRECTORY_VARIABLE)):
        return shipped_files
    overrides = list_model_files(Path(directory).expanduser().absolute())
    if not overrides:
        raise ModelError(f"{DIRECTORY_VARIABLE} is {directory!r}, which has no file such as default/outliner.onnx.")
    if unknown_names := sorted(overrides.keys() - shipped_files.keys()):
        raise ModelError(
            f"{DIRECTORY_VARIABLE} is {directory!r}, whose file {unknown_names[0]} replaces no model. "
            f"The names are {', '.join(shipped_files)}."
        )
    return shipped_files | overrides


def locate_model_file(name: str) -> Path:
    """Return the path of the model file `name`, such as "default/outliner.onnx"."""
    return get_model_files()[name]
