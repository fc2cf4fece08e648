"""The `default` method's implementation of each protocol in `figpoint.methods.base`."""

from figpoint.methods.base import MethodImplementation
from figpoint.methods.default.markers.classification import classify_candidates
from figpoint.methods.default.markers.proposals import propose_candidates
from figpoint.methods.default.panels.splitting import detect_panels
from figpoint.methods.default.regions.segmentation import segment_regions

IMPLEMENTATION = MethodImplementation(
    detect_panels=detect_panels,
    propose_candidates=propose_candidates,
    classify_candidates=classify_candidates,
    segment_regions=segment_regions,
)
