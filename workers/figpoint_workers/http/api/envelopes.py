"""The formats in which events reach the webhook: plain JSON, a Standard Webhooks payload and CloudEvents."""

import codecs
import hashlib
import re
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import unquote as remove_quotes
from typing import Annotated, Literal
from urllib.parse import unquote

import msgspec
from msgspec import Meta, Raw, Struct

from figpoint.errors import FigureError
from figpoint_workers.protocol import events

STRUCTURED_MEDIA_TYPE = "application/cloudevents+json"
BATCH_MEDIA_TYPE = "application/cloudevents-batch+json"

_DELETION_TYPE = re.compile(r"(?:^|\.)((?:figure|article)\.deleted)$")  # CloudEvents types have a reverse-DNS prefix

type _Fields = dict[str, Raw]
_Text = Annotated[str, Meta(min_length=1)]


class _Context(Struct, frozen=True):
    """A CloudEvent's attributes. Its `type` can be any."""

    specversion: Literal["1.0"]
    id: _Text
    source: _Text
    type: _Text
    subject: str | None = None
    data_base64: str | None = None


@dataclass(frozen=True)
class Delivery:
    """`key` is the same each time that a CloudEvent is delivered."""

    event: events.Event
    key: str | None = None


def is_json(media_type: str) -> bool:
    """Return whether `media_type`, which is empty if the request names none, is JSON."""
    return media_type in ("", "application/json") or media_type.endswith("+json")


def hash_delivery_id(*parts: str) -> str:
    """Hash the parts of a sender's delivery id to a key of fixed length."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def split_batch(body: bytes) -> list[bytes]:
    """Return the JSON of each item in a batch, or of the only item."""
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if not body.startswith(b"["):
        return [body]
    try:
        return [bytes(item) for item in msgspec.json.decode(body, type=list[Raw])]
    except (ValueError, RecursionError) as error:
        raise FigureError("bad_event", f"The batch cannot be read: {error}.") from error


def parse_delivery(item: bytes, media_type: str, headers: Mapping[str, str]) -> Delivery:
    """Parse one item of a request. An invalid one raises `FigureError`, with a message that names the field."""
    try:
        is_binary = "ce-specversion" in headers
        fields = {} if is_binary and not item else msgspec.json.decode(item, type=_Fields)
        is_wrapped = "data" in fields and fields.keys().isdisjoint(events.CONTENT_FIELDS)
        if media_type in (STRUCTURED_MEDIA_TYPE, BATCH_MEDIA_TYPE) or "specversion" in fields:
            context = msgspec.json.decode(item, type=_Context)
            data = b64decode(context.data_base64) if context.data_base64 else fields.get("data", b"{}")
            return _parse_cloud_event(context, _decode_data(data))
        if is_binary:
            attributes = {
                name[3:]: unquote(remove_quotes(value)) for name, value in headers.items() if name.startswith("ce-")
            }
            return _parse_cloud_event(msgspec.convert(attributes, _Context), fields)
        if is_wrapped:
            envelope_type = msgspec.json.decode(fields.get("type", b"null"))
            item = msgspec.json.encode(_decode_data(fields["data"]) | _get_deletion_type(str(envelope_type)))
    except (ValueError, RecursionError) as error:
        raise FigureError("bad_event", f"The event cannot be read: {error}.") from error
    return Delivery(events.parse_event(item))


def _get_deletion_type(envelope_type: str) -> _Fields:
    """Return the event's `type` field if its envelope's type is a deletion, and otherwise no field."""
    match = _DELETION_TYPE.search(envelope_type)
    return {"type": Raw(msgspec.json.encode(match[1]))} if match else {}


def _decode_data(data: bytes | Raw) -> _Fields:
    try:
        return msgspec.json.decode(data, type=_Fields)
    except ValueError as error:
        raise ValueError("`data` must be a JSON object") from error


def _parse_cloud_event(context: _Context, data: _Fields) -> Delivery:
    """Data that has no id takes the CloudEvent's subject, or else its id."""
    fields = {"id": context.subject or context.id, **data, **_get_deletion_type(context.type)}
    event = events.parse_event(msgspec.json.encode(fields))
    return Delivery(event, hash_delivery_id(context.source, context.id))
