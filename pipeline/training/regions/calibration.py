"""Calibration of the region score, end to end, on the real arrows of held-out articles."""

from collections.abc import Iterator

import msgspec
import numpy as np

from figpoint.draft import Draft
from figpoint.evaluation.labels import FigureLabel, PredictedPointer
from figpoint.evaluation.matching import compute_polygon_dice, match_arrows
from figpoint.methods.default.regions.scoring import OutlinerCalibration
from figpoint.methods.default.regions.segmentation import segment_targets
from figpoint.pipeline import classify_candidates, propose_candidates, split_panels
from training.core.calibration import fit_logistic, write_calibration
from training.core.models import use_trained_models
from training.core.options import TrainingOptions
from training.datasets.rows import Row, load_image
from training.regions.sources import ARROW_SETS, is_calibration_row, read_rows

RIDGE = 0.02


def observe_regions(row: Row) -> Iterator[tuple[tuple[float, ...], float]]:
    """Yield the calibration features and the Dice for each detected arrow of `row` that has a labelled outline."""
    pixels, label = load_image(row), msgspec.convert(row, FigureLabel)
    draft = classify_candidates(pixels, propose_candidates(pixels, split_panels(pixels, Draft(caption=label.caption))))
    pairs = match_arrows(label, [PredictedPointer(tip=arrow.tip, direction=arrow.direction) for arrow in draft.arrows])
    outlines = {pairs[index]: arrow.outline for index, arrow in enumerate(label.arrows or ()) if index in pairs}
    for segment in segment_targets(pixels, draft.panels, draft.arrows):
        for index in segment.indexes:
            if outline := outlines.get(index):
                yield segment.features, compute_polygon_dice(outline, segment.region.polygon)


def calibrate_outliner(options: TrainingOptions) -> None:
    """Write default/outliner.json for the outliner in `options.model_directory`."""
    rows = [
        row for name in ARROW_SETS for row in read_rows(options, name) if row.get("arrows") and is_calibration_row(row)
    ]
    with use_trained_models(options):
        features, dice = zip(*(pair for row in rows for pair in observe_regions(row)), strict=True)
    print(f"held-out arrows {len(dice)} dice {np.mean(dice):.3f}")
    weights = fit_logistic(np.array(features), np.array(dice), RIDGE)
    write_calibration(options.model_directory / "default/outliner.json", OutlinerCalibration(weights))
