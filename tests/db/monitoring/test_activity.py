from sqlalchemy import update

from figpoint_db import queries, tables
from figpoint_db.jobs.operator_actions import FailureSelection
from figpoint_db.monitoring import activity, heartbeats


def test_recent_activity_is_counted_by_period_and_stage(job_table):
    job_table.ingest("early", "late", "bad", "worse")
    early, late, bad, worse = job_table.claim()
    job_table.complete(early)
    job_table.write(heartbeats.record_heartbeat, "worker", "gone")
    with job_table.database.write() as transaction:
        transaction.execute(update(tables.attempts).values(at=tables.attempts.c.at - 1500))
        transaction.execute(update(tables.processes).values(seen_at=tables.processes.c.seen_at - 100))
    job_table.complete(late)
    job_table.fail(bad)
    job_table.fail(worse)
    job_table.write(heartbeats.record_heartbeat, "worker", "here")

    assert [(item.done, item.failed) for item in job_table.read(activity.compute_throughput, 3, 1000)] == [
        (0, 0),
        (1, 0),
        (1, 2),
    ]
    assert job_table.read(activity.compute_stage_times)["split"] == (0.01, 0.01)
    assert [(item["name"], item["alive"]) for item in job_table.read(activity.list_processes)] == [
        ("here", True),
        ("gone", False),
    ]
    (group,) = job_table.read(queries.list_failure_groups, FailureSelection())
    assert (group["reason"], group["stage"], group["count"], group["replayable"]) == ("bad_image", "split", 2, 2)
    newest, oldest = job_table.read(queries.list_latest_results, 5)
    assert (newest.result.id, oldest.result.id) == ("late", "early")
