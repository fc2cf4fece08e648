"""The values that the steps of panel detection exchange."""

from dataclasses import dataclass

from figpoint.imaging import geometry
from figpoint.results import Box, Point

type Alphabet = tuple[str, ...]


@dataclass(frozen=True)
class PanelLabel:
    """A printed panel label, such as "B" or "iii".

    Attributes:
        alphabet: The series to which the label belongs.
        rank: The label's index in `alphabet`.
        suffix: Primes or a digit after the letter; usually empty.
        centre: The letter's centre, in figure pixels.
        height: The capital height of its font, in figure pixels.
        score: The confidence in the reading, from 0 to 1.
    """

    alphabet: Alphabet
    rank: int
    suffix: str
    centre: Point
    height: float
    score: float

    @property
    def text(self) -> str:
        return self.alphabet[self.rank] + self.suffix


@dataclass(frozen=True)
class PanelCandidate:
    """A box that may be a panel or a part of one.

    Attributes:
        box: In figure pixels.
        support: The agreement of the network's votes on `box`, from 0 to 1.
        chart_probability: The probability that it holds a chart and not an image.
        label: The label assigned to it, if any.
    """

    box: Box
    support: float
    chart_probability: float
    label: PanelLabel | None = None

    @property
    def is_chart(self) -> bool:
        return self.chart_probability > 0.5

    def merge_with(self, other: PanelCandidate) -> PanelCandidate:
        """Return the union of both candidates. Images outweigh charts of equal area, since they may hold markers."""
        weight, other_weight = (
            geometry.compute_area(part.box) * (1.5 - part.chart_probability) + 1 for part in (self, other)
        )
        weighted_sum = weight * self.chart_probability + other_weight * other.chart_probability
        return PanelCandidate(
            box=geometry.unite_boxes([self.box, other.box]),
            support=max(self.support, other.support),
            chart_probability=weighted_sum / (weight + other_weight),
            label=self.label or other.label,
        )
