"""The latest figures, or the regions that a search by text or by example finds."""

import base64
import re
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import UploadFile

from figpoint.errors import FigureError
from figpoint.results import ArrowKind, Colour, MarkerKind, Modality
from figpoint_db import queries
from figpoint_db.search import regions
from figpoint_db.search.facets import get_concept_label
from figpoint_workers.http.api import search
from figpoint_workers.http.api.search import SearchParameters, SearchParametersDependency
from figpoint_workers.http.console.rendering import render_page
from figpoint_workers.http.dependencies import ConnectionsDependency
from figpoint_workers.http.hit_images import BOX_PATTERN
from figpoint_workers.protocol.urls import build_url

PAGE_SIZE = 24
CHOICES = {
    "kind": (*ArrowKind, *MarkerKind),
    "colour": tuple(Colour),
    "modality": tuple(Modality),
    "license": ("CC0", "CC BY", "CC BY-SA", "CC BY-ND", "CC BY-NC", "CC BY-NC-SA", "CC BY-NC-ND"),
}

router = APIRouter(include_in_schema=False)


@router.get("/gallery", dependencies=[search.reject_unknown_parameters("before")])
def show_gallery(
    request: Request,
    connections: ConnectionsDependency,
    parameters: SearchParametersDependency,
    before: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
) -> Response:
    """Render a page of hits from `offset`, or with no search the figures that arrived before the key `before`."""
    text, offset, include_hidden = parameters.q.strip(), parameters.offset, parameters.include_hidden

    def build_page_url(path: str = "/gallery", **changes: Any) -> str:
        return build_url(path, **asdict(parameters) | {"offset": 0} | changes)

    reply, latest_results, next_url = None, [], None
    with connections.database.read() as connection:
        if parameters.query != regions.SearchQuery(include_hidden=include_hidden):
            reply = regions.search_regions(connection, parameters.query, limit=PAGE_SIZE, offset=offset)
            if reply.total > offset + PAGE_SIZE:
                next_url = build_page_url(offset=offset + PAGE_SIZE)
        else:
            latest_results = queries.list_latest_results(
                connection, PAGE_SIZE + 1, before=before, include_hidden=include_hidden
            )
            if len(latest_results) > PAGE_SIZE:
                next_url = build_page_url(before=min(stored.key for stored in latest_results[:PAGE_SIZE]))
        named_figures = queries.find_figures_by_name(connection, text, PAGE_SIZE) if text else []
    return render_page(
        request,
        "gallery",
        parameters=parameters,
        choices=CHOICES,
        reply=reply,
        get_concept_label=get_concept_label,
        latest_results=latest_results[:PAGE_SIZE],
        named_figures=named_figures,
        build_page_url=build_page_url,
        previous_url=build_page_url(offset=max(offset - PAGE_SIZE, 0)) if offset or before else None,
        next_url=next_url,
    )


@router.get("/gallery/image")
def show_image_form(request: Request, parameters: SearchParametersDependency) -> Response:
    """Render the form that takes an example. It keeps the search's words and filters."""
    return _render_image_form(request, parameters)


@router.post("/gallery/image")
async def upload_example(request: Request, parameters: SearchParametersDependency) -> Response:
    """Redirect to the search for the embedding of a box in an image. The image is not stored."""
    if int(request.headers.get("content-length", search.MAX_EXAMPLE_BYTES + 1)) > search.MAX_EXAMPLE_BYTES:
        message = f"Send at most {search.MAX_EXAMPLE_BYTES >> 20} MiB, with its length."
        return _render_image_form(request, parameters, 413, message)
    async with request.form(max_files=1) as fields:
        file, box = fields.get("image"), str(fields.get("box", ""))
        data = await file.read() if isinstance(file, UploadFile) else b""
    if box and not re.fullmatch(BOX_PATTERN, box):
        return _render_image_form(request, parameters, 422, "`box` must be four integers: x0,y0,x1,y1.")
    try:
        embedding = await search.embed_upload(request, data, box)
    except FigureError as error:
        return _render_image_form(request, parameters, 422, error.message)
    parameters = replace(parameters, like="", embedding=base64.b64encode(embedding).decode(), offset=0)
    return RedirectResponse(build_url("/gallery", **asdict(parameters)), 303)


def _render_image_form(
    request: Request, parameters: SearchParameters, status: int = 200, error: str | None = None
) -> Response:
    values = {"parameters": asdict(parameters), "max_bytes": search.MAX_EXAMPLE_BYTES, "box_pattern": BOX_PATTERN}
    return render_page(request, "image_search", status=status, error=error, **values)
