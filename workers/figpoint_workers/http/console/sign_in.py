"""Signing in and out: a browser exchanges the admin token, or a sign-in link, for a session cookie."""

import re
from urllib.parse import parse_qsl, urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from figpoint_workers.http import sessions
from figpoint_workers.http.console.rendering import render_page
from figpoint_workers.http.dependencies import get_client_address, read_limited_body

MAX_FORM_BYTES = 32 * 1024  # the route needs no authentication
MAX_NAME_CHARACTERS = 60
_LOCAL_PATH = re.compile(r"/[a-z]*(\?.*)?")

router = APIRouter(include_in_schema=False)


def require_sign_in(request: Request) -> Response:
    """Render the sign-in form in place of `request`. It then leads to the requested page, or to a form's own page."""
    is_action = request.method != "GET"
    url = urlsplit(request.headers.get("referer", "/") if is_action else str(request.url))
    error = "You were signed out, so that action was not performed. Sign in, and repeat it." if is_action else None
    return _render_form(request, f"{url.path}?{url.query}".rstrip("?"), error=error)


@router.get(sessions.SIGN_IN_PATH)
async def follow_sign_in_link(request: Request, code: str = "") -> Response:
    """Start a session if `code` is valid. The redirect removes it from the address bar."""
    verifier: sessions.TokenVerifier | None = request.app.state.token_verifier
    if verifier is None or not code:
        return RedirectResponse("/", 303)
    if not sessions.verify_sign_in_code(code, verifier.secret):
        return _render_form(request, "/", error="This link is invalid or has expired.")
    return _start_session(request, verifier, "", "/")


@router.post(sessions.SIGN_IN_PATH)
async def sign_in(request: Request) -> Response:
    """Start a session if the form holds the admin token."""
    body = await read_limited_body(request, MAX_FORM_BYTES)
    fields = dict(parse_qsl(body.decode(errors="replace")))
    next_path, name = fields.get("next", "/"), fields.get("name", "").strip()[:MAX_NAME_CHARACTERS]
    verifier: sessions.TokenVerifier | None = request.app.state.token_verifier
    if verifier is None:
        return RedirectResponse("/", 303)
    try:
        if not verifier.verify_token(fields.get("token", ""), get_client_address(request)):
            return _render_form(request, next_path, name=name, error="That is not the admin token.")
    except sessions.RateLimitError as error:
        raise HTTPException(429, str(error), error.headers) from None
    return _start_session(request, verifier, name, next_path if _LOCAL_PATH.fullmatch(next_path) else "/")


@router.post("/sign-out")
async def sign_out() -> Response:
    """Delete this browser's session cookie."""
    response = RedirectResponse("/", 303)
    response.delete_cookie(sessions.COOKIE_NAME)
    return response


def _render_form(request: Request, next_path: str, *, name: str = "", error: str | None = None) -> Response:
    return render_page(request, "sign_in", status=401, next_path=next_path, name=name, error=error)


def _start_session(request: Request, verifier: sessions.TokenVerifier, name: str, next_path: str) -> Response:
    # A proxy that terminates TLS and sends no X-Forwarded-Proto leaves only the browser's Origin to show the scheme.
    is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
    cookie = sessions.create_session_cookie(name, verifier.secret)
    response = RedirectResponse(next_path, 303)
    response.set_cookie(sessions.COOKIE_NAME, cookie, sessions.MAX_AGE_SECONDS, httponly=True, secure=is_secure)
    return response
