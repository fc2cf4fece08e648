"""A JATS article's identifiers and attribution, and the sentences that cite each figure."""

import re
from collections import defaultdict
from itertools import islice

from figpoint.articles.jats.markup import CITATION_MARK, Element, extract_text, get_href, join_texts
from figpoint.captions.sentences import split_sentences
from figpoint.results import Source

PREPRINT_DOI_PREFIXES = ("10.1101/", "10.64898/")  # bioRxiv and medRxiv, which write version 2 as "1.2"

_DOI_PREFIX = re.compile(r"^(?:https?://(?:dx\.)?doi\.org/|doi:\s*)")


def extract_source(article: Element) -> Source:
    """Return the fields of `Source` that all the article's figures share."""
    ids: dict[str | None, str] = {}
    for element in article.iterfind("front/article-meta/article-id"):
        ids.setdefault(element.get("pub-id-type"), extract_text(element))
    doi = _DOI_PREFIX.sub("", ids.get("doi", ""))
    pmcid = (ids.get("pmcid") or ids.get("pmc") or "").removeprefix("PMC")
    return Source(
        doi=doi or None,
        pmcid=f"PMC{pmcid}" if pmcid else None,
        version=_extract_version(article, doi, ids.get("pmcid-ver", "")),
        title=extract_text(article.find("front/article-meta/title-group/article-title")) or None,
        authors=_extract_authors(article),
        journal=extract_text(article.find("front/journal-meta//journal-title")) or None,
        year=_extract_year(article),
    )


def _extract_version(article: Element, doi: str, versioned_pmcid: str) -> int | None:
    pattern = r"(\d{1,4})$" if doi.startswith(PREPRINT_DOI_PREFIXES) else r"^v?(\d{1,4})(?:\.\d+)?$"
    matches = [
        re.search(r"\.(\d{1,4})$", versioned_pmcid),
        *(re.search(pattern, extract_text(element)) for element in article.iterfind("front//article-version")),
        *(re.search(r"-v(\d{1,4})\.pdf$", get_href(element)) for element in article.iterfind("front//self-uri")),
    ]
    return next((int(match[1]) for match in matches if match), None)


def _extract_authors(article: Element) -> tuple[str, ...]:
    names = (
        _format_contributor(contributor)
        for group in article.iterfind("front/article-meta/contrib-group")
        for contributor in group.iterfind("contrib")
        if contributor.get("contrib-type", "editor" if "edit" in group.get("content-type", "") else "author").lower()
        in ("author", "authors", "corresp")
    )
    return tuple(filter(None, names))


def _format_contributor(contributor: Element) -> str:
    name = next(contributor.iter("name", "string-name", "collab", "collab-name"), None)
    if name is None:
        return ""
    if name.tag == "collab":  # it may list the group's members
        words = (extract_text(child) for child in name if child.tag not in ("contrib-group", "xref"))
        return " ".join(join_texts(name.text, *words).split())
    parts = (extract_text(name.find(tag)) for tag in ("given-names", "surname", "suffix"))
    return join_texts(*parts) or extract_text(name)


def _extract_year(article: Element) -> int | None:
    """Return the earliest year of publication, or else the copyright year."""
    for path in ("front/article-meta/pub-date/year", "front/article-meta//copyright-year"):
        if years := [int(text) for text in map(extract_text, article.iterfind(path)) if re.fullmatch("[0-9]{4}", text)]:
            return min(years)
    return None


def extract_mentions(article: Element) -> dict[str, list[str]]:
    """Return the sentences that cite each figure, by the figure's `id` attribute. Captions are not searched."""
    mentions: dict[str, list[str]] = defaultdict(list)
    for paragraph in article.iter("p"):
        if paragraph.find(".//xref") is None or any(True for _ in paragraph.iterancestors("p", "caption", "fig")):
            continue
        citations: list[Element] = []
        prose = extract_text(paragraph, citations)
        remaining_citations = iter(citations)
        for start, end in split_sentences(prose) if citations else ():
            marked_sentence = prose[start:end]
            sentence = " ".join(marked_sentence.replace(CITATION_MARK, "").split())
            for citation in islice(remaining_citations, marked_sentence.count(CITATION_MARK)):
                for target_id in citation.get("rid", "").split():
                    mentions[target_id].append(sentence)
    return mentions
