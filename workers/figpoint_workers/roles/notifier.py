"""The notifier sends the change feed to the operator's endpoints as Standard Webhooks."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from threading import Event, Thread

import httpx
import msgspec
import structlog

from figpoint_db import webhooks
from figpoint_db.errors import OutageError
from figpoint_db.webhooks import Delivery
from figpoint_workers.downloads.download import USER_AGENT
from figpoint_workers.downloads.network import bypasses_proxy
from figpoint_workers.protocol import signing
from figpoint_workers.protocol.retry_after import parse_retry_after
from figpoint_workers.protocol.urls import is_loopback, redact_url
from figpoint_workers.runtime import process_loop
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.logs import redact_secrets
from figpoint_workers.runtime.watchdog import Watchdog
from figpoint_workers.settings import UsageError

MAX_CONCURRENT_REQUESTS = 8  # to each endpoint
REQUEST_TIMEOUT_SECONDS = 15
MAX_RESPONSE_BYTES = 2**16
POLL_INTERVAL_SECONDS = 0.5

log = structlog.get_logger()


def encode_payload(delivery: Delivery) -> bytes:
    """Return a delivery's JSON body. It holds no caption or result, so it stays harmless after a deletion."""
    change = delivery.change
    data = {"id": change.id, "cursor": change.cursor, "sequence": change.sequence}
    return msgspec.json.encode(
        {"type": change.type, "timestamp": datetime.fromtimestamp(change.time, UTC), "data": data}
    )


class Endpoint:
    """One receiver, with its own connections and request slots, so that its failure delays no other.

    Attributes:
        name: The URL without credentials and query, which identifies the endpoint in the database.
    """

    def __init__(self, connections: Connections, url: str, keys: signing.SigningKeys, progress_event: Event) -> None:
        settings, parsed_url = connections.settings, httpx.URL(url)
        is_direct = is_loopback(parsed_url.host) or bypasses_proxy(parsed_url.host, settings.no_proxy)
        self.name = redact_url(url)
        self._connections, self._url, self._keys, self._progress_event = connections, url, keys, progress_event
        self._client = httpx.Client(
            headers={"user-agent": USER_AGENT, "content-type": "application/json"},
            timeout=REQUEST_TIMEOUT_SECONDS,
            transport=httpx.HTTPTransport(proxy=None if is_direct else settings.proxy_url or None),
        )
        self._in_flight: set[str] = set()
        self._paused_until = 0.0

    def start_deliveries(self) -> None:
        """Claim the due deliveries for which there is a free slot, and send each in a thread."""
        free_slot_count = MAX_CONCURRENT_REQUESTS - len(self._in_flight)
        if free_slot_count and time.monotonic() >= self._paused_until:
            lease_seconds = self._connections.settings.lease_seconds + REQUEST_TIMEOUT_SECONDS
            deliveries = webhooks.claim_deliveries(
                self._connections.database, self.name, free_slot_count, lease_seconds
            )
            for delivery in deliveries:
                if delivery.webhook_id not in self._in_flight:
                    self._in_flight.add(delivery.webhook_id)
                    Thread(target=self._deliver, args=[delivery], daemon=True).start()

    def _deliver(self, delivery: Delivery) -> None:
        try:
            error_message, retry_after = self._post(delivery)
            # After a database outage the lease expires, and the delivery is repeated under the same id.
            with suppress(OutageError), self._connections.database.write() as transaction:
                if error_message is None:
                    webhooks.complete_delivery(transaction, delivery)
                else:
                    is_final = webhooks.fail_delivery(transaction, delivery, error_message, retry_after)
                    log_fields = {"endpoint": self.name, "webhook_id": delivery.webhook_id, "message": error_message}
                    log.warning("delivery failed", **log_fields, attempt=delivery.attempts + 1, final=is_final)
        finally:
            self._in_flight.discard(delivery.webhook_id)
            self._progress_event.set()

    def _post(self, delivery: Delivery) -> tuple[str | None, float]:
        """Return the error message, or None after a 2xx response, and the delay that Retry-After asks for."""
        body = encode_payload(delivery)
        headers = self._keys.sign(delivery.webhook_id, body)
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                if int(response.headers.get("content-length", MAX_RESPONSE_BYTES)) < MAX_RESPONSE_BYTES:
                    for _ in response.iter_raw():  # reading a short body keeps the connection reusable
                        pass
        except httpx.HTTPError as error:
            return redact_secrets(f"{type(error).__name__}: {error}"), 0.0
        if response.is_success:
            return None, 0.0
        retry_after = parse_retry_after(response.headers.get("retry-after"))
        self._paused_until = max(self._paused_until, time.monotonic() + retry_after)
        return f"The endpoint answered {response.status_code}.", retry_after


class Notifier:
    """Any number of notifiers with the same settings can share one database. Without endpoints it is idle."""

    def __init__(self, connections: Connections) -> None:
        settings = connections.settings
        self._connections = connections
        self._progress_event = Event()
        self._next_enqueue_time = 0.0
        self._endpoints: list[Endpoint] = []
        if not settings.notify_urls:
            return
        try:
            keys = signing.SigningKeys(settings.notify_secret.get_secret_value() if settings.notify_secret else "")
        except ValueError as error:
            raise UsageError(
                f"FIGPOINT_NOTIFY_SECRET: {error}. Make one with: {signing.SIGNING_INSTRUCTIONS}"
            ) from None
        self._endpoints = [Endpoint(connections, url, keys, self._progress_event) for url in settings.notify_urls]
        if len({endpoint.name for endpoint in self._endpoints}) < len(self._endpoints):
            raise UsageError("FIGPOINT_NOTIFY_URLS: each URL must have its own host or path.")

    def run(self) -> None:
        """Send changes until a stop signal arrives."""
        stop_event = process_loop.install_stop_handlers()
        process_loop.run_loop(
            "notifier", self._connections, self.run_step, stop_event, watchdog=Watchdog(), uses_redis=False
        )

    def run_step(self) -> None:
        """Queue new changes, start the due deliveries, and wait until one ends or the poll interval passes."""
        database, names = self._connections.database, [endpoint.name for endpoint in self._endpoints]
        self._progress_event.clear()
        if time.monotonic() >= self._next_enqueue_time:
            if not self._next_enqueue_time:
                with database.write() as transaction:
                    webhooks.set_active_endpoints(transaction, names)
            webhooks.enqueue_deliveries(database, names)
            self._next_enqueue_time = time.monotonic() + POLL_INTERVAL_SECONDS
        for endpoint in self._endpoints:
            endpoint.start_deliveries()
        self._progress_event.wait(POLL_INTERVAL_SECONDS)
