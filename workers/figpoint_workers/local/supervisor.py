"""Child processes that are restarted when they exit, and that die with their parent."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from figpoint_db.jobs.retry import compute_backoff

MIN_UPTIME_SECONDS = 5  # a child that ran this long is restarted without delay
MAX_RESTART_DELAY_SECONDS = 3
_PR_SET_PDEATHSIG = 1

log = structlog.get_logger()


@dataclass
class ChildProcess:
    """A supervised command. `inherited_descriptors` stay open in it."""

    name: str
    command: Sequence[str]
    inherited_descriptors: Sequence[int] = ()
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _start_time: float = field(default=0.0, init=False)
    _restart_time: float | None = field(default=None, init=False)
    _early_exit_count: int = field(default=0, init=False)

    def start(self) -> None:
        """Start it in a new session, so that Ctrl-C reaches only the parent, which stops its children in order."""
        self._process = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            pass_fds=self.inherited_descriptors,
            start_new_session=True,
            preexec_fn=_set_parent_death_signal if sys.platform == "linux" else None,
        )
        self._start_time, self._restart_time = time.monotonic(), None

    @property
    def session_id(self) -> int:
        """The session that it shares with its descendants, or -1 before it has started."""
        return self._process.pid if self._process else -1

    @property
    def exit_status(self) -> int | None:
        """None while it runs, or before it has started."""
        return self._process.poll() if self._process else None

    def restart_if_exited(self) -> None:
        """Restart it if it has exited, with backoff if it keeps exiting early."""
        if self.exit_status is None:
            return
        now = time.monotonic()
        if self._restart_time is None:
            log.warning("process exited; restarting it", process=self.name, status=self.exit_status)
            self._early_exit_count = self._early_exit_count + 1 if now - self._start_time < MIN_UPTIME_SECONDS else 0
            delay = compute_backoff(self._early_exit_count - 2) if self._early_exit_count else 0.0
            self._restart_time = now + min(delay, MAX_RESTART_DELAY_SECONDS)
        if now >= self._restart_time:
            self.start()


def _set_parent_death_signal() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def stop_children(children: Sequence[ChildProcess], timeout: float) -> None:
    """Send the children SIGTERM, and kill those that still run after `timeout` seconds."""
    processes = [child._process for child in children if child._process]
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + timeout
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        process.kill()
        process.wait()


def resume_suspended_writers(session_ids: Collection[int]) -> None:
    """Send SIGCONT to the suspended processes in `session_ids` that hold a file's write lock. Linux only.

    SQLite has a single writer, so such a process would block all the others.
    """
    with suppress(OSError):
        for line in Path("/proc/locks").read_text().splitlines():
            match line.split():
                case [_, "POSIX", _, "WRITE", pid, *_] if _is_suspended(int(pid), session_ids):
                    log.warning("resuming a suspended process that holds the database's lock", pid=int(pid))
                    os.kill(int(pid), signal.SIGCONT)


def _is_suspended(pid: int, session_ids: Collection[int]) -> bool:
    with suppress(OSError):
        state, _parent, _group, session_id, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return state == "T" and int(session_id) in session_ids
    return False
