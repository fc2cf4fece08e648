"""The web application, its error handlers, and the server that runs it."""

import asyncio

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from figpoint_db.errors import SearchError
from figpoint_workers.http import probes
from figpoint_workers.http.access_control import AccessControlMiddleware
from figpoint_workers.http.api import openapi
from figpoint_workers.http.api.webhook import WebhookReceiver
from figpoint_workers.http.console import (
    api_reference,
    failures,
    figure,
    gallery,
    operations,
    overview,
    sign_in,
    upload,
)
from figpoint_workers.http.console.rendering import STATIC_DIRECTORY, STATIC_PATH, accepts_html, render_error_page
from figpoint_workers.http.sessions import TokenVerifier
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections

RETRY_AFTER_SECONDS = 5
SHUTDOWN_TIMEOUT_SECONDS = 5
MAX_CONCURRENT_UPLOADS = 2  # that are being decoded or unpacked

_SEARCH_ERROR_STATUSES = {"unknown_region": 404, "no_embedding": 409, "pgvector_missing": 501}
_CONSOLE_PAGES = (overview, failures, figure, gallery, operations, upload, api_reference, sign_in)


def create_app(connections: Connections, host: str = "127.0.0.1") -> FastAPI:
    """Create the application for a server that listens on `host`. Unsafe settings raise `UsageError`."""
    settings = connections.settings
    verifier = None if settings.admin_token is None else TokenVerifier(settings.admin_token)
    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(title="figpoint", openapi_url=None)
    app.state.connections = connections
    app.state.token_verifier = verifier
    app.state.webhook_receiver = WebhookReceiver(connections, host)
    app.state.upload_slots = asyncio.Semaphore(MAX_CONCURRENT_UPLOADS)
    for router in (probes.router, *openapi.API_ROUTERS, openapi.router, *(page.router for page in _CONSOLE_PAGES)):
        app.include_router(router)
    app.mount(STATIC_PATH, StaticFiles(directory=STATIC_DIRECTORY))
    app.add_middleware(AccessControlMiddleware, verifier=verifier, host=host, allowed_hosts=settings.allowed_hosts)
    app.exception_handler(HTTPException)(_handle_http_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(SearchError)(_handle_search_error)
    for error_type in OUTAGE_ERRORS:
        app.add_exception_handler(error_type, _handle_outage)
    return app


def run_server(connections: Connections, host: str, port: int) -> None:
    """Serve requests until SIGTERM."""
    uvicorn.run(
        create_app(connections, host),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    if not accepts_html(request):
        return await http_exception_handler(request, error)
    response = render_error_page(request, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    if not accepts_html(request):
        return await request_validation_exception_handler(request, error)
    messages = (f"{detail['loc'][:2][-1]}: {detail['msg']}." for detail in error.errors())
    return render_error_page(request, 422, " ".join(messages))


async def _handle_search_error(request: Request, error: SearchError) -> Response:
    return await _handle_http_error(request, HTTPException(_SEARCH_ERROR_STATUSES[error.reason], error.message))


async def _handle_outage(request: Request, _error: Exception) -> Response:
    message = "The database, the object store or Redis is unavailable. Try again shortly."
    return await _handle_http_error(request, HTTPException(503, message, {"Retry-After": str(RETRY_AFTER_SECONDS)}))
