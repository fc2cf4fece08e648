"""Listing, the change feed, deletion, images and uploads, through HTTP and through the commands that mirror it."""

import io
import json
import time

import numpy as np
import pytest
from PIL import Image

from figpoint.errors import FigureError
from figpoint_db.articles.visibility import set_figure_hidden
from figpoint_workers.http.api import articles
from tests.support.console import fail_deliveries
from tests.support.files import build_jats, build_zip
from tests.support.job_table import build_submission
from tests.support.service import encode_blank_image


@pytest.fixture
def add_figure(connections, job_table):
    def add_figure(figure_id, image, **fields):
        sha256 = connections.store.put(image)
        job_table.ingest(build_submission(figure_id, sha256=sha256, **fields))
        job_table.complete_all()
        return sha256

    return add_figure


def test_figures_are_listed_in_pages_by_article_status_and_time(client, job_table):
    job_table.ingest(*(build_submission(name, article="10.1/AB") for name in "abc"), "d")
    job_table.fail(job_table.claim()[1])

    def list_ids(**parameters):
        page = client.get("/v1/figures", params=parameters).json()
        rest = list_ids(**parameters | {"after": page["next_after"]}) if page["next_after"] else ""
        return "".join(figure["id"] for figure in page["figures"]) + rest

    assert list_ids(limit=3) == list_ids(since="2020-01-01T00:00:00", until=time.time() + 60) == "abcd"
    assert list_ids(article="https://doi.org/10.1/ab", limit=1) == "abc"
    assert (list_ids(status="failed"), list_ids(until="2020-01-01")) == ("b", "")
    assert {client.get(f"/v1/figures?{query}").status_code for query in ("status=x", "since=x", "limit=0")} == {422}


def test_the_change_feed_resumes_from_its_cursor(client, job_table, run_command):
    job_table.ingest("a", "b")
    job_table.complete_all()
    client.delete("/v1/figures/a")
    first_page = client.get("/v1/changes?limit=1").json()
    second_page = client.get("/v1/changes", params={"after": first_page["cursor"]}).json()
    assert (first_page["has_more"], second_page["has_more"]) == (True, False)
    assert (second_page["changes"][-1]["type"], second_page["changes"][-1]["id"]) == ("figure.deleted", "a")
    lines = run_command("changes", "--after", first_page["cursor"], "--json").stdout.splitlines()
    assert list(map(json.loads, lines)) == second_page["changes"]
    assert run_command("changes", "--after", second_page["cursor"]).stdout == ""
    assert client.get("/v1/changes?after=nonsense").status_code == 422
    assert "cursor" in run_command("changes", "--after", "nonsense", status=2).stderr


def test_a_delete_route_removes_rows_and_bytes_and_can_be_repeated(client, connections, job_table, add_figure):
    sha256 = add_figure("10.1/x#f1", encode_blank_image(1), article="10.1/x")
    add_figure("a/b#c", encode_blank_image(2))
    assert client.delete("/v1/articles/10.1/X?dry_run=true").json()["figure_ids"] == ["10.1/x#f1"]
    assert client.get(f"/v1/images/{sha256}.png").status_code == 200

    assert client.delete("/v1/articles", params={"id": "doi:10.1/X"}).json()["removed_file_count"] == 1
    assert client.get(f"/v1/images/{sha256}.png?include_hidden=true").status_code == 404
    with pytest.raises(FigureError):
        connections.store.get(sha256)
    assert [client.delete("/v1/figures/a/b%23c").json()["figure_ids"] for _ in range(2)] == [["a/b#c"], []]
    assert "deleted" in client.get("/v1/figures/a/b%23c").json()["detail"]
    assert [client.delete(path).status_code for path in ("/v1/figures/typo", "/v1/figures/", "/v1/figures")] == [
        404,
        422,
        422,
    ]
    assert job_table.ingest("typo") == ["new"]


def test_a_misspelt_dry_run_or_an_unencoded_id_deletes_nothing(client, job_table):
    job_table.ingest(build_submission("PMC1", sha256=None, reference={"pmcid": "PMC1"}), "f")
    assert client.delete("/v1/figures/f?dry-run=true").status_code == 422
    assert "%23" in client.delete("/v1/figures/PMC1#fig1").json()["detail"]
    assert job_table.count_statuses() == {"queued": 2}


def test_the_delete_command_needs_confirmation_and_its_tombstone_can_be_lifted(job_table, add_figure, run_command):
    sha256 = add_figure("f", encode_blank_image())
    run_command("delete", status=2)
    assert "--yes" in run_command("delete", "f", status=2).stderr
    assert "'typo'" in run_command("delete", "f", "typo", "--yes", status=1).stderr
    assert "would be deleted" in run_command("delete", "f", "--dry-run").stdout
    assert job_table.count_statuses() == {"done": 1}
    run_command("delete", "f", "--yes")
    assert [tombstone["name"] for tombstone in json.loads(run_command("tombstones", "--json").stdout)] == ["f"]
    assert job_table.ingest(build_submission("f", sha256=sha256)) == ["deleted"]
    run_command("tombstones", "lift", "f")
    run_command("tombstones", "lift", "f", status=1)
    assert job_table.ingest(build_submission("f", sha256=sha256)) == ["new"]


def test_prune_removes_a_superseded_file_unless_it_is_a_dry_run(connections, add_figure, run_command):
    old_sha256, new_sha256 = (add_figure("f", encode_blank_image(shade)) for shade in (1, 2))
    assert run_command("prune", "--dry-run").stdout.startswith("1 file")
    assert {file.sha256 for file in connections.store.list_files()} == {old_sha256, new_sha256}
    run_command("prune")
    assert {file.sha256 for file in connections.store.list_files()} == {new_sha256}


def test_failed_outgoing_webhooks_are_listed_measured_and_replayed(client, job_table, run_command):
    job_table.ingest("f")
    job_table.complete_all()
    fail_deliveries(job_table.database, "https://mirror.example/secret-path")
    (delivery,) = json.loads(run_command("webhooks", "--json").stdout)["failed"]
    metrics = client.get("/metrics").text
    assert 'figpoint_webhook_deliveries{status="failed"} 1.0' in metrics and "secret-path" not in metrics
    run_command("webhooks", "replay", status=2)
    run_command("webhooks", "replay", delivery["webhook_id"])
    assert "1 pending, 0 failed" in run_command("webhooks").stdout


def test_a_hit_leads_to_its_crop_and_a_hidden_figures_image_must_be_asked_for(client, job_table, add_figure):
    sha256 = add_figure("f", encode_blank_image(pages=2), page=2)

    def search_crops(**parameters):
        return [hit["crop"] for hit in client.get("/v1/search", params={"q": "Nodules!", **parameters}).json()]

    def get_image_size(path):
        return Image.open(io.BytesIO(client.get(path).content)).size

    (crop_url,) = search_crops()
    assert get_image_size(crop_url) == (18, 18)
    assert get_image_size(f"/v1/images/{sha256}.png?page=2") == (65, 48)
    assert get_image_size(f"/v1/images/{sha256}.jpeg?page=2&side=13") == (13, 10)
    assert (
        search_crops(colour=["red", "blue"]) == search_crops(modality="ct") == search_crops(min_phrase_score=0.1) == []
    )
    for query in ("kind=dart", "min_score=nan", "modality=sonar", "license=commercial"):
        assert client.get(f"/v1/search?{query}").status_code == 422
    assert client.get(f"/v1/images/{sha256}.png?page=2&box=99,99,9,9").status_code == 422

    job_table.write(set_figure_hidden, "f", True)
    assert client.get(crop_url).status_code == 404
    assert get_image_size(*search_crops(include_hidden=True)) == (18, 18)


def test_a_crop_of_a_large_figure_has_its_full_resolution_pixels(client, add_figure):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 6400, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    response = client.get(f"/v1/images/{add_figure('f', file.getvalue())}.png?box=6001,3,6010,9")
    assert np.array_equal(Image.open(io.BytesIO(response.content)), pixels[3:9, 6001:6010])


def test_an_uploaded_package_is_ingested_once(client, job_table, monkeypatch):
    package = build_zip({"a.xml": build_jats(), "f1.png": encode_blank_image()})
    responses = [client.post("/v1/articles?license=CC0", content=package) for _ in range(2)]
    (first,), (second,) = (response.json()["events"] for response in responses)
    assert (responses[0].status_code, first["outcome"], second["outcome"]) == (202, "new", "unchanged")
    assert job_table.get_figure(first["id"])["license"] == "CC0"
    assert client.post("/v1/articles", content=b"not an article").status_code == 422
    assert client.post("/v1/articles", files={"file": package}).status_code == 415
    monkeypatch.setattr(articles, "MAX_ARTICLE_BYTES", 100)
    assert client.post("/v1/articles", content=iter([package])).status_code == 413
    assert job_table.count_statuses() == {"queued": 1}
