"""The figures of a JATS article."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from figpoint import limits
from figpoint.articles.jats import metadata
from figpoint.articles.jats.graphics import AmbiguousLinkError, FileIndex, Link, build_missing_reader, parse_link
from figpoint.articles.jats.markup import Element, extract_text, get_href, join_texts, parse_xml
from figpoint.articles.jats.rights import RightsResolver
from figpoint.errors import FigureError
from figpoint.figure import Figure, IdAllocator, ImageReader, build_failing_reader
from figpoint.readers import InMemoryFile

type LinkResolver = Callable[[Link], ImageReader | None]  # may raise AmbiguousLinkError

_FIGURE_TAGS = ("fig", "fig-group")
_GRAPHIC_TAGS = ("graphic", "inline-graphic")
_ATTACHMENT_TAGS = ("self-uri", "media", "inline-media", "supplementary-material", "inline-supplementary-material")
_GRAPHIC_OWNER_TAGS = (
    *_FIGURE_TAGS,
    *("caption", "legend", "disp-formula", "inline-formula", "table-wrap", "supplementary-material"),
)
_LABEL_WITH_TITLE = re.compile(r"(\D{1,30}\d+\w?)[.:]\s+(\S+\s+\S+\s+\S.*)")
_DOI_LINE = re.compile(r"(?:DOI:\s*)?(?:https?://(?:dx\.)?doi\.org/)?10\.\d{4,}/\S+")
_THUMBNAIL_VARIANT = re.compile(r"thumb|scielo-\d+x\d+", re.IGNORECASE)
_PRINT_VARIANT = re.compile(r"\bprint", re.IGNORECASE)


@dataclass(frozen=True)
class _FigureElement:
    """One figure's markup.

    Attributes:
        key: The part of the figure's id after "#".
        owners: The elements whose labels and captions belong to the figure, outermost first.
        graphics: The alternative renditions of its image.
    """

    key: str
    owners: list[Element]
    graphics: list[Element]


class JatsArticle:
    """One `<article>` element. `name` is its DOI, else its PMCID, else `digest`, the hash of its file."""

    def __init__(self, element: Element, digest: str) -> None:
        self._element = element
        self.source = metadata.extract_source(element)
        self.name = self.source.doi or self.source.pmcid or digest
        self.has_body = element.find("body/*") is not None

    def list_links(self, *, graphics_only: bool = False) -> list[Link]:
        """Return the article's links to files: its graphics and, by default, PDFs, media and supplements too."""
        elements = self._element.iter(*_GRAPHIC_TAGS, *(() if graphics_only else _ATTACHMENT_TAGS))
        return [parse_link(href) for href in dict.fromkeys(map(get_href, elements)) if href]

    def read_figures(self, resolve_link: LinkResolver) -> list[Figure]:
        """Return every figure. No image is read, and a figure without one raises `FigureError` from its `read`.

        Raises:
            FigureError: The article has too many figures.
        """
        figure_elements = list(self._iterate_figure_elements())
        figure_count = len(figure_elements)
        limits.check_limit(
            limits.MAX_ARTICLE_FIGURES, figure_count, reason="article_too_large", unit="figures", of="article"
        )
        mentions, ids = metadata.extract_mentions(self._element), IdAllocator()
        figures = []
        for element in figure_elements:
            labels, captions = zip(*map(_extract_label_and_caption, element.owners), strict=True)
            part_label, part_caption = "", ""
            if element.graphics and element.graphics[0] is not element.owners[-1]:
                part_label, part_caption = _extract_label_and_caption(element.graphics[0])
            if part_caption and part_label:
                part_caption = f"({part_label.strip('()')}) {part_caption}"
            targets = (*element.owners[0].iterancestors("block-alternatives"), *element.owners)
            figures.append(
                self.build_figure(
                    ids.allocate(element.key),
                    resolve_image([get_href(graphic) for graphic in element.graphics], resolve_link),
                    label=join_texts(*dict.fromkeys([*labels, part_label])),
                    caption=join_texts(*captions, part_caption),
                    elements=[*element.graphics, *reversed(element.owners)],
                    mentions=[sentence for target in targets for sentence in mentions.get(target.get("id", ""), ())],
                )
            )
        return figures

    def build_figure(
        self,
        key: str,
        read: ImageReader,
        *,
        label: str,
        caption: str,
        elements: list[Element] | None = None,
        mentions: list[str] | None = None,
    ) -> Figure:
        """Return the figure `key` of this article, with the rights that apply to `elements`, or else to the article."""
        rights = self._rights_resolver.resolve_rights(elements or [self._element], caption)
        return Figure(
            id=f"{self.name}#{key}",
            read=read,
            caption=caption or None,
            article=self.name,
            license=rights.license,
            source=structs.replace(
                self.source,
                label=label or None,
                mentions=tuple(dict.fromkeys(mentions or ())),
                credit=rights.credit,
                copyright_holder=rights.copyright_holder,
            ),
        )

    @cached_property
    def _rights_resolver(self) -> RightsResolver:
        return RightsResolver(self._element)

    def _iterate_figure_elements(self) -> Iterator[_FigureElement]:
        graphics_by_owner = _group_graphics(self._element)
        redundant_elements = _find_redundant_alternatives(self._element)
        standalone_parts = {
            graphic: part
            for part in _split_parts(graphics_by_owner.get(None, []))
            if (graphic := next(filter(_has_caption, part), None)) is not None
        }
        counts = {"fig": 0, "graphic": 0}
        for element in self._element.iter(*_FIGURE_TAGS, "graphic"):
            if element in standalone_parts:
                kind, owners = "graphic", [element]
                parts = [sorted(standalone_parts[element], key=lambda graphic: graphic is not element)]
            elif element.tag != "graphic" and _is_figure(element, graphics_by_owner):
                kind, owners = "fig", _list_owners(element, graphics_by_owner)
                parts = _split_parts(graphics_by_owner.get(element, [])) or [[]]
            else:
                continue
            counts[kind] += 1
            key = element.get("id") or f"{kind}{counts[kind]}"
            for number, graphics in enumerate(parts if element not in redundant_elements else (), 1):
                yield _FigureElement(key + (f"-part{number}" if len(parts) > 1 else ""), owners, graphics)


def parse_articles(xml: bytes) -> list[JatsArticle]:
    """Return the articles in a JATS document or in an envelope, such as an OAI-PMH reply.

    Raises:
        FigureError: The XML is malformed or holds no article.
    """
    elements = [element for element in parse_xml(xml).iter("article") if element.find(".//article") is None]
    if not elements:
        raise FigureError("bad_article", "The XML holds no JATS <article>.")
    digest = InMemoryFile(xml).compute_digest()
    return [JatsArticle(element, digest) for element in elements]


def read_jats(xml: bytes, files: Mapping[str, ImageReader]) -> list[Figure]:
    """Return every figure that the XML names. No reader is called.

    Args:
        xml: A JATS document.
        files: The readers of the article's files, by name. A figure whose image is not among them raises `FigureError`
            from its `read`.

    Raises:
        FigureError: The XML is malformed, holds no article or exceeds a limit.
    """
    index, ids = FileIndex(files), IdAllocator()

    def resolve_link(link: Link) -> ImageReader | None:
        return files.get(index.find_relative(link, "") or index.find_anywhere(link) or "")

    figures = (figure for article in parse_articles(xml) for figure in article.read_figures(resolve_link))
    return [replace(figure, id=ids.allocate(figure.id)) for figure in figures]


def resolve_image(hrefs: list[str], resolve_link: LinkResolver) -> ImageReader:
    """Return the reader of the best of an image's alternative `hrefs`, or a reader that raises `missing_image`."""
    hrefs = sorted(filter(None, hrefs), key=lambda href: href.lower().endswith((".gif", ".eps", ".svg", ".pdf")))
    if not hrefs:
        return build_failing_reader("missing_image", "The article names this figure but links to no image.")
    missing_reader = build_missing_reader(hrefs[0])
    for href in hrefs:
        try:
            if reader := resolve_link(parse_link(href)):
                return reader
        except AmbiguousLinkError as error:
            missing_reader = build_missing_reader(href, str(error))
    return missing_reader


def _group_graphics(article: Element) -> dict[Element | None, list[Element]]:
    """Group graphics by their figure, formula or table, or None. Inline ones count where an owner has no others."""
    graphics_by_owner: dict[Element | None, list[Element]] = {}
    for tag in _GRAPHIC_TAGS:
        groups: dict[Element | None, list[Element]] = defaultdict(list)
        for graphic in article.iter(tag):
            groups[next(graphic.iterancestors(*_GRAPHIC_OWNER_TAGS), None)].append(graphic)
        graphics_by_owner = dict(groups) | graphics_by_owner
    return graphics_by_owner


def _find_redundant_alternatives(article: Element) -> set[Element]:
    """Return the elements in all but one version, such as one language, of each `<block-alternatives>`."""
    redundant_elements: set[Element] = set()
    for alternatives in article.iter("block-alternatives"):
        versions = _exclude_variant(_PRINT_VARIANT, alternatives.findall("*"))
        selected = max(versions, key=lambda version: version.find(".//graphic") is not None, default=None)
        redundant_elements.update(
            element for child in alternatives if child is not selected for element in child.iter()
        )
    return redundant_elements


def _has_caption(graphic: Element) -> bool:
    return graphic.tag == "graphic" and any(_extract_label_and_caption(graphic))


def _is_figure(element: Element, graphics_by_owner: Mapping[Element | None, list[Element]]) -> bool:
    """A group that holds the graphic itself is one figure, and its members are the caption in several languages."""
    if element in graphics_by_owner:
        return True
    group = next(element.iterancestors("fig-group"), None)
    return element.tag == "fig" and (group is None or group not in graphics_by_owner)


def _list_owners(element: Element, graphics_by_owner: Mapping[Element | None, list[Element]]) -> list[Element]:
    if element.tag == "fig-group":
        return [element, *[member for member in element.iterfind("fig") if member not in graphics_by_owner][:1]]
    return [*element.iterancestors("fig-group"), element]


def _exclude_variant(variant: re.Pattern[str], elements: list[Element]) -> list[Element]:
    """Return the elements that are not marked as `variant`, or all if all are."""
    attributes = ("specific-use", "content-type")
    return [
        element for element in elements if not any(variant.search(element.get(name, "")) for name in attributes)
    ] or elements


def _split_parts(graphics: list[Element]) -> list[list[Element]]:
    """Group graphics into separate images, each a list of its renditions."""
    parts: dict[object, list[Element]] = defaultdict(list)
    for graphic in _exclude_variant(_THUMBNAIL_VARIANT, _exclude_variant(_PRINT_VARIANT, graphics)):
        alternatives = next(graphic.iterancestors("alternatives"), None)
        stem = re.sub(r"\.[a-z]{3,4}$", "", get_href(graphic).lower())
        parts[stem if alternatives is None else alternatives].append(graphic)
    return list(parts.values())


def _extract_label_and_caption(owner: Element) -> tuple[str, str]:
    label, title = extract_text(owner.find("label")), ""
    if match := _LABEL_WITH_TITLE.fullmatch(label):
        label, title = match.groups()
    captions = _exclude_variant(_PRINT_VARIANT, owner.findall("caption"))[:1]
    blocks = [*captions, *owner.iterchildren("p", "list", "def-list", "legend")]
    return label.rstrip(".: "), join_texts(_add_full_stop(title), *map(_extract_caption_text, blocks))


def _extract_caption_text(block: Element) -> str:
    if block.tag != "caption" or (block.text or "").strip() or any(child.tag not in ("title", "p") for child in block):
        return extract_text(block)
    paragraphs = map(extract_text, _exclude_variant(_PRINT_VARIANT, block.findall("p")))
    body = join_texts(*(paragraph for paragraph in paragraphs if not _DOI_LINE.fullmatch(paragraph)))
    title = extract_text(block.find("title"))
    return join_texts(_add_full_stop(title) if body and not body[0].islower() else title, body)


def _add_full_stop(title: str) -> str:
    return title if not title or title[-1] in ".:;,?!" else f"{title}."
