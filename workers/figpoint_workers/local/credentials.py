"""The secrets that `up` generates once for each home."""

import secrets
from pathlib import Path

import msgspec
from msgspec import Struct, field

from figpoint.files import write_atomically
from figpoint_workers.protocol import signing
from figpoint_workers.settings import UsageError


class Credentials(Struct, frozen=True):
    """Defaults for the settings of the same names, and the password of the local Redis server."""

    redis_password: str = field(default_factory=secrets.token_hex)
    admin_token: str = field(default_factory=secrets.token_hex)
    webhook_secret: str = field(default_factory=signing.generate_secret)
    notify_secret: str = field(default_factory=signing.generate_secret)


def load_credentials(home: Path) -> Credentials:
    """Return the secrets in the home's `secrets.json`, after generating and saving any that it lacks."""
    path = home / "secrets.json"
    try:
        credentials = msgspec.json.decode(path.read_bytes(), type=Credentials) if path.exists() else Credentials()
    except ValueError as error:
        raise UsageError(f"{path} is invalid: {error}. Correct it, or delete it to generate new secrets.") from None
    with write_atomically(path, permissions=0o600, sync=True) as file:
        file.write(msgspec.json.format(msgspec.json.encode(credentials)))
    return credentials
