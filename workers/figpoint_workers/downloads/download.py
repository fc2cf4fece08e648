"""HTTP downloads within time and size limits. Each redirect passes the address policy and the rate limit again."""

import hashlib
import io
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import IO, Self
from urllib.request import getproxies

import httpcore
import httpx

from figpoint import limits
from figpoint.errors import FigureError
from figpoint_db.jobs.fetch_queue import parse_host
from figpoint_workers.downloads import network
from figpoint_workers.downloads.address_policy import AddressPolicy
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.downloads.rate_limit import HostRateLimiter
from figpoint_workers.protocol.retry_after import parse_retry_after
from figpoint_workers.protocol.urls import MAX_DISPLAYED_CHARACTERS, redact_url
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import PMC_BUCKET_URL, PMC_SEARCH_URL

MAX_REDIRECTS = 10
CHUNK_BYTES = 2**16
USER_AGENT = f"figpoint/{version('figpoint')}"

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_TRANSIENT_STATUSES = (408, 425, 429)  # and every 5xx
_NOT_FOUND_STATUSES = (404, 410)
_HEADERS = {"User-Agent": USER_AGENT, "Accept": "*/*", "Accept-Encoding": "identity"}


@dataclass(frozen=True)
class DownloadLimits:
    """The limits of one download, redirects included."""

    timeout_seconds: float
    max_bytes: int


class Downloader:
    """Thread-safe. Its methods raise `FetchError` for a transient failure, and `FigureError` for a permanent one."""

    def __init__(
        self, pools: network.ConnectionPools, rate_limiter: HostRateLimiter, default_limits: DownloadLimits
    ) -> None:
        self.rate_limiter = rate_limiter
        self.default_limits = default_limits
        self._pools = pools

    @classmethod
    def from_connections(cls, connections: Connections, rate: float | None = None) -> Self:
        """Build a downloader from the settings. `rate` overrides the requests a second to each host."""
        settings = connections.settings
        pmc_hosts = [httpx.URL(url).host for url in (PMC_BUCKET_URL, PMC_SEARCH_URL)]
        return cls(
            network.ConnectionPools(
                AddressPolicy(settings.fetch_hosts), settings.proxy_url, settings.no_proxy, pmc_hosts
            ),
            HostRateLimiter(connections.redis, rate or settings.fetch_rate),
            DownloadLimits(settings.fetch_seconds, settings.fetch_mib * 2**20),
        )

    def download_bytes(self, url: str, *, md5: str | None = None) -> bytes:
        """Return the body at `url`, checked against the hexadecimal `md5` if that is given."""
        file = io.BytesIO()
        self.download_to_file(url, file, md5=md5)
        return file.getvalue()

    def download_to_file(
        self, url: str, file: IO[bytes], *, md5: str | None = None, download_limits: DownloadLimits | None = None
    ) -> None:
        """Write the body at `url` to `file`, and check it against the hexadecimal `md5` if that is given."""
        download_limits, digest = download_limits or self.default_limits, hashlib.md5(usedforsecurity=False)
        byte_count = 0
        with self._suggest_proxy_on_error(), self._open_body(url, download_limits) as chunks:
            for chunk in chunks:
                byte_count += len(chunk)
                _check_size(download_limits, byte_count, "bytes or more")
                digest.update(chunk)
                file.write(chunk)
        if md5 and digest.hexdigest() != md5.lower():
            raise FetchError("checksum_mismatch", f"{redact_url(url)} has the MD5 {digest.hexdigest()}, not {md5}.")

    @contextmanager
    def _open_body(self, location: str, download_limits: DownloadLimits) -> Iterator[Iterable[bytes]]:
        url, remaining_seconds = httpx.URL(), download_limits.timeout_seconds
        for _ in range(MAX_REDIRECTS + 1):
            url = _resolve_location(url, location)
            self.rate_limiter.acquire_slot(parse_host(str(url)))
            start_time = time.monotonic()
            with (
                _translate_errors(url, download_limits),
                network.limit_total_time(remaining_seconds),
                self._send_request(url) as response,
            ):
                headers = httpx.Headers(response.headers)
                if response.status not in _REDIRECT_STATUSES or "location" not in headers:
                    self._check_response(url, response.status, headers, download_limits)
                    is_compressed = headers.get("content-encoding", "").lower() == "gzip"
                    yield _decompress_gzip(response.iter_stream()) if is_compressed else response.iter_stream()
                    return
            location = headers["location"]
            remaining_seconds -= time.monotonic() - start_time
        raise FigureError("too_many_redirects", f"{redact_url(url)} still redirects after {MAX_REDIRECTS} redirects.")

    @contextmanager
    def _send_request(self, url: httpx.URL) -> Iterator[httpcore.Response]:
        headers = _HEADERS | {"Host": url.netloc.decode()}
        if url.userinfo:
            headers["Authorization"] = network.build_basic_credentials(url)
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        with self._pools.select_pool(url).stream("GET", target, headers=list(headers.items())) as response:
            yield response

    def _check_response(
        self, url: httpx.URL, status: int, headers: httpx.Headers, download_limits: DownloadLimits
    ) -> None:
        if status in (200, 203):
            if (length := headers.get("content-length", "")).isdecimal():
                _check_size(download_limits, int(length), "bytes")
            return
        message = f"{redact_url(url)} answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip() + "."
        if status not in _TRANSIENT_STATUSES and status < 500:
            raise FigureError("not_found" if status in _NOT_FOUND_STATUSES else "http_error", message)
        if retry_after := parse_retry_after(headers.get("retry-after")):
            self.rate_limiter.pause_host(parse_host(str(url)), retry_after)
        raise FetchError("rate_limited" if status == 429 else "http_error", message, retry_after)

    @contextmanager
    def _suggest_proxy_on_error(self) -> Iterator[None]:
        try:
            yield
        except FetchError as error:
            has_unused_proxy = not self._pools.has_proxy and getproxies().keys() & {"http", "https", "all"}
            if has_unused_proxy and error.reason in ("host_unreachable", "fetch_timeout"):
                hint = "Downloads ignore the environment's proxy unless FIGPOINT_PROXY_URL names it."
                raise FetchError(error.reason, f"{error.message.rstrip('.')}. {hint}") from error
            raise


def _resolve_location(base_url: httpx.URL, location: str) -> httpx.URL:
    try:
        url = base_url.join(location)
        if url.scheme in ("http", "https") and url.host and parse_host(str(url)) and (url.port or 0) < 2**16:
            return url
    except httpx.InvalidURL, ValueError:
        pass
    raise FigureError("bad_url", "The address, or one that it redirects to, is not a valid http or https URL.")


def _decompress_gzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Some servers compress despite `Accept-Encoding: identity`. Output is chunked, so the size limit applies."""
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
    for chunk in chunks:
        while chunk and not decompressor.eof:
            yield decompressor.decompress(chunk, CHUNK_BYTES)
            chunk = decompressor.unconsumed_tail
    yield decompressor.flush()
    if not decompressor.eof:
        raise zlib.error("the compressed body is truncated")


def _check_size(download_limits: DownloadLimits, byte_count: int, unit: str) -> None:
    limits.check_limit(download_limits.max_bytes, byte_count, reason="download_too_large", unit=unit, of="download")


@contextmanager
def _translate_errors(url: httpx.URL, download_limits: DownloadLimits) -> Iterator[None]:
    try:
        yield
    except httpcore.TimeoutException as error:
        message = f"{redact_url(url)} timed out, or did not finish within {download_limits.timeout_seconds:g} seconds."
        raise FetchError("fetch_timeout", message) from error
    except (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, zlib.error) as error:
        is_unreachable = isinstance(error, httpcore.ConnectError | httpcore.ProxyError)
        message = f"{redact_url(url)} cannot be fetched: {str(error)[:MAX_DISPLAYED_CHARACTERS]}"
        raise FetchError("host_unreachable" if is_unreachable else "download_broken", message) from error
