"""A PDF's DOI, title, attribution and licence, from its metadata and its text. A doubtful value is left out."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

from lxml import etree

from figpoint import licenses
from figpoint.articles.pdf.content import LINE_END_HYPHEN
from figpoint.articles.pdf.layout import Document
from figpoint.articles.pdf.text import Block, build_blocks, join_lines
from figpoint.results import Source

MAX_XMP_BYTES = 2**20
LICENSE_CONTEXT = (250, 400)  # characters before and after a licence's name
MIN_TITLE_WORDS = 3
MIN_TITLE_SCALE = 1.25  # of the first page's commonest font size

_DOI = re.compile(r"\b10\.\d{4,9}/[^\s\"<>]+")
_DATA_DOI = re.compile(r"10\.(?:6084|5281|5061|17632|13039)/")  # figshare, Zenodo, Dryad, Mendeley Data, funders
_LICENSE = re.compile(r"Creative\s*Commons|creativecommons\.org|CC[ -]?(?:BY|0)\b")
_ARTICLE_SUBJECT = re.compile(r"open[ -]access|this (?:article|work|paper|preprint|manuscript)|licensee|©", re.I)
_YEAR = r"(?:19|20)\d\d"
_COPYRIGHT = re.compile(
    rf"(?:©|Ⓒ|ª|Copyright:?(?: ?©)?) ?(?:(?P<year>{_YEAR})[,.]? (?:by )?)?"
    r"(?P<holder>(?:the )?[A-Z]"
    r"(?:et al\.?|(?<=\b[A-Z])\.|(?![.;]| (?:19|20)\d\d| This | All rights| Published)[^©]){2,120})"
    rf"(?:[.,]? (?P<later_year>{_YEAR}))?"
)
_PUBLICATION_YEAR = re.compile(rf"(?:Published|Posted)(?i: online| date)?:? [\w ,.]{{0,20}}?\b({_YEAR})\b")
_JOURNAL = re.compile(rf"([A-Z][^\d]{{3,100}}?)[,.]? (?:\(?{_YEAR}|\d+ ?[(:,]|doi:|https?://)")
_ARTICLE_TYPE = re.compile(r"^(?:(?:Research|Review|Original) Article|Case Report|Clinical Study) (?=[A-Z])")
_NAME = re.compile(r"[^\W\d_a-z][\w.'’-]*(?: [\w.'’-]+){0,3} [^\W\d_a-z][\w'’-]+")
_NOT_A_NAME = re.compile(r"\b(?:of|for|in|the|Article|Research|Report|Review|Universi\w+|Department|Hospital|Access)\b")


def read_source(data: bytes, properties: Mapping[str, str], document: Document) -> Source:
    """Return the fields of `Source` that all the figures share.

    Args:
        data: The PDF file, which is searched for an uncompressed XMP packet.
        properties: The document information dictionary.
        document: The PDF's pages.
    """
    blocks = _read_first_page(document)
    front_text = join_lines("\n".join(document.page_texts[:2]).splitlines())
    front_letters = _keep_letters(front_text)
    xmp = _read_xmp(data, properties["Title"])
    declared_titles = [
        title
        for title in (" ".join(text.split()) for text in (properties["Title"], *xmp.get("title", ())))
        if len(title.split()) >= MIN_TITLE_WORDS and _keep_letters(title)[:30] in front_letters
    ]
    title_block = _find_title_block(blocks)
    declared_authors = [
        names
        for names in (_split_names(", ".join(xmp.get("creator", ()))), _split_names(properties["Author"]))
        if all(_keep_letters(name.split()[-1]) in front_letters for name in names)
    ]
    journal = _JOURNAL.match(properties["Subject"])
    notices = [*xmp.get("copyright", ()), *(block.text for block in blocks), front_text]
    notice = next((m for text in notices for m in _COPYRIGHT.finditer(text) if m["year"] or m["later_year"]), None)
    published = _PUBLICATION_YEAR.search(front_text)
    year = published[1] if published else notice and (notice["year"] or notice["later_year"])
    return Source(
        doi=find_doi(data, properties, document),
        title=next(iter(declared_titles), _ARTICLE_TYPE.sub("", title_block.text) if title_block else None),
        authors=max([*declared_authors, _find_byline(blocks, title_block)], key=len),
        journal=next(iter(xmp.get("publicationName", ())), journal[1] if journal else None),
        year=int(year) if year else None,
        copyright_holder=notice["holder"].strip(" ,") if notice else None,
    )


def find_license(page_texts: list[str], captions: list[str]) -> str | None:
    """Return the article's Creative Commons licence. One that is named in `captions`, or in passing, is not."""
    caption_letters = _keep_letters(" ".join(filter(_LICENSE.search, captions)))
    for index, page_text in enumerate(page_texts):
        if not ("CC" in page_text or "ommons" in page_text):
            continue
        text = join_lines(page_text.splitlines())
        for match in _LICENSE.finditer(text):
            before = text[max(0, match.start() - LICENSE_CONTEXT[0]) : match.start()]
            statement = text[match.start() : match.start() + LICENSE_CONTEXT[1]]
            if caption_letters and _keep_letters(before[-25:] + match[0]) in caption_letters:
                continue
            is_repeated = sum(match[0] in other for other in page_texts[:8]) > min(len(page_texts), 8) / 2
            is_about_article = not index or is_repeated or _ARTICLE_SUBJECT.search(before)
            if is_about_article and (name := licenses.parse_creative_commons(statement)):
                return name
    return None


def _read_first_page(document: Document) -> list[Block]:
    return build_blocks([line for line in document.read_page(0).lines if line.is_upright])


def _keep_letters(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.casefold())


def _read_xmp(data: bytes, title: str) -> dict[str, list[str]]:
    """Return the values of the document's XMP packet by local name. Embedded images have packets of their own."""
    end = len(data)
    while (end := data.rfind(b"</x:xmpmeta>", 0, end)) >= 0:
        start = data.rfind(b"<x:xmpmeta", max(0, end - MAX_XMP_BYTES), end)
        if start < 0:
            break
        root = etree.fromstring(data[start:end], etree.XMLParser(recover=True, resolve_entities=False))
        elements = () if root is None else root.iterfind(".//{*}Description/{*}*")
        values = {
            str(element.tag).rpartition("}")[2]: [text.strip() for text in element.itertext() if text.strip()]
            for element in elements
        }
        if values.get("doi") or (title.strip() and title.strip() in values.get("title", ())):
            return values
    return {}


def _clean_doi(text: str) -> str:
    doi = text.rstrip(".,;:")
    while doi[-1] in ")]" and doi.count(doi[-1]) > doi.count("(" if doi[-1] == ")" else "["):
        doi = doi[:-1].rstrip(".,;:")
    return doi


def _list_whole_dois(block: Block) -> Iterator[str]:
    """Yield the DOIs in `block`, except one that ends a line and may continue on the next."""
    for text, next_text in pairwise([*(line.text for line in block.lines), ""]):
        for match in _DOI.finditer(text):
            may_continue = re.match(r"(?!http|www|doi|\S+@)(?:[a-z\d./_(-]|\S*\d)", next_text)
            if match.end() < len(text) or not (may_continue or text[-1] in f"-/_({LINE_END_HYPHEN}"):
                yield _clean_doi(match[0])


def find_doi(data: bytes, properties: Mapping[str, str], document: Document) -> str | None:
    """Return the DOI in the metadata, or else the first page's that occurs most often in the document."""
    xmp = _read_xmp(data, properties["Title"])
    if match := _DOI.search(" ".join([*xmp.get("doi", ()), *xmp.get("identifier", ()), properties["Subject"]])):
        return _clean_doi(match[0])
    blocks = _read_first_page(document)
    dois = {doi for block in blocks for doi in _list_whole_dois(block) if not _DATA_DOI.match(doi)}
    text = "\n".join(document.page_texts)
    counts = Counter(
        {doi: text.count(doi) for doi in dois if not any(doi in other for other in dois - {doi}) or text.count(doi) > 2}
    )
    (doi, count), (_, next_count), *_ = [*counts.most_common(2), (None, -1), (None, -1)]
    return doi if count > next_count else None


def _find_title_block(blocks: list[Block]) -> Block | None:
    """Return the block in the largest type, if that is clearly larger than the page's text and is no running head."""
    candidates = [
        block for block in blocks if len(block.text.split()) > MIN_TITLE_WORDS and not block.lines[0].is_repeated
    ]
    title = max(candidates, key=lambda block: block.style.size, default=None)
    text_size = max(blocks, key=lambda block: len(block.text)).style.size if blocks else 0
    is_title = title and title.style.size >= MIN_TITLE_SCALE * text_size and "Journal" not in title.text
    return title if is_title else None


def _find_byline(blocks: list[Block], title: Block | None) -> tuple[str, ...]:
    if title is None:
        return ()
    below = (
        block for block in blocks if block.box.top > title.box.bottom and block.box.measure_x_overlap(title.box) > 0
    )
    byline = next((block for block in below if len(block.text) > 5), None)
    is_complete = byline and not byline.text.endswith((",", "and"))
    return _split_names(byline.text) if byline and is_complete else ()


def _split_names(text: str) -> tuple[str, ...]:
    """Return the personal names in a list, without degrees and affiliation marks; none if any item is not a name."""
    text = re.sub(r"ID\b|\b(?:MD|PhD|MSc|MPH|BSc|MBBS)\b|[\d*∗†‡§¶#✉☯]", "", text)
    items = (" ".join(item.split()) for item in re.split(r"[,;·•|&]|\band\b", text))
    names = tuple(item for item in items if len(item) > 1)
    return names if all(_NAME.fullmatch(name) and not _NOT_A_NAME.search(name) for name in names) else ()
