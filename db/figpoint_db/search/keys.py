"""The key of an index entry. Its top bits are the inverted quality, so key order is descending quality order.

A search can therefore stop after the best matches, however common its words are.
"""

import math
from typing import NamedTuple

SCORE_STEPS = 1000  # scores have three decimals
UNKNOWN_PHRASE_SCORE = 0.5
NUMBER_BITS = 10  # of an arrow's or a marker's index
REGION_BITS = 11
FIGURE_BITS = 31
REGION_SHIFT = NUMBER_BITS + 1  # one bit distinguishes markers from arrows
FIGURE_SHIFT = REGION_SHIFT + REGION_BITS
QUALITY_SHIFT = FIGURE_SHIFT + FIGURE_BITS
FIGURE_MASK = 2**FIGURE_BITS - 1


class PointerAddress(NamedTuple):
    """An arrow or marker: its figure's key, its region's index, and its own index in `arrows` or `markers`."""

    figure_key: int
    region: int
    is_marker: bool
    number: int


def pack_key(address: PointerAddress, score: float, region_score: float, phrase_score: float | None) -> int:
    """Return the key of the pointer at `address`. Its quality is the geometric mean of the scores, from 0 to 1."""
    product = score * region_score * (UNKNOWN_PHRASE_SCORE if phrase_score is None else phrase_score)
    inverted_quality = SCORE_STEPS - round(math.cbrt(product) * SCORE_STEPS)
    pointer_bits = address.region << REGION_SHIFT | address.is_marker << NUMBER_BITS | address.number
    return inverted_quality << QUALITY_SHIFT | address.figure_key << FIGURE_SHIFT | pointer_bits


def unpack_key(key: int) -> PointerAddress:
    """Return the address in `key`."""
    region, is_marker = (key >> REGION_SHIFT) % 2**REGION_BITS, bool(key >> NUMBER_BITS & 1)
    return PointerAddress(get_figure_key(key), region, is_marker, key % 2**NUMBER_BITS)


def get_figure_key(key: int) -> int:
    """Return the key of the figure in `key`."""
    return int(key >> FIGURE_SHIFT & FIGURE_MASK)


def get_region_key(key: int) -> int:
    """Return the bits of `key` that all pointers of one region share, and no others do."""
    return key % (1 << QUALITY_SHIFT) >> REGION_SHIFT


def get_quality(key: int) -> float:
    """Return the quality in `key`, from 0 to 1."""
    return 1 - (key >> QUALITY_SHIFT) / SCORE_STEPS
