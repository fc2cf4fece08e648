"""JATS as a tree without namespaces, and its elements as plain text."""

import re
import unicodedata
from html.entities import html5
from string import ascii_lowercase, ascii_uppercase

from lxml import etree

from figpoint import limits
from figpoint.errors import FigureError

type Element = etree._Element

CITATION_MARK = "\0"  # XML cannot contain it
MAX_ENTITY_CHARACTERS = 1000

_ENTITY_REFERENCE = re.compile(rb"&([A-Za-z][A-Za-z0-9.]{1,31});")
_BLOCK_TAGS = {"p", "title", "label", "list-item", "def-item", "term", "def", "break", "td", "th", "license-p"}
_NON_PROSE_TAGS = {
    *("fig", "fig-group", "table-wrap", "supplementary-material"),
    *("media", "object-id", "graphic", "annotation", "license_ref"),
}
_LIST_LETTERS = {"alpha-lower": ascii_lowercase, "alpha-upper": ascii_uppercase}


def _build_entity_table() -> dict[str, str]:
    """Return the named characters of the JATS DTDs: those of HTML, and the ISO 8879 Greek sets that HTML lacks."""
    entities = {"gcaron": "ǧ", "Hmacr": "H\u0304", "franc": "₣", "sfgr": "ς", "idiagr": "ΐ", "udiagr": "ΰ"}
    prefixes = "a b g d e z ee th i k l m n x o p r s t u ph kh ps oh"
    for prefix, letter in zip(prefixes.split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True):
        for infix, accent in (("", ""), ("ac", "\u0301"), ("di", "\u0308")):
            entities[f"{prefix}{infix}gr"] = unicodedata.normalize("NFC", letter + accent)
            entities[f"{prefix.upper()}{infix}gr"] = unicodedata.normalize("NFC", letter.upper() + accent)
    return entities | {name[:-1]: characters for name, characters in html5.items() if name.endswith(";")}


_ENTITIES = _build_entity_table()


def parse_xml(xml: bytes) -> Element:
    """Parse a document without loading a DTD or any other file, and remove the namespaces from its tags.

    Raises:
        FigureError: The XML is malformed or exceeds the size limit.
    """
    limits.check_limit(limits.MAX_XML_BYTES, len(xml), reason="article_too_large", unit="bytes of XML", of="article")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(_ENTITY_REFERENCE.sub(_replace_entity_reference, xml).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise FigureError("bad_article", f"The XML cannot be read: {error.msg}") from error
    for element in root.iter(etree.Element):
        if (tag := str(element.tag)).startswith("{"):
            element.tag = tag.rpartition("}")[2]
    _expand_remaining_entities(root)
    return root


def _replace_entity_reference(match: re.Match[bytes]) -> bytes:
    characters = _ENTITIES.get(match[1].decode().removeprefix("b."), "")  # "b.alpha" is a bold alpha
    return b"".join(b"&#%d;" % ord(character) for character in characters) or match[0]


def _expand_remaining_entities(root: Element) -> None:
    """Expand, without recursion, the document's own entities, and named characters in an encoding such as UTF-16."""
    dtd = root.getroottree().docinfo.internalDTD
    declared = {entity.name: entity.content for entity in dtd.iterentities()} if dtd is not None else {}
    for entity in list(root.iter(etree.Entity)):
        name = (entity.text or "").strip("&;")
        content, parent = declared.get(name) or _ENTITIES.get(name), entity.getparent()
        if content and len(content) <= MAX_ENTITY_CHARACTERS and parent is not None:
            replacement = etree.Element("named-content")
            replacement.text, replacement.tail = content, entity.tail
            parent.replace(entity, replacement)


def get_attribute(element: Element, local_name: str) -> str:
    """Return an attribute's value in any namespace, or ""."""
    return next((value.strip() for name, value in element.items() if re.split("[}:]", name)[-1] == local_name), "")


def get_href(element: Element) -> str:
    """Return the element's link target, or ""."""
    return get_attribute(element, "href")


def join_texts(*texts: str | None) -> str:
    """Join the non-empty texts with spaces."""
    return " ".join(filter(None, texts))


def extract_text(element: Element | None, citations: list[Element] | None = None) -> str:
    """Return the element's prose on one line.

    Args:
        element: None gives "".
        citations: If given, each link to a figure is appended to it, and followed in the text by `CITATION_MARK`.
    """
    fragments: list[str] = []
    if element is not None:
        _collect_text(element, fragments, citations)
    return " ".join("".join(fragments).split())


def _collect_text(element: Element, fragments: list[str], citations: list[Element] | None) -> None:
    if element.tag == "alternatives":  # one formula, as MathML and as TeX
        forms = element.findall("math") or element.findall("textual-form") or element.findall("tex-math")
        fragments.extend(extract_text(form) for form in forms[:1])
        return
    content = element.text or ""
    if element.tag == "tex-math":  # often a whole LaTeX document
        content = content.rpartition(r"\begin{document}")[2].partition(r"\end{document}")[0].strip("$ \n")
    fragments.append(content)
    letters = iter(_LIST_LETTERS.get(element.get("list-type", ""), ""))
    for child in element:
        separator = " " if child.tag in _BLOCK_TAGS or child.tag in _NON_PROSE_TAGS else ""
        fragments.append(separator)
        if child.tag == "list-item" and (letter := next(letters, None)) and child.find("label") is None:
            fragments.append(f"({letter}) ")
        if child.tag not in _NON_PROSE_TAGS:
            _collect_text(child, fragments, citations)
        if citations is not None and child.tag == "xref" and child.get("ref-type", "fig") == "fig":
            citations.append(child)
            fragments.append(CITATION_MARK)
        fragments += (separator, child.tail or "")
