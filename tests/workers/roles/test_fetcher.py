"""The webhook, the fetcher and the follower in one running service."""

import json
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest

from figpoint.inputs import find_figures
from figpoint_db import tables
from figpoint_db.jobs import operator_actions
from figpoint_workers.client import Client, ServiceError
from figpoint_workers.roles.fetcher import MAX_DOWNLOADS, MAX_DOWNLOADS_PER_HOST
from figpoint_workers.roles.follower import Feed, Follower
from figpoint_workers.runtime.store import compute_sha256
from tests.support.files import build_fig_xml, build_jats, build_tar, build_tiff, build_zip, encode_blank_image
from tests.support.job_table import JobTable
from tests.support.publisher import Pmc, Publisher
from tests.support.servers import wait_until
from tests.support.service import FIGPOINT, Service

IMAGE = encode_blank_image()


@pytest.fixture(scope="module")
def publisher():
    with Publisher() as server:
        yield server


@pytest.fixture(scope="module")
def slow_publisher():
    with Publisher() as server:
        yield server


@pytest.fixture(scope="module")
def pmc():
    with Pmc() as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, publisher, slow_publisher, pmc):
    """One running service. Every URL that it is given is on one of these tests' own servers."""
    settings = {"max_attempts": 2, "fetch_rate": 200, "fetch_mib": 1, "allowed_hosts": "127.0.0.1"}
    settings["fetch_hosts"] = ",".join(server.host for server in (publisher, slow_publisher, pmc))
    with Service(tmp_path_factory.mktemp("feeds"), **settings, **pmc.settings) as service:
        service.start_up()
        yield service


@pytest.fixture
def client(service):
    with service.create_client() as client:
        yield client


def get_child_statuses(figure):
    return {part["id"]: part["status"] for part in figure["figures"] if not part["hidden"]}


def export_results(service, start):
    return {name: result for name, result in service.get_results().items() if name.startswith(start)}


def run_follower(service, **options):
    follower = Follower(
        service.connections, Feed(**{"query": "cyst", "poll_seconds": 1, "recheck_seconds": 0} | options)
    )
    follower.run_once()
    return follower.outcome_counts


def test_the_client_sends_a_figure_and_reads_its_result(client, service):
    name = "10.1/a b#fig/../é?1"
    assert [client.send_image(name, IMAGE, caption=text) for text in "aab"] == ["new", "unchanged", "revised"]
    figure = client.wait(name)
    assert (figure["status"], figure["revision"], figure["result"]["caption"]) == ("done", 2, "b")
    assert client.status()["done"] >= 1
    for send_request, status in (
        (lambda: client.figure("nobody"), 404),
        (lambda: Client(service.url).send_image("a", IMAGE), 401),
    ):
        with pytest.raises(ServiceError) as caught:
            send_request()
        assert caught.value.status == status


def test_an_image_url_is_fetched_after_the_wait_that_its_host_asks_for(client, service, publisher):
    url = publisher.serve("/busy.png", (429, {"Retry-After": "2"}), IMAGE)
    service.send_events(json.dumps({"id": "busy", "image_url": url}).encode())
    assert client.wait("busy")["result"]["width"] == 40
    first, second = publisher.list_request_times("/busy.png")
    assert second - first >= 2


def test_failed_fetches_are_visible_and_a_replay_asks_again(client, service, publisher):
    with Publisher() as private:
        urls = {
            "address_blocked": publisher.serve("/redirect", (302, {"Location": private.serve("/a.png", IMAGE)})),
            "not_found": publisher.serve("/gone", (404, {})),
            "http_error": publisher.serve("/broken", (500, {})),
            "download_too_large": publisher.serve("/large", bytes(2**20 + 1)),
            "not_an_image": publisher.serve("/login", b"\n<!doctype html>Sign in", IMAGE),
        }
        client.send({"id": reason, "image_url": url} for reason, url in urls.items())
        figures = {reason: client.wait(reason) for reason in urls}
        assert private.requests == []
    for reason, figure in figures.items():
        assert (figure["error"]["stage"], figure["error"]["reason"]) == ("fetch", reason)
        assert figure["attempts"] == (2 if reason == "http_error" else 1)
    operator_actions.replay_failures(
        service.connections.database, operator_actions.FailureSelection(reason="not_an_image"), who="tester"
    )
    assert client.wait("not_an_image")["status"] == "done"


def test_a_slow_publishers_backlog_blocks_nobody_else_and_survives_a_restart(
    client, service, publisher, slow_publisher
):
    release_event = threading.Event()
    url = slow_publisher.serve(
        "/slow", lambda handler: release_event.wait(60) and handler.send_reply(404, {"Connection": "close"})
    )
    try:
        client.send({"id": f"slow-{number}", "image_url": url} for number in range(MAX_DOWNLOADS + 1))
        wait_until(lambda: len(slow_publisher.requests) >= MAX_DOWNLOADS_PER_HOST)
        client.send([{"id": "quick", "image_url": publisher.serve("/quick.png", IMAGE)}])
        assert client.wait("quick")["status"] == "done"
        assert len(slow_publisher.requests) == MAX_DOWNLOADS_PER_HOST
        service.find_role("fetcher").terminate()
        wait_until(lambda: len(slow_publisher.requests) >= 2 * MAX_DOWNLOADS_PER_HOST)
    finally:
        release_event.set()
    assert client.wait(f"slow-{MAX_DOWNLOADS}")["error"]["reason"] == "not_found"
    assert [attempt["reason"] for attempt in service.wait_for_figure("slow-0")["history"]] == ["not_found"]


def test_an_article_url_gives_every_figure_that_it_names(client, service, publisher):
    xml = build_jats(build_fig_xml("f1", "f1") + build_fig_xml("f2", "f2") + build_fig_xml("f3", "f3"))
    url = publisher.serve("/v1", build_zip({"a.xml": xml, "f1.png": IMAGE, "f2.tif": build_tiff("red", "blue")}))
    client.send([{"id": "paper", "article_url": url, "license": "CC0"}])
    figure = client.wait("paper")
    assert figure["status"] == "expanded"
    assert get_child_statuses(figure) == {f"10.1/x#{name}": "done" for name in ("f1", "f2", "f2#page=2")} | {
        "10.1/x#f3": "failed"
    }
    assert client.figure("10.1/x#f1")["result"]["license"] == "CC0"
    assert "paper" not in service.get_results()

    client.send(
        [{"id": "paper", "article_url": publisher.serve("/v2", build_tar({"a.xml": build_jats(), "f1.png": IMAGE}))}]
    )
    client.wait("paper")
    assert list(export_results(service, "10.1/x#")) == ["10.1/x#f1"]


def test_an_article_url_that_is_no_article_fails_visibly(client, publisher):
    client.send([{"id": "page", "article_url": publisher.serve("/page", b"<html>An article</html>")}])
    assert client.wait("page")["error"]["reason"] == "bad_article"


def test_submit_takes_a_pmcid_and_sees_figures_that_appear_later(service, pmc):
    old = datetime.now(UTC).date() - timedelta(days=999)
    pmc.publish(100, figures=("f1", "f2"), media={"f1.webp": IMAGE, "film.mp4": b"film"}, day=old)
    assert "1 done, 2 failed" in service.run_command("submit", "pmc100", "PMC404", "--wait", status=1).stdout
    assert [service.get_figure(name)["reason"] for name in ("10.1/100#f2", "PMC404")] == ["missing_image", "not_in_pmc"]
    source = service.get_results()["10.1/100#f1"]["source"]
    assert [source[name] for name in ("pmcid", "version", "title", "label")] == ["PMC100", 1, "Cysts", "Figure 1"]

    pmc.publish(100, figures=("f1", "f2"), media={"f1.webp": IMAGE, "f2.webp": IMAGE})
    assert "2 done, 0 failed" in service.run_command("submit", "PMC100", "--wait").stdout
    assert [len(pmc.list_request_times(f"/PMC100.1/{name}")) for name in ("f1", "f2", "film")] == [1, 1, 0]


def test_a_file_that_fails_its_md5_is_never_analysed(client, pmc):
    pmc.publish(101, figures=("f1", "f2"), day=datetime(2000, 1, 1).date())
    pmc.serve("/PMC101.1/f2.webp", IMAGE)
    client.send([{"id": "damaged", "pmcid": "PMC101"}])
    assert get_child_statuses(client.wait("damaged")) == {"10.1/101#f1": "done", "10.1/101#f2": "failed"}
    assert client.figure("10.1/101#f2")["error"]["reason"] == "checksum_mismatch"


def test_the_follower_tracks_versions_retractions_and_removals(client, service, pmc):
    pmc.publish(201, figures=("f1", "f2"))
    pmc.publish(202)
    pmc.publish(203)
    pmc.publish(204, license_code="TDM")
    pmc.release_days[205] = pmc.release_days[201]
    command = [*FIGPOINT, "follow", "pmc", "--query", "cyst", "--since", "3d", "--once", "--recheck-hours", "0.0001"]
    output = subprocess.run(command, env=service.environment, capture_output=True, text=True, check=True).stdout
    assert all(part in output for part in ("5 new articles", "3 queued", "1 other licence", "1 not in the bucket"))
    for number in (201, 202, 203):
        client.wait(f"PMC{number}")
    assert sorted(export_results(service, "10.1/20")) == ["10.1/201#f1", "10.1/201#f2", "10.1/202#f1", "10.1/203#f1"]
    wait_until(lambda: run_follower(service)["unchanged"] == 3)

    pmc.publish(201, version=2)
    pmc.publish(202, is_retracted=True)
    pmc.remove("PMC203.")
    pmc.publish(205)
    counts = wait_until(lambda: +run_follower(service))
    assert counts == {"changed": 2, "withdrawn": 1, "other licence": 1, "queued": 1}
    notes = [client.wait(f"PMC{number}")["note"] for number in (201, 202, 203, 205)]
    assert "retracted" in notes[1]
    versions = {
        name: (row["source"]["version"], row["width"]) for name, row in export_results(service, "10.1/20").items()
    }
    assert versions == {"10.1/201#f1": (2, 42), "10.1/205#f1": (1, 41)}
    assert client.figure("10.1/202#f1")["hidden"]


def test_a_urls_secrets_are_not_kept_after_the_download(client, service, publisher):
    url = publisher.serve("/signed.png", IMAGE).replace("//", "//me:hunter2@") + "?code=hunter2"
    event = {"id": "signed", "image_url": url}
    client.send([event])
    assert client.wait("signed")["status"] == "done"
    assert "hunter2" not in str(JobTable(service.connections.database).list_rows(tables.figures)) + service.log
    assert client.send([event])[0]["outcome"] == "unchanged"


def test_an_uploaded_article_is_analysed_and_stays_deleted(client, service, pmc):
    image = encode_blank_image("green")
    meta = '<article-id pub-id-type="doi">10.1/300</article-id>'
    package = build_zip({"a.xml": build_jats(meta=meta), "f1.png": image})
    assert client.upload_article(package) == [{"id": "10.1/300#f1", "outcome": "new"}]
    assert client.wait("10.1/300#f1")["status"] == "done"
    assert [row["id"] for row in client.iterate_figures(article="10.1/300")] == ["10.1/300#f1"]
    assert client.delete_article("https://doi.org/10.1/300")["removed_file_count"] == 1
    assert [change["type"] for change in client.iterate_changes() if change["id"] == "10.1/300#f1"][
        -1
    ] == "figure.deleted"

    pmc.publish(300, media={"f1.webp": image}, day=datetime(2000, 1, 1).date())
    assert "1 were deleted" in service.run_command("submit", "PMC300", "--wait").stdout
    assert client.upload_article(package)[0]["outcome"] == "deleted"
    assert compute_sha256(image) not in {file.sha256 for file in service.connections.store.list_files()}


def test_the_real_packages_become_the_figures_that_analyze_names(service, shared_data):
    """Analysis is paused, so that this costs little; it is the last test to use the service."""
    operator_actions.set_paused(service.connections.database, True, who="tester")
    assert "104 submitted" in service.run_command("submit", shared_data / "articles").stdout
    wait_until(lambda: service.connections.redis.xlen("figpoint:figures") == 0)
    missing = 0
    for figure in find_figures([str(shared_data / "articles")]):
        row = service.get_figure(figure.id)
        assert (row["caption"], row["license"], row["hidden"]) == (figure.caption, figure.license, False)
        if row["reason"] == "missing_image":
            missing += 1
        else:
            assert service.connections.store.get(row["sha256"]) == figure.read()
    assert missing == 2
