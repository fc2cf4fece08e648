"""With this directory on PYTHONPATH, a worker's binarize stage obeys captions such as "fault: sleep 3".

With FAULTY_GATE, the process that finds a file `armed` in that directory renames it `held-PID` and awaits its removal.
FAULTY_WATCHDOG_SECONDS is the worker's stall timeout.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path


def _wait_at_gate(gate):
    with suppress(FileNotFoundError):
        marker = (gate / "armed").rename(gate / f"held-{os.getpid()}")
        while marker.exists():
            time.sleep(0.05)


def _inject_faults(stage):
    def run_stage(pixels, draft):
        if gate := os.environ.get("FAULTY_GATE"):
            _wait_at_gate(Path(gate))
        match (draft.caption or "").split():
            case ["fault:", "kill", "child"]:
                os.kill(os.getpid(), signal.SIGKILL)
            case ["fault:", "kill", "worker"]:
                os.kill(os.getppid(), signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
            case ["fault:", "sleep", seconds]:
                time.sleep(float(seconds))
            case ["fault:", "raise", "unless", path] if not os.access(path, os.F_OK):
                raise RuntimeError("the fault that the caption asked for")
        return stage(pixels, draft)

    return run_stage


if "worker" in sys.orig_argv:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from figpoint.pipeline import STAGES
    from figpoint_workers.runtime import watchdog

    watchdog.STALL_TIMEOUT_SECONDS = float(os.environ.get("FAULTY_WATCHDOG_SECONDS", watchdog.STALL_TIMEOUT_SECONDS))
    STAGES["binarize"] = _inject_faults(STAGES["binarize"])
