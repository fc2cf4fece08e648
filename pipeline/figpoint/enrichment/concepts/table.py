"""The concept table: sorted arrays, which load without parsing."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from figpoint.results import Concept

TABLE_NAME = "enrichment/concepts"
MAX_NAME_WORDS = 6


def hash_name(words: Iterable[str]) -> int:
    """Return the 64-bit key of a name. It ignores word order, so "neoplasm of liver" equals "liver neoplasm"."""
    return int.from_bytes(hashlib.blake2b(" ".join(sorted(words)).encode(), digest_size=8).digest())


class ConceptTable(NamedTuple):
    """Concepts by index. The table's file holds the arrays one after another, in NumPy's format.

    Attributes:
        keys: The sorted `hash_name` of every name, and of every id as a single word.
        key_concepts: The concept index of each key.
        records: The UTF-8 bytes of each concept's id, a space and its label.
        record_offsets: Where each concept starts in `records`, and where the last ends.
        parents: The indexes of each concept's parents.
        parent_offsets: Where each concept starts in `parents`, and where the last ends.
    """

    keys: NDArray[Any]
    key_concepts: NDArray[Any]
    records: NDArray[Any]
    record_offsets: NDArray[Any]
    parents: NDArray[Any]
    parent_offsets: NDArray[Any]

    def find_indexes(self, names: Sequence[Iterable[str]]) -> list[int | None]:
        """Return the concept index of each name, given as canonical words, or None if it names no concept."""
        keys = np.array([hash_name(name) for name in names], np.uint64)
        positions = self.keys.searchsorted(keys) % len(self.keys)
        matches = zip(self.key_concepts[positions].tolist(), (self.keys[positions] == keys).tolist(), strict=True)
        return [index if is_equal else None for index, is_equal in matches]

    def get_concept(self, index: int) -> Concept:
        """Return the concept at `index`."""
        record = self.records[self.record_offsets[index] : self.record_offsets[index + 1]].tobytes().decode()
        concept_id, _, label = record.partition(" ")
        return Concept(id=concept_id, label=label)

    def list_ancestor_indexes(self, index: int) -> list[int]:
        """Return the indexes of the ancestors of the concept at `index`, nearest first."""
        queue, visited = [index], {index}
        for child in queue:
            parents = self.parents[self.parent_offsets[child] : self.parent_offsets[child + 1]].tolist()
            queue += [parent for parent in parents if parent not in visited]
            visited.update(parents)
        return queue[1:]
