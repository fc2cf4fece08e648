"""Standard Webhooks signatures. Several keys can be valid at once, for rotation without downtime."""

import base64
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime

from standardwebhooks import Webhook, WebhookVerificationError
from standardwebhooks.webhooks import EmptyWebhookSecretError

HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")
SIGNING_INSTRUCTIONS = 'echo "whsec_$(openssl rand -base64 32)"'


class SignatureError(Exception):
    """A request has no valid signature from any of the keys."""


def generate_secret() -> str:
    """Return a random 256-bit signing secret."""
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class SigningKeys:
    """The keys in `text`, which holds secrets separated by commas or spaces. A malformed one raises `ValueError`."""

    def __init__(self, text: str) -> None:
        values = text.replace(",", " ").split() or [""]
        try:
            if len(values) > 1 and not all(value.startswith("whsec_") for value in values):
                raise ValueError("each word of a passphrase would become a key")
            self._keys = [Webhook(value) for value in values]
        except ValueError, EmptyWebhookSecretError:
            raise ValueError("each secret must be whsec_ followed by base64") from None
        self._secrets = [value.encode() for value in values]

    def verify_token(self, token: str) -> bool:
        """Return whether `token` is one of the secrets, comparing in constant time."""
        return any(secrets.compare_digest(token.strip().encode(), secret) for secret in self._secrets)

    def sign(self, delivery_id: str, body: bytes) -> dict[str, str]:
        """Return the signature headers for one attempt at a delivery."""
        now = datetime.now(UTC)
        signatures = " ".join(key.sign(delivery_id, now, body) for key in self._keys)
        return dict(zip(HEADERS, (delivery_id, str(int(now.timestamp())), signatures), strict=True))

    def verify(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Raise `SignatureError` unless one of the keys signed `body` within five minutes of now."""
        for key in self._keys:
            try:
                key.verify(body, dict(headers), json_parse=False)
            except WebhookVerificationError as error:
                message = str(error)
            else:
                return
        raise SignatureError(message)
