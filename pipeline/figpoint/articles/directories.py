"""The JATS documents of one directory, on disk or in an archive, and which files are each article's own."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache

from figpoint.articles.archives import list_archive
from figpoint.articles.file_types import get_stem, get_suffix, is_archive_name, is_jats_file, normalize_name
from figpoint.articles.jats import meca
from figpoint.articles.jats.graphics import AmbiguousLinkError, FileIndex, Link
from figpoint.articles.jats.reader import JatsArticle, parse_articles
from figpoint.errors import FigureError
from figpoint.figure import FigureGroup
from figpoint.readers import Readable


class ArticleDirectory:
    """Resolves the links of the articles in one directory, so that none gets another's image.

    An archive or subdirectory that is named after a document, its DOI or its PMCID belongs to that article. Any other
    file is used only if no other article links to the same name.

    Attributes:
        used_archives: The archives from which an image was taken, by path, each with its members by path.
    """

    def __init__(self, files: Mapping[str, Readable], documents: Collection[str]) -> None:
        """Index `files`, by relative POSIX path. `documents` are those that are JATS, and share one directory."""
        self._files = dict(files)
        self._documents = documents
        self._base_directory = posixpath.dirname(next(iter(documents)))
        self._parse_document = lru_cache(maxsize=1)(lambda path: parse_articles(files[path]()))
        self._index = FileIndex(files)
        self._paths_by_container: dict[str, list[str]] = defaultdict(list)
        self._shared_paths: list[str] = []
        document_stems = {get_stem(posixpath.basename(path)) for path in documents}
        for path in files:
            *containers, name = path.removeprefix(f"{self._base_directory}/").split("/")
            stems = set(map(normalize_name, containers)) | ({get_stem(name)} if is_archive_name(name) else set())
            for stem in stems:
                self._paths_by_container[stem].append(path)
            if stems.isdisjoint(document_stems):
                self._shared_paths.append(path)
        self._shared_index = FileIndex(self._shared_paths)
        self._members_by_archive: dict[str, dict[str, Readable]] = {}
        self._archive_by_member: dict[str, str] = {}
        self._own_stems: set[str] = set()
        self._full_text_dois: set[str] = set()
        self._stems_without_full_text: set[str] = set()
        self.used_archives: dict[str, dict[str, Readable]] = {}

    def read_document(self, path: str) -> list[FigureGroup]:
        """Return the figures of each article in the document at `path`, and record which files are their own.

        Raises:
            FigureError: The document is unreadable or exceeds a limit.
        """
        try:
            articles = self._parse_document(path)
            return [self._read_article(article, path, is_alone=len(articles) == 1) for article in articles]
        finally:
            self._parse_document.cache_clear()

    def is_own_file(self, path: str) -> bool:
        """Return whether a document that has been read links to the file or a rendition, or shares its stem or DOI.

        The PDF of an article whose JATS has only metadata is not its own file, because it holds the figures.
        """
        stem = get_stem(path)
        if get_suffix(path) == ".pdf" and stem in self._stems_without_full_text:
            return False
        if stem in self._own_stems:
            return True
        if get_suffix(path) != ".pdf" or not self._full_text_dois or path not in self._files:
            return False
        from figpoint.articles.pdf.reader import read_pdf_doi

        with suppress(FigureError):
            return (read_pdf_doi(self._files[path]) or "").lower() in self._full_text_dois
        return False

    def list_other_files(self) -> dict[str, Readable]:
        """Return the files that are no article's own, with each of `used_archives` replaced by its members."""
        files = {path: file for path, file in self._files.items() if path not in self._archive_by_member}
        for path, members in self.used_archives.items():
            del files[path]
            files |= {} if self.is_own_file(path) else members
        return {path: file for path, file in files.items() if not self.is_own_file(path)}

    def _read_article(self, article: JatsArticle, path: str, *, is_alone: bool) -> FigureGroup:
        doi = article.source.doi or ""
        doi_suffix = doi.partition("/")[2]
        names = [doi_suffix, doi_suffix.removeprefix("journal."), doi.replace("/", "_"), article.source.pmcid or ""]
        keys = {normalize_name(name) for name in names if name}
        if is_alone:
            keys.add(get_stem(posixpath.basename(path)))
        own_paths = list(dict.fromkeys(path for key in keys for path in self._paths_by_container.get(key, ())))
        get_own_index = cache(lambda: FileIndex([*own_paths, *self._list_members(own_paths)]))
        stems = {posixpath.join(normalize_name(self._base_directory), key) for key in keys}

        def resolve_link(link: Link, *, is_figure: bool = True) -> Readable | None:
            same_path_articles, same_stem_articles = self._get_linking_articles(link)
            link_path = None
            if same_path_articles <= {article.name}:
                link_path = self._index.find_relative(link, self._base_directory)
            link_path = link_path or get_own_index().find_anywhere(link)
            if not link_path and not same_stem_articles <= {article.name}:
                raise AmbiguousLinkError("is not among its own files, and another article beside it names it too")
            link_path = link_path or self._shared_index.find_anywhere(link)
            if not link_path and (is_figure or self.used_archives):
                link_path = self._shared_archive_index.find_anywhere(link)
            if not link_path:
                return None
            stems.add(get_stem(link_path))
            if is_figure and (archive_path := self._archive_by_member.get(link_path)):
                self.used_archives[archive_path] = self._members_by_archive[archive_path]
            return self._files[link_path]

        figures = article.read_figures(resolve_link)
        if is_alone and len(self._documents) == 1 and meca.MANIFEST_NAME in self._files:
            figures = meca.merge_manifest_figures(self._files[meca.MANIFEST_NAME](), article, figures, resolve_link)
        for link in article.list_links():
            with suppress(AmbiguousLinkError):
                resolve_link(link, is_figure=False)
        self._own_stems |= stems
        if not figures and not article.has_body:
            self._stems_without_full_text |= stems
        elif doi:
            self._full_text_dois.add(doi.lower())
        return FigureGroup(figures, article.name, article.source)

    def _get_linking_articles(self, link: Link) -> tuple[set[str], set[str]]:
        """Return the names of the articles that link to the same directory and stem, and to the same stem."""
        articles = self._articles_by_link
        return articles.get((link.directory, link.stem), set()), articles.get((None, link.stem), set())

    @cached_property
    def _articles_by_link(self) -> dict[tuple[str | None, str], set[str]]:
        articles_by_link: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        for path in self._documents:
            with suppress(FigureError):
                for article in self._parse_document(path):
                    for link in article.list_links(graphics_only=True):
                        articles_by_link[link.directory, link.stem].add(article.name)
                        articles_by_link[None, link.stem].add(article.name)
        return articles_by_link

    @cached_property
    def _shared_archive_index(self) -> FileIndex:
        """The members of the archives that are neither named after a document nor packages of another article."""
        all_members = (self._list_members([path]) for path in self._shared_paths)
        return FileIndex(
            path
            for member_paths in all_members
            if not any(is_jats_file(path, self._files[path]) for path in member_paths)
            for path in member_paths
        )

    def _list_members(self, paths: list[str]) -> list[str]:
        """Add the members of the archives among `paths` to the files, as "archive.zip/name", and return their paths."""
        archive_paths = list(filter(is_archive_name, paths))
        for archive_path in archive_paths:
            if archive_path not in self._members_by_archive:
                members: dict[str, Readable] = {}
                with suppress(FigureError):  # its figures then fail as missing
                    members = {
                        f"{archive_path}/{name}": file for name, file in list_archive(self._files[archive_path]).items()
                    }
                self._members_by_archive[archive_path] = members
                self._archive_by_member |= dict.fromkeys(members, archive_path)
                self._files |= members
        return [path for archive_path in archive_paths for path in self._members_by_archive[archive_path]]
