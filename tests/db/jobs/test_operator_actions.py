import time

from figpoint.results import Failure
from figpoint_db import queries
from figpoint_db.jobs import operator_actions
from figpoint_db.jobs.operator_actions import FailureSelection
from tests.support.job_table import build_submission


def test_replay_selects_and_is_recorded_and_is_idempotent(job_table, monkeypatch):
    monkeypatch.setattr(operator_actions, "BATCH_SIZE", 1)
    job_table.ingest("a", "b", "c")
    a, b, c = job_table.claim()
    job_table.fail(a)
    job_table.fail(b, stage="grow", reason="timeout")
    job_table.complete(c)

    def preview_replay(**fields):
        return operator_actions.replay_failures(job_table.database, FailureSelection(**fields), who="ops", dry_run=True)

    assert preview_replay() == preview_replay(since=time.time() - 600) == ["a", "b"]
    assert preview_replay(stage="grow") == preview_replay(reason="timeout") == preview_replay(ids=("b", "c")) == ["b"]
    assert preview_replay(since=time.time() + 1) == preview_replay(ids=("a",), stage="grow") == []
    assert job_table.count_statuses() == {"failed": 2, "done": 1}

    assert [operator_actions.replay_failures(job_table.database, FailureSelection(), who="ops") for _ in range(2)] == [
        ["a", "b"],
        [],
    ]
    assert job_table.count_statuses() == {"queued": 2, "done": 1}
    assert [(row["action"], row["who"], row["figures"]) for row in job_table.read(queries.list_recent_actions, 9)] == [
        ("replay", "ops", 2)
    ]
    history = [(row["outcome"], row["worker"]) for row in job_table.get_figure("a")["history"]]
    assert history == [("failed", "tester"), ("replayed", "ops")]
    assert [claim.attempt for claim in job_table.claim()] == [1, 1]


def test_a_figure_that_never_had_an_image_is_not_replayed(job_table):
    job_table.ingest(
        build_submission("a", sha256=None, error=Failure(stage="fetch", reason="missing_image", message="No."))
    )
    assert operator_actions.replay_failures(job_table.database, FailureSelection(), who="ops") == []
    assert [row["replayable"] for row in job_table.read(queries.list_failures, FailureSelection())] == [False]


def test_reprocessing_goes_behind_live_traffic_and_keeps_the_old_result(job_table):
    job_table.ingest("old", "current")
    for claim, version in zip(job_table.claim(), "12", strict=True):
        job_table.complete(claim, models={"proposer": version})
    before = job_table.export_results()
    assert operator_actions.reprocess_figures(job_table.database, unless_by="default proposer=2", who="ops") == 1
    job_table.ingest("live")
    live, old = job_table.claim()
    assert (live.id, old.id) == ("live", "old")
    assert job_table.export_results() == before
    job_table.fail(old)
    assert job_table.export_results() == before


def test_a_pause_stops_dispatch_but_not_ingestion(job_table):
    for _ in range(2):
        operator_actions.set_paused(job_table.database, True, who="ops")
    job_table.ingest("a")
    assert job_table.claim() == []
    assert job_table.read(queries.get_status)["paused"]
    operator_actions.set_paused(job_table.database, False, who="ops")
    assert len(job_table.claim()) == 1
