"""The API's routers, and the OpenAPI document that describes them."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Response
from fastapi.openapi.utils import get_openapi

from figpoint_workers.http.api import articles, deletion, figures, reviews, schemas, search, webhook

API_ROUTERS = (webhook.router, articles.router, figures.router, deletion.router, search.router, reviews.router)

router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
def get_document() -> Response:
    """Return the OpenAPI document."""
    return schemas.build_json_response(build_document())


@cache
def build_document() -> dict[str, Any]:
    """Build the OpenAPI document of `API_ROUTERS`."""
    routes = [route for api_router in API_ROUTERS for route in api_router.routes]
    document = get_openapi(title="figpoint", version=version("figpoint"), routes=routes)
    components = document.setdefault("components", {})
    components["schemas"] = schemas.COMPONENTS | components.get("schemas", {})
    components["securitySchemes"] = {
        name: {"type": "http", "scheme": "bearer"} for name in ("admin_token", "webhook_secret")
    }
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"webhook_secret": []}, {}] if path == webhook.PATH else [{"admin_token": []}]
    return document
