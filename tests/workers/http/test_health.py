"""/readyz, the metrics, `figpoint status` and the overview give one verdict."""

import json

import pytest

from figpoint_db import webhooks
from figpoint_db.monitoring import heartbeats
from figpoint_workers.roles.notifier import Notifier
from figpoint_workers.runtime import stream
from tests.support.console import connect_client, fail_deliveries, get_page
from tests.support.job_table import build_submission


@pytest.fixture(autouse=True)
def extend_heartbeats(monkeypatch):
    """Nothing renews the heartbeats that these tests record."""
    monkeypatch.setattr(heartbeats, "HEARTBEAT_TIMEOUT_SECONDS", 3600)


@pytest.fixture
def client(tmp_path, redis_server):
    return connect_client(tmp_path / "home", redis_server.url)


@pytest.fixture
def check_verdict(client, run_command):
    def check_verdict(verdict, *components):
        status = json.loads(run_command("status", "--json").stdout)
        assert (status["health"], [problem["component"] for problem in status["problems"]]) == (verdict, [*components])
        assert client.get("/v1/status").json()["problems"] == status["problems"]
        assert client.get("/readyz").status_code == (503 if verdict == "failing" else 200)
        metrics, page = client.get("/metrics").text, get_page(client, "/")
        assert f"figpoint_healthy {float(not components)}" in metrics
        assert ("failed" in page.get_element_by_id("health").classes) == bool(components)
        for name in components:
            assert f'role_missing{{role="{name}"}} 1.0' in metrics or f'up{{dependency="{name}"}} 0.0' in metrics
            assert name in page.get_element_by_id("heading").text_content()
        return page

    return check_verdict


def start_roles(job_table, *roles):
    for role in roles:
        job_table.write(heartbeats.record_heartbeat, role, "host:1")


def test_a_missing_role_is_named_even_during_a_pause(client, connections, job_table, check_verdict):
    start_roles(job_table, "dispatcher", "worker")
    stream.add_events(connections.redis, [b"{}"])
    client.post("/pause")
    assert "Backlog of 1 figure" in check_verdict("failing", "intake").text_content()
    start_roles(job_table, "intake", "dispatcher", "worker")
    check_verdict("paused")
    client.post("/resume")
    check_verdict("ok")


def test_the_fetcher_and_the_notifier_are_needed_once_they_have_work(client, job_table, check_verdict):
    start_roles(job_table, "intake", "dispatcher", "worker")
    job_table.ingest("f")
    job_table.complete_all()
    fail_deliveries(job_table.database, "https://mirror.example/")
    client.post("/webhooks/replay")
    check_verdict("degraded", "notifier")
    job_table.ingest(build_submission("g", sha256=None, reference={"pmcid": "PMC1"}))
    start_roles(job_table, "intake", "dispatcher", "worker", "notifier")
    check_verdict("failing", "fetcher")


def test_removing_the_last_endpoint_ends_the_degraded_verdict(client, connections, job_table, check_verdict):
    job_table.ingest("f")
    job_table.complete_all()
    webhooks.enqueue_deliveries(job_table.database, ["https://mirror.example/"])
    start_roles(job_table, "intake", "dispatcher", "worker")
    check_verdict("degraded", "notifier")
    Notifier(connections).run_step()
    check_verdict("ok")
    assert "figpoint_webhook_oldest_pending_seconds 0.0" in client.get("/metrics").text


def test_a_redis_that_rejects_writes_is_a_problem_and_is_still_measured(client, job_table, redis_server, check_verdict):
    start_roles(job_table, "intake", "dispatcher", "worker")
    with redis_server.client() as redis:
        redis.config_set("min-replicas-to-write", 1)
    check_verdict("failing", "redis")
    assert "figpoint_redis_memory_bytes" in client.get("/metrics").text
