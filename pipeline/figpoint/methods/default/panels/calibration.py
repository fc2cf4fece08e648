"""Thresholds on the panel detector's outputs. They belong to the weights, so they are stored beside them."""

from msgspec import Struct

from figpoint.models.calibration import load_calibration


class PanelCalibration(Struct, frozen=True, kw_only=True):
    """Thresholds tuned on the train figures and on synthetic ones. All lie between 0 and 1.

    Attributes:
        min_label_probability: A location with a lower probability of holding a label is not read.
        likely_label_probability: Each location above this adds two locations to those that are read.
        saturated_label_probability: A reading has full weight from this probability.
        min_vote_quality: A cell with a lower predicted quality does not vote.
        min_support: A box with lower support is not a candidate.
        low_support: A candidate with lower support is unlikely to be a whole panel.
        high_support: A candidate with higher support is not merged, even if no separator bounds it.
        high_support_in_grid: Replaces `high_support` if there are many candidates.
        max_diagram_support: Chart candidates with a lower mean support are merged into one diagram.
        chart_foreground_fractions: The foreground fractions at which `chart_thresholds` apply.
        chart_thresholds: The probability above which a panel is a chart. It rises with the foreground fraction,
            because an image that is classified as a chart is not searched for markers.
    """

    min_label_probability: float
    likely_label_probability: float
    saturated_label_probability: float
    min_vote_quality: float
    min_support: float
    low_support: float
    high_support: float
    high_support_in_grid: float
    max_diagram_support: float
    chart_foreground_fractions: tuple[float, float]
    chart_thresholds: tuple[float, float]


def get_calibration() -> PanelCalibration:
    """Return the thresholds of the shipped panel detector."""
    return load_calibration("default/panel_detector", PanelCalibration)
