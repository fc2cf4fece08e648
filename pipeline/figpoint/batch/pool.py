"""A process pool that preserves order and survives a task that kills its process or never ends."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

QUEUED_TASKS_PER_PROCESS = 8  # so that one slow task does not idle the other processes


def map_in_processes[Task, Outcome](
    function: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    *,
    process_count: int,
    timeout_seconds: float,
    on_crash: Callable[[Task, bool], Outcome],
) -> Iterator[Outcome]:
    """Yield `function(task)` for each task, in order.

    A task that kills its process or exceeds `timeout_seconds` is retried alone. If that happens again, its outcome is
    `on_crash(task, timed_out)`.
    """
    function = partial(_call_with_timeout, timeout_seconds, function)
    remaining_tasks = iter(tasks)
    while True:
        pending_tasks: deque[Task] = deque()
        futures: deque[Future[Outcome]] = deque()
        with suppress(BrokenProcessPool), _open_pool(process_count) as pool:
            for task in remaining_tasks:
                pending_tasks.append(task)
                futures.append(pool.submit(function, task))
                if len(futures) >= process_count * QUEUED_TASKS_PER_PROCESS:
                    yield futures.popleft().result()
                    pending_tasks.popleft()
            while futures:
                yield futures.popleft().result()
                pending_tasks.popleft()
            return
        yield from _retry_serially(function, pending_tasks, timeout_seconds, on_crash)


def _call_with_timeout[Task, Outcome](
    timeout_seconds: float, function: Callable[[Task], Outcome], task: Task
) -> Outcome:
    """End the process on timeout. Unlike a signal handler, faulthandler's watchdog does not need the GIL."""
    with Path(os.devnull).open("wb") as traceback_file:
        faulthandler.dump_traceback_later(timeout_seconds, exit=True, file=traceback_file)
        try:
            return function(task)
        finally:
            faulthandler.cancel_dump_traceback_later()


def _retry_serially[Task, Outcome](
    function: Callable[[Task], Outcome],
    tasks: deque[Task],
    timeout_seconds: float,
    on_crash: Callable[[Task, bool], Outcome],
) -> Iterator[Outcome]:
    while tasks:
        try:
            with _open_pool(1) as pool:
                while tasks:
                    start_time = time.monotonic()
                    yield pool.submit(function, tasks[0]).result()
                    tasks.popleft()
        except BrokenProcessPool:
            yield on_crash(tasks.popleft(), time.monotonic() - start_time >= timeout_seconds)


@contextmanager
def _open_pool(process_count: int) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")  # fork shares the imports
    pool = ProcessPoolExecutor(process_count, context, initializer=_initialize_process)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_process() -> None:
    """Leave SIGINT to the parent, and exit when the parent does, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
