"""Errors that the database layer raises."""

from figpoint.errors import ReasonedError


class OutageError(ReasonedError):
    """The database or the object store is unavailable. The job is retried, and `attempts` is not incremented."""


class CursorError(ReasonedError):
    """A change feed cursor is rejected: `reason` is `bad_cursor` or `cursor_expired`."""


class DeliveryConflictError(Exception):
    """A sender reused a delivery id with a different body."""


class UnsupportedDatabaseError(Exception):
    """This version of figpoint cannot use the database. Retrying does not help."""


class SearchError(ReasonedError):
    """A similarity search is impossible: `reason` is `unknown_region`, `no_embedding` or `pgvector_missing`."""
