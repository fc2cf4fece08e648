"""A cache of training records on disk. Generating one costs about as much as a training step on it, so it is reused."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from figpoint.files import write_atomically
from figpoint.imaging.arrays import Floats
from training.synthesis.replay import Record


def load_or_generate_records(
    path: Path, dtype: np.dtype[np.void], count: int, generate_records: Callable[[], Iterator[Record]]
) -> Floats:
    """Memory-map the records at `path`, first writing `count` of them from `generate_records` if it is absent."""
    if not path.exists():
        with write_atomically(path) as file:
            for record in islice(generate_records(), count):
                file.write(np.array(record, dtype).tobytes())
    return np.memmap(path, dtype, mode="r")
