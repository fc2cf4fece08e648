import json
import random
import time

from figpoint_db import tables
from figpoint_db.jobs import leases, operator_actions
from figpoint_db.jobs.retry import FailureClass
from tests.support.job_table import build_result, build_submission


def test_a_result_is_stored_once_as_rows_and_exported_as_it_was(job_table):
    job_table.ingest("a")
    (claim,) = job_table.claim()
    assert [job_table.complete(claim), job_table.complete(claim), job_table.fail(claim)] == [True, False, False]
    assert job_table.export_results() == {"a": json.loads(build_result("a").to_json())}
    (panel,), (arrow,), (region,) = map(job_table.list_rows, (tables.panels, tables.arrows, tables.regions))
    assert (panel.label, arrow.tip_x, arrow.region, region.x1, region.polygon[0]) == ("A", 10.5, 0, 30, [12, 22])


def test_a_late_worker_cannot_overwrite(job_table):
    job_table.ingest("a")
    (late,) = job_table.claim()
    assert not job_table.expire(late)
    job_table.advance_clock()
    assert job_table.expire(late)
    (current,) = job_table.claim()
    assert not job_table.complete(late, phrase="late")
    assert job_table.complete(current, phrase="current")
    assert [row.phrase for row in job_table.list_rows(tables.arrows)] == ["current"]


def test_a_renewed_lease_does_not_expire(job_table):
    job_table.ingest("a")
    (claim,) = job_table.claim()
    job_table.advance_clock()
    job_table.write(leases.renew_leases, [claim.lease], 30)
    assert not job_table.expire(claim)


def test_transient_failures_back_off_and_then_fail_with_their_history(job_table):
    job_table.ingest("a")
    for expected_delay in (1, 2, 4):
        before = time.time()
        job_table.fail(*job_table.claim(), FailureClass.TRANSIENT)
        assert (
            before + 0.75 * expected_delay <= job_table.get_figure("a")["due_at"] <= time.time() + 1.25 * expected_delay
        )
        job_table.advance_clock()
    job_table.fail(*job_table.claim(), FailureClass.TRANSIENT)
    figure = job_table.get_figure("a")
    assert (figure["status"], figure["attempts"]) == ("failed", 4)
    history = [(row["number"], row["outcome"], row["worker"]) for row in figure["history"]]
    assert history == [
        (1, "retried", "tester"),
        (2, "retried", "tester"),
        (3, "retried", "tester"),
        (4, "failed", "tester"),
    ]


def test_outages_and_lost_messages_use_no_attempts(job_table):
    job_table.ingest("a")
    for _ in range(6):
        job_table.fail(*job_table.claim(), FailureClass.OUTAGE)
        job_table.advance_clock()
        (claim,) = job_table.claim()
        job_table.write(leases.mark_stage, claim.lease, "split", "tester", 30)
        job_table.write(leases.mark_stage, claim.lease, None, "tester", 30)
        job_table.advance_clock()
        job_table.expire(claim)
    assert [(claim.attempt, claim.watched) for claim in job_table.claim()] == [(1, True)]


def test_a_worker_lost_inside_a_marked_stage_uses_an_attempt_except_in_the_grace_period(job_table):
    job_table.ingest("a", "b")
    for claim, in_grace_period in zip(job_table.claim(), (False, True), strict=True):
        job_table.write(leases.mark_stage, claim.lease, "grow", "tester", 30)
        job_table.advance_clock()
        job_table.expire(claim, in_grace_period=in_grace_period)
    assert [job_table.get_figure(name)["attempts"] for name in "ab"] == [1, 0]
    assert job_table.get_figure("a")["history"][0]["stage"] == "grow"


def test_figures_that_crashed_twice_run_one_at_a_time(job_table):
    job_table.ingest("a", "b")
    for _ in range(2):
        for claim in job_table.claim():
            job_table.fail(claim, FailureClass.CRASH)
        job_table.advance_clock()
    (first,) = job_table.claim()
    assert job_table.claim() == []
    job_table.complete(first)
    assert len(job_table.claim()) == 1


def test_a_retry_goes_before_the_backlog_and_a_released_figure_keeps_its_position(job_table):
    job_table.ingest("a", "b", "c")
    a, b = job_table.claim(2)
    job_table.write(leases.release_leases, [a.lease])
    job_table.fail(b, FailureClass.LOST)
    assert [claim.id for claim in job_table.claim()] == ["b", "a", "c"]


def test_any_order_of_events_leaves_correct_totals_and_one_set_of_rows(job_table):
    generator, claims = random.Random(7), []
    operations = [
        lambda: job_table.ingest(build_submission(generator.choice("abcde"), caption=generator.choice("xxxxxy"))),
        lambda: claims.extend(job_table.claim(2)),
        lambda: claims and job_table.complete(generator.choice(claims[-4:])),
        lambda: claims and job_table.fail(generator.choice(claims[-4:]), generator.choice(list(FailureClass))),
        lambda: claims and job_table.expire(generator.choice(claims[-4:])),
        lambda: claims and job_table.write(leases.release_leases, [generator.choice(claims[-4:]).lease]),
        lambda: operator_actions.replay_failures(job_table.database, operator_actions.FailureSelection(), who="tester"),
        lambda: operator_actions.reprocess_figures(job_table.database, unless_by=None, who="tester"),
        job_table.advance_clock,
    ]
    for _ in range(300):
        generator.choice(operations)()
        job_table.count_statuses()
    job_table.advance_clock()
    while claims:
        job_table.complete(claims.pop())
        claims += job_table.claim()
    assert set(job_table.count_statuses()) <= {"done", "failed"}
    assert len(job_table.export_results()) == 5
    assert (
        len(job_table.list_rows(tables.arrows))
        == len(job_table.list_rows(tables.results))
        >= job_table.count_statuses()["done"]
    )
