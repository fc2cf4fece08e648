"""A client of a figpoint service's HTTP API. It needs neither Redis nor the database."""

import base64
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx
import msgspec
import tenacity

from figpoint_workers import settings
from figpoint_workers.protocol.retry_after import parse_retry_after
from figpoint_workers.protocol.signing import SigningKeys
from figpoint_workers.protocol.urls import is_loopback

MAX_BATCH_EVENTS = 100
MAX_BATCH_BYTES = 16 * 2**20
REQUEST_TIMEOUT_SECONDS = 60
UPLOAD_TIMEOUT_SECONDS = 600
POLL_INTERVAL_SECONDS = 0.25

_TRANSIENT_STATUSES = (None, 408, 429, 502, 503, 504)
_UNFINISHED_STATUSES = ("queued", "running")
_BACKOFF = tenacity.wait_exponential(multiplier=POLL_INTERVAL_SECONDS, max=30)

type JsonObject = dict[str, Any]


class ServiceError(Exception):
    """The service rejected a request with the HTTP `status`, or was unreachable (`status` is then None)."""

    def __init__(self, status: int | None, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Client:
    """A connection to the service. Requests are idempotent, and are retried after transient errors.

    Args:
        url: The service's base URL. The default is `FIGPOINT_URL`, or that of the `up` in `FIGPOINT_HOME`.
        secret: The webhook secret. The default is `FIGPOINT_WEBHOOK_SECRET`.
        token: The admin token. The default is `FIGPOINT_ADMIN_TOKEN`. If `url` is the `up` in `FIGPOINT_HOME`, the
            secret and the token also default to its own.
        patience: The seconds for which a request is retried.
    """

    def __init__(
        self, url: str | None = None, *, secret: str | None = None, token: str | None = None, patience: float = 120
    ) -> None:
        local_service: JsonObject = {}
        with suppress(settings.UsageError):
            local_service = settings.load(use_service_file=False).read_service_file()
        base_url = httpx.URL(url or os.environ.get("FIGPOINT_URL") or local_service.get("url") or settings.DEFAULT_URL)
        if not _is_same_server(base_url, httpx.URL(local_service.get("url", ""))):
            local_service = {}  # another server must not receive this one's token
        secret = secret or os.environ.get("FIGPOINT_WEBHOOK_SECRET") or local_service.get("webhook_secret")
        token = token or os.environ.get("FIGPOINT_ADMIN_TOKEN") or local_service.get("admin_token")
        self._keys = SigningKeys(secret) if secret else None
        self._retry_timeout = patience
        # A proxy from the environment would receive the token and the images, and could not reach a local service.
        transport = httpx.HTTPTransport() if is_loopback(base_url.host) else None
        headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
        self._http = httpx.Client(
            base_url=base_url, headers=headers, timeout=REQUEST_TIMEOUT_SECONDS, transport=transport
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def send(self, events: Iterable[Mapping[str, Any]]) -> list[dict[str, str]]:
        """Send events in batches, and return each one's `id` and `outcome`."""
        receipts = []
        for body in _encode_batches(events):
            receipts += self._request("POST", "v1/events", content=body, delivery_id=f"msg_{uuid.uuid4().hex}")[
                "events"
            ]
        return receipts

    def send_image(self, figure_id: str, image: bytes | str | os.PathLike[str], **fields: Any) -> str:
        """Send an image file, or its bytes, with event fields such as `caption`, and return the outcome."""
        event = {"id": figure_id, "image_base64": base64.b64encode(_read_file(image)).decode(), **fields}
        return self.send([event])[0]["outcome"]

    def upload_article(
        self, article: bytes | str | os.PathLike[str], license: str | None = None
    ) -> list[dict[str, str]]:
        """Upload an article package or PDF, and return each figure's `id` and `outcome`."""
        options = {"content": _read_file(article), "timeout": UPLOAD_TIMEOUT_SECONDS}
        return list(self._request("POST", "v1/articles", {"license": license}, **options)["events"])

    def status(self) -> JsonObject:
        """Return the number of figures in each status."""
        return self._request("GET", "v1/status")

    def figure(self, figure_id: str) -> JsonObject:
        """Return a figure's `status`, `error` and `result`, or an article's `figures`."""
        return self._request("GET", "v1/figures", {"id": figure_id})

    def wait(self, figure_id: str, timeout: float = 300) -> JsonObject:
        """Return `figure` once it and any figures in it have ended. Raises `TimeoutError` after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            figure = self.figure(figure_id)
            if not any(row["status"] in _UNFINISHED_STATUSES for row in (figure, *figure["figures"])):
                return figure
            if time.monotonic() > deadline:
                raise TimeoutError(f"{figure_id!r} has not ended after {timeout:g} seconds.")
            time.sleep(POLL_INTERVAL_SECONDS)

    def iterate_figures(self, **filters: Any) -> Iterator[JsonObject]:
        """Yield the figures that match `article`, `status`, `since`, `until` and `include_hidden`, oldest first."""
        after = 0
        while after is not None:
            page = self._request("GET", "v1/figures", filters | {"after": after})
            yield from page["figures"]
            after = page["next_after"]

    def iterate_changes(self, after: str | None = None) -> Iterator[JsonObject]:
        """Yield the changes after the cursor `after`, up to the present. Each has the `cursor` to resume from."""
        has_more = True
        while has_more:
            page = self._request("GET", "v1/changes", {"after": after})
            yield from page["changes"]
            after, has_more = page["cursor"], page["has_more"]

    def search_regions(self, text: str = "", **parameters: Any) -> JsonObject:
        """Return the `hits`, `total`, `cap` and `facets` of a search.

        Args:
            parameters: Those of `GET /v1/search`, such as `like` (a region's id), `modality` and `limit`.
        """
        return self._request("GET", "v1/search", parameters | {"q": text, "facets": True})

    def search_by_image(
        self, image: bytes | str | os.PathLike[str], box: Sequence[float] | None = None, **parameters: Any
    ) -> JsonObject:
        """Return, as `search_regions` does, the regions that look like `box` (x0, y0, x1, y1) in an image file."""
        query = parameters | {"box": None if box is None else ",".join(str(round(x)) for x in box), "facets": True}
        return self._request("POST", "v1/search", query, content=_read_file(image))

    def delete_figure(self, figure_id: str, *, dry_run: bool = False) -> JsonObject:
        """Delete a figure permanently, and return the deleted `figure_ids` and the `removed_file_count`."""
        return self._request("DELETE", "v1/figures", {"id": figure_id, "dry_run": dry_run})

    def delete_article(self, article: str, *, dry_run: bool = False) -> JsonObject:
        """Delete the figures of a DOI, a PMCID or an article event's id, as `delete_figure` does."""
        return self._request("DELETE", "v1/articles", {"id": article, "dry_run": dry_run})

    def get_reviews(self, figure_id: str) -> JsonObject:
        """Return a figure's `findings`, `reviews`, `outdated` reviews and `model_result`."""
        return self._request("GET", "v1/reviews", {"id": figure_id})

    def list_review_queue(self, **parameters: Any) -> list[JsonObject]:
        """Return the `id` and `finding` of the least certain unreviewed findings, under any search `parameters`."""
        return list(self._request("GET", "v1/reviews/queue", parameters)["findings"])

    def review_finding(self, figure_id: str, finding: Mapping[str, Any], action: str, **values: Any) -> JsonObject:
        """Accept, reject, correct or undo `finding`, as it was last read, and return its new state.

        Args:
            values: For "correct": `phrase`, `phrase_span`, `polygon` or `modality`.

        Raises:
            ServiceError: With the status 409 if the finding has changed since it was read.
        """
        edit = {"action": action, "finding": finding["id"], "version": finding["version"], **values}
        return dict(self._request("POST", "v1/reviews", {"id": figure_id}, json=edit)["finding"])

    def add_arrow(self, figure_id: str, *, tail: Sequence[float], tip: Sequence[float], **values: Any) -> JsonObject:
        """Add a missed arrow, and return its finding with the proposed region and phrase.

        Args:
            values: Any of `kind`, `colour`, `phrase`, `phrase_span` and `polygon`.
        """
        edit = {"action": "add", "tail": tail, "tip": tip, **values}
        return dict(self._request("POST", "v1/reviews", {"id": figure_id}, json=edit)["finding"])

    def _request(self, method: str, path: str, query: Mapping[str, Any] | None = None, **options: Any) -> JsonObject:
        parameters = {name: value for name, value in (query or {}).items() if value is not None}
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, ServiceError) and error.status in _TRANSIENT_STATUSES
            ),
            wait=lambda state: (
                getattr(state.outcome and state.outcome.exception(), "retry_after", 0) or _BACKOFF(state)
            ),
            stop=tenacity.stop_before_delay(self._retry_timeout),
            reraise=True,
        )(self._request_once, method, path, params=parameters, **options)

    def _request_once(self, method: str, path: str, delivery_id: str | None = None, **options: Any) -> JsonObject:
        headers = {"content-type": "application/json", "webhook-id": delivery_id} if delivery_id else {}
        if delivery_id and self._keys:
            headers |= self._keys.sign(delivery_id, options["content"])
        try:
            response = self._http.request(method, path, headers=headers, **options)
        except httpx.TransportError as error:
            raise ServiceError(None, f"{self._http.base_url} cannot be reached: {error}") from error
        if not response.is_success:
            retry_after = parse_retry_after(response.headers.get("retry-after"))
            raise ServiceError(response.status_code, f"{response.status_code}: {response.text[:2000]}", retry_after)
        return msgspec.json.decode(response.content, type=dict[str, Any])


def _is_same_server(url: httpx.URL, other_url: httpx.URL) -> bool:
    is_same_host = url.host == other_url.host or (is_loopback(url.host) and is_loopback(other_url.host))
    return is_same_host and (url.scheme, url.port) == (other_url.scheme, other_url.port)


def _read_file(file: bytes | str | os.PathLike[str]) -> bytes:
    return file if isinstance(file, bytes) else Path(file).read_bytes()


def _encode_batches(events: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    batch: list[msgspec.Raw] = []
    byte_count = 0
    for event in events:
        encoded_event = msgspec.json.encode(dict(event))
        if batch and (len(batch) == MAX_BATCH_EVENTS or byte_count + len(encoded_event) > MAX_BATCH_BYTES):
            yield msgspec.json.encode(batch)
            batch, byte_count = [], 0
        batch.append(msgspec.Raw(encoded_event))
        byte_count += len(encoded_event)
    if batch:
        yield msgspec.json.encode(batch)
