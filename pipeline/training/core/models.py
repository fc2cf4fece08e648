"""Inference with the files that a run has just trained."""

from collections.abc import Iterator
from contextlib import contextmanager

from figpoint.models import check_models
from figpoint.models.directory import get_model_files, list_model_files
from training.core.options import TrainingOptions


@contextmanager
def use_trained_models(options: TrainingOptions) -> Iterator[None]:
    """Make the pipeline load the files now in `options.model_directory`, whose interfaces may be new, in this block."""
    check_models()  # its result is cached, so the trained files are not compared with the shipped ones
    files = get_model_files()
    previous_files = dict(files)
    files |= list_model_files(options.model_directory)
    try:
        yield
    finally:
        files.clear()
        files |= previous_files
