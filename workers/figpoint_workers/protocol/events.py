"""The event format, and its validation."""

import codecs
import re
from base64 import b64decode
from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from figpoint import limits
from figpoint.errors import FigureError
from figpoint.results import Source

MAX_EVENT_BYTES = 32 * 2**20
MAX_TEXT_BYTES = 2**20  # of an event's fields other than `image_base64`
MAX_ID_BYTES = 2000  # in UTF-8; PostgreSQL indexes at most 2,704
MAX_URL_CHARACTERS = 8000
MAX_INTEGER = 2**31 - 1  # of the numbers in `source`, which SQL and Parquet store as integers

PMCID = re.compile(r"PMC[1-9][0-9]{0,11}", re.IGNORECASE)
CONTENT_FIELDS = ("image_base64", "image_sha256", "image_url", "article_url", "pmcid")


class DeletionType(StrEnum):
    """The values of `type` that make an event a deletion."""

    FIGURE = "figure.deleted"
    ARTICLE = "article.deleted"


class _Identified(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    id: str | int

    def __post_init__(self) -> None:
        text = str(self.id)
        if not text.strip() or "\0" in text or len(text.encode()) > MAX_ID_BYTES:
            raise ValueError(f"`id` must be text of 1 to {MAX_ID_BYTES:,} bytes, without NUL")


class SenderError(Struct, frozen=True):
    """Why the sender has no image for a figure."""

    reason: Annotated[str, Meta(pattern=r"^[a-z_]{1,40}\Z")]
    message: str


class Event(_Identified, frozen=True, kw_only=True, omit_defaults=True):
    """One figure, article or deletion. docs/reference/events.md describes the fields; unknown ones are ignored."""

    type: Any = None
    image_base64: str | None = None
    image_sha256: Annotated[str, Meta(pattern=r"^([0-9a-fA-F]{64})?\Z")] | None = None
    image_url: str | None = None
    article_url: str | None = None
    pmcid: str | int | None = None
    error: SenderError | None = None
    page: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    caption: str | None = None
    article: str | None = None
    license: str | None = None
    source: Source | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.reference
        if self.deletion_type:
            return
        present_fields = [f"`{name}`" for name in (*CONTENT_FIELDS, "error") if getattr(self, name)]
        if len(present_fields) != 1:
            expected = ", ".join(f"`{name}`" for name in CONTENT_FIELDS)
            raise ValueError(f"it needs exactly one of {expected}, and has {' and '.join(present_fields) or 'none'}")
        for name in ("version", "year", "page"):
            if abs(getattr(self.source, name, None) or 0) > MAX_INTEGER:
                raise ValueError(f"`source.{name}` must be at most {MAX_INTEGER:,}")

    @property
    def deletion_type(self) -> DeletionType | None:
        """What the event deletes, if anything."""
        return next((member for member in DeletionType if member == self.type), None)

    @property
    def reference(self) -> dict[str, str] | None:
        """The validated `pmcid`, `image_url` or `article_url` that must be fetched, if there is one."""
        if self.pmcid:
            return {"pmcid": _normalize_pmcid(str(self.pmcid))}
        urls = {"image_url": self.image_url, "article_url": self.article_url}
        return {name: _validate_url(name, url) for name, url in urls.items() if url} or None

    @cached_property
    def image_bytes(self) -> bytes | None:
        """The decoded `image_base64`, which may have line breaks and a `data:` prefix. Raises `FigureError`."""
        if not (text := self.image_base64) or self.deletion_type:
            return None
        encoded = text.partition(",")[2] if text.startswith("data:") else text
        try:
            return b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError as error:
            raise FigureError("bad_event", f"The event's `image_base64` is not base64: {error}.") from error


def parse_event(body: bytes) -> Event:
    """Parse and validate one event's JSON.

    Raises:
        FigureError: The event is invalid or too large. The message names the field.
    """
    _check_size(MAX_EVENT_BYTES, len(body), "bytes")
    try:
        event = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=Event)
    except (ValueError, RecursionError) as error:
        raise FigureError("bad_event", f"The event cannot be read: {error}.") from error
    if len(body) > MAX_TEXT_BYTES:
        text = msgspec.json.encode(msgspec.structs.replace(event, image_base64=event.image_base64 and "."))
        _check_size(MAX_TEXT_BYTES, len(text), "bytes of text")
    _ = event.image_bytes
    return event


def parse_event_id(body: bytes) -> str | None:
    """Return the `id` of an otherwise invalid event, or None if it has no valid one."""
    with suppress(ValueError, RecursionError):
        return str(msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_Identified).id)
    return None


def _normalize_pmcid(text: str) -> str:
    pmcid = "PMC" + text.strip().upper().removeprefix("PMC")  # ESearch omits the prefix
    if not PMCID.fullmatch(pmcid):
        raise ValueError("`pmcid` must look like PMC1234567, with no version")
    return pmcid


def _validate_url(field_name: str, text: str) -> str:
    url = text.strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        is_printable = len(url) <= MAX_URL_CHARACTERS and not re.search(r"[\x00-\x1f\x7f]", url)
        if is_printable and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError(f"`{field_name}` must be an http:// or https:// URL of at most {MAX_URL_CHARACTERS:,} characters")


def _check_size(limit: int, byte_count: int, unit: str) -> None:
    limits.check_limit(limit, byte_count, reason="event_too_large", unit=unit, of="event")
