"""A watchdog that terminates a stalled process, so that its supervisor restarts it."""

import os
import sys
import threading
import time
import traceback

import structlog

STALL_TIMEOUT_SECONDS = 90
CHECK_COUNT = 10  # per timeout; counting checks excludes the time for which the process was suspended

log = structlog.get_logger()


class Watchdog:
    """Exits with status 1 if `reset_timer` is not called for `STALL_TIMEOUT_SECONDS`.

    The timer starts at the first reset, so a long migration before it is safe.
    """

    def __init__(self) -> None:
        self._checks_since_reset = 0
        self._thread = threading.Thread(target=self._monitor_progress, name="watchdog", daemon=True)
        self._is_cancelled = False

    def reset_timer(self) -> None:
        """Record progress."""
        self._checks_since_reset = 0
        if self._thread.ident is None:
            self._thread.start()

    def cancel(self) -> None:
        """Disable the watchdog permanently."""
        self._is_cancelled = True

    def _monitor_progress(self) -> None:
        while self._checks_since_reset < CHECK_COUNT:
            self._checks_since_reset += 1
            time.sleep(STALL_TIMEOUT_SECONDS / CHECK_COUNT)
            if self._is_cancelled:
                return
        stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0])
        try:
            log.error("no progress; exiting", seconds=STALL_TIMEOUT_SECONDS, stack="".join(stack))
        finally:
            os._exit(1)
