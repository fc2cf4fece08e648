"""The `classic` method's implementation of each protocol in `figpoint.methods.base`."""

from figpoint.methods.base import MethodImplementation
from figpoint.methods.classic.arrows.binarization import propose_candidates
from figpoint.methods.classic.arrows.classification import classify_candidates
from figpoint.methods.classic.panels.splitting import detect_panels
from figpoint.methods.classic.regions import segment_regions

IMPLEMENTATION = MethodImplementation(
    detect_panels=detect_panels,
    propose_candidates=propose_candidates,
    classify_candidates=classify_candidates,
    segment_regions=segment_regions,
)
