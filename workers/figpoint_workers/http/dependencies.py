"""Values that routes read from a request."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from figpoint_workers.runtime.connections import Connections

BODY_TIMEOUT_SECONDS = 120


def get_client_address(request: Request) -> str:
    """Return the client's IP address. Behind a proxy that uvicorn trusts, it comes from X-Forwarded-For."""
    return request.client.host if request.client else "localhost"


def get_bearer_token(request: Request) -> str | None:
    """Return the token in `Authorization: Bearer TOKEN`, or None if the request has no such header."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else None


def reject_multipart(request: Request) -> None:
    """Raise 415 if the body is a multipart form, where the route takes a file."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as `curl --data-binary @FILE` does.")


async def stream_limited_body(
    request: Request, max_bytes: int, timeout_seconds: float = BODY_TIMEOUT_SECONDS
) -> AsyncIterator[bytes]:
    """Yield the body's chunks. A body over `max_bytes` raises 413, and one that takes over `timeout_seconds` 408."""
    declared_bytes, received_bytes = int(request.headers.get("content-length", 0)), 0
    deadline, chunks = asyncio.get_running_loop().time() + timeout_seconds, request.stream()
    while max(declared_bytes, received_bytes) <= max_bytes:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks, None)
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, f"The body did not arrive within {timeout_seconds:g} seconds.") from None
        if chunk is None:
            return
        received_bytes += len(chunk)
        yield chunk
    raise HTTPException(413, f"The body is over the limit of {max_bytes:,} bytes.")


async def read_limited_body(request: Request, max_bytes: int) -> bytes:
    """Return the whole body, within the limits of `stream_limited_body`."""
    return b"".join([chunk async for chunk in stream_limited_body(request, max_bytes)])


async def _get_connections(request: Request) -> Connections:
    connections: Connections = request.app.state.connections
    return connections


ConnectionsDependency = Annotated[Connections, Depends(_get_connections)]
IdQuery = Annotated[str, Query(alias="id", min_length=1)]
IncludeHiddenQuery = Annotated[bool, Query(description="Also retracted, superseded and trial figures.")]
