"""Per-host rate limits and Retry-After pauses. Their state is in Redis, so all fetchers share it."""

import math
import time

from redis import Redis

from figpoint_workers.downloads.errors import HostBusyError

MAX_SLEEP_SECONDS = 2  # for a longer pause the job is queued again

# The key's time to live is the time until the host's next free slot.
_RESERVE_SLOT = """
local delay = math.max(redis.call('PTTL', KEYS[1]), 0)
redis.call('SET', KEYS[1], 1, 'PX', delay + ARGV[1])
return delay
"""
_EXTEND_PAUSE = """
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], 1, 'PX', ARGV[1]) end
"""


class HostRateLimiter:
    """Allows `rate` requests a second to each host."""

    def __init__(self, redis: Redis, rate: float) -> None:
        self._redis = redis
        self._interval_milliseconds = math.ceil(1000 / rate)

    def acquire_slot(self, host: str) -> None:
        """Block until a request to `host` may start. A long pause raises `HostBusyError`."""
        while True:
            delay_milliseconds = self._redis.eval(
                _RESERVE_SLOT, 1, f"figpoint:slot:{host}", self._interval_milliseconds
            )
            time.sleep(int(delay_milliseconds) / 1000)
            pause_seconds = self.get_pause_seconds(host)
            if not pause_seconds:
                return
            if pause_seconds > MAX_SLEEP_SECONDS:
                raise HostBusyError("host_busy", f"{host} has asked for a pause.", pause_seconds)
            time.sleep(pause_seconds)

    def pause_host(self, host: str, seconds: float) -> None:
        """Start no request to `host` for `seconds`."""
        self._redis.eval(_EXTEND_PAUSE, 1, f"figpoint:pause:{host}", math.ceil(seconds * 1000))

    def get_pause_seconds(self, host: str) -> float:
        """Return the remaining time of the host's pause."""
        return max(int(self._redis.pttl(f"figpoint:pause:{host}")), 0) / 1000
