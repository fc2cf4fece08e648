"""Sub-captions: each panel's part of the caption."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from figpoint.captions.panel_positions import find_position_references, group_aligned_boxes, select_panels_at
from figpoint.captions.panel_references import DIGITS, ROMAN, find_panel_references
from figpoint.captions.segments import Segment, segment_caption
from figpoint.captions.sentences import normalize_spaces
from figpoint.results import Box, Panel


class CaptionDivision:
    """A caption divided among a figure's panels, which are in reading order."""

    def __init__(self, caption: str, labels: tuple[str | None, ...], boxes: tuple[Box, ...]) -> None:
        numbered = labels[0] is not None and labels[0].lower() in (ROMAN[0], DIGITS[0])
        references = (numbered and find_panel_references(caption, numerals=True)) or find_panel_references(caption)
        if references:
            keys = sorted(
                {key for reference in references for key in reference.keys},
                key=_get_numeral_order if numbered else None,
            )
            self._panels = _map_keys_to_panels([key.lower() for key in keys], labels, boxes)
        else:
            references = find_position_references(caption)
            self._panels = {
                position: select_panels_at(position, boxes)
                for position in {reference.keys[0] for reference in references}
            }
            self._panels |= _map_keys_to_panels([], labels, boxes)
        self.segments = segment_caption(caption, references) if references else []

    def get_panel_indexes(self, keys: Iterable[str]) -> set[int]:
        """Return the indexes of the panels that `keys`, which are letters or positions, name."""
        return {index for key in keys for index in self._panels.get(key.lower(), ())}


def assign_subcaptions(caption: str | None, panels: tuple[Panel, ...]) -> tuple[Panel, ...]:
    """Return `panels` with `caption` set: all of it for a single panel, and None for a panel that is never named."""
    if not caption or not panels:
        return panels
    if len(panels) == 1:
        return (replace(panels[0], caption=caption),)
    division = divide_caption(caption, panels)
    panel_segments: list[list[Segment]] = [[] for _ in panels]
    for segment in division.segments:
        for index in division.get_panel_indexes(segment.keys):
            panel_segments[index].append(segment)
    return tuple(
        replace(panel, caption=_join_segments(caption, segments))
        for panel, segments in zip(panels, panel_segments, strict=True)
    )


def divide_caption(caption: str, panels: tuple[Panel, ...]) -> CaptionDivision:
    """Return the division of `caption` among `panels`. The last few are cached."""
    return _build_division(
        normalize_spaces(caption), tuple(panel.label for panel in panels), tuple(panel.box for panel in panels)
    )


_build_division = lru_cache(maxsize=4)(CaptionDivision)  # once for the panels, and again for the arrows


def _get_numeral_order(key: str) -> tuple[int, str]:
    return ROMAN.index(key) if key in ROMAN else len(key), key


def _join_segments(caption: str, segments: list[Segment]) -> str | None:
    joined = " ".join(word for start, end, _ in segments for word in caption[start:end].split())
    return re.sub(r" (?=[,.;](?: |$))", "", joined).rstrip(",; ") or None


def _map_keys_to_panels(
    keys: list[str], labels: tuple[str | None, ...], boxes: tuple[Box, ...]
) -> dict[str, list[int]]:
    """Return the panel indexes of each key. "A′" and "A1" map to "A". Missing labels are inferred from the counts."""
    panels_by_key: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        if label:
            panels_by_key.setdefault(label.lower() if label.lower() in keys else label[0].lower(), []).append(index)
    unused_keys = [key for key in keys if key not in panels_by_key]
    unlabelled = [index for index, label in enumerate(labels) if not label]
    if len(unused_keys) == len(unlabelled):
        return panels_by_key | {key: [index] for key, index in zip(unused_keys, unlabelled, strict=True)}
    if not panels_by_key:  # a letter for each row, or for each column
        groups = next(
            (groups for axis in (1, 0) if len(groups := group_aligned_boxes(boxes, unlabelled, axis)) == len(keys)), []
        )
        return dict(zip(keys, groups, strict=False))
    for index in unlabelled:  # an unlabelled panel follows the one before it, or else is part of that panel
        previous_key = next((key for key in keys if index - 1 in panels_by_key.get(key, ())), None)
        next_key = next(iter(keys[keys.index(previous_key) + 1 if previous_key else 0 :]), None)
        follows = next_key and next_key not in panels_by_key and (previous_key or not index)
        if key := next_key if follows else previous_key:
            panels_by_key.setdefault(key, []).append(index)
    return panels_by_key
