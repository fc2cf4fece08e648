"""Names are resolved from a table, and every socket connects to the test's own server."""

import gzip
import hashlib
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from ipaddress import IPv6Address, ip_address, ip_network

import httpcore
import pytest
from hypothesis import given
from hypothesis import strategies as st
from redis import Redis

from figpoint.errors import FigureError
from figpoint_workers.downloads.address_policy import AddressPolicy, is_public
from figpoint_workers.downloads.download import Downloader, DownloadLimits
from figpoint_workers.downloads.errors import FetchError, HostBusyError
from figpoint_workers.downloads.network import ConnectionPools
from figpoint_workers.downloads.rate_limit import HostRateLimiter
from figpoint_workers.protocol import retry_after
from tests.support.publisher import Proxy, Publisher
from tests.support.servers import HOST, RedisServer

PUBLIC, PRIVATE = "93.184.215.14", "10.1.2.3"
NAMES = {"public.test": [PUBLIC], "other.test": [PUBLIC], "inside.test": [PRIVATE], "both.test": [PRIVATE, PUBLIC]}
PROXY_URL = "http://me:hunter2@proxy.test:3128"
NOT_PUBLIC = ["10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "100.64.0.0/10"]
NOT_PUBLIC += ["0.0.0.0/8", "224.0.0.0/3", "192.0.0.0/24", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8", "::/96"]


def resolve_test_host(host):
    if host in NAMES:
        return NAMES[host]
    try:
        return [str(ip_address(host))]
    except ValueError:
        raise socket.gaierror from None


class LoopbackBackend(httpcore.SyncBackend):
    def __init__(self, server):
        self.server, self.connected_hosts = server, []

    def connect_tcp(self, host, port, timeout=None, **_):
        self.connected_hosts.append(host)
        return super().connect_tcp(HOST, self.server.port, timeout)


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("downloads") / "redis") as server:
        yield Redis.from_url(server.url)


@pytest.fixture(scope="module")
def publisher():
    with Publisher() as server:
        yield server


@pytest.fixture
def sockets(publisher):
    return LoopbackBackend(publisher)


@pytest.fixture
def downloader(redis, sockets):
    redis.flushall()

    def create_downloader(allowed_hosts=(), resolver=resolve_test_host, rate=1000, seconds=30, **proxy_options):
        pools = ConnectionPools(AddressPolicy(allowed_hosts, resolver), backend=sockets, **proxy_options)
        return Downloader(pools, HostRateLimiter(redis, rate), DownloadLimits(seconds, 10_000))

    return create_downloader


def get_failure_reason(downloader, url, kind=FigureError, **options):
    with pytest.raises(kind) as caught:
        downloader.download_bytes(url, **options)
    return caught.value.reason


@given(st.sampled_from(NOT_PUBLIC), st.integers(0, 2**128))
def test_no_private_address_is_public_in_any_ipv6_encoding(network, offset):
    address = ip_network(network)[offset % ip_network(network).num_addresses]
    assert not is_public(address)
    if address.version == 4:
        for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80):
            assert not is_public(IPv6Address(wrapped))


def test_public_addresses_are_public_in_any_ipv6_encoding():
    assert all(
        is_public(ip_address(form)) for form in (PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2606:2800::1")
    )


@pytest.mark.parametrize(
    "entry", ["inside.test", "Inside.Test.", "inside.test:81", PRIVATE, f"{PRIVATE}:81", "10.0.0.0/8"]
)
def test_an_operator_can_allow_a_private_host(entry):
    assert AddressPolicy([entry], resolve_test_host).resolve_addresses("inside.test", 81) == [PRIVATE]


@pytest.mark.parametrize("entry", ["none", "*", "*.test", "inside.test:82", "side.test", "10.2.0.0/16", "[", "a:b"])
def test_other_entries_do_not_allow_it(entry):
    with pytest.raises(FigureError, match="FIGPOINT_FETCH_HOSTS"):
        AddressPolicy([entry], resolve_test_host).resolve_addresses("inside.test", 81)


@pytest.mark.parametrize("host", ["inside.test", PRIVATE, "127.0.0.1", "[::1]", "public.test@inside.test"])
def test_a_private_host_is_never_connected_to_even_by_redirect(downloader, publisher, sockets, host):
    assert get_failure_reason(downloader(), f"http://{host}/a") == "address_blocked"
    assert sockets.connected_hosts == []
    publisher.serve("/hop", (302, {"Location": f"http://{host}/a"}))
    assert get_failure_reason(downloader(), "http://public.test/hop") == "address_blocked"
    assert sockets.connected_hosts == [PUBLIC]


def test_the_socket_goes_to_the_address_that_was_checked(downloader, publisher, sockets):
    publisher.serve("/a", lambda handler: handler.send_reply(200, {"Connection": "close"}, b"image"))
    answers = iter([[PRIVATE, PUBLIC], [PRIVATE]])
    rebinding = downloader(resolver=lambda _: next(answers))
    assert rebinding.download_bytes("http://public.test/a") == b"image"
    assert publisher.requests[-1][2]["Host"] == "public.test"
    assert get_failure_reason(rebinding, "http://public.test/a") == "address_blocked"
    assert sockets.connected_hosts == [PUBLIC]


def test_redirects_are_followed_without_passing_the_password_on(downloader, publisher):
    publisher.serve("/1", (301, {"Location": "2?x=1"}))
    publisher.serve("/2", (307, {"Location": "http://other.test/é 3".encode().decode("latin-1")}))
    publisher.serve("/é 3", b"image")
    assert downloader().download_bytes("http://me:hunter2@public.test/1") == b"image"
    assert ["Authorization" in headers for *_, headers in publisher.requests[-3:]] == [True, True, False]


def send_endless_body(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        handler.wfile.write(bytes(4096))


@pytest.mark.parametrize(
    ("reply", "kind", "expected"),
    [
        ((404, {}), FigureError, "not_found"),
        ((403, {}), FigureError, "http_error"),
        ((206, {}, b"part"), FigureError, "http_error"),
        ((302, {"Location": "/bad"}), FigureError, "too_many_redirects"),
        ((302, {"Location": "file:///figures/a.png"}), FigureError, "bad_url"),
        ((302, {"Location": "http://public.test:99999/"}), FigureError, "bad_url"),
        ((200, {"Content-Length": 10**9}), FigureError, "download_too_large"),
        (send_endless_body, FigureError, "download_too_large"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(10**6))), FigureError, "download_too_large"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(b"image")[:-9]), FetchError, "download_broken"),
        (lambda handler: handler.send_reply(200, {"Content-Length": 99}, b"short"), FetchError, "download_broken"),
        ((302, {"Location": "http://unknown.test/"}), FetchError, "host_unreachable"),
        ((500, {}), FetchError, "http_error"),
        ((429, {}), FetchError, "rate_limited"),
    ],
)
def test_each_fault_has_a_reason_and_keeps_the_url_secrets(downloader, publisher, reply, kind, expected):
    publisher.serve("/bad", reply)
    with pytest.raises(kind) as caught:
        downloader().download_bytes("http://me:hunter2@public.test/bad?code=hunter2")
    assert caught.value.reason == expected
    assert "hunter2" not in caught.value.message


def test_slow_headers_reach_the_time_limit(downloader, publisher):
    def send_slow_headers(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        while True:
            handler.wfile.write(b"a")
            time.sleep(0.05)

    publisher.serve("/slow", send_slow_headers)
    assert get_failure_reason(downloader(seconds=0.3), "http://public.test/slow", FetchError) == "fetch_timeout"


def test_a_body_is_unpacked_and_checked_against_its_md5(downloader, publisher):
    publisher.serve("/a", (200, {"Content-Encoding": "gzip"}, gzip.compress(b"image")))
    assert downloader().download_bytes("http://public.test/a", md5=hashlib.md5(b"image").hexdigest()) == b"image"
    assert get_failure_reason(downloader(), "http://public.test/a", FetchError, md5="0" * 32) == "checksum_mismatch"


def test_fetchers_share_each_hosts_rate(downloader, publisher):
    publisher.serve("/a", b"image")
    fetchers, started = [downloader(rate=20) for _ in range(2)], time.monotonic()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: fetchers[number % 2].download_bytes("http://public.test/a"), range(8)))
    assert time.monotonic() - started > 6.5 / 20


def test_retry_after_pauses_that_host_alone(downloader, publisher):
    publisher.serve("/busy", (503, {"Retry-After": "600"}), b"image")
    with pytest.raises(FetchError) as caught:
        downloader().download_bytes("http://public.test/busy")
    assert caught.value.retry_after == 600
    assert get_failure_reason(downloader(), "http://public.test/busy", HostBusyError) == "host_busy"
    assert len(publisher.list_request_times("/busy")) == 1
    assert downloader().download_bytes("http://other.test/busy") == b"image"


def test_retry_after_is_a_number_or_a_date():
    assert retry_after.parse_retry_after(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)
    assert [retry_after.parse_retry_after(text) for text in ("7", "-1", "nan", "soon", None, "1e99")] == [
        7,
        0,
        0,
        0,
        0,
        86_400,
    ]


def test_a_certificate_is_checked_against_the_name(downloader, sockets, tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=t"
    subprocess.run([*command.split(), "-addext", "subjectAltName=DNS:public.test"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with Publisher(tls) as sockets.server:
        sockets.server.serve("/a", b"image")
        trusting = downloader()
        assert trusting.download_bytes("https://public.test/a") == b"image"
        assert get_failure_reason(trusting, "https://other.test/a", FetchError) == "host_unreachable"
        with Proxy(sockets.server) as sockets.server:
            for allowed_hosts in ([], ["public.test", "other.test"]):
                proxied = downloader(allowed_hosts, proxy_url=PROXY_URL)
                assert proxied.download_bytes("https://public.test/a") == b"image"
                assert get_failure_reason(proxied, "https://other.test/a", FetchError) == "host_unreachable"


def test_a_proxy_is_given_the_checked_address_and_never_a_private_one(downloader, sockets, publisher):
    publisher.serve("/a", b"image")
    publisher.serve("/hop", (302, {"Location": "http://inside.test/a"}))
    with Proxy(publisher) as sockets.server:
        proxied = downloader(proxy_url=PROXY_URL)
        assert proxied.download_bytes("http://both.test/a") == b"image"
        for url in ("http://inside.test/a", f"http://{PRIVATE}/a", "http://public.test/hop"):
            assert get_failure_reason(proxied, url) == "address_blocked"
    assert [target for _, target, _ in sockets.server.requests] == [f"{PUBLIC}:80"] * 2
    assert sockets.server.requests[0][2]["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "Proxy-Authorization" not in publisher.requests[-1][2]
    assert set(sockets.connected_hosts) == {"proxy.test"}


def test_a_proxy_resolves_the_names_that_the_operator_allows(downloader, sockets, publisher):
    publisher.serve("/a", b"image")
    with Proxy(publisher) as sockets.server:
        proxied = downloader(["unknown.test"], proxy_url=PROXY_URL, no_proxy=["other.test"])
        assert proxied.download_bytes("http://unknown.test/a") == b"image"
        assert proxied.download_bytes("http://other.test/a") == b"image"
        sockets.server.connect_status = 403
        assert get_failure_reason(proxied, "http://public.test/a", FetchError) == "host_unreachable"
    assert sockets.server.requests[0][1] == "http://unknown.test/a"
    assert sockets.connected_hosts[:2] == ["proxy.test", PUBLIC]


def test_the_environments_proxy_is_ignored_and_the_error_names_the_setting(downloader, sockets, publisher, monkeypatch):
    publisher.serve("/direct", b"image")
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, "http://other.test:3128")
    assert downloader(resolver={"public.test": [PUBLIC]}.get).download_bytes("http://public.test/direct") == b"image"
    assert sockets.connected_hosts == [PUBLIC]
    with pytest.raises(FetchError, match="FIGPOINT_PROXY_URL"):
        downloader().download_bytes("http://unknown.test/a")
