"""The model files: their location, versions, inference sessions and calibration."""

from figpoint.models.directory import SHIPPED_DIRECTORY, locate_model_file
from figpoint.models.sessions import check_models, run_model
from figpoint.models.versions import get_pipeline_version, get_versions

__all__ = [
    "SHIPPED_DIRECTORY",
    "check_models",
    "get_pipeline_version",
    "get_versions",
    "locate_model_file",
    "run_model",
]
