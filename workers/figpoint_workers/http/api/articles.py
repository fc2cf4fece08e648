"""`POST /v1/articles`: the upload of an article package or a PDF."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from figpoint.errors import FigureError
from figpoint_workers.downloads import articles
from figpoint_workers.http.api import schemas
from figpoint_workers.http.api.webhook import check_backlog
from figpoint_workers.http.dependencies import ConnectionsDependency, reject_multipart, stream_limited_body

MAX_ARTICLE_BYTES = 500 * 2**20
UPLOAD_TIMEOUT_SECONDS = 600

router = APIRouter(prefix="/v1")


@router.post(
    "/articles",
    status_code=202,
    openapi_extra=schemas.BINARY_BODY,
    responses={
        202: schemas.describe_response("Every figure is durable. `events` has one receipt each.", schemas.Accepted),
        413: {"description": f"Over {MAX_ARTICLE_BYTES // 2**20} MiB."},
        415: {"description": "The body is a multipart form, and not the file itself."},
        422: {"description": "The file is not a readable article."},
        429: {"description": "The backlog is full. Send it again after Retry-After."},
    },
)
async def upload_article(
    request: Request,
    connections: ConnectionsDependency,
    license: Annotated[str | None, Query(max_length=2000, description="For figures that state none.")] = None,
) -> Response:
    """Upload a PDF, or a .zip, .tar.gz or .meca package of JATS and images, as the request's body."""
    reject_multipart(request)
    await run_in_threadpool(check_backlog, connections)
    slots: asyncio.Semaphore = request.app.state.upload_slots
    with tempfile.NamedTemporaryFile(prefix="figpoint-") as file:
        async for chunk in stream_limited_body(request, MAX_ARTICLE_BYTES, UPLOAD_TIMEOUT_SECONDS):
            await run_in_threadpool(file.write, chunk)
        file.flush()
        try:
            async with slots:
                outcomes = await run_in_threadpool(
                    articles.ingest_article_file, connections, Path(file.name), license or None
                )
        except FigureError as error:
            raise HTTPException(422, error.message) from error
    return schemas.build_json_response(schemas.Accepted([schemas.Receipt(*outcome) for outcome in outcomes]), 202)
