"""The addresses that a download may reach: public ones, and those in `FIGPOINT_FETCH_HOSTS`."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from figpoint.errors import FigureError
from figpoint_workers.downloads.errors import FetchError

type Address = IPv4Address | IPv6Address
type Resolver = Callable[[str], list[str]]

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_RESERVED_NETWORKS = [
    ip_network("192.0.0.0/24"),  # protocol assignments, two of which Python calls global
    ip_network("168.63.129.16/32"),  # Azure's platform services
]


def resolve_host(host: str) -> list[str]:
    """Return the system resolver's addresses. It also parses numeric forms such as "0x7f.1"."""
    return [str(record[4][0]) for record in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def is_public(address: Address) -> bool:
    """Return whether `address` is globally routable. An IPv6 address that embeds an IPv4 one is classified by that."""
    if isinstance(address, IPv6Address):
        embedded = IPv4Address(int(address) % 2**32) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        return is_public(embedded) if embedded else address in _GLOBAL_UNICAST and address.is_global
    is_reserved = address.is_multicast or any(address in network for network in _RESERVED_NETWORKS)
    return address.is_global and not is_reserved


@dataclass(frozen=True)
class _Rule:
    target: str | IPv4Network | IPv6Network
    port: int | None = None

    def matches(self, host: str, address: Address | None, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if isinstance(self.target, str):
            return host.lower().rstrip(".") == self.target
        return address is not None and address in self.target


def _parse_rule(entry: str) -> _Rule | None:
    with suppress(ValueError):
        return _Rule(ip_network(entry, strict=False))
    with suppress(ValueError):
        parts = urlsplit(entry if "//" in entry else f"//{entry}")
        name, port = (parts.hostname or "").rstrip("."), parts.port
        with suppress(ValueError):
            return _Rule(ip_network(name), port)
        return _Rule(name, port)
    return None


class AddressPolicy:
    """Each entry of `allowed_hosts` is a network, or a name or address with an optional port."""

    def __init__(self, allowed_hosts: Iterable[str], resolver: Resolver = resolve_host) -> None:
        self._rules = [rule for entry in allowed_hosts if (rule := _parse_rule(entry))]
        self._resolver = resolver

    def allows_without_lookup(self, host: str, port: int) -> bool:
        """Return whether `host` is allowed whatever DNS answers: an allowed name, or an allowed IP address."""
        try:
            address = ip_address(host)
        except ValueError:
            return any(rule.matches(host, None, port) for rule in self._rules)
        return self._allows_address(host, address, port)

    def resolve_addresses(self, host: str, port: int) -> list[str]:
        """Return the allowed addresses of `host`. Connect to these, since a second lookup may give others.

        Raises:
            FigureError: No address is allowed.
            FetchError: The name cannot be resolved.
        """
        try:
            addresses = [ip_address(text) for text in dict.fromkeys(self._resolver(host))]
        except (OSError, UnicodeError) as error:
            raise FetchError("host_unreachable", f"The name {host} cannot be resolved.") from error
        if allowed_addresses := [str(address) for address in addresses if self._allows_address(host, address, port)]:
            return allowed_addresses
        message = f"{host} is not a public address. To fetch from it, add it to FIGPOINT_FETCH_HOSTS."
        raise FigureError("address_blocked", message)

    def _allows_address(self, host: str, address: Address, port: int) -> bool:
        return is_public(address) or any(rule.matches(host, address, port) for rule in self._rules)
