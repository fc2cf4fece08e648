"""A figure before analysis, and the allocation of figure ids."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from figpoint.errors import FigureError
from figpoint.licenses import identify_license
from figpoint.results import Method, Result, Source

type ImageReader = Callable[[], bytes]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A figure that an input names.

    `read` returns the image file's bytes, and can be pickled. If the image is unavailable it raises `FigureError`, so
    that the figure ends as a visible failure. `page` counts a TIFF's pages from 1.
    """

    id: str
    read: ImageReader
    page: int = 1
    caption: str | None = None
    article: str | None = None
    license: str | None = None
    source: Source | None = None

    def build_metadata(self, method: Method = Method.DEFAULT) -> Result:
        """Return a result with this figure's id, caption and provenance, and no findings."""
        return Result(
            id=self.id,
            caption=self.caption,
            article=self.article,
            license=self.license,
            license_id=identify_license(self.license, self.caption, self.source.credit if self.source else None),
            source=self.source,
            method=method,
        )


@dataclass(frozen=True)
class FigureGroup:
    """The figures of one article file, even if it has none, or figures that belong to no article file.

    `article` and `source` are what the file's figures share. Both are None for loose images, manifest rows and an
    unreadable article.
    """

    figures: list[Figure]
    article: str | None = None
    source: Source | None = None


def build_page_id(figure_id: str, page: int) -> str:
    """Return the id of one page, counted from 1, of a figure's file."""
    return figure_id if page == 1 else f"{figure_id}#page={page}"


def build_failing_reader(reason: str, message: str) -> ImageReader:
    """Return a `Figure.read` that raises `FigureError(reason, message)`."""
    return partial(_raise_figure_error, reason, message)


def _raise_figure_error(reason: str, message: str) -> bytes:
    raise FigureError(reason, message)


class IdAllocator:
    """Allocates unique ids: a second "name" becomes "name~2"."""

    def __init__(self) -> None:
        self._use_counts: Counter[str] = Counter()

    def __contains__(self, figure_id: str) -> bool:
        return figure_id in self._use_counts

    def allocate(self, preferred_id: str) -> str:
        """Return `preferred_id`, with a numeric suffix if it is already allocated."""
        figure_id = preferred_id
        while figure_id in self._use_counts:
            self._use_counts[preferred_id] += 1
            figure_id = f"{preferred_id}~{self._use_counts[preferred_id]}"
        self._use_counts[figure_id] = 1
        return figure_id
