"""Exact nearest neighbours on SQLite, by NumKong's SIMD kernels.

A row of `search_index_vectors` holds the entry keys and embeddings of `FIGURES_PER_BLOCK` consecutive figures, so a
scan reads few rows. Vectors change in their result's transaction, and SQLite needs no extension.
"""

import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import Connection, text

from figpoint_db.rows import group_rows
from figpoint_db.search import keys
from figpoint_db.search.entries import Entry
from figpoint_db.search.matching import FTS5_CONDITION, IS_VISIBLE, Scope, estimate_frequencies

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FIGURES_PER_BLOCK = 128
CANDIDATE_COUNT = 1500  # nearest entries that are tested against a filter, before the filter is applied to all entries
MAX_SELECTIVE_FREQUENCY = 0.08  # a filter that keeps fewer entries is applied to all of them at once
FETCH_SIZE = 125  # entries that are loaded at a time

_KEY = struct.Struct("<q")
_SELECT_BLOCKS = "SELECT keys, vectors FROM search_index_vectors"
_SELECT_BLOCK = text(f"{_SELECT_BLOCKS} WHERE block = :block")
_REPLACE_BLOCK = text("INSERT OR REPLACE INTO search_index_vectors VALUES (:block, :keys, :vectors)")
_SELECT_ENTRIES = text(
    "SELECT rowid, summary, terms FROM search_index AS entry "
    f"WHERE rowid IN (SELECT value FROM json_each(:keys)) AND {IS_VISIBLE}"
)
_SELECT_MATCHING_KEYS = text(f"SELECT json_group_array(rowid) FROM search_index WHERE {FTS5_CONDITION}")


def add_vectors(connection: Connection, entries: Iterable[Entry]) -> None:
    """Store the embeddings of those of `entries` that have one."""
    vectors = {entry.key: entry.embedding for entry in entries if entry.embedding}
    for block, entry_keys in group_rows(vectors, _get_block).items():
        _write_block(connection, block, _read_block(connection, block) | {key: vectors[key] for key in entry_keys})


def remove_vectors(connection: Connection, entry_keys: Collection[int]) -> None:
    """Delete the embeddings of `entry_keys`."""
    for block, block_keys in group_rows(entry_keys, _get_block).items():
        vectors = _read_block(connection, block)
        if [key for key in block_keys if vectors.pop(key, None)]:
            _write_block(connection, block, vectors)


def clear_vectors(connection: Connection) -> None:
    """Delete every embedding."""
    connection.exec_driver_sql("DELETE FROM search_index_vectors")


def iterate_neighbours(connection: Connection, embedding: bytes, scope: Scope) -> Iterator[tuple[int, bytes, float]]:
    """Yield the key, summary and cosine distance of each entry in `scope` that has an embedding, nearest first."""
    import numpy as np  # most commands never need it

    entry_keys, distances = _compute_distances(connection, embedding)
    is_filtered = not scope.query
    if scope.query and min(estimate_frequencies(connection, scope.query)) < MAX_SELECTIVE_FREQUENCY:
        is_match, is_filtered = _test_figures(connection, entry_keys, scope), True
        entry_keys, distances = entry_keys[is_match], distances[is_match]
    while len(distances):
        threshold = np.partition(distances, count := min(CANDIDATE_COUNT, len(distances)) - 1)[count]
        is_near = distances <= threshold
        candidates = sorted(zip(distances[is_near].tolist(), entry_keys[is_near].tolist(), strict=True))
        yield from _load_entries(connection, candidates, scope)
        is_remaining = distances > threshold
        if not is_filtered:
            is_remaining &= _test_figures(connection, entry_keys, scope)
            is_filtered = True
        entry_keys, distances = entry_keys[is_remaining], distances[is_remaining]


def _compute_distances(connection: Connection, embedding: bytes) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    import numkong
    import numpy as np

    query = np.frombuffer(embedding, np.int8)[None]
    key_blocks, distance_blocks = [], [np.empty(0, np.float32)]
    for key_bytes, vector_bytes in connection.exec_driver_sql(_SELECT_BLOCKS):
        if key_bytes:
            vectors = np.frombuffer(vector_bytes, np.int8).reshape(-1, len(embedding))
            key_blocks.append(key_bytes)
            distance_blocks.append(np.asarray(numkong.cdist(query, vectors, "angular", out_dtype="float32"))[0])
    return np.frombuffer(b"".join(key_blocks), _KEY.format), np.concatenate(distance_blocks)


def _test_figures(connection: Connection, entry_keys: NDArray[np.int64], scope: Scope) -> NDArray[np.bool_]:
    """Return which of `entry_keys` share a figure with an entry in `scope`. Dense figure keys need no sorting."""
    import numpy as np

    document = connection.execute(_SELECT_MATCHING_KEYS, scope.build_parameters(connection)).scalar_one()
    matching_keys = np.array(msgspec.json.decode(document), np.int64)
    figure_keys, matching_figure_keys = (
        array >> keys.FIGURE_SHIFT & keys.FIGURE_MASK for array in (entry_keys, matching_keys)
    )
    return np.isin(figure_keys, matching_figure_keys)


def _load_entries(
    connection: Connection, candidates: Sequence[tuple[float, int]], scope: Scope
) -> Iterator[tuple[int, bytes, float]]:
    """Yield those of `candidates`, each a distance and a key, that are in `scope`."""
    groups = [frozenset(group) for group in scope.query]
    for batch in batched(candidates, FETCH_SIZE, strict=False):
        parameters = {"keys": str([key for _, key in batch]), "include_hidden": scope.include_hidden}
        summaries = {
            key: summary
            for key, summary, entry_terms in connection.execute(_SELECT_ENTRIES, parameters)
            if not any(group.isdisjoint(entry_terms.split()) for group in groups)
        }
        yield from ((key, summaries[key], distance) for distance, key in batch if key in summaries)


def _get_block(key: int) -> int:
    return keys.get_figure_key(key) // FIGURES_PER_BLOCK


def _read_block(connection: Connection, block: int) -> dict[int, bytes]:
    key_bytes, vector_bytes = connection.execute(_SELECT_BLOCK, {"block": block}).first() or (b"", b"")
    entry_keys = [key for (key,) in _KEY.iter_unpack(key_bytes)]
    size = len(vector_bytes) // max(len(entry_keys), 1)
    return {key: vector_bytes[index * size : (index + 1) * size] for index, key in enumerate(entry_keys)}


def _write_block(connection: Connection, block: int, vectors: Mapping[int, bytes]) -> None:
    row = {"block": block, "keys": b"".join(map(_KEY.pack, vectors)), "vectors": b"".join(vectors.values())}
    connection.execute(_REPLACE_BLOCK, row)
