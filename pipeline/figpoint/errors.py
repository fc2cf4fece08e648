"""Errors that carry a reason code, and the conversion of any exception to a failure record."""

from figpoint.results import Failure


class ReasonedError(Exception):
    """An error with a short `reason` to filter on, and a `message` for people."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class FigureError(ReasonedError):
    """A figure cannot be analysed, and a retry with the same input would fail again."""


class ModelError(ReasonedError):
    """`FIGPOINT_MODEL_DIRECTORY` holds a file that the pipeline cannot use."""

    def __init__(self, message: str) -> None:
        super().__init__("bad_model", message)
        self.args = (message,)  # what pickle passes to the constructor


def describe_failure(error: Exception, stage: str) -> Failure:
    """Return the failure record of `error`, raised in `stage`. An unexpected exception is an `internal_error`."""
    if isinstance(error, ReasonedError):
        return Failure(stage=stage, reason=error.reason, message=error.message)
    reason = "out_of_memory" if isinstance(error, MemoryError) else "internal_error"
    return Failure(stage=stage, reason=reason, message=f"{type(error).__name__}: {error}")
