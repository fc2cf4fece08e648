"""An httpcore network backend that applies the address policy, a deadline and, optionally, an HTTP proxy."""

import ssl
import time
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpcore
import httpx

from figpoint_workers.downloads.address_policy import AddressPolicy
from figpoint_workers.protocol.urls import redact_url

CONNECT_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 30
MAX_IDLE_CONNECTIONS = 32

_deadline: ContextVar[float] = ContextVar("deadline")


@contextmanager
def limit_total_time(seconds: float) -> Iterator[None]:
    """Limit the sum of this thread's network waits. A timeout on each read would let a slow body last forever."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def _clamp_timeout(timeout: float) -> float:
    remaining_seconds = _deadline.get() - time.monotonic()
    if remaining_seconds <= 0:
        raise httpcore.ReadTimeout
    return min(remaining_seconds, timeout)


def bypasses_proxy(host: str, no_proxy: Collection[str]) -> bool:
    """Return whether `host` is one of the domains or addresses `no_proxy`, or in one of the domains."""
    return bool(no_proxy and proxy_bypass_environment(host, {"no": ",".join(no_proxy)}))


def build_basic_credentials(url: httpx.URL) -> str:
    """Return the value of an Authorization header for the user name and password in `url`."""
    return "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()


class DeadlineBackend(httpcore.NetworkBackend):
    """Opens connections, to any address, whose waits count against `limit_total_time`."""

    def __init__(self, backend: httpcore.NetworkBackend | None = None) -> None:
        self._backend = backend or httpcore.SyncBackend()

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        return _DeadlineStream(self._backend.connect_tcp(host, port, _clamp_timeout(CONNECT_TIMEOUT_SECONDS)))


class TunnelBackend(httpcore.NetworkBackend):
    """Opens connections through the HTTP proxy at `proxy_url`, by CONNECT."""

    def __init__(self, proxy_url: httpx.URL, backend: httpcore.NetworkBackend) -> None:
        self._proxy_url = proxy_url
        self._backend = backend

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        proxy, authority = self._proxy_url, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        headers = {"Host": authority} | (
            {"Proxy-Authorization": build_basic_credentials(proxy)} if proxy.userinfo else {}
        )
        url = httpcore.URL(scheme="http", host=proxy.raw_host, port=proxy.port or 80, target=authority)
        stream = self._backend.connect_tcp(proxy.host, proxy.port or 80)
        request = httpcore.Request("CONNECT", url, headers=list(headers.items()))
        response = httpcore.HTTP11Connection(url.origin, stream).handle_request(request)
        if not httpx.codes.is_success(response.status):
            stream.close()
            raise httpcore.ConnectError(f"the proxy answered {response.status} to CONNECT {authority}")
        return stream


class PolicyBackend(httpcore.NetworkBackend):
    """Resolves each host itself, and has `backend` connect only to addresses that `policy` allows."""

    def __init__(self, policy: AddressPolicy, backend: httpcore.NetworkBackend) -> None:
        self._policy = policy
        self._backend = backend

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        *first_addresses, last_address = self._policy.resolve_addresses(host, port)
        for address in first_addresses:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return self._backend.connect_tcp(address, port)
        return self._backend.connect_tcp(last_address, port)


class _DeadlineStream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _clamp_timeout(READ_TIMEOUT_SECONDS))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, _clamp_timeout(READ_TIMEOUT_SECONDS))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        timeout = _clamp_timeout(CONNECT_TIMEOUT_SECONDS)
        return _DeadlineStream(self._stream.start_tls(ssl_context, server_hostname, timeout))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class ConnectionPools:
    """Selects the route for a URL: direct, or through the proxy, with the address policy applied on each.

    A proxy resolves names itself, so an untrusted name is resolved here and the proxy is asked for a tunnel to the
    checked address. It receives a name only if no DNS answer could make that name a forbidden one.

    Args:
        proxy_url: An `http://` proxy, or empty for none.
        no_proxy: The domains and addresses that are reached directly.
        trusted_names: Public hosts that the proxy may resolve, for networks without outside DNS.
        backend: Opens the sockets.
    """

    def __init__(
        self,
        policy: AddressPolicy,
        proxy_url: str = "",
        no_proxy: Collection[str] = (),
        trusted_names: Collection[str] = (),
        backend: httpcore.NetworkBackend | None = None,
    ) -> None:
        self._policy, self._no_proxy, self._trusted_names = policy, no_proxy, trusted_names
        self.has_proxy = bool(proxy_url)
        sockets = DeadlineBackend(backend)
        create_pool = partial(
            httpcore.ConnectionPool,
            ssl_context=httpx.create_ssl_context(),
            max_connections=None,
            max_keepalive_connections=MAX_IDLE_CONNECTIONS,
            keepalive_expiry=4,  # below the 5 seconds after which many servers disconnect
        )
        self._direct_pool = create_pool(network_backend=PolicyBackend(policy, sockets))
        if proxy_url:
            url = httpx.URL(proxy_url)
            proxy = httpcore.Proxy(redact_url(url), auth=(url.username, url.password) if url.userinfo else None)
            self._proxy_pool = create_pool(network_backend=sockets, proxy=proxy)
            self._tunnel_pool = create_pool(network_backend=PolicyBackend(policy, TunnelBackend(url, sockets)))

    def select_pool(self, url: httpx.URL) -> httpcore.ConnectionPool:
        """Return the pool through which `url` is requested."""
        if not self.has_proxy or bypasses_proxy(url.host, self._no_proxy):
            return self._direct_pool
        port = url.port or (443 if url.scheme == "https" else 80)
        is_trusted = url.host in self._trusted_names or self._policy.allows_without_lookup(url.host, port)
        return self._proxy_pool if is_trusted and ":" not in url.host else self._tunnel_pool  # httpcore mangles IPv6
