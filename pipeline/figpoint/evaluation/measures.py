"""The accumulation of measures over a labelled set."""

import re
from collections import Counter, defaultdict
from operator import itemgetter
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from figpoint.evaluation import matching
from figpoint.evaluation.labels import (
    ArrowLabel,
    FigureLabel,
    LabelError,
    PanelLabel,
    PredictedPointer,
    PredictedRegion,
    Prediction,
    read_rows,
)
from figpoint.imaging import geometry
from figpoint.results import Rectangle

MIN_CORRECT_OVERLAP = 0.5  # Dice of an outline, IoU of a target box, and word F1 of a phrase
MIN_PANEL_IOU = 0.75
MIN_IMAGECLEF_COVERAGE = 0.66  # of a predicted panel that lies in the labelled one
MIN_IGNORED_IOU = 0.2  # of an unmatched marker with an `ignore` box
CALIBRATION_BAND_COUNT = 5
MARKER_WORDS = re.compile(r"asteri|\*|\bstars?\b|circle|\bbox|rectangle|ellipse|outline|contour|\broi\b", re.IGNORECASE)


def _compute_overlap(a: Rectangle, b: Rectangle) -> float:
    return geometry.compute_area(geometry.intersect_boxes(a, b))


class Evaluation:
    """Add figures with `add_figure`, then call `summarize`. `errors` lists each mistake as (figure id, description)."""

    def __init__(self, mask_directory: Path) -> None:
        self.errors: list[tuple[str, str]] = []
        self._mask_directory = mask_directory
        self._counts: Counter[str] = Counter()
        self._values: defaultdict[str, list[float]] = defaultdict(list)
        self._scored_outcomes: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        self._findings: list[tuple[float, bool]] = []

    def add_figure(self, figure: FigureLabel, prediction: Prediction | None) -> None:
        """Compare one figure. With no `prediction`, it counts as a figure in which nothing was detected."""
        self._counts.update(figures=1, without_result=int(prediction is None))
        prediction = prediction or Prediction(id=figure.id)
        if figure.arrows is not None:
            self._add_arrows(figure, figure.arrows, prediction)
        if figure.markers is not None:
            self._add_markers(figure, prediction)
        if figure.panels:
            self._add_panels(figure, figure.panels, prediction.panels)
        if figure.panel_count == 1:
            self._values["single_panels_left_whole"].append(len(prediction.panels) == 1)
        for panel in figure.panels or [PanelLabel(box=(0, 0, figure.width, figure.height), modality=figure.modality)]:
            if panel.modality:
                closest = max(prediction.panels, key=lambda other: _compute_overlap(other.box, panel.box), default=None)
                self._values["modality_accuracy"].append(closest is not None and closest.modality == panel.modality)

    def summarize(self) -> dict[str, float]:
        """Return each measure that the labels allow by name: a percentage, or an integer for a count."""
        fractions = {name: float(np.mean(values)) for name, values in self._values.items()}
        for name, pairs in self._scored_outcomes.items():
            bands = np.array_split(np.array(sorted(pairs, key=itemgetter(0))), min(len(pairs), CALIBRATION_BAND_COUNT))
            fractions[name] = fmean(abs(np.subtract(*band.mean(axis=0))) for band in bands)
        if self._findings:
            top_third = sorted(self._findings, key=itemgetter(0), reverse=True)[: len(self._findings) // 3 + 1]
            fractions["finding_precision_top_third"] = fmean(is_correct for _, is_correct in top_third)
        measures: dict[str, float] = {}
        for name in ("arrow", "marker", "panel"):
            matched, labelled, predicted = (
                self._counts[f"{name}_{part}"] for part in ("matched", "labelled", "predicted")
            )
            if labelled:
                measures[f"{name}_count"] = labelled
                fractions[f"{name}_precision"] = matched / (predicted or 1)
                fractions[f"{name}_recall"] = matched / labelled
                fractions[f"{name}_f1"] = 2 * matched / (labelled + predicted)
        measures |= {name: round(100 * fraction, 1) for name, fraction in fractions.items()}
        return {name: self._counts[name] for name in ("figures", "without_result")} | dict(sorted(measures.items()))

    def _count_detections(self, name: str, matched: int, labelled: int, false_count: int) -> None:
        self._counts.update(
            {f"{name}_matched": matched, f"{name}_labelled": labelled, f"{name}_predicted": matched + false_count}
        )

    def _add_value(self, name: str, value: float, subgroup: str | None = None) -> None:
        self._values[name].append(value)
        if subgroup:
            self._values[f"{name}.{subgroup}"].append(value)

    def _add_arrows(self, figure: FigureLabel, labels: tuple[ArrowLabel, ...], prediction: Prediction) -> None:
        pairs, margin = matching.match_arrows(figure, prediction.arrows), matching.compute_tip_tolerance(figure)
        false_tips = [
            (x, y)
            for index, (x, y) in enumerate(arrow.tip for arrow in prediction.arrows)
            if index not in pairs.values()
            and not any(
                b[0] - margin <= x <= b[2] + margin and b[1] - margin <= y <= b[3] + margin for b in figure.ignore
            )
        ]
        self._count_detections("arrow", len(pairs), len(labels), len(false_tips))
        self.errors += [(figure.id, f"false arrow at {tip}") for tip in false_tips]
        if not labels:
            self._add_value("clean_figures_with_false_arrow", bool(false_tips))
            if not MARKER_WORDS.search(figure.caption or ""):
                self._add_value("clean_figures_with_marker", bool(prediction.markers))
        for index, label in enumerate(labels):
            if index in pairs:
                arrow = prediction.arrows[pairs[index]]
                for name, expected, actual in (
                    ("kind", label.kind, arrow.kind),
                    ("colour", label.colour, arrow.colour),
                ):
                    if expected:
                        self._add_value(f"arrow_{name}", actual == expected)
            else:
                arrow = PredictedPointer()
                self.errors.append((figure.id, f"missed arrow at {label.tip}"))
            self._add_finding(figure, label, arrow, prediction.get_region(arrow))

    def _add_finding(
        self, figure: FigureLabel, label: ArrowLabel, arrow: PredictedPointer, region: PredictedRegion | None
    ) -> None:
        """Compare one arrow's phrase and region. A missed arrow scores 0 in each."""
        word_f1 = matching.compute_word_f1(label.phrase, arrow.phrase)
        if label.phrase:
            self._add_value("phrase_word_f1", word_f1)
            if arrow.phrase_score is not None:
                self._scored_outcomes["phrase_score_gap"].append((arrow.phrase_score, word_f1))
            if word_f1 < MIN_CORRECT_OVERLAP:
                self.errors.append((figure.id, f"phrase {arrow.phrase!r} at {label.tip}; expected {label.phrase!r}"))
        if label.target:
            self._add_value(
                "region_box_hit",
                region is not None and geometry.compute_iou(label.target, region.box) >= MIN_CORRECT_OVERLAP,
            )
        if label.outline:
            dice = matching.compute_polygon_dice(label.outline, region.polygon) if region else 0.0
            self._add_value("outline_dice", dice, label.target_type)
            self._add_value("outline_dice_over_half", dice >= MIN_CORRECT_OVERLAP)
            if region:
                self._scored_outcomes["region_score_gap"].append((region.score, dice))
            if dice < MIN_CORRECT_OVERLAP:
                self.errors.append((figure.id, f"outline with Dice {dice:.2f} at {label.tip}"))
            if label.phrase:
                is_correct = min(dice, word_f1) >= MIN_CORRECT_OVERLAP
                self._add_value("finding_recall", is_correct)
                phrase_score = 1 if arrow.phrase_score is None else arrow.phrase_score
                self._findings.append((region.score * phrase_score if region and arrow.phrase else 0, is_correct))
        if label.mask:
            dice = self._compute_mask_dice(self._mask_directory / label.mask, region)
            self._add_value("region_dice", dice, figure.source)
            self._add_value("region_dice_over_half", dice >= MIN_CORRECT_OVERLAP)

    @staticmethod
    def _compute_mask_dice(path: Path, region: PredictedRegion | None) -> float:
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.is_file() else None
        if mask is None:
            raise LabelError(f"The mask {path} is missing, or is not an image.")
        polygons = [region.polygon] if region else []
        return matching.compute_mask_dice(mask, geometry.fill_polygons(polygons, (0, 0, mask.shape[1], mask.shape[0])))

    def _add_markers(self, figure: FigureLabel, prediction: Prediction) -> None:
        labels, pairs = figure.markers or (), matching.match_markers(figure, prediction.markers)
        false_markers = [
            marker
            for index, marker in enumerate(prediction.markers)
            if index not in pairs.values()
            and all(geometry.compute_iou(marker.box, box) < MIN_IGNORED_IOU for box in figure.ignore)
        ]
        self._count_detections("marker", len(pairs), len(labels), len(false_markers))
        self.errors += [(figure.id, f"false {marker.kind} at {marker.box}") for marker in false_markers]
        for index, label in enumerate(labels):
            marker = prediction.markers[pairs[index]] if index in pairs else PredictedPointer()
            if index not in pairs:
                self.errors.append((figure.id, f"missed {label.kind} at {label.box}"))
            if label.phrase:
                self._add_value("marker_phrase_word_f1", matching.compute_word_f1(label.phrase, marker.phrase))
            if label.outline:
                region = prediction.get_region(marker)
                self._add_value(
                    "asterisk_outline_dice",
                    matching.compute_polygon_dice(label.outline, region.polygon) if region else 0,
                )

    def _add_panels(self, figure: FigureLabel, labels: tuple[PanelLabel, ...], panels: tuple[PanelLabel, ...]) -> None:
        if len(labels) > 1:
            self._add_value("panel_imageclef_accuracy", _compute_imageclef_accuracy(labels, panels), figure.layout)
        else:
            self._add_value("single_panels_left_whole", len(panels) == 1)
        self._add_value("panel_count_right", len(panels) == len(labels))
        pairs = matching.match_greedily(
            labels, panels, lambda a, b: -iou if (iou := geometry.compute_iou(a.box, b.box)) >= MIN_PANEL_IOU else None
        )
        self._count_detections("panel", len(pairs), len(labels), len(panels) - len(pairs))
        if not len(pairs) == len(labels) == len(panels):
            self.errors.append(
                (figure.id, f"{len(pairs)} panels match, of {len(labels)} labelled and {len(panels)} predicted")
            )
        for index, label in enumerate(labels):
            panel = panels[pairs[index]] if index in pairs else PanelLabel(box=label.box)
            if label.label:
                self._add_value("panel_label", (panel.label or "").lower() == label.label.lower())
            if label.caption:
                self._add_value("subcaption_word_f1", matching.compute_word_f1(label.caption, panel.caption))


def _compute_imageclef_accuracy(labels: tuple[PanelLabel, ...], panels: tuple[PanelLabel, ...]) -> float:
    """Return ImageCLEF's compound figure separation score for one figure."""
    unused_boxes = dict(enumerate(panel.box for panel in panels))
    for label in labels:
        coverages = [
            (_compute_overlap(label.box, box) / (geometry.compute_area(box) or 1), index)
            for index, box in unused_boxes.items()
        ]
        coverage, index = max(coverages, default=(0, 0))
        if coverage > MIN_IMAGECLEF_COVERAGE:
            del unused_boxes[index]
    return (len(panels) - len(unused_boxes)) / max(len(labels), len(panels))


def evaluate_files(labels_path: Path, results_path: Path) -> Evaluation:
    """Compare the JSON Lines file of results at `results_path` with that of labels at `labels_path`, by id.

    Raises:
        LabelError: A file cannot be read, or is not in the documented format.
    """
    figures, predictions = read_rows(labels_path, FigureLabel), read_rows(results_path, Prediction)
    evaluation = Evaluation(labels_path.parent)
    for figure in figures.values():
        evaluation.add_figure(figure, predictions.get(figure.id))
    return evaluation
