"""The figures of a PDF, with their captions and provenance."""

import io
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import pypdfium2
from msgspec import structs
from PIL import ImageDraw

from figpoint import licenses, limits
from figpoint.articles.pdf import metadata
from figpoint.articles.pdf.layout import Artwork, Document
from figpoint.articles.pdf.matching import FigureEntry, extract_figures
from figpoint.errors import FigureError
from figpoint.figure import Figure, IdAllocator, ImageReader, build_failing_reader
from figpoint.readers import Readable
from figpoint.results import Source

POINTS_PER_INCH = 72
VECTOR_DPI, MIN_DPI, MAX_DPI = 200, 96, 600
MAX_RENDERED_SIDE = 6000  # pixels

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents


@dataclass(frozen=True)
class _ArtworkRenderer:
    """Renders part of a page to PNG, which keeps the arrows and labels that are drawn over its images."""

    file: Readable
    artwork: Artwork

    def __call__(self) -> bytes:
        box = self.artwork.box
        dpi = min(max(POINTS_PER_INCH * self.artwork.resolution or VECTOR_DPI, MIN_DPI), MAX_DPI)
        scale = min(dpi / POINTS_PER_INCH, MAX_RENDERED_SIDE / box.longer_side)
        with _open_pdf(self.file()) as pdf:
            page = pdf[self.artwork.page_index]
            width, height = page.get_size()
            crop = [max(0, side) for side in (box.left, height - box.bottom, width - box.right, box.top)]
            with closing(page.render(scale=scale, crop=crop)) as bitmap:
                image = bitmap.to_pil().copy()
        for mask in self.artwork.masks:
            corners = [(side - origin) * scale for side, origin in zip(mask, box[:2] * 2, strict=True)]
            ImageDraw.Draw(image).rectangle(corners, fill="white")
        png = io.BytesIO()
        image.rotate(-90 * self.artwork.quarter_turns, expand=True).save(png, "PNG", compress_level=1)
        return png.getvalue()


def read_pdf(file: Readable) -> list[Figure]:
    """Return the figures of a PDF. Reading one whose artwork was not found raises `FigureError`.

    Raises:
        FigureError: The PDF is damaged, exceeds a limit or has no figure.
    """
    data = file()
    with _open_pdf(data) as pdf:
        limits.check_limit(limits.MAX_PDF_PAGES, len(pdf), reason="article_too_large", unit="pages", of="PDF")
        document = Document(pdf)
        entries, citations = extract_figures(document)
        if not entries:
            raise FigureError("no_figures", "No figure or figure caption was found in the PDF.")
        article_source = metadata.read_source(data, pdf.get_metadata_dict(), document)
    article_license = metadata.find_license(document.page_texts, [entry.text for entry in entries])
    article, ids = article_source.doi or file.compute_digest(), IdAllocator()
    figures = []
    for entry in entries:
        source = _build_source(article_source, entry, citations.get(entry.key, []))
        figures.append(
            Figure(
                id=ids.allocate(f"{article}#{entry.key}"),
                read=_build_reader(file, entry),
                caption=entry.text or None,
                article=article,
                license=licenses.find_rights_notice(source.credit or "") or article_license,
                source=source,
            )
        )
    return figures


def read_pdf_doi(file: Readable) -> str | None:
    """Return the DOI in a PDF's metadata or on its first page, without analysing the other pages.

    Raises:
        FigureError: The PDF is damaged.
    """
    data = file()
    with _open_pdf(data) as pdf:
        return metadata.find_doi(data, pdf.get_metadata_dict(), Document(pdf, max_page_count=1))


@contextmanager
def _open_pdf(data: bytes) -> Iterator[Any]:
    with _PDFIUM_LOCK:
        try:
            with pypdfium2.PdfDocument(data) as pdf:
                yield pdf
        except (pypdfium2.PdfiumError, ValueError) as error:
            raise FigureError("bad_article", f"The PDF cannot be read: {error}") from error


def _build_source(article_source: Source, entry: FigureEntry, mentions: list[str]) -> Source:
    artwork = entry.artwork
    page_index = artwork.page_index if artwork else entry.page_index
    return structs.replace(
        article_source,
        label=entry.label,
        mentions=tuple(mentions),
        credit=licenses.find_rights_notice(entry.text) or (artwork.credit if artwork else None),
        page=page_index + 1,  # never None: the service identifies a figure from a PDF by its page
        box=tuple(round(float(side), 1) for side in artwork.box) if artwork else None,
    )


def _build_reader(file: Readable, entry: FigureEntry) -> ImageReader:
    if entry.artwork:
        return _ArtworkRenderer(file, entry.artwork)
    if entry.is_only_cited:
        message = f"The PDF's text cites {entry.label}, but its caption was not found."
    else:
        message = f"Page {entry.page_index + 1} has the caption of {entry.label}, but no artwork was found for it."
    return build_failing_reader("missing_image", message)
