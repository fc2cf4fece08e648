"""Array type aliases."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs do not keep element types, so these names document them instead.
type Pixels = NDArray[Any]  # (height, width, 3) uint8, RGB
type Grey = NDArray[Any]  # (height, width) uint8
type Mask = NDArray[Any]  # (height, width) bool or uint8, zero outside
type Floats = NDArray[Any]
