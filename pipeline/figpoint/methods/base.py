"""The protocols that a method implements. `pixels` is always the whole figure: (height, width, 3) uint8 RGB."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from figpoint.draft import Candidate
from figpoint.imaging.arrays import Pixels
from figpoint.results import Panel, Pointer, Region


class PanelDetector(Protocol):
    def __call__(self, pixels: Pixels, caption: str | None, /) -> tuple[Panel, ...]:
        """Return the figure's panels in reading order."""


class MarkerProposer(Protocol):
    def __call__(self, pixels: Pixels, panels: Sequence[Panel], /) -> tuple[Candidate, ...]:
        """Return the marker candidates in the image panels."""


class MarkerDetector(Protocol):
    def __call__(self, pixels: Pixels, candidates: Sequence[Candidate], caption: str | None, /) -> tuple[Pointer, ...]:
        """Return the arrows and markers among `candidates`."""


class RegionSegmenter(Protocol):
    def __call__(
        self, pixels: Pixels, panels: Sequence[Panel], pointers: Sequence[Pointer], /
    ) -> tuple[tuple[Pointer, ...], tuple[Region, ...]]:
        """Return `pointers` in order with `region` set, and the regions that it indexes."""


@dataclass(frozen=True, kw_only=True)
class MethodImplementation:
    """One method's function for each of the stages `split`, `binarize`, `classify` and `grow`."""

    detect_panels: PanelDetector
    propose_candidates: MarkerProposer
    classify_candidates: MarkerDetector
    segment_regions: RegionSegmenter
