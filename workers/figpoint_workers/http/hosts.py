"""Which Host names the server answers to. Rejecting others stops a web page from reaching it by DNS rebinding."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from figpoint_workers.protocol.urls import is_loopback


class AllowedHosts:
    """The loopback names, the one that the server is bound to (`bound_host`), and `patterns`, which may hold a `*`.

    Off loopback any bare IP address is allowed too: a container does not know the address that its port is published
    on, and no web page can rebind an address.
    """

    def __init__(self, bound_host: str, patterns: Iterable[str]) -> None:
        self._allows_any_address = not is_loopback(bound_host)
        self._patterns = [name for entry in (bound_host, *patterns) if (name := _parse_host_name(entry))]

    def __contains__(self, host_header: str) -> bool:
        name = _parse_host_name(host_header)
        return name is not None and (
            is_loopback(name)
            or (self._allows_any_address and _parse_address(name) is not None)
            or any(fnmatchcase(name, pattern) for pattern in self._patterns)
        )


def _parse_address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(name)
    return None


def _parse_host_name(host: str) -> str | None:
    """Return `host` in lower case and without its port, or None if it is not a bare host."""
    if _parse_address(host):
        return host.lower()
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc == host and parts.hostname and "@" not in host:
            _ = parts.port
            return parts.hostname.removesuffix(".")
    return None
