"""The location of public pretrained models."""

import os
from pathlib import Path


def locate_pretrained(hub_id: str) -> str:
    """Return what to pass to `from_pretrained` for the Hugging Face model `hub_id`.

    On a machine with no network, `FIGPOINT_PRETRAINED_DIRECTORY` holds a subdirectory for each model, named by the
    last part of its id.
    """
    directory = os.environ.get("FIGPOINT_PRETRAINED_DIRECTORY")
    return str(Path(directory, hub_id.rpartition("/")[2])) if directory else hub_id
