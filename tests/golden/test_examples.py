"""Both methods against stored results for the bundled examples.

After a deliberate change of results, copy the `results.jsonl` of
`figpoint analyze examples/manifest.jsonl --method METHOD --out DIRECTORY` to `METHOD.jsonl` here.
"""

import json
from pathlib import Path

import pytest

import figpoint
from figpoint.inputs import find_figures

DIRECTORY = Path(__file__).parent
MANIFEST = DIRECTORY.parents[1] / "examples" / "manifest.jsonl"
# Floating-point kernels differ between processors, which can move a contour by a pixel.
TOLERANCES = {"box": 2, "tip": 0.5, "centroid": 1, "direction": 0.02, "score": 0.03, "phrase_score": 0.03}
TOLERANCES["modality_score"] = 0.03
PER_PIXEL_FIELDS = {"mask", "polygon", "area", "intensity", "embedding", "id"}


def approximate_fields(item):
    return {
        name: pytest.approx(value, abs=TOLERANCES[name]) if name in TOLERANCES else value
        for name, value in item.items()
        if name not in PER_PIXEL_FIELDS
    }


@pytest.mark.parametrize("method", ["default", "classic"])
def test_examples_match_golden_results(method):
    golden_results = map(json.loads, (DIRECTORY / f"{method}.jsonl").read_text("utf-8").splitlines())
    for figure, golden in zip(find_figures([MANIFEST]), golden_results, strict=True):
        result = figpoint.analyze(figure.read(), figure.caption, method).to_dict()
        for part in ("panels", "arrows", "regions"):
            for actual, expected in zip(result[part], map(approximate_fields, golden[part]), strict=True):
                assert {name: actual[name] for name in expected} == expected
        areas = [region["area"] for region in result["regions"]]
        assert areas == pytest.approx([region["area"] for region in golden["regions"]], rel=0.05)
