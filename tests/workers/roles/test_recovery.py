"""Figures that kill or hang their workers, against real processes. tests/faults has the other faults."""

import pytest

from tests.support.servers import RedisServer, wait_until
from tests.support.service import FAULTY, Service, build_event


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, redis):
    # A replacement process loads its models inside a stage, which takes several seconds on a loaded machine.
    settings = {"redis_url": redis.url, "lease_seconds": 5, "stage_seconds": 15, "max_attempts": 2}
    with Service(tmp_path_factory.mktemp("up"), FAULTY, **settings) as service:
        service.start_up()
        service.send_events(build_event("warm"))
        service.wait_for_figure("warm")
        yield service


def list_failure_reasons(figure):
    return [(row["stage"], row["reason"]) for row in figure["history"] if row["outcome"] in ("retried", "failed")]


def test_a_figure_that_kills_its_process_fails_alone(service):
    service.send_events(build_event("killer", caption="fault: kill child"), build_event("neighbour"))
    killer = service.wait_for_figure("killer")
    assert (killer["status"], killer["stage"], killer["reason"]) == ("failed", "binarize", "worker_lost")
    assert service.wait_for_figure("neighbour")["status"] == "done"


def test_a_figure_that_kills_the_whole_worker_fails(service):
    service.send_events(build_event("wrecker", caption="fault: kill worker"))
    assert list_failure_reasons(service.wait_for_figure("wrecker")) == [("binarize", "worker_lost")] * 2
    assert service.get_figure("wrecker")["status"] == "failed"


def test_a_hang_times_out_and_the_wait_behind_it_costs_nothing(service):
    service.send_events(build_event("hang", caption="fault: sleep 600"), build_event("behind"))
    assert (service.wait_for_figure("behind")["status"], service.get_figure("behind")["attempts"]) == ("done", 1)
    wait_until(lambda: ("binarize", "timeout") in list_failure_reasons(service.get_figure("hang")))
    service.send_events(build_event("hang"))
    assert service.wait_for_figure("hang")["status"] == "done"


def test_a_redis_restart_loses_nothing(service, redis):
    names = [f"restart-{number}" for number in range(4)]
    service.send_events(*(build_event(name, caption="fault: sleep 0.3") for name in names))
    redis.kill()
    wait_until(lambda: service.get("/readyz").status_code == 503)
    assert 'figpoint_dependency_up{dependency="redis"} 0' in service.get("/metrics").text
    redis.start()
    assert [service.wait_for_figure(name)["attempts"] for name in names] == [1] * 4
