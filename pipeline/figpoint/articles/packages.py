"""An article in any of the forms in which it arrives."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from msgspec import structs

from figpoint.articles.archives import list_archive
from figpoint.articles.directories import ArticleDirectory
from figpoint.articles.file_types import FileType, classify_listed_file, detect_file_type, is_jats_file
from figpoint.errors import FigureError, describe_failure
from figpoint.figure import Figure, FigureGroup, IdAllocator, build_failing_reader
from figpoint.readers import InMemoryFile, Readable

MAX_ARCHIVE_DEPTH = 2  # an archive of article packages


def read_article(article: bytes | Readable) -> list[Figure]:
    """Return the figures of a ZIP, MECA, tar.gz, PDF or JATS file, whose type is detected from its content.

    An image is unpacked only when its figure is read, and a missing one raises `FigureError` then.
    `figpoint.inputs.expand_pages` gives the later pages of a figure that is a TIFF.

    Raises:
        FigureError: The file cannot be read at all, or exceeds a limit.
    """
    ids = IdAllocator()
    figures = (figure for group in read_article_groups(article) for figure in group.figures)
    return [replace(figure, id=ids.allocate(figure.id)) for figure in figures]


def read_article_groups(article: bytes | Readable, *, depth: int = 1) -> list[FigureGroup]:
    """Return the figures of `read_article` by article. Two versions of one article have the same ids.

    Args:
        article: The file or its content.
        depth: The file's nesting level in archives, from 1.
    """
    file = InMemoryFile(article) if isinstance(article, bytes) else article
    match detect_file_type(file):
        case FileType.JATS:
            return ArticleDirectory({".xml": file}, [".xml"]).read_document(".xml")
        case FileType.PDF:
            return [_read_pdf_group(file)]
        case FileType.ARCHIVE if depth > MAX_ARCHIVE_DEPTH:
            raise FigureError("bad_article", f"Archives are nested more than {MAX_ARCHIVE_DEPTH} deep.")
        case FileType.ARCHIVE:
            return _read_archive(file, depth)
    raise FigureError("bad_article", "The file is not a JATS, ZIP, MECA, tar.gz or PDF article.")


def read_or_fail(read_groups: Callable[[], list[FigureGroup]], failure_id: str) -> list[FigureGroup]:
    """Return `read_groups()` or, if it raises, one figure `failure_id` that fails with the reason."""
    try:
        return read_groups()
    except Exception as error:  # one bad article must not keep the others from being listed
        failure = describe_failure(error, "fetch")
        return [FigureGroup([Figure(id=failure_id, read=build_failing_reader(failure.reason, failure.message))])]


def read_remaining_members(directory: ArticleDirectory, path: str, archive: Readable) -> Iterator[FigureGroup]:
    """Yield the inputs in the `archive` at `path`, one of `directory.used_archives`, that are no article's own."""
    members = directory.used_archives[path]
    files = {name.removeprefix(f"{path}/"): file for name, file in members.items() if not directory.is_own_file(name)}
    return _read_other_files(files, archive, depth=1)


def _read_pdf_group(file: Readable) -> FigureGroup:
    from figpoint.articles.pdf.reader import read_pdf

    figures = read_pdf(file)
    source = next((figure.source for figure in figures if figure.source), None)
    shared_source = source and structs.replace(source, label=None, mentions=(), credit=None, box=None)
    return FigureGroup(figures, figures[0].article if figures else None, shared_source)


def _read_archive(archive: Readable, depth: int) -> list[FigureGroup]:
    files = list_archive(archive)
    documents_by_directory: dict[str, list[str]] = defaultdict(list)
    for path, file in files.items():
        if is_jats_file(path, file):
            documents_by_directory[posixpath.dirname(path)].append(path)
    files_by_directory = _group_by_article_directory(files, documents_by_directory)
    other_files = files_by_directory[None]
    document_count = sum(map(len, documents_by_directory.values()))
    digest = archive.compute_digest() if document_count > 1 else ""
    groups: list[FigureGroup] = []
    for name, documents in documents_by_directory.items():
        directory = ArticleDirectory(files_by_directory[name], documents)
        for path in documents:
            read_groups = partial(directory.read_document, path)
            groups += read_groups() if document_count == 1 else read_or_fail(read_groups, f"{digest}#{path}")
        other_files |= directory.list_other_files()
    # In one article's package, images that no link matches are probably those of its figures that fail as missing.
    if document_count == 1 and any(not isinstance(figure.read, Readable) for figure in groups[0].figures):
        other_files = {
            path: file for path, file in other_files.items() if classify_listed_file(path, file) is not FileType.IMAGE
        }
    groups += _read_other_files(other_files, archive, depth)
    if not groups:
        raise FigureError("no_figures", "The archive holds no JATS, images or PDFs.")
    return groups


def _read_other_files(files: Mapping[str, Readable], archive: Readable, depth: int) -> Iterator[FigureGroup]:
    """Yield the images, PDFs and packages among `files`, which are members of `archive`."""
    digest = None
    for path, file in sorted(files.items()):
        if file_type := classify_listed_file(path, file):
            digest = digest or archive.compute_digest()
            if file_type is FileType.IMAGE:
                yield FigureGroup([Figure(id=f"{digest}#{path}", read=file)])
            else:
                yield from read_or_fail(partial(read_article_groups, file, depth=depth + 1), f"{digest}#{path}")


def _group_by_article_directory(
    files: Mapping[str, Readable], directories: Collection[str]
) -> dict[str | None, dict[str, Readable]]:
    """Group files by the nearest of `directories` above them, or None. If there is only one, it has every file."""
    groups: dict[str | None, dict[str, Readable]] = defaultdict(dict)
    default_directory = next(iter(directories)) if len(directories) == 1 else None
    for path, file in files.items():
        directory = posixpath.dirname(path)
        while directory and directory not in directories:
            directory = posixpath.dirname(directory)
        groups[directory if directory in directories else default_directory][path] = file
    return groups
