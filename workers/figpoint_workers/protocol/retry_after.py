"""HTTP's Retry-After header."""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

MAX_DELAY_SECONDS = 86_400


def parse_retry_after(header: str | None) -> float:
    """Return the delay in seconds that `header` gives as a number or a date: 0 if invalid, and at most a day."""
    delay = 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header or "")
        delay = mktime_tz(date) - time.time() if date else float(header or 0)
    return min(delay, MAX_DELAY_SECONDS) if delay > 0 else 0.0
