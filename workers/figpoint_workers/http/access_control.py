"""The checks that run before any route: the Host header, the request's origin, and the admin token.

Every route is protected unless it is in `OPEN_PATHS`.
"""

from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from figpoint_workers.http import sessions
from figpoint_workers.http.console import sign_in
from figpoint_workers.http.console.rendering import STATIC_PATH, accepts_html
from figpoint_workers.http.dependencies import get_bearer_token, get_client_address
from figpoint_workers.http.hosts import AllowedHosts
from figpoint_workers.protocol.urls import is_loopback

OPEN_PATHS = ("/healthz", "/readyz", "/metrics", "/v1/events")  # the webhook authenticates its own senders
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

# A route may override any of these.
DEFAULT_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControlMiddleware:
    """ASGI middleware for a server that listens on `host`. It sets `request.state.operator` on accepted requests."""

    def __init__(
        self, app: ASGIApp, *, verifier: sessions.TokenVerifier | None, host: str, allowed_hosts: Iterable[str]
    ) -> None:
        self._app = app
        self._verifier = verifier
        self._allowed_hosts = AllowedHosts(host, allowed_hosts)
        self._is_on_loopback = is_loopback(host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] in OPEN_PATHS:
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = self._check_request(Request(scope)) or self._app
        await handler(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return the response that rejects `request`, or None to accept it."""
        if request.headers.get("host", "") not in self._allowed_hosts:
            return _build_rejection(400, "This Host name is not allowed. Add it to FIGPOINT_ALLOWED_HOSTS.")
        if request.method not in SAFE_METHODS and _is_cross_site(request):
            return _build_rejection(403, f"A cross-site {request.method} request is not allowed.")
        address = get_client_address(request)
        if self._verifier is None:
            request.state.operator = f"console@{address}"
            if self._is_on_loopback and is_loopback(address):
                return None
            return _build_rejection(403, "Off loopback, this route is closed until FIGPOINT_ADMIN_TOKEN is set.")

        try:
            if (token := get_bearer_token(request)) is not None and self._verifier.verify_token(token, address):
                request.state.operator = f"token@{address}"
                return None
        except sessions.RateLimitError as error:
            return _build_rejection(429, str(error), error.headers)
        name = sessions.read_session_cookie(request.cookies.get(sessions.COOKIE_NAME, ""), self._verifier.secret)
        if name is not None:
            request.state.operator = f"{name or 'console'}@{address}"
            return None
        path: str = request.scope["path"]
        if path == sessions.SIGN_IN_PATH or path.startswith(f"{STATIC_PATH}/"):
            return None
        message = "Send FIGPOINT_ADMIN_TOKEN as `Authorization: Bearer TOKEN`."
        rejection = sign_in.require_sign_in(request) if accepts_html(request) else _build_rejection(401, message)
        rejection.headers["WWW-Authenticate"] = "Bearer"
        return rejection


def _is_cross_site(request: Request) -> bool:
    """Browsers send the origin of a request. Other clients send none, and no web page can control them."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin") or request.headers.get("referer")  # plain HTTP off loopback has only these
    try:
        return origin is not None and urlsplit(origin).netloc.lower() != request.headers["host"].lower()
    except ValueError:
        return True


def _build_rejection(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message}, status, headers)
