"""The dispatcher, stepped manually against real Redis, with no worker."""

import threading

import pytest

from figpoint_db.errors import OutageError
from figpoint_db.jobs import leases
from figpoint_db.jobs.retry import FailureClass
from figpoint_workers.roles.dispatcher import Dispatcher
from figpoint_workers.runtime import process_loop
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from figpoint_workers.tasks import broker
from tests.support.job_table import JobTable


@pytest.fixture
def connections(tmp_path, broker_url):
    return Connections(Settings(home=tmp_path, redis_url=broker_url, queue_depth=4), durable=False)


@pytest.fixture
def job_table(connections):
    return JobTable(connections.database)


def test_a_backlog_stays_in_the_database_and_waiting_costs_nothing(connections, job_table):
    job_table.ingest(*"abcdefgh")
    for _ in range(3):
        Dispatcher(connections).run_step()
        job_table.advance_clock()
    assert job_table.count_statuses() == {"running": 4, "queued": 4}
    assert broker.count_waiting_tasks(connections.redis, broker.Priority.NEW) == 4
    assert job_table.get_figure("a")["history"] == []


def test_a_figure_whose_worker_died_does_not_wait_behind_a_full_queue(connections, job_table):
    job_table.ingest("lost", *"abcdefgh")
    job_table.claim(1)
    Dispatcher(connections).run_step()
    job_table.advance_clock()
    Dispatcher(connections).run_step()
    assert [
        broker.count_waiting_tasks(connections.redis, priority)
        for priority in (broker.Priority.RETRY, broker.Priority.NEW)
    ] == [1, 4]
    assert job_table.get_figure("lost")["status"] == "running"


def test_figures_that_redis_rejects_keep_their_order(connections, job_table):
    job_table.ingest("a", "b")
    job_table.fail(*job_table.claim(1), FailureClass.LOST)
    connections.redis.config_set("maxmemory", 1)
    with pytest.raises(OutageError):
        Dispatcher(connections).refill_queue()
    assert [(claim.id, claim.attempt) for claim in job_table.claim()] == [("a", 1), ("b", 1)]


@pytest.mark.parametrize(("outage", "attempts"), [(True, 0), (False, 1)])
def test_a_mark_left_by_a_database_outage_uses_no_attempt(connections, job_table, monkeypatch, outage, attempts):
    job_table.ingest("a")
    job_table.fail(*job_table.claim(), FailureClass.LOST)
    job_table.write(leases.mark_stage, job_table.claim()[0].lease, "grow", "tester", 30)
    dispatcher, stop = Dispatcher(connections), threading.Event()

    def raise_outage():
        stop.set()
        raise OutageError("database_unavailable", "The database is unavailable.")

    if outage:
        with monkeypatch.context() as patch:
            patch.setattr(connections.database, "write", raise_outage)
            patch.setattr(process_loop, "install_stop_handlers", lambda: stop)
            patch.setattr(process_loop.Watchdog, "reset_timer", lambda _: None)
            dispatcher.run()
    job_table.advance_clock()
    dispatcher.reconcile_leases()
    assert (job_table.get_figure("a")["status"], job_table.get_figure("a")["attempts"]) == ("queued", attempts)
