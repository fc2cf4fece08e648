"""Classification of the exception that ended an attempt."""

import structlog
from msgspec.structs import replace
from redis import RedisError

from figpoint.errors import FigureError, ReasonedError, describe_failure
from figpoint.results import Failure
from figpoint_db.errors import OutageError
from figpoint_db.jobs.leases import Claim
from figpoint_db.jobs.retry import FailureClass
from figpoint_workers.runtime.logs import redact_secrets

MAX_MESSAGE_CHARACTERS = 1000

log = structlog.get_logger()


def report_failure(error: Exception, claim: Claim, stage: str) -> tuple[Failure, FailureClass]:
    """Log `error`, with a traceback if it is unexpected, and return its failure record and retry class."""
    log_fields = claim.get_log_fields(stage)
    if isinstance(error, RedisError):
        error = OutageError("redis_unavailable", str(error))
    elif not isinstance(error, ReasonedError):
        log.error("unexpected exception", **log_fields, exc_info=error)
    failure = describe_failure(error, stage)
    failure = replace(failure, message=redact_secrets(failure.message)[:MAX_MESSAGE_CHARACTERS])
    log.warning("attempt failed", **log_fields, reason=failure.reason, message=failure.message)
    if isinstance(error, FigureError):
        return failure, FailureClass.PERMANENT
    return failure, FailureClass.OUTAGE if isinstance(error, OutageError) else FailureClass.TRANSIENT
