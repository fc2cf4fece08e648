"""The admin token, and the signed credentials that are derived from it: session cookies and sign-in links."""

import hashlib
import hmac
import math
import time
from enum import StrEnum, auto

from itsdangerous import BadData, URLSafeTimedSerializer
from pydantic import SecretStr

from figpoint_workers.protocol.urls import build_url

COOKIE_NAME = "figpoint_session"
SIGN_IN_PATH = "/sign-in"
MAX_AGE_SECONDS = 12 * 3600  # of a session and of a sign-in link

MIN_STRONG_TOKEN_LENGTH = 32
MAX_WRONG_TOKENS = 20  # distinct ones, from one address, in each window
RATE_WINDOW_SECONDS = 60


class _Purpose(StrEnum):
    """The salt, so that one kind of credential is not valid as the other."""

    SESSION = auto()
    SIGN_IN_LINK = auto()


class RateLimitError(Exception):
    """Raised when an address has sent `MAX_WRONG_TOKENS` wrong tokens in the current window."""

    def __init__(self, retry_after_seconds: int) -> None:
        super().__init__(f"Too many wrong tokens came from this address. Try again in {retry_after_seconds} s.")
        self.headers = {"Retry-After": str(retry_after_seconds)}


class TokenVerifier:
    """Compares tokens with the admin token, and limits the rate of guesses. Call it from the event loop only.

    The limit also blocks clients that share the guesser's address, as behind a proxy, so it applies only to a token of
    fewer than `MIN_STRONG_TOKEN_LENGTH` characters. A client that repeats one stale token never reaches it.
    """

    def __init__(self, secret: SecretStr) -> None:
        self.secret = secret
        self._wrong_tokens_by_address: dict[str, set[int]] = {}
        self._window_end = 0.0

    def verify_token(self, token: str, address: str) -> bool:
        """Return whether `token` is the admin token, ignoring the whitespace that files and terminals add."""
        now, token, expected = time.monotonic(), token.strip(), self.secret.get_secret_value().strip()
        if now >= self._window_end:
            self._wrong_tokens_by_address, self._window_end = {}, now + RATE_WINDOW_SECONDS
        if len(self._wrong_tokens_by_address.get(address, ())) >= MAX_WRONG_TOKENS:
            raise RateLimitError(math.ceil(self._window_end - now))
        if expected and hmac.compare_digest(token.encode(), expected.encode()):
            return True
        if len(expected) < MIN_STRONG_TOKEN_LENGTH:
            self._wrong_tokens_by_address.setdefault(address, set()).add(hash(token))
        return False


def create_session_cookie(operator_name: str, token: SecretStr) -> str:
    """Return the cookie value for `operator_name`, which may be empty. It does not contain `token`."""
    return _build_serializer(token, _Purpose.SESSION).dumps(operator_name)


def read_session_cookie(cookie: str, token: SecretStr) -> str | None:
    """Return the operator name in `cookie`, or None if it is forged, expired or signed with another token."""
    return _load_payload(cookie, token, _Purpose.SESSION)


def build_sign_in_url(base_url: str, token: SecretStr) -> str:
    """Return a link that starts a session within `MAX_AGE_SECONDS`. It does not contain `token`."""
    code = _build_serializer(token, _Purpose.SIGN_IN_LINK).dumps("")
    return base_url.rstrip("/") + build_url(SIGN_IN_PATH, code=code)


def verify_sign_in_code(code: str, token: SecretStr) -> bool:
    """Return whether `code` is the unexpired `code` parameter of a link from `build_sign_in_url`."""
    return _load_payload(code, token, _Purpose.SIGN_IN_LINK) is not None


def _build_serializer(token: SecretStr, purpose: _Purpose) -> URLSafeTimedSerializer:
    key = token.get_secret_value().strip()
    return URLSafeTimedSerializer(key, salt=purpose, signer_kwargs={"digest_method": hashlib.sha256})


def _load_payload(signed_value: str, token: SecretStr, purpose: _Purpose) -> str | None:
    try:
        return str(_build_serializer(token, purpose).loads(signed_value, max_age=MAX_AGE_SECONDS))
    except BadData:
        return None
