"""What the formats with images share: parallel loading, and the replacement of a directory's files."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from figpoint.errors import FigureError
from figpoint.results import Box, Result

if TYPE_CHECKING:
    from figpoint.imaging.arrays import Pixels

type PixelLoader = Callable[[Result], Pixels]
type ErrorHandler = Callable[[Result, FigureError], None]

QUEUED_FIGURES_PER_THREAD = 4
STAGING_PREFIX = ".figpoint-staging-"


@dataclass(frozen=True)
class ImageSource:
    """Loads figures for an export. See `export` for the attributes."""

    load_pixels: PixelLoader
    thread_count: int = 1
    on_error: ErrorHandler | None = None

    def map_figures[Output](
        self, function: Callable[[Result, Pixels], Output], results: Iterable[Result]
    ) -> Iterator[tuple[Result, Output | None]]:
        """Yield each result in order with `function(result, pixels)`, or with None if its image is unavailable.

        Threads suffice, because decoding, inpainting and encoding release the GIL.
        """

        def process_figure(result: Result) -> tuple[Result, Output | FigureError]:
            try:
                return result, function(result, self.load_pixels(result))
            except FigureError as error:
                return result, error

        with ThreadPoolExecutor(self.thread_count) as pool:
            buffer_size = self.thread_count * QUEUED_FIGURES_PER_THREAD
            is_parallel = self.thread_count > 1
            outputs = (
                pool.map(process_figure, results, buffersize=buffer_size)
                if is_parallel
                else map(process_figure, results)
            )
            for result, output in outputs:
                if not isinstance(output, FigureError):
                    yield result, output
                elif self.on_error:
                    self.on_error(result, output)
                    yield result, None
                else:
                    raise output


def scale_box(box: Box, scale: float) -> Box:
    """Return the smallest box of whole pixels that covers `box` times `scale`."""
    left, top, right, bottom = (value * scale for value in box)
    return int(left), int(top), math.ceil(right), math.ceil(bottom)


def compute_scale(result: Result, pixels: Pixels) -> float:
    """Return the pixels of the loaded image per displayed pixel."""
    return int(max(pixels.shape[:2])) / max(result.width, result.height)


@contextmanager
def replace_files(directory: Path, is_obsolete: Callable[[str], bool]) -> Iterator[Path]:
    """Yield a staging directory, whose files move into `directory` if the block raises no exception.

    Earlier files for whose names `is_obsolete` is true are then removed, unless they are replaced.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for leftover_directory in directory.glob(f"{STAGING_PREFIX}*"):  # of an export that was killed
        shutil.rmtree(leftover_directory)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=directory) as staging_name:
        staging_directory = Path(staging_name)
        yield staging_directory
        for path in directory.iterdir():
            if is_obsolete(path.name) and not (staging_directory / path.name).exists():
                path.unlink()
        for path in staging_directory.iterdir():
            path.replace(directory / path.name)
