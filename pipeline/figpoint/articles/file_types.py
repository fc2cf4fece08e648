"""The type of an input file, by its name and its first bytes."""

import re
import unicodedata
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from pathlib import PurePath

from figpoint.errors import FigureError
from figpoint.imaging.signatures import detect_image_format
from figpoint.readers import Readable

HEAD_BYTES = 16_384
MAX_PDF_HEADER_OFFSET = 1024  # PDF viewers accept this many bytes before "%PDF-"
MAX_ENVELOPE_ELEMENTS = 60  # of an OAI-PMH reply, before its article

# In order of preference, where an image exists in several formats.
IMAGE_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".webp", ".avif", ".jp2", ".j2k", ".bmp", ".gif")
UNSUPPORTED_IMAGE_SUFFIXES = (".eps", ".ps", ".svg", ".dcm", ".dicom", ".heic", ".heif", ".jxl", ".psd", ".emf", ".wmf")
PLOS_RENDITION_SUFFIXES = (".png_l", ".png_m", ".png_i", ".png_s")  # largest first
ARCHIVE_SUFFIXES = (".zip", ".meca", ".tar", ".tar.gz", ".tgz")
XML_SUFFIXES = (".xml", ".nxml", ".jats")

_ALL_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *UNSUPPORTED_IMAGE_SUFFIXES,
    *PLOS_RENDITION_SUFFIXES,
    *ARCHIVE_SUFFIXES,
    *XML_SUFFIXES,
)
_KNOWN_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, (*_ALL_SUFFIXES, '.pdf', '.ai')))})$")
_FILE_MANAGER_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


class FileType(Enum):
    """What an input file holds. `IMAGE` includes unsupported image formats, which fail when they are decoded."""

    IMAGE = auto()
    ARCHIVE = auto()
    PDF = auto()
    JATS = auto()


def get_suffix(name: str) -> str:
    """Return the last suffix of a file name, in lower case."""
    return PurePath(name).suffix.lower()


def normalize_name(name: str) -> str:
    """Return a name in lower case and NFC, so that it compares equal however a file system stored it."""
    return unicodedata.normalize("NFC", name).lower()


def get_stem(name: str) -> str:
    """Return the normalised name without its suffix. Only an input's suffix is removed: "pone.1.g001" has none."""
    return _KNOWN_SUFFIX.sub("", normalize_name(name))


def is_archive_name(name: str) -> bool:
    """Return whether a file name has an archive's suffix."""
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def is_ignored_name(name: str) -> bool:
    """Return whether a file or directory of this name is hidden, or a file manager's metadata."""
    return name.startswith(".") or name.lower() in _FILE_MANAGER_NAMES


def detect_file_type(file: Readable) -> FileType | None:
    """Return the type of `file` by its content alone, or None if it is no input."""
    head = file.read_head(HEAD_BYTES)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b")) or head[257:262] == b"ustar":
        return FileType.ARCHIVE
    if detect_image_format(head):
        return FileType.IMAGE
    if _is_jats(head):
        return FileType.JATS
    return FileType.PDF if b"%PDF-" in head[:MAX_PDF_HEADER_OFFSET] else None


def is_jats_file(name: str, file: Readable) -> bool:
    """Return whether a listed file is an article's XML, as opposed to a MECA manifest or a data file."""
    suffix = get_suffix(name)
    with suppress(FigureError):
        return suffix == ".nxml" or (suffix in XML_SUFFIXES and _is_jats(file.read_head(HEAD_BYTES)))
    return False


def classify_listed_file(name: str, file: Readable) -> FileType | None:
    """Return the type of a file, other than JATS, in a directory or archive, or None if it is no input.

    The suffix is sufficient, so that a damaged file fails visibly. Other files count if they hold an image or, with no
    suffix, a PDF, but not if they hold a ZIP, as every office document does.
    """
    suffix = get_suffix(name)
    if suffix in IMAGE_SUFFIXES + UNSUPPORTED_IMAGE_SUFFIXES:
        return FileType.IMAGE
    if is_archive_name(name):
        return FileType.ARCHIVE
    if suffix == ".pdf":
        return FileType.PDF
    with suppress(FigureError):
        file_type = detect_file_type(file)
        if file_type is FileType.IMAGE or (file_type is FileType.PDF and suffix in ("", ".ai")):
            return file_type
    return None


def _is_jats(head: bytes) -> bool:
    if b"<" not in head[:256] or b"article" not in head.replace(b"\0", b""):
        return False
    from lxml import etree

    parser = etree.XMLPullParser(["start"], recover=True, resolve_entities=False, no_network=True)
    with suppress(etree.LxmlError):
        parser.feed(head.lstrip())
    tags = [str(element.tag).rpartition("}")[2] for _, element in islice(parser.read_events(), MAX_ENVELOPE_ELEMENTS)]
    return "article" in tags and tags[0] != "html"
