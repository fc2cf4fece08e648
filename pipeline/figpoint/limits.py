"""Input limits. An input that exceeds one fails with a reason that names it."""

from figpoint.errors import FigureError

MAX_IMAGE_BYTES = 400 * 2**20  # an uncompressed 10,000 x 10,000 RGBA TIFF fits
MAX_PIXELS = 120_000_000
MAX_PAGES = 500  # of one TIFF
MAX_CAPTION_CHARACTERS = 20_000
MAX_PANELS = 200
MAX_ARROWS = 500

MAX_ARCHIVE_FILES = 20_000
MAX_UNPACKED_BYTES = 2 * 2**30  # no limit on the ratio: packages of raw TIFFs unpack to 40 times their size
MAX_XML_BYTES = 64 * 2**20
MAX_PDF_PAGES = 1_000
MAX_ARTICLE_FIGURES = 1_000


def check_limit(limit: int, amount: int, *, reason: str, unit: str, of: str = "figure") -> None:
    """Raise a `FigureError` with `reason` if `amount`, a count of `unit` in the object `of`, exceeds `limit`."""
    if amount > limit:
        raise FigureError(reason, f"The {of} has {amount:,} {unit}; the limit is {limit:,}.")
