import os
import re
import signal

import pytest

from figpoint.batch.pool import map_in_processes


def square_or_crash(number):
    if number in (3, 4, 30):
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


@pytest.mark.parametrize("process_count", [1, 2])
def test_only_crashing_tasks_get_crash_outcome(process_count):
    outcomes = map_in_processes(
        square_or_crash,
        range(31),
        process_count=process_count,
        timeout_seconds=60,
        on_crash=lambda number, timed_out: timed_out or -number,
    )
    assert list(outcomes) == [-number if number in (3, 4, 30) else number * number for number in range(31)]


def match_with_backtracking(length):
    """Take time exponential in `length`, without releasing the GIL."""
    return bool(re.fullmatch("(a+)+b", "a" * length))


def test_timed_out_task_does_not_stop_others():
    outcomes = map_in_processes(
        match_with_backtracking,
        [1, 100, 2],
        process_count=2,
        timeout_seconds=1,
        on_crash=lambda length, timed_out: (length, timed_out),
    )
    assert list(outcomes) == [False, (100, True), False]
