"""The contract between `broker` and the installed Celery and kombu: where a published task lies, and its root id."""

import pytest

from figpoint_db.errors import OutageError
from figpoint_db.jobs.leases import Claim, Lease
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from figpoint_workers.tasks import broker, chain
from figpoint_workers.tasks.broker import Priority


def test_published_chains_are_counted_listed_and_consumed_by_priority(tmp_path, broker_url):
    connections = Connections(Settings(home=tmp_path, redis_url=broker_url))
    broker.configure_app(chain.app, connections.settings)
    priorities = [Priority.NEW, Priority.RETRY, Priority.NEW]
    for key, priority in enumerate(priorities):
        chain.start_chain(Claim(lease=Lease(key, "token"), id="a", revision=1, attempt=1), priority)
    chain.grow.apply_async(["{}"], root_id="3-token")  # without a priority, as Celery publishes a chain's next task

    assert [broker.count_waiting_tasks(connections.redis, priority) for priority in Priority] == [1, 1, 2]
    assert broker.list_waiting_leases(connections.redis) == {f"{key}-token" for key in range(4)}

    with chain.app.connection_for_read() as connection, connection.SimpleQueue(broker.QUEUE, no_ack=True) as queue:
        messages = [queue.get(timeout=10) for _ in range(4)]
    assert [message.headers["root_id"] for message in messages] == ["3-token", "1-token", "0-token", "2-token"]
    later_tasks = [signature["task"] for signature in reversed(messages[1].payload[2]["chain"])]
    assert [messages[1].headers["task"], *later_tasks] == [
        f"figpoint.{stage}" for stage in ("split", "binarize", "classify", "grow", "persist")
    ]
    assert broker.count_waiting_tasks(connections.redis, *Priority) == 0


def test_a_failed_publication_raises_only_for_the_first_task(tmp_path, broker_url):
    connections = Connections(Settings(home=tmp_path, redis_url=broker_url))
    broker.configure_app(chain.app, connections.settings)
    connections.redis.config_set("maxmemory", 1)
    with pytest.raises(OutageError):
        chain.start_chain(Claim(lease=Lease(1, "token"), id="a", revision=1, attempt=1), Priority.NEW)
    assert chain.grow.s("{}").apply_async(retry_policy={"max_retries": 0}) is None
