"""The retry policy for a run that produced no result."""

import random
from dataclasses import dataclass
from enum import Enum, auto

INITIAL_DELAY_SECONDS = 1.0
MAX_DELAY_SECONDS = 30.0
JITTER_FRACTION = 0.25  # of the delay, in either direction
CRASHES_BEFORE_ISOLATION = 2


class FailureClass(Enum):
    """The cause of a failure, which determines whether and when the job is retried."""

    PERMANENT = auto()  # the same input would fail again
    TRANSIENT = auto()  # a retry may succeed
    CRASH = auto()  # the worker died or hung while it ran the job
    OUTAGE = auto()  # a dependency was unavailable
    LOST = auto()  # the lease expired, with no evidence that the job caused it


@dataclass(frozen=True, kw_only=True)
class RetryDecision:
    """`delay_seconds` is the wait before the next run, or None if the job fails permanently."""

    delay_seconds: float | None
    uses_attempt: bool
    isolate: bool = False


@dataclass(frozen=True)
class RetryPolicy:
    """Transient failures and outages wait about 1, 2, 4 ... 30 seconds, a crash about 1, and a lost run 0.

    Outages and lost runs do not increment `attempts`, so they never fail a job permanently.
    """

    max_attempts: int = 4

    def decide_retry(
        self, failure_class: FailureClass, *, attempt_count: int, interruption_count: int
    ) -> RetryDecision:
        """Decide what follows a failed run. The counts are those of the job's earlier runs."""
        if failure_class is FailureClass.LOST:
            return RetryDecision(delay_seconds=0.0, uses_attempt=False)
        if failure_class is FailureClass.OUTAGE:
            return RetryDecision(delay_seconds=compute_backoff(interruption_count), uses_attempt=False)
        if failure_class is FailureClass.PERMANENT or attempt_count + 1 >= self.max_attempts:
            return RetryDecision(delay_seconds=None, uses_attempt=True)
        if failure_class is FailureClass.CRASH:
            isolate = attempt_count + 1 >= CRASHES_BEFORE_ISOLATION
            return RetryDecision(delay_seconds=compute_backoff(0), uses_attempt=True, isolate=isolate)
        return RetryDecision(delay_seconds=compute_backoff(attempt_count), uses_attempt=True)


def compute_backoff(retry_count: int) -> float:
    """Return the seconds to wait after `retry_count` earlier retries: exponential, capped and with jitter."""
    delay_seconds = min(INITIAL_DELAY_SECONDS * 2.0 ** min(retry_count, 16), MAX_DELAY_SECONDS)
    return delay_seconds * random.uniform(1 - JITTER_FRACTION, 1 + JITTER_FRACTION)
