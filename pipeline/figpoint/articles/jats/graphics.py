"""The resolution of a JATS `href` to a file name. An `href` is never opened as a path or URL."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from figpoint.articles.file_types import (
    IMAGE_SUFFIXES,
    PLOS_RENDITION_SUFFIXES,
    UNSUPPORTED_IMAGE_SUFFIXES,
    get_stem,
    get_suffix,
    normalize_name,
)
from figpoint.figure import ImageReader, build_failing_reader

_UNDECODABLE_SUFFIXES = (*UNSUPPORTED_IMAGE_SUFFIXES, ".ai", ".pdf")


class AmbiguousLinkError(Exception):
    """A link could refer to several files, or to another article's. The message completes a sentence on the link."""


@dataclass(frozen=True)
class Link:
    """An `href` as a POSIX directory, which may be empty, and a file name."""

    directory: str
    name: str

    @property
    def stem(self) -> str:
        return get_stem(self.name).removeprefix("journal.")


def parse_link(href: str) -> Link:
    """Split an `href`, undoing percent-encoding and Windows separators."""
    return Link(*posixpath.split(posixpath.normpath(unquote(href).replace("\\", "/"))))


class FileIndex:
    """Looks links up among POSIX paths, ignoring letter case, Unicode normal form and image suffix."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths_by_name: dict[str, list[str]] = defaultdict(list)
        self._paths_by_path: dict[str, list[str]] = defaultdict(list)
        for path in sorted(paths):
            self._paths_by_name[normalize_name(posixpath.basename(path))].append(path)
            self._paths_by_path[normalize_name(path)].append(path)

    def find_relative(self, link: Link, base_directory: str) -> str | None:
        """Return the decodable file in the directory that `link` names, relative to `base_directory`."""
        for name in _iterate_decodable_names(link.name):
            key = normalize_name(posixpath.normpath(posixpath.join(base_directory, link.directory, name)))
            if paths := self._paths_by_path.get(key):
                return _select_path(paths, link)
        return None

    def find_anywhere(self, link: Link) -> str | None:
        """Return the file with the link's name in any directory, preferring a decodable one.

        Raises:
            AmbiguousLinkError: Unrelated directories each have such a file.
        """
        stem = get_stem(link.name)
        undecodable_names = (normalize_name(link.name), *(stem + suffix for suffix in _UNDECODABLE_SUFFIXES))
        for name in (*_iterate_decodable_names(link.name), *undecodable_names):
            if paths := self._paths_by_name.get(name):
                return _select_path(paths, link)
        return None


def build_missing_reader(href: str, problem: str = "is not among its files") -> ImageReader:
    """Return the reader of a figure whose `href` has no file."""
    return build_failing_reader("missing_image", f"The article names the image {href!r}, which {problem}.")


def _select_path(paths: list[str], link: Link) -> str:
    """Prefer the link's directory, then a directory that contains all the others, then the link's letter case."""
    suffix = f"/{link.directory.lstrip('./')}"
    paths = [path for path in paths if f"/{posixpath.dirname(path)}".endswith(suffix)] or paths
    directory = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    outermost_paths = [path for path in paths if posixpath.dirname(path) == directory]
    if not outermost_paths:
        raise AmbiguousLinkError(f"could be {paths[0]!r} or {paths[1]!r}")
    return max(outermost_paths, key=lambda path: posixpath.basename(path).startswith(link.name))


def _iterate_decodable_names(name: str) -> Iterator[str]:
    """Yield the name as given; with a suffix added, since a dot may be part of it; and last with another suffix."""
    name = normalize_name(name)
    stems = [name, name.removeprefix("journal.")]  # PLOS's href is the figure's DOI
    if get_suffix(name) in IMAGE_SUFFIXES + _UNDECODABLE_SUFFIXES:
        stems.append(get_stem(name))
    for stem in dict.fromkeys(stems):
        if get_suffix(stem) not in _UNDECODABLE_SUFFIXES:
            yield stem
        yield from (stem + suffix for suffix in IMAGE_SUFFIXES + PLOS_RENDITION_SUFFIXES)
