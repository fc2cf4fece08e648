"""Matching of arrows and markers to the mentions that describe them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from figpoint.captions.mentions import PointerDescription
from figpoint.imaging import geometry
from figpoint.results import Arrow, ArrowKind, ArrowStyle, Colour, MarkerKind, Pointer

# Scores of a pair, in natural log-odds. All but COLOUR_CODE were tuned on the arrows and plates train rows.
SAME_COLOUR, SIMILAR_COLOUR, OTHER_COLOUR = 3.0, 1.0, -3.0
SAME_KIND, OTHER_KIND = 2.0, -1.0
SAME_STYLE, SIMILAR_STYLE, OTHER_STYLE = 2.5, 0.5, -2.0
SOLID_STYLE_WEIGHT = 0.6
SAME_PANEL, OTHER_PANEL = 1.0, -6.0
ADJACENT_PANEL = 1.0  # "(B) The same cell later" continues with the arrows of A; divided by the distance in panels
COLOUR_CODE = 2.7  # a colour that one panel's text explains usually holds for the others
SIZE_WEIGHT = POSITION_WEIGHT = 1.5
REUSE_BY_SIMILAR, REUSE_BY_OTHER = -0.6, -1.2  # for a mention that already has a pointer in the same panel
NUMBER_WEIGHT = 0.3  # "arrows" fits a pointer that has others of its appearance in its panel
MAX_SIMILAR_LENGTH_RATIO = 1.25

_SIMILAR_COLOURS = {
    frozenset(map(Colour, pair.split("/")))
    for pair in (
        *("white/grey", "black/grey", "blue/cyan", "red/orange", "yellow/orange"),
        *("pink/purple", "pink/red", "blue/purple", "green/cyan", "green/yellow"),
    )
}

type Traits = dict[str | None, float]


class MentionConstraints(NamedTuple):
    """The pointers that a mention describes. Empty `panels` allows every panel."""

    description: PointerDescription
    panels: frozenset[int]


class MentionMatch(NamedTuple):
    """A pointer's mention.

    `probabilities` has the probability of every mention, judged by appearance and panel alone. `conflict_count` is how
    many of colour, kind and panel disagree with the selected mention.
    """

    mention_index: int
    probabilities: list[float]
    conflict_count: int


def match_pointers_to_mentions(
    pointers: Sequence[Pointer], mentions: Sequence[MentionConstraints]
) -> list[MentionMatch | None]:
    """Return each pointer's mention, or None if none fits.

    The least ambiguous pointers are assigned first, and the rest prefer unused mentions.
    """
    scores = [
        [_score_pair(pointer, traits, mention) for mention in mentions]
        for pointer, traits in zip(pointers, _measure_traits(pointers), strict=True)
    ]
    order = sorted(
        (index for index, row in enumerate(scores) if max(row, default=-math.inf) > -math.inf),
        key=lambda index: (-_compute_margin(scores[index]), pointers[index].panel, pointers[index].box[1::-1]),
    )
    matches: list[MentionMatch | None] = [None] * len(pointers)
    holders: dict[tuple[int, int], Pointer] = {}
    for index in order:
        pointer = pointers[index]
        adjusted = [
            score + _score_reuse(holders.get((mention_index, pointer.panel)), pointer, mention.description)
            for mention_index, (score, mention) in enumerate(zip(scores[index], mentions, strict=True))
        ]
        best_index = adjusted.index(max(adjusted))
        holders.setdefault((best_index, pointer.panel), pointer)
        odds = [math.exp(score) for score in scores[index]]
        total = sum(odds)
        conflict_count = sum(_find_conflicts(pointer, mentions[best_index]))
        matches[index] = MentionMatch(best_index, [value / total for value in odds], conflict_count)
    return matches


def _compute_margin(scores: list[float]) -> float:
    best, second, *_ = [*sorted(scores, reverse=True), -math.inf]
    return best - second


def _score_reuse(holder: Pointer | None, pointer: Pointer, description: PointerDescription) -> float:
    if holder is None:
        return 0.0
    ratio = _measure_length(holder) / _measure_length(pointer)
    if (holder.kind, holder.colour) != (pointer.kind, pointer.colour) or max(
        ratio, 1 / ratio
    ) > MAX_SIMILAR_LENGTH_RATIO:
        return REUSE_BY_OTHER / (2 if description.is_plural else 1)
    return -REUSE_BY_SIMILAR / 2 if description.is_plural else REUSE_BY_SIMILAR


def _find_conflicts(pointer: Pointer, mention: MentionConstraints) -> tuple[bool, bool, bool]:
    """Return whether the colour, the kind and the panel contradict `mention`. A plain "arrow" may be of any kind."""
    colours = mention.description.colours
    return (
        bool(colours)
        and not any(pointer.colour == colour or {pointer.colour, colour} in _SIMILAR_COLOURS for colour in colours),
        mention.description.kind not in (pointer.kind, ArrowKind.ARROW),
        bool(mention.panels) and pointer.panel not in mention.panels,
    )


def _score_pair(pointer: Pointer, traits: Traits, mention: MentionConstraints) -> float:
    """Return the log-odds that `mention` describes `pointer`, or minus infinity if it cannot."""
    description = mention.description
    if isinstance(pointer, Arrow) != isinstance(description.kind, ArrowKind) or (
        (pointer.kind is MarkerKind.ASTERISK) != (description.kind is MarkerKind.ASTERISK)
    ):
        return -math.inf
    is_other_colour, is_other_kind, is_other_panel = _find_conflicts(pointer, mention)
    if is_other_colour and (is_other_kind or is_other_panel):
        return -math.inf
    score = SAME_KIND if description.kind == pointer.kind else OTHER_KIND * is_other_kind
    if description.colours:
        score += (
            SAME_COLOUR
            if pointer.colour in description.colours
            else OTHER_COLOUR
            if is_other_colour
            else SIMILAR_COLOUR
        )
    if is_other_panel:
        distance = min(max(pointer.panel - panel, 2 * (panel - pointer.panel)) for panel in mention.panels)
        score += OTHER_PANEL + ADJACENT_PANEL / distance + COLOUR_CODE * (pointer.colour in description.colours)
    elif mention.panels:
        score += SAME_PANEL
    if isinstance(pointer, Arrow):
        score += _score_style(pointer, description.style)
    score += NUMBER_WEIGHT * description.is_plural * traits["plural"]
    return score + SIZE_WEIGHT * traits.get(description.size, 0) + POSITION_WEIGHT * traits.get(description.position, 0)


def _score_style(arrow: Arrow, described_style: ArrowStyle | None) -> float:
    """Score the drawing style. Without a detected style, a mask in several pieces counts as dashed."""
    style = arrow.style or (ArrowStyle.DASHED if len(arrow.mask) > 1 else ArrowStyle.SOLID)
    if described_style is None:
        return 0.0
    if style == ArrowStyle.SOLID:  # weak evidence, since the detector misses two in five open or dashed arrows
        return SOLID_STYLE_WEIGHT if described_style == style else -SOLID_STYLE_WEIGHT
    return (
        SAME_STYLE
        if described_style == style
        else OTHER_STYLE
        if described_style == ArrowStyle.SOLID
        else SIMILAR_STYLE
    )


def _measure_length(pointer: Pointer) -> float:
    """Return the distance in pixels from an arrow's tip back to the edge of its box, or a marker's longer side."""
    if not isinstance(pointer, Arrow):
        return max(1.0, geometry.compute_longer_side(pointer.box))
    left, top, right, bottom = pointer.box
    (x, y), (dx, dy) = pointer.tip, pointer.direction
    extents = ((x - left if dx > 0 else right - x, abs(dx)), (y - top if dy > 0 else bottom - y, abs(dy)))
    return max(1.0, min((extent / step for extent, step in extents if step > 0.3), default=1.0))


def _measure_thickness(pointer: Pointer) -> float:
    """Return the mean width in pixels of an arrow's mask, or 1 if there is none."""
    polygons = filter(None, pointer.mask if isinstance(pointer, Arrow) else ())
    area = sum(abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in pairwise((*p, p[0])))) / 2 for p in polygons)
    return max(area / _measure_length(pointer), 0.5) if area else 1.0


def _measure_traits(pointers: Sequence[Pointer]) -> list[Traits]:
    """Return how well each size, position and number word fits each pointer in its panel, from -1 to 1."""
    groups = defaultdict(list)
    for index, pointer in enumerate(pointers):
        kind = ArrowKind.ARROW if pointer.kind in (ArrowKind.CURVED, ArrowKind.DOUBLE) else pointer.kind
        groups[pointer.panel, kind].append(index)
    appearances = [(item.panel, item.kind, item.colour, isinstance(item, Arrow) and item.style) for item in pointers]
    appearance_counts = Counter(appearances)
    traits: list[Traits] = [{"plural": 1 if appearance_counts[appearance] > 1 else -1} for appearance in appearances]
    min_log_range = math.log(MAX_SIMILAR_LENGTH_RATIO)
    for indexes in groups.values():
        members = [pointers[index] for index in indexes]
        points = [item.tip if isinstance(item, Arrow) else geometry.compute_centre(item.box) for item in members]
        directions = [item.direction if isinstance(item, Arrow) else (0, 0) for item in members]
        scales = {
            ("long", "short"): _rescale([math.log(_measure_length(item)) for item in members], min_log_range),
            ("thick", "thin"): _rescale([math.log(_measure_thickness(item)) for item in members], min_log_range),
            ("right", "left"): _rescale([x for x, _ in points], 1),
            ("lower", "upper"): _rescale([y for _, y in points], 1),
            ("down", "up"): [dy for _, dy in directions],
            ("horizontal", "vertical"): [abs(dx) - abs(dy) for dx, dy in directions],
        }
        for (positive_word, negative_word), values in scales.items():
            for index, value in zip(indexes, values, strict=True):
                traits[index] |= {positive_word: value, negative_word: -value}
    return traits


def _rescale(values: list[float], min_range: float) -> list[float]:
    """Map `values` linearly to span -1 to 1, or less if their range is under `min_range`."""
    low, high = min(values), max(values)
    return [(2 * value - low - high) / max(high - low, min_range) for value in values]
