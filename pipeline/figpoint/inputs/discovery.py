"""The traversal from the paths that a user gives to figures with ids."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from figpoint.articles import packages
from figpoint.articles.directories import ArticleDirectory
from figpoint.articles.file_types import (
    ARCHIVE_SUFFIXES,
    FileType,
    classify_listed_file,
    detect_file_type,
    get_suffix,
    is_ignored_name,
    is_jats_file,
)
from figpoint.errors import FigureError
from figpoint.figure import Figure, FigureGroup, IdAllocator, build_failing_reader, build_page_id
from figpoint.imaging import decoding
from figpoint.inputs import manifest
from figpoint.inputs.errors import InputError
from figpoint.readers import File, Readable, build_path_id

DIRECTORY_MANIFEST_NAMES = ("manifest.jsonl", "manifest.csv")
ARTICLE_SUFFIXES = (*ARCHIVE_SUFFIXES, ".pdf", ".xml", ".nxml")
MAX_IMAGE_DEPTH = 3  # directories between a JATS file and its images

type PathPredicate = Callable[[str], bool]


def find_figures(
    inputs: Iterable[str | os.PathLike[str]], *, absolute_ids: bool = False, exclude: PathPredicate | None = None
) -> Iterator[Figure]:
    """Yield every figure that the inputs name, each with a unique id.

    A figure whose image is unavailable raises `FigureError` from its `read`.

    Args:
        inputs: The paths of images, directories, manifests and articles.
        absolute_ids: Whether an image's id is its absolute path, instead of its path as given.
        exclude: Returns whether to skip a file, by its path, that is found in a directory.

    Raises:
        InputError: An input does not exist or holds nothing to analyse, or a manifest is malformed.
    """
    groups = _Discovery(inputs, absolute_ids, exclude, share_article_ids=False).iterate_groups()
    return (figure for group in groups for figure in group.figures)


def find_figure_groups(
    inputs: Iterable[str | os.PathLike[str]], *, absolute_ids: bool = False
) -> Iterator[FigureGroup]:
    """Yield the figures of `find_figures` by article file. Two files of one article have the same figure ids."""
    return _Discovery(inputs, absolute_ids, None, share_article_ids=True).iterate_groups()


def expand_pages(figure: Figure) -> list[Figure]:
    """Return the figure and, if its file is a local or archived TIFF, one more for each later page."""
    page_count = 1
    if isinstance(figure.read, Readable):
        with suppress(FigureError), figure.read.open() as file:
            page_count = decoding.count_pages(file)
    return [replace(figure, id=build_page_id(figure.id, page), page=page) for page in range(1, page_count + 1)]


@dataclass(frozen=True)
class _Listing:
    """A directory's files and subdirectories, by path in name order. `documents` are the files that are JATS."""

    files: list[str]
    documents: list[str]
    subdirectories: list[str]


class _Discovery:
    """Lists all the inputs first and reads them afterwards, so that a manifest describes its images in any order."""

    def __init__(
        self,
        inputs: Iterable[str | os.PathLike[str]],
        absolute_ids: bool,
        exclude: PathPredicate | None,
        *,
        share_article_ids: bool,
    ) -> None:
        self._absolute_ids = absolute_ids
        self._exclude = exclude
        self._share_article_ids = share_article_ids
        self._ids = IdAllocator()
        self._resolve_directory = cache(os.path.realpath)
        self._list_directory = cache(self._read_directory)
        self._article_directories: dict[str, ArticleDirectory] = {}
        self._listed_keys: set[str] = set()
        self._manifest_image_keys: set[str] = set()
        self._steps: list[Callable[[], Iterable[FigureGroup]]] = []
        paths = [os.fspath(path) for path in inputs]
        for path in paths:
            if not path or not Path(path).exists():
                raise InputError(f"{build_path_id(path)!r} does not exist.")
        for path in paths:
            if not Path(path).is_dir():
                self._add_file(path, is_manifest=get_suffix(path) in manifest.SUFFIXES)
            elif not self._add_directory(path, ancestors=(), article_scope=None):
                raise InputError(f"{build_path_id(path)} holds no images or articles.")

    def iterate_groups(self) -> Iterator[FigureGroup]:
        for read_groups in self._steps:
            for group in read_groups():
                ids = IdAllocator() if self._share_article_ids and group.article else self._ids
                figures = []
                for figure in group.figures:
                    first_page, *later_pages = expand_pages(replace(figure, id=ids.allocate(figure.id)))
                    figures += [first_page, *(replace(page, id=ids.allocate(page.id)) for page in later_pages)]
                yield replace(group, figures=figures)

    def _get_key(self, path: str) -> str:
        """Return a file's identity. Links to one file are distinct, as they are in a download cache."""
        directory, name = os.path.split(path)
        return f"{self._resolve_directory(directory)}/{name}"

    def _get_id(self, path: str) -> str:
        return build_path_id(os.path.abspath(path) if self._absolute_ids else path)  # noqa: PTH100 - keeps links

    def _add_file(self, path: str, *, is_manifest: bool = False, article_scope: str | None = None) -> None:
        if (key := self._get_key(path)) in self._listed_keys:
            return
        self._listed_keys.add(key)
        if not is_manifest:
            self._steps.append(partial(self._read_file, path, article_scope))
            return
        rows = manifest.read_manifest(Path(path))
        for row in rows:
            if row.image_path:
                with suppress(ValueError):  # a NUL in the name
                    self._manifest_image_keys.add(self._get_key(str(row.image_path)))
        self._steps.append(partial(self._read_manifest_rows, path, rows))

    def _add_directory(self, directory: str, ancestors: tuple[str, ...], article_scope: str | None) -> bool:
        """Add a directory's inputs, and return whether it has any.

        Args:
            directory: The path to search.
            ancestors: The real paths of the directories above it, to which a link may loop.
            article_scope: The nearest directory above it that holds JATS.
        """
        if (real_path := self._resolve_directory(directory)) in ancestors:
            return False
        try:
            listing = self._list_directory(directory)
        except OSError as error:
            message = f"{build_path_id(directory)} cannot be listed: {error.strerror}."
            figure = Figure(id=self._get_id(directory), read=build_failing_reader("unreadable_file", message))
            self._steps.append(lambda: [FigureGroup([figure])])
            return True
        article_scope = directory if listing.documents else article_scope
        manifests = [path for path in listing.files if Path(path).name.lower() in DIRECTORY_MANIFEST_NAMES]
        others = [path for path in listing.files if classify_listed_file(path, File(Path(path)))]
        for path in listing.documents:
            self._add_file(path)
        for path in manifests:
            self._add_file(path, is_manifest=True)
        for path in others:
            self._add_file(path, article_scope=article_scope)
        have_inputs = [
            self._add_directory(path, (*ancestors, real_path), article_scope) for path in listing.subdirectories
        ]
        return any((listing.documents, manifests, others, *have_inputs))

    def _read_directory(self, directory: str) -> _Listing:
        entries = sorted(
            (entry for entry in os.scandir(directory) if not is_ignored_name(entry.name)), key=lambda entry: entry.name
        )
        files = [
            entry.path for entry in entries if not entry.is_dir() and not (self._exclude and self._exclude(entry.path))
        ]
        documents = [path for path in files if is_jats_file(path, File(Path(path)))]
        return _Listing(files, documents, [entry.path for entry in entries if entry.is_dir()])

    def _get_article_directory(self, directory: str) -> ArticleDirectory:
        real_path = self._resolve_directory(directory)
        if real_path not in self._article_directories:
            self._article_directories[real_path] = self._build_article_directory(directory, {})
        return self._article_directories[real_path]

    def _build_article_directory(self, directory: str, extra_documents: dict[str, Readable]) -> ArticleDirectory:
        files = dict(self._iterate_article_files(directory, prefix="")) | extra_documents
        documents = [Path(path).name for path in self._list_directory(directory).documents]
        return ArticleDirectory(files, [*documents, *extra_documents])

    def _iterate_article_files(self, directory: str, prefix: str) -> Iterator[tuple[str, Readable]]:
        """Yield the files in and below a JATS file's directory by relative path, except another article's directory."""
        with suppress(OSError):
            listing = self._list_directory(directory)
            if prefix and listing.documents:
                return
            yield from ((prefix + Path(path).name, File(Path(path))) for path in listing.files)
            for path in listing.subdirectories if prefix.count("/") < MAX_IMAGE_DEPTH else ():
                yield from self._iterate_article_files(path, f"{prefix}{Path(path).name}/")

    def _read_file(self, path: str, article_scope: str | None) -> Iterable[FigureGroup]:
        if self._get_key(path) in self._manifest_image_keys:
            return []
        file = File(Path(path))
        if article_scope is not None:
            directory = self._get_article_directory(article_scope)
            relative_path = os.path.relpath(path, article_scope)
            if directory.is_own_file(relative_path):
                return []
            if relative_path in directory.used_archives:
                return packages.read_remaining_members(directory, relative_path, file)
        file_type = None
        with suppress(FigureError):
            file_type = detect_file_type(file)
        if file_type is FileType.IMAGE or (file_type is None and not path.lower().endswith(ARTICLE_SUFFIXES)):
            return [FigureGroup([Figure(id=self._get_id(path), read=file)])]
        if file_type is FileType.JATS:
            return packages.read_or_fail(partial(self._read_document, path), self._get_id(path))
        return packages.read_or_fail(partial(packages.read_article_groups, file), self._get_id(path))

    def _read_document(self, path: str) -> list[FigureGroup]:
        directory, name = str(Path(path).parent), Path(path).name
        if is_jats_file(name, File(Path(path))) and not is_ignored_name(name):
            return self._get_article_directory(directory).read_document(name)
        return self._build_article_directory(directory, {name: File(Path(path))}).read_document(name)

    def _read_manifest_rows(self, path: str, rows: list[manifest.Row]) -> Iterator[FigureGroup]:
        for row in rows:
            origin = f"{build_path_id(path)}, line {row.line}"
            if row.id and row.id in self._ids:
                raise InputError(f"{origin}: the id {row.id!r} already belongs to another figure.")
            figure = Figure(
                id=row.id or f"{self._get_id(path)}#line={row.line}",
                read=build_failing_reader("missing_image", f"{origin}: the row has no `image`."),
                caption=row.caption,
                article=row.article,
                license=row.license,
                source=row.source,
            )
            if row.image_path:
                figure = replace(
                    figure, id=row.id or self._get_id(str(row.image_path)), read=File(row.image_path, origin)
                )
            yield FigureGroup([figure])
