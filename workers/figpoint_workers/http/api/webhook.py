"""`POST /v1/events`: authenticate the sender, and record all of a request's events or none."""

import hashlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from figpoint.errors import FigureError
from figpoint_db import files
from figpoint_db.counters import Counters
from figpoint_db.database import Transaction
from figpoint_db.errors import DeliveryConflictError
from figpoint_db.jobs import ingestion
from figpoint_db.jobs.ingestion import IngestionOutcome, Submission
from figpoint_workers.http.api import envelopes, schemas
from figpoint_workers.http.dependencies import get_bearer_token, get_client_address, stream_limited_body
from figpoint_workers.http.hosts import AllowedHosts
from figpoint_workers.protocol import events, signing
from figpoint_workers.protocol.urls import is_loopback
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.ingestion import finish_events, prepare_events, record_events
from figpoint_workers.settings import UsageError

PATH = "/v1/events"
MAX_BODY_BYTES = 64 * 2**20
MAX_BATCH_EVENTS = 1000
MAX_BUFFERED_BYTES = 4 * MAX_BODY_BYTES  # over all in-flight requests
MAX_REPORTED_ERRORS = 20
BUSY_RETRY_AFTER_SECONDS = 2
BACKLOG_RETRY_AFTER_SECONDS = 30

_CLOUD_EVENT_SCHEMA = {
    "type": "object",
    "required": ["specversion", "id", "source", "type"],
    "properties": {"data": schemas.describe_content(events.Event)["application/json"]["schema"]},
}
_REQUEST_DESCRIPTION = {
    "parameters": [
        {"name": name, "in": "header", "schema": {"type": "string"}, "description": "For a signed request."}
        for name in signing.HEADERS
    ],
    "requestBody": {
        "required": True,
        "content": schemas.describe_content(events.Event | list[events.Event])
        | {envelopes.STRUCTURED_MEDIA_TYPE: {"schema": _CLOUD_EVENT_SCHEMA}}
        | {envelopes.BATCH_MEDIA_TYPE: {"schema": {"type": "array", "items": _CLOUD_EVENT_SCHEMA}}},
    },
}

router = APIRouter()


@router.post(
    PATH,
    status_code=202,
    openapi_extra=_REQUEST_DESCRIPTION,
    responses={
        202: schemas.describe_response("Every event is durable.", schemas.Accepted),
        401: {"description": "The token or signature is missing or wrong, or over five minutes off."},
        403: {"description": "No secret is set, and the request came from a web page or another machine."},
        408: {"description": "The body arrived too slowly."},
        409: {"description": "The `webhook-id` was accepted before, with another body."},
        413: {"description": f"Over {MAX_BODY_BYTES // 2**20} MiB or {MAX_BATCH_EVENTS:,} events."},
        415: {"description": "The body is not JSON."},
        422: {"description": "`detail` gives each invalid event's index, and a message that names the field."},
        429: {"description": "The backlog is full. Send it again after Retry-After."},
        503: {"description": "Busy, or the database or store is unavailable. Send it again after Retry-After."},
    },
)
async def send_events(request: Request) -> Response:
    """Send one event or a batch, as plain JSON or as CloudEvents. Either all are recorded, or none."""
    receiver: WebhookReceiver = request.app.state.webhook_receiver
    receiver.check_headers(request)
    async with receiver.read_body(request) as body:
        return schemas.build_json_response(await run_in_threadpool(receiver.ingest_body, request, body), 202)


@router.options(PATH, include_in_schema=False)
async def answer_handshake(request: Request) -> Response:
    """Answer a CloudEvents validation request. This grants nothing to a browser's preflight request."""
    headers = {"Allow": "OPTIONS, POST"}
    if "webhook-request-origin" in request.headers:
        headers |= {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*"}
    return Response(headers=headers)


class WebhookReceiver:
    """The webhook of a server that listens on `host`. Off loopback, a missing secret raises `UsageError`."""

    def __init__(self, connections: Connections, host: str) -> None:
        secret, hint = connections.settings.webhook_secret, f"Generate one with: {signing.SIGNING_INSTRUCTIONS}"
        try:
            self._keys = signing.SigningKeys(secret.get_secret_value()) if secret else None
        except ValueError as error:
            raise UsageError(f"FIGPOINT_WEBHOOK_SECRET: {error}. {hint}") from None
        if self._keys is None and not is_loopback(host):
            raise UsageError(f"Listening on {host} needs FIGPOINT_WEBHOOK_SECRET. {hint}")
        self._connections = connections
        self._allowed_hosts = AllowedHosts(host, connections.settings.allowed_hosts)
        self._buffered_bytes = 0

    def check_headers(self, request: Request) -> None:
        """Raise `HTTPException` for a request that can be rejected without reading its body."""
        headers, client = request.headers, request.client
        if self._keys:
            missing_headers = [name for name in signing.HEADERS if not headers.get(name)]
            if missing_headers and not self._has_valid_token(request):
                message = (
                    f"Send FIGPOINT_WEBHOOK_SECRET as `Authorization: Bearer SECRET`, or sign the request with it: "
                    f"it lacks {', '.join(missing_headers)}."
                )
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        elif "origin" in headers or "sec-fetch-site" in headers:  # a browser sends Origin with every POST
            raise HTTPException(403, "A web page cannot send events.")
        elif headers.get("host", "") not in self._allowed_hosts:
            raise HTTPException(403, "This Host name is not allowed. Add it to FIGPOINT_ALLOWED_HOSTS.")
        elif client and not is_loopback(client.host):  # forwarded by a proxy on this machine
            raise HTTPException(403, "Events from other machines need FIGPOINT_WEBHOOK_SECRET to be set.")
        if not envelopes.is_json(_get_media_type(headers)) or headers.get("content-encoding", "identity") != "identity":
            media_types = f"application/json, {envelopes.STRUCTURED_MEDIA_TYPE} or {envelopes.BATCH_MEDIA_TYPE}"
            raise HTTPException(415, f"Send the Content-Type {media_types}, with no Content-Encoding.")

    @asynccontextmanager
    async def read_body(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the request's body, which counts towards `MAX_BUFFERED_BYTES` until the block ends."""
        chunks, byte_count = [], 0
        try:
            async for chunk in stream_limited_body(request, MAX_BODY_BYTES):
                chunks.append(chunk)
                byte_count += len(chunk)
                self._buffered_bytes += len(chunk)
                self._check_buffered_bytes()
            chunks = [b"".join(chunks)]
            yield chunks[0]
        finally:
            self._buffered_bytes -= byte_count

    def ingest_body(self, request: Request, body: bytes) -> schemas.Accepted:
        """Record the events in `body`. On return, their images are in the store and their rows are committed."""
        headers = request.headers
        if self._keys and not self._has_valid_token(request):
            try:
                self._keys.verify(body, headers)
            except signing.SignatureError as error:
                raise HTTPException(401, f"The webhook-signature is not accepted: {error}.") from None
        (items,) = _map_or_reject(envelopes.split_batch, [body], report_index=False)
        if len(items) > MAX_BATCH_EVENTS:
            raise HTTPException(413, f"The batch has {len(items):,} events; the limit is {MAX_BATCH_EVENTS:,}.")
        # The headers of a binary CloudEvent describe the whole body, so they apply to no single item of a batch.
        media_type, item_headers = _get_media_type(headers), headers if len(items) == 1 else {}
        deliveries = _map_or_reject(lambda item: envelopes.parse_delivery(item, media_type, item_headers), items)
        if not all(delivery.event.deletion_type for delivery in deliveries):
            check_backlog(self._connections)
        prepared_events = prepare_events(self._connections, [delivery.event for delivery in deliveries])
        outcomes = [IngestionOutcome.UNCHANGED] * len(deliveries)
        with self._connections.database.write() as transaction:
            indexes = _record_delivery_ids(transaction, deliveries, headers.get("webhook-id"), body)
            new_events = [prepared_events[index] for index in indexes or ()]
            new_outcomes = record_events(transaction, new_events, operator=f"webhook@{get_client_address(request)}")
            if len(new_events) < len(prepared_events):  # a skipped event's reservation would postpone `article.done`
                submissions = [event for event in prepared_events if isinstance(event, Submission)]
                files.release_reservations(transaction, [(event.id, event.sha256) for event in submissions])
        if indexes is None:
            raise HTTPException(409, "This webhook-id was accepted before, with another body. Use a new one.")
        finish_events(self._connections, new_outcomes)
        for index, outcome in zip(indexes, new_outcomes, strict=True):
            outcomes[index] = outcome
        receipts = zip(prepared_events, outcomes, strict=True)
        return schemas.Accepted([schemas.Receipt(event.id, outcome) for event, outcome in receipts])

    def _has_valid_token(self, request: Request) -> bool:
        tokens = (get_bearer_token(request), request.query_params.get("access_token"))
        return any(self._keys.verify_token(token) for token in tokens if token and self._keys)

    def _check_buffered_bytes(self) -> None:
        if self._buffered_bytes > MAX_BUFFERED_BYTES:
            message = (
                f"In-flight request bodies total {self._buffered_bytes:,} bytes; the limit is {MAX_BUFFERED_BYTES:,}."
            )
            raise _build_retry_error(503, message, BUSY_RETRY_AFTER_SECONDS)


def check_backlog(connections: Connections) -> None:
    """Raise 429 if `FIGPOINT_MAX_BACKLOG` figures are queued."""
    with connections.database.read() as connection:
        queued_count = Counters.load(connection).get("status", "queued")
    if queued_count >= connections.settings.max_backlog:
        raise _build_retry_error(429, "The backlog is at FIGPOINT_MAX_BACKLOG.", BACKLOG_RETRY_AFTER_SECONDS)


def _record_delivery_ids(
    transaction: Transaction, deliveries: Sequence[envelopes.Delivery], webhook_id: str | None, body: bytes
) -> list[int] | None:
    """Record the request's and the CloudEvents' ids, and return the indexes of the events that are not redeliveries.

    Returns None, with nothing recorded, if `webhook_id` was accepted before with another body.
    """
    if webhook_id:
        try:
            digest = hashlib.sha256(body).hexdigest()
            if not ingestion.record_delivery(transaction, envelopes.hash_delivery_id(webhook_id), digest):
                return []
        except DeliveryConflictError:
            return None
    keys = [delivery.key for delivery in deliveries if delivery.key]
    new_keys = ingestion.record_deliveries(transaction, keys) if keys else set()
    indexes = []
    for index, delivery in enumerate(deliveries):
        if delivery.key is None or delivery.key in new_keys:
            indexes.append(index)
            new_keys.discard(delivery.key or "")
    return indexes


def _map_or_reject[Input, Output](
    function: Callable[[Input], Output], items: Sequence[Input], *, report_index: bool = True
) -> list[Output]:
    """Apply `function` to every item, or raise an `HTTPException` that lists those that raised `FigureError`."""
    outputs, errors = [], []
    for index, item in enumerate(items):
        try:
            outputs.append(function(item))
        except FigureError as error:
            errors.append((index, error))
    if not errors:
        return outputs
    details = [{"index": index if report_index else None, "message": error.message} for index, error in errors]
    raise HTTPException(413 if errors[0][1].reason == "event_too_large" else 422, details[:MAX_REPORTED_ERRORS])


def _get_media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _build_retry_error(status: int, message: str, retry_after_seconds: int) -> HTTPException:
    return HTTPException(status, f"{message} Try again later.", headers={"Retry-After": str(retry_after_seconds)})
