"""The search API, and the images that its hits point to."""

import base64
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import AfterValidator, BeforeValidator

from figpoint.errors import FigureError
from figpoint.filters import Filter
from figpoint.licenses import check_license_name
from figpoint.results import ArrowKind, Colour, MarkerKind, Modality
from figpoint_db import files
from figpoint_db.search import regions
from figpoint_db.search.hits import Hit
from figpoint_db.search.regions import MAX_HITS, SearchQuery, SearchReply
from figpoint_workers.http import hit_images
from figpoint_workers.http.api import schemas
from figpoint_workers.http.dependencies import (
    ConnectionsDependency,
    IncludeHiddenQuery,
    read_limited_body,
    reject_multipart,
)
from figpoint_workers.runtime.connections import Connections

MAX_LICENSE_COUNT = 50
MAX_CONCEPT_COUNT = 20
MAX_EXAMPLE_BYTES = 64 * 2**20
CACHE_HEADERS = {"Cache-Control": "private, max-age=3600, immutable"}  # the URL holds the content hash

router = APIRouter(prefix="/v1")


def _remove_blanks(values: Any) -> Any:
    """A form sends "any" as an empty value."""
    return [value for value in values if value != ""]


def _check_license_names(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        check_license_name(name)
    return names


def _check_concept_ids(concept_ids: tuple[str, ...]) -> tuple[str, ...]:
    regions.check_concept_ids(concept_ids)
    return concept_ids


def _check_embedding(text: str) -> str:
    if text:
        regions.check_embedding(base64.b64decode(text, validate=True))
    return text


_NO_BLANKS = BeforeValidator(_remove_blanks)
_KNOWN_LICENSES = AfterValidator(_check_license_names)
_KNOWN_CONCEPTS = AfterValidator(_check_concept_ids)
_BoxQuery = Annotated[str | None, Query(pattern=hit_images.BOX_PATTERN, description="x0,y0,x1,y1")]
_LimitQuery = Annotated[int, Query(ge=1, le=MAX_HITS)]
_FacetsQuery = Annotated[bool, Query(description="Reply with an object that has the hits, their total and facets.")]
_SEARCH_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: schemas.describe_response("The hits. X-Total-Count has their total.", list[Hit] | SearchReply),
    501: {"description": "The search is by example, and PostgreSQL lacks pgvector."},
}


@dataclass(frozen=True)
class SearchParameters:
    """The query parameters of a search."""

    q: Annotated[str, Query(description="Any text. Without it, every region that the filters keep.")] = ""
    like: Annotated[str, Query(description="A `region_id`: list the regions that look like it.")] = ""
    embedding: Annotated[
        str, AfterValidator(_check_embedding), Query(description="Instead of `like`, a region's `embedding` in base64.")
    ] = ""
    min_score: Annotated[float, Query(ge=0, le=1, description="The lowest score of an arrow or marker.")] = 0.0
    min_region_score: Annotated[float, Query(ge=0, le=1, description="The lowest score of its region.")] = 0.0
    min_phrase_score: Annotated[float, Query(ge=0, le=1, description="The lowest score of its phrase.")] = 0.0
    modality: Annotated[tuple[Modality, ...], _NO_BLANKS, Query()] = ()
    kind: Annotated[tuple[ArrowKind | MarkerKind, ...], _NO_BLANKS, Query()] = ()
    colour: Annotated[tuple[Colour, ...], _NO_BLANKS, Query()] = ()
    license: Annotated[
        tuple[str, ...], _NO_BLANKS, _KNOWN_LICENSES, Query(max_length=MAX_LICENSE_COUNT, description="Such as CC BY.")
    ] = ()
    concept: Annotated[
        tuple[str, ...],
        _NO_BLANKS,
        _KNOWN_CONCEPTS,
        Query(max_length=MAX_CONCEPT_COUNT, description="Such as UBERON:0002113. The phrase must have all of them."),
    ] = ()
    include_hidden: IncludeHiddenQuery = False
    offset: Annotated[int, Query(ge=0, le=MAX_HITS)] = 0

    def __post_init__(self) -> None:
        if self.like and self.embedding:
            raise HTTPException(422, "Give `like` or `embedding`, not both.")

    @property
    def query(self) -> SearchQuery:
        example = self.like or base64.b64decode(self.embedding) or None
        return SearchQuery(self.q.strip(), self.result_filter, self.concept, example, self.include_hidden)

    @property
    def result_filter(self) -> Filter:
        return Filter(
            min_score=self.min_score,
            min_region_score=self.min_region_score,
            min_phrase_score=self.min_phrase_score,
            modalities=self.modality,
            kinds=self.kind,
            colours=self.colour,
            licenses=self.license,
        )


SearchParametersDependency = Annotated[SearchParameters, Depends()]


def reject_unknown_parameters(*other_names: str) -> Any:
    """Return a dependency that accepts only the query parameters of a search and `other_names`.

    A misspelt filter would otherwise be ignored, and its search would return what it should have excluded.
    """
    known_names = [*(field.name for field in fields(SearchParameters)), *other_names]

    def check_names(request: Request) -> None:
        for name in request.query_params:
            if name not in known_names:
                raise HTTPException(422, f"Unknown parameter {name[:80]!r}. Use one of {', '.join(known_names)}.")

    return Depends(check_names)


async def embed_upload(request: Request, data: bytes, box: str | None, page: int = 1) -> bytes:
    """Return `hit_images.embed_example` of an upload, within the server's limit on concurrent decoding."""
    async with request.app.state.upload_slots:
        return await run_in_threadpool(hit_images.embed_example, data, hit_images.parse_box(box) if box else None, page)


@router.get(
    "/search",
    dependencies=[reject_unknown_parameters("limit", "facets")],
    responses=_SEARCH_RESPONSES
    | {404: {"description": "No region has the id `like`."}, 409: {"description": "That region has no embedding."}},
)
def search_regions(
    connections: ConnectionsDependency,
    parameters: SearchParametersDependency,
    limit: _LimitQuery = 20,
    facets: _FacetsQuery = False,
) -> Response:
    """Regions that match a text or look like another region, best first, each with the paths of its crops."""
    return _run_search(connections, parameters.query, limit, parameters.offset, facets)


@router.post(
    "/search",
    dependencies=[reject_unknown_parameters("limit", "facets", "box", "page")],
    openapi_extra=schemas.BINARY_BODY,
    responses=_SEARCH_RESPONSES | {413: {"description": f"Over {MAX_EXAMPLE_BYTES >> 20} MiB."}},
)
async def search_by_image(
    request: Request,
    connections: ConnectionsDependency,
    parameters: SearchParametersDependency,
    box: _BoxQuery = None,
    page: Annotated[int, Query(ge=1)] = 1,
    limit: _LimitQuery = 20,
    facets: _FacetsQuery = False,
) -> Response:
    """Regions that look like `box` in the image that is the request's body, nearest first. It is not stored."""
    reject_multipart(request)
    if parameters.query.example:
        raise HTTPException(422, "Give an image, `like` or `embedding`, not two of them.")
    try:
        embedding = await embed_upload(request, await read_limited_body(request, MAX_EXAMPLE_BYTES), box, page)
    except FigureError as error:
        raise HTTPException(422, error.message) from error
    query = replace(parameters.query, example=embedding)
    return await run_in_threadpool(_run_search, connections, query, limit, parameters.offset, facets)


def _run_search(connections: Connections, query: SearchQuery, limit: int, offset: int, has_facets: bool) -> Response:
    with connections.database.read() as connection:
        reply = regions.search_regions(connection, query, limit=limit, offset=offset)
    hits = list(map(hit_images.link_crops, reply.hits))
    response = schemas.build_json_response(msgspec.structs.replace(reply, hits=hits) if has_facets else hits)
    response.headers["X-Total-Count"] = str(reply.total)
    return response


@router.get("/images/{sha256}.{encoding}", response_class=Response, responses={200: {"description": "The image."}})
def get_image(
    connections: ConnectionsDependency,
    sha256: Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")],
    encoding: Literal["png", "jpeg"],
    page: Annotated[int, Query(ge=1)] = 1,
    box: _BoxQuery = None,
    side: Annotated[int | None, Query(ge=1, le=10_000, description="The most pixels along the longer side.")] = None,
    include_hidden: IncludeHiddenQuery = False,
) -> Response:
    """A figure, or a part of it, by the `sha256` of its source."""
    from figpoint_workers.http import image_rendering  # OpenCV is slow to load, and many servers never show a picture

    with connections.database.read() as connection:
        if not files.is_file_visible(connection, sha256, include_hidden, page):
            raise HTTPException(404, "No figure has this image. A hidden figure's needs `include_hidden`.")
    corners = hit_images.parse_box(box) if box else None
    try:
        data = image_rendering.render_image(connections.store, sha256, page, corners, side, encoding)
    except FigureError as error:
        raise HTTPException(404 if error.reason == "source_missing" else 422, error.message) from error
    return Response(data, media_type=f"image/{encoding}", headers=CACHE_HEADERS)
