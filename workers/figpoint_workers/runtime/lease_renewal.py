"""Lease renewal, which distinguishes a slow job from one whose process died."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from figpoint_db.errors import OutageError
from figpoint_db.jobs import leases
from figpoint_db.jobs.leases import Lease
from figpoint_db.monitoring import heartbeats
from figpoint_workers.runtime import process_loop
from figpoint_workers.runtime.connections import Connections


class LeaseRenewer:
    """Renews the leases of in-flight jobs every `lease_seconds / 4`, and records a heartbeat for `role`."""

    def __init__(self, role: str, connections: Connections) -> None:
        self._role = role
        self._connections = connections
        self._leases: set[Lease] = set()
        self._stop_event = threading.Event()
        self._write_lock = threading.Lock()

    def start(self) -> None:
        """Start the renewal thread."""
        threading.Thread(target=self._renew_until_stopped, name="lease-renewer", daemon=True).start()

    def stop(self) -> None:
        """End the renewal, and delete the heartbeat after any write in progress, which would record it again."""
        self._stop_event.set()
        with self._write_lock:
            process_loop.delete_heartbeat(self._role, self._connections)

    @contextmanager
    def hold_lease(self, lease: Lease) -> Iterator[None]:
        """Renew `lease` until the block ends."""
        self._leases.add(lease)
        try:
            yield
        finally:
            self._leases.discard(lease)

    def _renew_until_stopped(self) -> None:
        lease_seconds = self._connections.settings.lease_seconds
        next_heartbeat_time = 0.0
        while True:
            with self._write_lock:
                if self._stop_event.is_set():
                    return
                held_leases = list(self._leases)
                if held_leases or time.monotonic() >= next_heartbeat_time:
                    with suppress(OutageError), self._connections.database.write() as transaction:
                        leases.renew_leases(transaction, held_leases, lease_seconds)
                        heartbeats.record_heartbeat(transaction, self._role, self._connections.name)
                        next_heartbeat_time = time.monotonic() + heartbeats.HEARTBEAT_INTERVAL_SECONDS - 1
            self._stop_event.wait(min(lease_seconds / 4, heartbeats.HEARTBEAT_INTERVAL_SECONDS))
