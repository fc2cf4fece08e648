"""Construction, classification and redaction of URLs."""

from ipaddress import ip_address
from typing import Any
from urllib.parse import urlencode, urlsplit

from figpoint.results import Box

MAX_DISPLAYED_CHARACTERS = 300


def build_url(path: str, /, **parameters: Any) -> str:
    """Return `path` with a query of the parameters that have a value."""
    query = urlencode({name: value for name, value in parameters.items() if value}, doseq=True, safe=",")
    return f"{path}?{query}" if query else path


def build_image_url(
    sha256: str | None, page: int, box: Box | None = None, side: int | None = None, *, include_hidden: bool = False
) -> str:
    """Return the path of `box` in a stored figure: a PNG, or a JPEG of at most `side` pixels a side."""
    path = f"/v1/images/{sha256}.{'jpeg' if side else 'png'}"
    return build_url(
        path,
        page=page if page > 1 else None,
        box=box and ",".join(map(str, box)),
        side=side,
        include_hidden=include_hidden and "true",
    )


def redact_url(url: object) -> str:
    """Return `url` for display, without its credentials, query and fragment, which may hold secrets."""
    parts = urlsplit(str(url))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"[:MAX_DISPLAYED_CHARACTERS]


def is_loopback(host: str) -> bool:
    """Return whether a host name or address, without a port, refers to this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
