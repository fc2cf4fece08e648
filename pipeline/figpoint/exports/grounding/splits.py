"""Train, validation and test splits by article."""

import hashlib
import re
from collections.abc import Iterable
from enum import StrEnum, auto

from scipy.cluster.hierarchy import DisjointSet

from figpoint.results import Result, Source

HELD_OUT_PERCENT = 10  # for validation, and as much again for test

_DOI_PREFIX = re.compile(r"^(?:https?://(?:dx\.)?doi\.org/|doi:\s*)")


class Split(StrEnum):
    """Where linked articles differ in their splits, the first of these wins."""

    TRAIN = auto()
    VALIDATION = auto()
    TEST = auto()


class SplitAssigner:
    """Assigns each article the split that its name hashes to, unless it shares an image with another article.

    Linked articles all take the earliest of their splits. Adding figures therefore never moves an image from train to a
    held-out split.
    """

    def __init__(self) -> None:
        self._groups = DisjointSet()
        self._split_by_root: dict[str, Split] = {}

    def add_figure(self, result: Result) -> str:
        """Link the figure's article and file, and return the key of its split."""
        source = result.source or Source()
        names = (source.doi, result.article, source.pmcid, result.sha256 or result.id)
        key, *aliases = (_DOI_PREFIX.sub("", name.strip().lower()) for name in names if name)
        self._link(key, aliases, _hash_split(key))
        return key

    def add_image(self, key: str, pixel_hash: str) -> None:
        """Link the figure that has `key` with any other in which the same pixels occur."""
        self._link(key, [pixel_hash], Split.TEST)

    def get_split(self, key: str) -> Split:
        """Return the split for `key`, which is final once every figure has been added."""
        return self._split_by_root[self._groups[key]]

    def _link(self, key: str, aliases: Iterable[str], split: Split) -> None:
        splits = [split]
        for name in (key, *aliases):
            self._groups.add(name)
            splits.append(self._split_by_root.pop(self._groups[name], split))
            self._groups.merge(key, name)
        self._split_by_root[self._groups[key]] = min(splits, key=list(Split).index)


def _hash_split(key: str) -> Split:
    percentile = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % 100
    if percentile < HELD_OUT_PERCENT:
        return Split.TEST
    return Split.VALIDATION if percentile < 2 * HELD_OUT_PERCENT else Split.TRAIN
