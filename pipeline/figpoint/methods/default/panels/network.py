"""The panel detector network. The finder locates labels; the voter, given the labels, predicts a box for each cell."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from figpoint import models
from figpoint.imaging import resampling
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.default.panels.calibration import get_calibration
from figpoint.methods.default.panels.voting import Votes
from figpoint.models.calibration import compute_sigmoid
from figpoint.results import Point

STRIDE = 8  # input pixels per cell
SIZE_MULTIPLE = 32  # input pixels; the input's width and height are multiples of this
BASE_LABEL_HEIGHT = 6.0  # input pixels; the finder predicts log2(height / BASE_LABEL_HEIGHT)
DISTANCE_SCALE = 2.0  # cells; the voter predicts log(1 + distance / DISTANCE_SCALE) for each edge
MIN_LOCATION_COUNT, MAX_LOCATION_COUNT = 4, 64


def compute_input_size(width: int, height: int, resolution: float) -> tuple[int, int]:
    """Return the (width, height) of a network input that has about `resolution` squared pixels."""
    stretch = min(max(math.sqrt(width / height), 1 / 3), 3)
    return (
        SIZE_MULTIPLE * max(2, round(resolution * stretch / SIZE_MULTIPLE)),
        SIZE_MULTIPLE * max(2, round(resolution / stretch / SIZE_MULTIPLE)),
    )


def build_hint_map(centres: Sequence[Point], row_count: int, column_count: int) -> Floats:
    """Return a (row_count, column_count) map with a bilinear weight of 1 at each of `centres`, in input pixels."""
    cells = np.array(centres, np.float32).reshape(-1, 2) / STRIDE - 0.5
    row_weights = 1 - np.abs(np.arange(row_count) - cells[:, 1:].clip(0, row_count - 1))
    column_weights = 1 - np.abs(np.arange(column_count) - cells[:, :1].clip(0, column_count - 1))
    return np.asarray(row_weights.clip(0).T @ column_weights.clip(0), np.float32)


class PanelNetwork:
    """The network's outputs for one figure, whose input has about `resolution` squared pixels.

    Attributes:
        cell_size: A cell's width and height, in figure pixels.
        tolerance: The expected error of a predicted edge, in figure pixels.
        reduced_pixels: The figure at twice the input size.
    """

    def __init__(self, pixels: Pixels, resolution: float) -> None:
        height, width = pixels.shape[:2]
        input_width, input_height = compute_input_size(width, height, resolution)
        self.cell_size = np.array([width / input_width, height / input_height], np.float32) * STRIDE
        self.tolerance = math.ceil(self.cell_size.mean())
        self.reduced_pixels = resampling.resize_image(pixels, (2 * input_width, 2 * input_height))
        self._features, self._label_maps = models.run_model(
            "default/panel_finder", view=resampling.halve_image(self.reduced_pixels)[None]
        )

    def locate_labels(self, *, expect_labels: bool) -> Floats:
        """Return the locations that may hold a label, as rows of x, y, capital height and probability.

        Args:
            expect_labels: Whether the caption names labels. If not, there are no rows unless one is likely.
        """
        calibration = get_calibration()
        logits, x_offsets, y_offsets, log_heights = self._label_maps[0]
        probabilities = compute_sigmoid(logits)
        if not expect_labels and probabilities.max() < calibration.likely_label_probability:
            return np.empty((0, 4))
        is_peak = logits == cv2.dilate(logits, np.ones((3, 3), np.uint8))
        rows, columns = np.nonzero((probabilities > calibration.min_label_probability) & is_peak)
        likely_count = np.count_nonzero(probabilities[rows, columns] > calibration.likely_label_probability)
        location_count = min(MIN_LOCATION_COUNT + 2 * likely_count, MAX_LOCATION_COUNT)
        order = np.argsort(-probabilities[rows, columns])[:location_count]
        rows, columns = cells = rows[order], columns[order]
        base_height = BASE_LABEL_HEIGHT / STRIDE * math.sqrt(self.cell_size.prod())
        heights = base_height * np.exp2(log_heights[cells].clip(-2, 3))
        x = (columns + 0.5 + x_offsets[cells]) * self.cell_size[0]
        y = (rows + 0.5 + y_offsets[cells]) * self.cell_size[1]
        return np.column_stack([x, y, heights, probabilities[cells]])

    def predict_votes(self, label_centres: Sequence[Point]) -> Votes:
        """Predict each cell's panel, given the centres of the labels in figure pixels."""
        row_count, column_count = self._features.shape[2:]
        centres = [(x * STRIDE / self.cell_size[0], y * STRIDE / self.cell_size[1]) for x, y in label_centres]
        hints = build_hint_map(centres, row_count, column_count)[None, None]
        outputs = models.run_model("default/panel_voter", features=self._features, hints=hints)[0][0]
        distances = DISTANCE_SCALE * np.expm1(outputs[:4].clip(0, 5))
        x, y = np.arange(0.5, column_count, dtype=np.float32), np.arange(0.5, row_count, dtype=np.float32)[:, None]
        boxes = np.stack([x - distances[0], y - distances[1], x + distances[2], y + distances[3]])
        return Votes(boxes, distances, compute_sigmoid(outputs[4]), compute_sigmoid(outputs[5]), self.cell_size)
