"""The `classify` stage of `default`."""

from collections.abc import Sequence

from figpoint.draft import Candidate, MarkerProposal
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.arrows import classify_arrows
from figpoint.methods.default.markers.markers import classify_markers
from figpoint.results import Pointer


def classify_candidates(pixels: Pixels, candidates: Sequence[Candidate], caption: str | None) -> tuple[Pointer, ...]:
    """Return the arrows among `candidates` in the figure `pixels`, followed by the markers."""
    marker_proposals = [candidate for candidate in candidates if isinstance(candidate, MarkerProposal)]
    return *classify_arrows(pixels, candidates, caption), *classify_markers(pixels, marker_proposals, caption)
