"""Content hashes of the models and of the code that runs them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from figpoint.models.directory import get_model_files
from figpoint.results import Method

VERSION_LENGTH = 12  # hexadecimal digits
PACKAGE_DIRECTORY = Path(__file__).parents[1]
ANALYSIS_CODE = ("*.py", "captions/**/*.py", "enrichment/**/*.py", "imaging/*.py", "methods/**/*.py", "models/*.py")


def _hash_contents(contents: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()[:VERSION_LENGTH]


@cache
def get_versions(method: Method) -> dict[str, str]:
    """Return a hash of each model that `method` uses, weights and calibration together, and of the analysis `code`."""
    other_methods = tuple(f"{other}/" for other in Method if other != method)
    paths = defaultdict(list)
    for name, path in get_model_files().items():
        if not name.startswith(other_methods):
            paths[path.name.partition(".")[0]].append(path)
    paths["code"] = sorted(path for pattern in ANALYSIS_CODE for path in PACKAGE_DIRECTORY.glob(pattern))
    return {name: _hash_contents(map(Path.read_bytes, paths[name])) for name in sorted(paths)}


def get_pipeline_version(method: Method) -> str:
    """Return one hash that changes with any weights, calibration or analysis code that `method` uses."""
    return _hash_contents(version.encode() for version in get_versions(method).values())
