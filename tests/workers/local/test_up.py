"""The whole service, as a user runs it."""

import json
import signal
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from figpoint_db import webhooks
from figpoint_workers.client import Client, ServiceError
from figpoint_workers.local import programs
from figpoint_workers.local.up import compute_pool_sizes
from figpoint_workers.runtime import stream
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.store import compute_sha256
from figpoint_workers.settings import Settings
from tests.support.job_table import JobTable
from tests.support.publisher import Publisher
from tests.support.servers import wait_until
from tests.support.service import EXAMPLES, FAULTY, Service, build_deletion_event, build_event, encode_blank_image


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("up"), FAULTY, max_attempts=2, admin_token="a-secret-token") as service:
        service.home.mkdir(mode=0o755)
        service.start_up()
        yield service


def read_results(path):
    return {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}


def read_metrics(service):
    families = text_string_to_metric_families(service.get("/metrics").text)
    return {(item.name, *item.labels.values()): item.value for family in families for item in family.samples}


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("kind", "method"), [("sqlite", "classic"), ("postgresql", "default")])
def test_export_equals_analyze_and_ctrl_c_leaves_no_process(kind, method, request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else None
    with Service(tmp_path, database_url=url, method=method) as service:
        up = service.start_up(EXAMPLES, workers=2)
        wait_until(lambda: "0 failed" in service.log)
        service.run_command("export", "--format", "jsonl", "--out", tmp_path / "export.jsonl")
        processes = service.list_processes()
        assert service.stop_process(up, signal.SIGINT) == 0
        wait_until(lambda: all(map(has_exited, processes)))
        service.run_command("analyze", EXAMPLES, "--out", tmp_path / "out", "--method", method, "--jobs", 1)
    exported = read_results(tmp_path / "export.jsonl")
    assert exported == read_results(tmp_path / "out" / "results.jsonl")
    assert len(exported) >= 3


def test_many_processes_are_spread_over_several_workers_and_the_banner_waits_for_http(tmp_path):
    assert [compute_pool_sizes(count) for count in (1, 4, 5, 16)] == [[1], [4], [3, 2], [4] * 4]
    with Service(tmp_path) as service:
        up = service.start_command("up", "--port", service.port, "--workers", 5)
        wait_until(lambda: "figpoint is up" in service.log)
        assert service.is_alive()
        wait_until(lambda: service.get_status()["workers"] == 5)
        assert service.find_role("dispatch").environ()["FIGPOINT_QUEUE_DEPTH"] == "20"
        processes = service.list_processes()
        assert service.stop_process(up) == 0
        wait_until(lambda: all(map(has_exited, processes)))


def test_up_without_notify_urls_is_healthy_despite_the_deliveries_of_an_earlier_run(tmp_path):
    with Service(tmp_path) as service:
        job_table = JobTable(Connections(Settings(home=service.home)).database)
        job_table.ingest("a")
        job_table.complete_all()
        assert webhooks.enqueue_deliveries(job_table.database, ["https://mirror.example/"]) == 1
        service.start_up()
        wait_until(lambda: service.get("/v1/status").json()["health"] == "ok")


def test_an_event_from_redis_cli_is_processed_once(service):
    client = programs.find_program("redis-cli", "valkey-cli", package="redis-server")
    xadd = [
        client,
        "-u",
        service.connections.settings.redis_url,
        "XADD",
        "figpoint:figures",
        "*",
        "event",
        build_event("cli"),
    ]
    subprocess.run(xadd, check=True)
    first = service.wait_for_figure("cli")
    assert (first["status"], first["result"]["width"]) == ("done", 64)
    subprocess.run(xadd, check=True)
    service.send_events(build_event("after"))
    assert service.get_figure("cli") == first


def test_bad_input_fails_visibly_and_blocks_nothing(service):
    service.send_events(
        build_event("corrupt", b"not an image"),
        b'{"id": "cut',
        build_event("long", caption="x" * 20_001),
        build_event("good"),
    )
    assert [service.wait_for_figure(name)["status"] for name in ("corrupt", "long", "good")] == [
        "failed",
        "failed",
        "done",
    ]
    failures = json.loads(service.run_command("failures", "--json").stdout)
    causes = {row["id"]: (row["stage"], row["reason"], row["attempts"]) for row in failures}
    assert causes["corrupt"] == ("split", "bad_image", 1)
    assert causes["long"] == ("split", "caption_too_long", 1)
    (unreadable,) = (name for name in causes if name.startswith("event:"))
    assert service.run_command("show", unreadable, "--event").stdout == '{"id": "cut'


def test_submit_waits_and_reports_a_missing_file(service, tmp_path):
    (tmp_path / "a.png").write_bytes(encode_blank_image())
    (tmp_path / "list.csv").write_text("id,image\nthere,a.png\nmissing,b.png\n")
    assert "1 done, 1 failed" in service.run_command("submit", tmp_path / "list.csv", "--wait", status=1).stdout
    assert service.get_figure("missing")["reason"] == "missing_image"


def test_every_page_of_a_tiff_is_a_figure(service):
    service.send_events(build_event("tiff", encode_blank_image(pages=3)))
    names = ["tiff", "tiff#page=2", "tiff#page=3"]
    assert [service.wait_for_figure(name)["result"]["width"] for name in names] == [64, 65, 66]
    service.send_events(build_event("tiff", encode_blank_image(pages=2)))
    assert [service.wait_for_figure(name)["revision"] for name in names] == [2, 2, 1]
    assert [name for name in service.get_results() if name.startswith("tiff")] == names[:2]


def test_a_figure_that_failed_is_replayed_once_the_cause_is_gone(service, tmp_path):
    service.send_events(build_event("flaky", caption=f"fault: raise unless {tmp_path / 'fixed'}"))
    assert (service.wait_for_figure("flaky")["reason"], service.get_figure("flaky")["attempts"]) == (
        "internal_error",
        2,
    )
    (tmp_path / "fixed").touch()
    assert "flaky" in service.run_command("replay", "--reason", "internal_error", "--since", "1h").stdout
    history = service.wait_for_figure("flaky")["history"]
    assert [row["outcome"] for row in history] == ["retried", "failed", "replayed", "done"]


def test_reprocess_waits_during_a_pause_and_keeps_the_old_result_meanwhile(service):
    service.send_events(build_event("again"))
    old = service.wait_for_figure("again")["result"]
    assert service.run_command("reprocess").stdout.startswith("0 ")
    service.run_command("pause")
    service.run_command("reprocess", "--all")
    assert (service.get_figure("again")["status"], service.get_results()["again"]) == ("queued", old)
    service.run_command("resume")
    assert [row["outcome"] for row in service.wait_for_figure("again")["history"]] == ["done", "done"]


def test_metrics_count_a_figure_and_hold_none_of_its_text(service):
    wait_until(lambda: read_metrics(service)["figpoint_backlog",] == 0)
    before = read_metrics(service)
    service.send_events(build_event("private-id", caption="private words"), build_event("private-bad", b"no"))
    panels = len(service.wait_for_figure("private-id")["result"]["panels"])
    service.wait_for_figure("private-bad")
    change = {name: value - before.get(name, 0) for name, value in read_metrics(service).items()}
    assert change["figpoint_figures_total", "done"] == change["figpoint_latency_seconds_count",] == 1
    assert change["figpoint_failures_total", "bad_image", "split"] == 1
    assert change["figpoint_panels_total",] == panels
    stages = ("split", "binarize", "classify", "grow", "persist")
    assert [change["figpoint_stage_seconds_count", stage] for stage in stages] == [2, 1, 1, 1, 1]
    assert "private" not in service.get("/metrics").text
    assert service.get("/healthz").status_code == 200


def test_logs_are_structured_and_name_the_figure(service):
    service.send_events(build_event("logged a-secret-token"))
    line = wait_until(lambda: [line for line in service.log.splitlines() if "logged" in line])[0]
    assert {"figure": "logged ***", "attempt": 1, "stage": "persist"}.items() <= json.loads(line).items()


def test_only_the_owner_has_access_and_the_client_finds_the_secrets(service, monkeypatch):
    assert service.home.stat().st_mode & 0o077 == 0
    redis_url = urlsplit(service.connections.settings.redis_url)
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(redis_url.hostname, redis_url.port, protocol=2, retry=None).ping()
    assert service.get("/v1/status", headers={}).status_code == 401
    visible_text = service.log + str([process.cmdline() for process in service.list_processes()])
    assert not any(secret in visible_text for secret in (redis_url.password, service.token, service.webhook_secret))
    assert f"console  {service.url}/" in service.log
    monkeypatch.setenv("FIGPOINT_HOME", str(service.home))
    with Client() as client:
        assert client.send_image("client", encode_blank_image()) == "new"
        assert client.wait("client")["status"] == "done"
    with Publisher() as other_server, Client(other_server.url) as client, pytest.raises(ServiceError):
        client.status()
    assert "Authorization" not in other_server.requests[0][2]


def test_submit_reports_deleted_figures_and_rejected_revisions(service, tmp_path):
    (tmp_path / "a.png").write_bytes(image := encode_blank_image(shade=17))
    (tmp_path / "b.png").write_bytes(encode_blank_image(shade=18))
    rows = [{"id": "deleted", "image": "a.png"}, {"id": "revised", "image": "b.png", "caption": "x" * 2**20}]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    service.send_events(build_event("deleted", image), build_event("revised"), build_deletion_event("deleted"))
    service.wait_for_figure("revised")
    process = service.run_command("submit", tmp_path / "list.jsonl", "--wait", status=1)
    assert "0 done, 1 failed" in process.stdout
    assert "1 were deleted" in process.stdout
    assert "event_too_large" in process.stderr
    assert compute_sha256(image) not in {file.sha256 for file in service.connections.store.list_files()}


def test_a_second_up_in_the_same_home_is_rejected(service):
    assert "already running" in service.run_command("up", "--port", 0, status=2).stderr


def test_up_resumes_after_kill_9_and_drains_on_sigterm(tmp_path):
    names = [str(number) for number in range(6)]
    with Service(tmp_path, FAULTY | {"FAULTY_GATE": str(tmp_path)}, lease_seconds=8) as service:
        up = service.start_up()
        service.send_events(*(build_event(name, caption="fault: sleep 0.2") for name in names))
        service.wait_for_figure("0")
        stream.add_events(service.connections.redis, [build_event("last")])
        processes = service.list_processes()
        service.stop_process(up, signal.SIGKILL)
        wait_until(lambda: all(map(has_exited, processes)))
        published_settings = (service.home / "service.json").read_text()
        up = service.start_up()
        assert (service.home / "service.json").read_text() == published_settings
        assert [service.wait_for_figure(name)["attempts"] for name in (*names, "last")] == [1] * 7

        (tmp_path / "armed").touch()
        service.send_events(build_event("in flight"))
        (held,) = wait_until(lambda: list(tmp_path.glob("held-*")))
        dispatcher = service.find_role("dispatch")
        up.terminate()
        wait_until(lambda: has_exited(dispatcher))
        held.unlink()
        assert up.wait(90) == 0
        assert json.loads(service.run_command("status", "--json").stdout)["done"] == 8
