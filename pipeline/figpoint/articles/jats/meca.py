"""The figures that a MECA package lists in its `manifest.xml`."""

from dataclasses import replace

from figpoint import limits
from figpoint.articles.jats.markup import Element, extract_text, get_href, parse_xml
from figpoint.articles.jats.reader import JatsArticle, LinkResolver, resolve_image
from figpoint.figure import Figure, IdAllocator
from figpoint.readers import Readable

MANIFEST_NAME = "manifest.xml"


def merge_manifest_figures(
    manifest_xml: bytes, article: JatsArticle, figures: list[Figure], resolve_link: LinkResolver
) -> list[Figure]:
    """Return the article's JATS `figures`, and those that only the manifest lists.

    An item with the id or label of a JATS figure is that figure, and supplies its image if the JATS links to none.
    """
    items = [item for item in parse_xml(manifest_xml).iter("item") if _is_figure_item(item)]
    limits.check_limit(limits.MAX_ARTICLE_FIGURES, len(items), reason="article_too_large", unit="figures", of="article")
    merged_figures, readers, ids = list(figures), {figure.read for figure in figures}, IdAllocator()
    indexes: dict[str | None, int] = {}
    for index, figure in enumerate(figures):
        indexes[ids.allocate(figure.id.removeprefix(f"{article.name}#"))] = index
        if figure.source and figure.source.label:
            indexes.setdefault(figure.source.label.lower(), index)
    for number, item in enumerate(items, 1):
        read = resolve_image(list(map(get_href, item.iter("instance"))), resolve_link)
        label = (extract_text(item.find("title")) or extract_text(item.find("item-description"))).rstrip(".: ")
        figure_index = indexes.get(item.get("id"), indexes.get(label.lower()))
        if read in readers:
            continue
        if figure_index is None:
            key = ids.allocate(item.get("id") or f"item{number}")
            merged_figures.append(article.build_figure(key, read, label=label, caption=_extract_caption(item)))
        elif not isinstance(merged_figures[figure_index].read, Readable):
            merged_figures[figure_index] = replace(merged_figures[figure_index], read=read)
    return merged_figures


def _is_figure_item(item: Element) -> bool:
    """MECA 1 has `type`, and MECA 2 `item-type`."""
    return "fig" in (item.get("item-type") or item.get("type") or "").lower()


def _extract_caption(item: Element) -> str:
    for entry in item.iter("metadata"):
        if any(word in entry.get("metadata-name", "").lower() for word in ("caption", "legend")):
            return extract_text(entry)
    texts = (extract_text(item.find(tag)) for tag in ("item-description", "title"))
    return next((text for text in texts if len(text.split()) > 2), "")  # "Figure 1" is only a label
