"""File names for figures."""

import hashlib
import re

MAX_READABLE_CHARACTERS = 80
HASH_CHARACTERS = 12

# `datasets` assigns a file to a split if its name has one of these words.
_SPLIT_KEYWORD = re.compile(
    r"(?<![a-z])(?:train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?|eval(?:uation)?)(?![a-z])", re.I
)
_GENERATED_NAME = re.compile(rf"[\w-]+-[0-9a-f]{{{HASH_CHARACTERS}}}(?:-(?:panel|region)\d+)?\.(?:png|jpg)")


def build_file_stem(figure_id: str) -> str:
    """Return a name that is safe on any file system, resembles the id, and differs for different ids."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", figure_id)[-MAX_READABLE_CHARACTERS:].strip("_-") or "figure"
    digest = hashlib.sha256(figure_id.encode()).hexdigest()[:HASH_CHARACTERS]
    return f"{_SPLIT_KEYWORD.sub(r'\g<0>x', readable)}-{digest}"


def build_image_name(figure_id: str) -> str:
    """Return the whole figure's file name in the `images` and COCO exports."""
    return f"{build_file_stem(figure_id)}.png"


def is_generated_name(name: str) -> bool:
    """Return whether `name` has the form of an overlay's, a crop's or an exported image's file name."""
    return bool(_GENERATED_NAME.fullmatch(name))
