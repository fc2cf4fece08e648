"""The notifier, stepped manually against loopback receivers."""

import threading

import pytest

from figpoint_db import changes, webhooks
from figpoint_workers.protocol import signing
from figpoint_workers.roles import notifier
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings, UsageError
from tests.support.job_table import JobTable
from tests.support.publisher import WebhookReceiver
from tests.support.servers import wait_until

SECRET = signing.generate_secret()


@pytest.fixture(autouse=True)
def shorten_delays(monkeypatch):
    monkeypatch.setattr(notifier, "POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(notifier, "REQUEST_TIMEOUT_SECONDS", 300)  # a request that hangs must not be retried
    monkeypatch.setattr(webhooks, "RETRY_DELAYS_SECONDS", (0, 0))


def create_notifier(home, urls, figure_count):
    connections = Connections(Settings(home=home, notify_urls=urls, notify_secret=SECRET), durable=False)
    job_table = JobTable(connections.database)
    job_table.ingest(*map(str, range(figure_count)))
    for claim in job_table.claim():
        job_table.complete(claim)
    return notifier.Notifier(connections), job_table


def run_until(role, condition):
    wait_until(lambda: role.run_step() or condition(), interval=0)


def test_every_change_is_delivered_signed_while_another_endpoint_hangs(tmp_path):
    release_event = threading.Event()
    with WebhookReceiver(SECRET) as receiver, WebhookReceiver(SECRET, lambda: release_event.wait(120) and 500) as hung:
        role, job_table = create_notifier(tmp_path, [hung.url, receiver.url], 30)
        run_until(role, lambda: len(receiver.payloads) == 30 and len(hung.requests) == notifier.MAX_CONCURRENT_REQUESTS)
        release_event.set()
    payloads = sorted(receiver.payloads.values(), key=lambda payload: payload["data"]["sequence"])
    assert [(payload["type"], payload["data"]["id"], payload["data"]["cursor"]) for payload in payloads] == [
        (change.type, change.id, change.cursor) for change in changes.list_changes(job_table.database).changes
    ]


def test_a_delivery_keeps_its_id_through_retries_failure_and_replay(tmp_path):
    with WebhookReceiver(SECRET, lambda: 503) as receiver:
        role, job_table = create_notifier(tmp_path, [f"{receiver.url}/hook?code=hunter2"], 1)
        run_until(role, lambda: job_table.read(webhooks.list_failed_deliveries))
        (failure,) = job_table.read(webhooks.list_failed_deliveries)
        assert (failure.endpoint, failure.attempts, "503" in failure.message) == (f"{receiver.url}/hook", 3, True)
        receiver.choose_status = lambda: 200
        job_table.write(webhooks.replay_deliveries, who="tester")
        run_until(role, lambda: receiver.payloads)
    assert [headers["webhook-id"] for *_, headers in receiver.requests] == [failure.webhook_id] * 4


def test_endpoints_need_a_secret(tmp_path):
    with pytest.raises(UsageError, match="FIGPOINT_NOTIFY_SECRET"):
        notifier.Notifier(Connections(Settings(home=tmp_path, notify_urls=["http://receiver.test"])))
