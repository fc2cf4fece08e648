"""The labelled `train` rows, their held-out split, and a cache for derived data. Nothing here opens a `dev` file."""

import json
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2

from figpoint.files import write_atomically
from figpoint.imaging import decoding
from figpoint.imaging.arrays import Pixels

type Row = dict[str, Any]

FOLD_COUNT = 8


def read_train_rows(data_directory: Path, name: str) -> list[Row]:
    """Return the rows of `data_directory/name/train.jsonl`, with `image` and `mask` as full paths."""
    directory = data_directory / name
    rows = map(json.loads, (directory / "train.jsonl").read_bytes().splitlines())
    return [row | {key: directory / row[key] for key in ("image", "mask") if key in row} for row in rows]


def load_image(row: Row) -> Pixels:
    """Return the row's image as (height, width, 3) uint8 RGB."""
    return decoding.decode_image(row["image"].read_bytes()).pixels


def compute_fold(key: str, fold_count: int = FOLD_COUNT) -> int:
    """Return the stable fold, below `fold_count`, of an article or case named `key`."""
    return zlib.crc32(key.encode()) % fold_count


def is_held_out(row: Row) -> bool:
    """Return whether the row's article is in fold 0, which validates and calibrates the models and trains none."""
    return "article" in row and compute_fold(row["article"]) == 0


def shrink_image(pixels: Pixels, max_side: int) -> Pixels:
    """Return a copy of `pixels` whose longer side is at most `max_side`."""
    factor = max_side / max(pixels.shape[:2])
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) if factor < 1 else pixels.copy()


def load_or_compute[T](cache_path: Path, compute: Callable[[], T]) -> T:
    """Return the value pickled at `cache_path`, first writing the result of `compute` there if the file is absent."""
    if not cache_path.exists():
        with write_atomically(cache_path) as sink:
            pickle.dump(compute(), sink)
    with cache_path.open("rb") as source:
        value: T = pickle.load(source)
    return value
