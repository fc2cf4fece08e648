"""figpoint finds the panels, arrows and pointed-at regions in published biomedical figures."""

import os
from typing import TYPE_CHECKING

from figpoint.errors import FigureError
from figpoint.results import Arrow, Marker, Panel, Region, Result

if TYPE_CHECKING:
    from figpoint.analysis import analyze

__all__ = ["Arrow", "FigureError", "Marker", "Panel", "Region", "Result", "analyze"]

# By default ONNX Runtime sends telemetry and writes a device id and a session file. It reads this variable once.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> object:
    """Import `analyze`, and with it the image libraries, only for programs that use it."""
    if name != "analyze":
        raise AttributeError(f"module 'figpoint' has no attribute {name!r}")
    from figpoint.analysis import analyze

    return analyze
