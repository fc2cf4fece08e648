from sqlalchemy import update

from figpoint_db.monitoring import gauges, heartbeats
from figpoint_db.states import ANALYSIS_QUEUES, JobQueue
from figpoint_db.tables import processes
from tests.support.job_table import build_submission


def test_pending_counts_the_unfinished_figures_of_some_queues_up_to_a_limit(job_table):
    remote = build_submission("remote", sha256=None, reference={"image_url": "https://example.org/1.png"})
    job_table.ingest("done", "failed", "running", "queued", remote)
    done, failed, _ = job_table.claim(3)
    job_table.complete(done)
    job_table.fail(failed)
    assert job_table.read(gauges.count_pending, ANALYSIS_QUEUES) == 2
    assert job_table.read(gauges.count_pending, [JobQueue.FETCH]) == 1
    assert job_table.read(gauges.count_pending, ANALYSIS_QUEUES, 1) == 1


def test_a_role_is_alive_only_on_its_own_host_and_only_while_it_reports(job_table):
    job_table.write(heartbeats.record_heartbeat, "worker", "pod-10:7")
    assert job_table.read(gauges.is_role_alive, "worker", "pod-10")
    assert not job_table.read(gauges.is_role_alive, "worker", "pod-1")
    assert not job_table.read(gauges.is_role_alive, "intake", "pod-10")

    with job_table.database.write() as transaction:
        transaction.execute(
            update(processes).values(seen_at=processes.c.seen_at - heartbeats.HEARTBEAT_TIMEOUT_SECONDS)
        )
    assert not job_table.read(gauges.is_role_alive, "worker", "pod-10")
