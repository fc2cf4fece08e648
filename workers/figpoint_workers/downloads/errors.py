"""Transient download errors. A permanent one is a `FigureError`."""

from figpoint.errors import ReasonedError
from figpoint_db.errors import OutageError


class FetchError(ReasonedError):
    """A retry may succeed, but not within `retry_after` seconds."""

    def __init__(self, reason: str, message: str, retry_after: float = 0.0) -> None:
        super().__init__(reason, message)
        self.retry_after = retry_after


class HostBusyError(FetchError, OutageError):
    """The request was not sent, because of an earlier response's Retry-After. It uses no attempt."""
