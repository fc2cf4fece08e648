"""One pass of panel detection: read the labels, predict boxes given them, then group and snap the boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from figpoint.imaging.arrays import Pixels
from figpoint.imaging.reading_order import sort_reading_order
from figpoint.methods.default.panels import grouping, label_assignment
from figpoint.methods.default.panels.calibration import get_calibration
from figpoint.methods.default.panels.candidates import PanelCandidate
from figpoint.methods.default.panels.foreground import Foreground
from figpoint.methods.default.panels.grids import split_grids
from figpoint.methods.default.panels.label_reading import read_labels
from figpoint.methods.default.panels.label_sequence import (
    ALPHABET_WEIGHTS,
    GAP_PENALTY,
    HIGH_LABEL_SCORE,
    select_sequence,
)
from figpoint.methods.default.panels.network import PanelNetwork
from figpoint.methods.default.panels.snapping import snap_box
from figpoint.methods.default.panels.voting import select_boxes
from figpoint.results import Panel, PanelKind

MIN_IMAGE_FOREGROUND_FRACTION = 0.6  # a component that the network missed is a chart if it has less foreground


class DetectionPass:
    """The analysis of a figure at one network resolution. Construction reads the labels; the voter runs on demand."""

    def __init__(self, pixels: Pixels, caption_labels: Sequence[str], resolution: float) -> None:
        self.pixels, self.caption_labels = pixels, caption_labels
        self.network = PanelNetwork(pixels, resolution)
        self.foreground = Foreground(self.network.reduced_pixels, pixels.shape[1], pixels.shape[0])
        locations = self.network.locate_labels(expect_labels=bool(caption_labels))
        self.labels = select_sequence(read_labels(pixels, locations), caption_labels)
        self.candidates: list[PanelCandidate] = []
        self.anchor = label_assignment.TOP_LEFT

    def predict_candidates(self) -> None:
        """Set the candidates to the network's boxes given the labels, and any large component that those leave out."""
        candidates = select_boxes(self.network.predict_votes([label.centre for label in self.labels]))
        candidates += [
            PanelCandidate(box, 0, self.foreground.measure_fraction(box) < MIN_IMAGE_FOREGROUND_FRACTION)
            for box in self.foreground.find_uncovered_boxes([candidate.box for candidate in candidates])
        ]
        candidates = [
            replace(candidate, box=box) for candidate in candidates if (box := self.foreground.trim_box(candidate.box))
        ]
        self.candidates, self.anchor = label_assignment.assign_labels(candidates, self.labels)

    def _revise_labels(self) -> None:
        """Drop the letters that annotate structures, probe for missed labels, and predict again if any changed."""
        labels = label_assignment.filter_labels(self.candidates, self.labels, self.anchor, self.caption_labels)
        new_labels = label_assignment.probe_missing_labels(self.pixels, self.candidates, self.anchor, labels)
        labels += [label for label in new_labels if not self.caption_labels or label.rank < len(self.caption_labels)]
        if labels != self.labels:
            self.labels = labels
            self.predict_candidates()

    def has_figure_label(self) -> bool:
        """Return whether the first label names the whole figure, as in a panel cropped from a larger figure."""
        label, figure_box = self.labels[0], self.foreground.figure_box
        content_box = self.foreground.trim_box(figure_box) or figure_box
        cost = label_assignment.compute_assignment_cost(label, content_box, label_assignment.TOP_LEFT)
        is_anchored = cost < label_assignment.MAX_ANCHOR_DISTANCE
        return not self.caption_labels and label.score > HIGH_LABEL_SCORE and is_anchored

    def _group_candidates(self) -> list[PanelCandidate]:
        if self.labels:
            self._revise_labels()
        panels = grouping.split_at_labels(self.candidates, self.labels, self.anchor, self.foreground)
        panels = label_assignment.interpolate_labels(panels, self.caption_labels)
        labelled_count = sum(panel.label is not None for panel in panels)
        if labelled_count >= max(2, len(self.caption_labels) / 2) or (labelled_count == 1 and self.has_figure_label()):
            missing_label_count = label_assignment.count_missing_labels(panels, self.caption_labels)
            panels = grouping.attach_unlabelled_panels(panels, self.anchor, missing_label_count)
        else:
            panels = grouping.merge_panels(panels, self.foreground, self.network.tolerance)
            if len(panels) > 1 and not self.caption_labels:  # a single letter is a scanner overlay or a stain's name
                panels = [replace(panel, label=None) for panel in panels]
        panels = grouping.expand_boxes(panels, self.foreground, self.network.tolerance)
        return panels if self.labels or self.caption_labels else split_grids(panels, self.pixels, self.foreground)

    def _classify_kind(self, candidate: PanelCandidate) -> PanelKind:
        calibration = get_calibration()
        fraction = self.foreground.measure_fraction(candidate.box)
        threshold = np.interp(fraction, calibration.chart_foreground_fractions, calibration.chart_thresholds)
        return PanelKind.CHART if candidate.chart_probability > threshold else PanelKind.IMAGE

    def compute_label_score(self) -> float:
        """Return the summed score of the labels, less a penalty for each letter that their sequence skips.

        Rotated letters give sparse sequences: only some are legible, and "d" and "b" are read as "p" and "q".
        """
        ranks = {label.rank for label in self.labels}
        skipped_count = max(ranks, default=-1) + 1 - len(ranks)
        total_score = sum(label.score * ALPHABET_WEIGHTS[label.alphabet] for label in self.labels)
        return max(0, total_score - GAP_PENALTY * skipped_count)

    def estimate_panel_count(self) -> int:
        """Return the number of panels that the candidates and labels imply before they are grouped."""
        return max([len(self.candidates), *(label.rank + 1 for label in self.labels[1:])])

    def build_panels(self) -> tuple[Panel, ...]:
        """Group the predicted candidates into panels. There are none if the figure is blank."""
        return tuple(
            Panel(
                box=snap_box(self.pixels, candidate.box, self.network.tolerance),
                label=candidate.label.text if candidate.label else None,
                kind=self._classify_kind(candidate),
            )
            for candidate in _sort_candidates(self._group_candidates())
        )


def _sort_candidates(candidates: Sequence[PanelCandidate]) -> list[PanelCandidate]:
    by_label = {(other.label.rank, other.label.suffix): other for other in candidates if other.label}
    if len(by_label) == len(candidates):
        return [by_label[key] for key in sorted(by_label)]
    return [candidates[index] for index in sort_reading_order([candidate.box for candidate in candidates])]
