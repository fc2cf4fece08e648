import time

from sqlalchemy import update

from figpoint_db import changes, deletion, retention, tables, webhooks
from figpoint_db.counters import Counters


def claim_deliveries(job_table, endpoint="mirror"):
    return webhooks.claim_deliveries(job_table.database, endpoint, 10, 30)


def end_delays(job_table):
    job_table.write(lambda transaction: transaction.execute(update(tables.webhook_deliveries).values(due_at=0)))


def exhaust_retries(job_table):
    """Fail the one due delivery until it is final, and return its ids and delays."""
    webhook_ids, delays, is_final = set(), [], False
    while not is_final:
        end_delays(job_table)
        (delivery,) = claim_deliveries(job_table)
        webhook_ids.add(delivery.webhook_id)
        is_final = job_table.write(webhooks.fail_delivery, delivery, "HTTP 500")
        delays.append(max(row.due_at for row in job_table.list_rows(tables.webhook_deliveries)) - time.time())
        assert is_final or claim_deliveries(job_table) == []
    return webhook_ids, delays


def test_endpoints_are_independent_and_the_changes_of_one_id_are_in_order(job_table):
    job_table.ingest("a", "b")
    job_table.complete_all()
    job_table.write(deletion.delete_figures, ["a"], who="ops")
    assert [webhooks.enqueue_deliveries(job_table.database, ["mirror", "dead"]) for _ in range(2)] == [6, 0]
    for delivery in claim_deliveries(job_table, "dead"):
        job_table.write(webhooks.fail_delivery, delivery, "Connection refused")
    for expected in ([("figure.done", "a"), ("figure.done", "b")], [("figure.deleted", "a")], []):
        deliveries = claim_deliveries(job_table)
        assert [(delivery.change.type, delivery.change.id) for delivery in deliveries] == expected
        assert claim_deliveries(job_table) == []
        for delivery in deliveries:
            job_table.write(webhooks.complete_delivery, delivery)
    statuses = job_table.read(webhooks.get_endpoint_statuses)
    assert [(status.endpoint, status.pending_count) for status in statuses] == [("dead", 3), ("mirror", 0)]
    assert job_table.read(Counters.load).get_group("webhooks") == {("delivered",): 3, ("retried",): 2}


def test_a_suspended_endpoint_is_not_reported_and_keeps_its_deliveries_until_the_retention_ends(job_table, monkeypatch):
    job_table.ingest("a")
    job_table.complete_all()
    webhooks.enqueue_deliveries(job_table.database, ["mirror", "other"])
    exhaust_retries(job_table)
    for active_endpoints in ([], ["mirror"], ["other"]):
        job_table.write(webhooks.set_active_endpoints, active_endpoints)
        retention.prune_history(job_table.database)
        assert [status.endpoint for status in job_table.read(webhooks.get_endpoint_statuses)] == active_endpoints
        assert len(job_table.read(webhooks.list_failed_deliveries)) == active_endpoints.count("mirror")
    monkeypatch.setattr(retention, "RETENTION_DAYS", -1)
    retention.prune_history(job_table.database)
    assert [row.endpoint for row in job_table.list_rows(tables.webhook_deliveries)] == ["other"]


def test_a_delivery_is_retried_for_over_a_day_with_one_id_and_can_be_replayed(job_table):
    job_table.ingest("a")
    job_table.complete_all()
    webhooks.enqueue_deliveries(job_table.database, ["mirror"])
    webhook_ids, delays = exhaust_retries(job_table)
    assert sum(delays) > 86_400
    (failure,) = job_table.read(webhooks.list_failed_deliveries)
    assert ({failure.webhook_id}, failure.message, failure.attempts) == (webhook_ids, "HTTP 500", len(delays))
    assert claim_deliveries(job_table) == []
    assert job_table.write(webhooks.replay_deliveries, who="ops", webhook_ids=["msg_other"]) == 0
    assert job_table.write(webhooks.replay_deliveries, who="ops", webhook_ids=webhook_ids) == 1
    assert exhaust_retries(job_table)[0] == webhook_ids

    job_table.write(deletion.delete_figures, ["a"], who="ops")
    webhooks.enqueue_deliveries(job_table.database, ["mirror"])
    job_table.write(webhooks.complete_delivery, *claim_deliveries(job_table))
    assert job_table.write(webhooks.replay_deliveries, who="ops") == 0  # it would undo the deletion


def test_a_new_endpoint_gets_only_recent_changes(job_table):
    job_table.ingest("old")
    job_table.complete_all()
    changes.publish_all_changes(job_table.database)
    job_table.write(lambda transaction: transaction.execute(update(tables.changes).values(time=0)))
    job_table.ingest("recent")
    job_table.complete_all()
    webhooks.enqueue_deliveries(job_table.database, ["mirror"])
    assert [delivery.change.id for delivery in claim_deliveries(job_table)] == ["recent"]
