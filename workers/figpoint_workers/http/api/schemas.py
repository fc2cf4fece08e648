"""JSON responses, their OpenAPI description, and the bodies that several routes share."""

from typing import Any

import msgspec
from fastapi import Response
from msgspec import Struct

from figpoint_db.jobs.ingestion import IngestionOutcome

COMPONENTS: dict[str, Any] = {}  # the schemas that routes refer to, by name
BINARY_BODY = {  # the `openapi_extra` of a route whose body is a file
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_REFERENCE_TEMPLATE = "#/components/schemas/{name}"


class Receipt(Struct):
    """The outcome of one event."""

    id: str
    outcome: IngestionOutcome


class Accepted(Struct):
    """A receipt for each event, in the order sent."""

    events: list[Receipt]


def build_json_response(value: object, status: int = 200) -> Response:
    """Encode `value`, which may hold Structs, as a JSON response."""
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def describe_content(body_type: Any) -> dict[str, Any]:
    """Return the OpenAPI `content` of a JSON body of `body_type`, and add the schemas it refers to to `COMPONENTS`."""
    (schema,), components = msgspec.json.schema_components([body_type], ref_template=_REFERENCE_TEMPLATE)
    COMPONENTS.update(components)
    return {"application/json": {"schema": schema}}


def describe_response(description: str, body_type: Any) -> dict[str, Any]:
    """Return the OpenAPI description of a JSON response of `body_type`."""
    return {"description": description, "content": describe_content(body_type)}
