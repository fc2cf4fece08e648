"""The renewal thread's heartbeat."""

import threading
from contextlib import closing

from figpoint_db.monitoring import heartbeats
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.lease_renewal import LeaseRenewer
from figpoint_workers.settings import Settings
from tests.support.servers import wait_until


def test_no_heartbeat_is_recorded_after_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeats, "HEARTBEAT_INTERVAL_SECONDS", 0.001)
    connections = Connections(Settings(home=tmp_path), durable=False)
    with closing(connections.database) as database:

        def count_processes():
            with database.read() as connection:
                return heartbeats.count_live_processes(connection)

        renewer, earlier_threads = LeaseRenewer("worker", connections), set(threading.enumerate())
        renewer.start()
        (thread,) = (item for item in set(threading.enumerate()) - earlier_threads if item.name == "lease-renewer")
        wait_until(lambda: count_processes() == {"worker": 1})
        renewer.stop()
        thread.join(30)
        assert not thread.is_alive()
        assert count_processes() == {}
