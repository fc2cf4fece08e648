"""The OpenAPI document as a page that needs no scripts and no other host."""

from typing import Any

from fastapi import APIRouter, Request, Response

from figpoint_workers.http.api import openapi
from figpoint_workers.http.console.rendering import render_page

router = APIRouter(include_in_schema=False)


@router.get("/docs")
def show_api_reference(request: Request) -> Response:
    """Render every route and schema."""
    return render_page(request, "api", document=openapi.build_document(), format_type=_format_type)


def _format_type(schema: dict[str, Any]) -> str:
    """Format a JSON schema as, for example, "[Event]" or "string | null"."""
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if choices := [*map(_format_type, schema.get("anyOf", ())), *(f'"{value}"' for value in schema.get("enum", ()))]:
        return " | ".join(choices)
    if members := schema.get("prefixItems") or (schema.get("items") and [schema["items"]]):
        return f"[{', '.join(map(_format_type, members))}]"
    return str(schema.get("type", "any"))
