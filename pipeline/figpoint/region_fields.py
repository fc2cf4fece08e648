"""The fields of a region that follow from its pointers, with no model."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from figpoint.results import Arrow, Pointer, Region, Result

REGION_ID_LENGTH = 20  # hexadecimal digits: a collision among a billion regions has a probability below 1e-6


def group_pointers(pointers: Sequence[Pointer], region_count: int) -> list[list[Pointer]]:
    """Return, for each region index below `region_count`, those of `pointers` that refer to it."""
    groups: list[list[Pointer]] = [[] for _ in range(region_count)]
    for pointer in pointers:
        if pointer.region is not None:
            groups[pointer.region].append(pointer)
    return groups


def copy_phrase(region: Region, pointers: Sequence[Pointer]) -> Region:
    """Return `region` with the phrase, phrase score and target type of the most reliable of its `pointers`."""
    with_phrase = [pointer for pointer in pointers if pointer.phrase]
    if not with_phrase:
        return region
    best = max(with_phrase, key=lambda pointer: (pointer.phrase_score or 0, pointer.score))
    return replace(region, phrase=best.phrase, phrase_score=best.phrase_score, target_type=best.target_type)


def compute_region_id(result: Result, pointers: Sequence[Pointer]) -> str:
    """Hash the figure's id, its source hash, and the kinds and displayed positions of the region's `pointers`."""
    positions = sorted(
        (str(pointer.kind), *map(round, pointer.tip if isinstance(pointer, Arrow) else ()), *pointer.box)
        for pointer in pointers
    )
    return hashlib.sha256(msgspec.json.encode((result.id, result.sha256, positions))).hexdigest()[:REGION_ID_LENGTH]


def derive_region_fields(result: Result) -> Result:
    """Return `result` with each region's `id`, `phrase`, `phrase_score` and `target_type` set."""
    groups = group_pointers((*result.arrows, *result.markers), len(result.regions))
    regions = (
        replace(copy_phrase(region, pointers), id=compute_region_id(result, pointers))
        for region, pointers in zip(result.regions, groups, strict=True)
    )
    return replace(result, regions=tuple(regions))
