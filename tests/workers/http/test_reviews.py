"""Reviews from the API to search, exports, the change feed and labels, on SQLite and PostgreSQL."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from PIL import Image

from figpoint_db import changes, tables
from figpoint_db.jobs import operator_actions, transitions
from tests.support.console import connect_client, get_page
from tests.support.files import encode_blank_image
from tests.support.job_table import build_submission
from tests.support.reviews import CAPTION, build_sample_result, build_square


@pytest.fixture
def client(tmp_path, redis_url, database_url):
    client = connect_client(tmp_path / "home", redis_url, database_url=database_url)
    yield client
    client.app.state.connections.database.close()


@pytest.fixture
def analyse_figure(connections, job_table):
    """Ingest a figure, or reprocess it if it is unchanged, and complete it with the sample result."""

    def analyse_figure(figure_id="figure", colour="grey", shift=0, **fields):
        sha256 = connections.store.put(encode_blank_image(colour, (200, 160)))
        if job_table.ingest(build_submission(figure_id, sha256=sha256, caption=CAPTION)) == ["unchanged"]:
            operator_actions.reprocess_figures(job_table.database, unless_by=None, who="tester")
        (claim,) = job_table.claim()
        result = build_sample_result(shift, id=figure_id, sha256=sha256, **fields)
        job_table.write(transitions.complete_job, claim.lease, result, "tester", {})

    analyse_figure()
    return analyse_figure


def get_reviews(client, figure_id="figure"):
    return client.get("/v1/reviews", params={"id": figure_id}).json()


def post_edit(client, finding, action, figure_id="figure", **fields):
    body = {"action": action, "finding": finding["id"], "version": finding["version"], **fields}
    return client.post("/v1/reviews", params={"id": figure_id}, json=body)


def search_phrases(client, text):
    hits = client.get("/v1/search", params={"q": text}).json()
    return [(hit["phrase"], hit["reviewed"]) for hit in hits if hit["match"] == "exact"]


def test_a_review_reaches_search_exports_and_the_feed_and_outlasts_reprocessing(client, job_table, analyse_figure):
    model_result, cursor = job_table.export_results()["figure"], changes.get_latest_cursor(job_table.database)
    review = post_edit(client, get_reviews(client)["findings"][3], "correct", phrase="spleen").json()
    assert review["who"] == "console@127.0.0.1"
    assert job_table.list_changes(cursor) == [("figure.done", "figure")]
    assert get_reviews(client)["model_result"] == model_result

    analyse_figure(shift=2)
    result = job_table.export_results()["figure"]
    assert (result["reviewed"], result["markers"][0]["phrase"], result["arrows"][0]["tip"]) == (
        True,
        "spleen",
        [60, 42],
    )
    assert search_phrases(client, "spleen") == [("spleen", True)]

    assert post_edit(client, review["finding"], "undo").status_code == 201
    assert search_phrases(client, "spleen") == []
    assert job_table.export_results()["figure"] == get_reviews(client)["model_result"]
    client.delete("/v1/figures/figure")
    assert job_table.list_rows(tables.reviews) == []


def test_a_review_of_a_replaced_image_is_shown_as_outdated(client, job_table, analyse_figure):
    finding = post_edit(client, get_reviews(client)["findings"][1], "reject").json()["finding"]
    analyse_figure(colour="black")
    assert len(job_table.export_results()["figure"]["arrows"]) == 2
    assert [review["finding"] for review in get_reviews(client)["outdated"]] == [finding]
    assert "1 outdated review" in get_page(client, "/figure", id="figure").text_content()
    assert post_edit(client, finding, "undo").status_code == 409


def test_concurrent_edits_of_one_finding_conflict_and_those_of_others_do_not(client, job_table, analyse_figure):
    findings = get_reviews(client)["findings"]
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda finding: post_edit(client, finding, "accept"), findings[1:] * 2))
    assert sorted(response.status_code for response in responses) == [201] * 3 + [409] * 3
    result = job_table.export_results()["figure"]
    assert [pointer["reviewed"] for pointer in result["arrows"] + result["markers"]] == [True] * 3
    assert post_edit(client, findings[0], "correct", modality="sonar").status_code == 422
    assert post_edit(client, findings[0], "accept", figure_id="unknown").status_code == 404


def test_the_queue_lists_unreviewed_findings_least_certain_first_under_any_filter(client, analyse_figure):
    (arrow, _), (region, _) = build_sample_result().arrows, build_sample_result().regions
    analyse_figure("doubtful", arrows=(replace(arrow, phrase_score=0.1),), markers=(), regions=(region,), license="CC0")

    def list_queue(**parameters):
        entries = client.get("/v1/reviews/queue", params=parameters).json()["findings"]
        return [(entry["id"], "arrow" if "arrow" in entry["finding"] else "marker") for entry in entries]

    doubtful, marker, arrow = ("doubtful", "arrow"), ("figure", "marker"), ("figure", "arrow")
    assert list_queue() == [doubtful, marker, arrow, arrow]
    assert list_queue(offset=1, limit=1) == list_queue(kind="asterisk", modality="mri") == [marker]
    assert (list_queue(license="CC0"), list_queue(modality="ct"), list_queue(q="heart")) == ([doubtful], [], [])
    assert list_queue(q="cysts", min_phrase_score=0.5, kind="arrow") == [arrow, arrow]
    assert "id=doubtful" in client.get("/review").headers["location"]
    post_edit(client, get_reviews(client, "doubtful")["findings"][1], "correct", "doubtful", phrase=None)
    assert list_queue() == [marker, arrow, arrow]
    assert "skipped 3" in get_page(client, "/review", offset=3).text_content()


def test_reviews_export_as_labels_that_evaluate_reads(client, analyse_figure, run_command, tmp_path):
    analyse_figure("unreviewed")
    run_command("export", "--out", tmp_path / "results.jsonl")
    panel, first_arrow, _, marker = get_reviews(client)["findings"]
    post_edit(client, panel, "correct", modality="ct")
    post_edit(client, first_arrow, "correct", polygon=build_square(60, 40, 10))
    post_edit(client, marker, "reject")
    run_command("reviews", "export", "--out", tmp_path / "labels")
    run_command("reviews", "export", "--out", tmp_path / "labels", status=2)

    row = json.loads((tmp_path / "labels/train.jsonl").read_text())
    assert Image.open(tmp_path / "labels" / row["image"]).size == (200, 160)
    assert (row["arrows"][0]["phrase"], row["markers"], row["ignore"]) == (None, [], [[20, 53, 59, 64]])
    measures = json.loads(
        run_command("evaluate", tmp_path / "labels/train.jsonl", tmp_path / "results.jsonl", "--json").stdout
    )
    assert (measures["arrow_f1"], measures["modality_accuracy"]) == (100, 0)
    assert measures["outline_dice"] == pytest.approx(40, abs=1)


def test_an_edited_coco_export_is_imported(client, analyse_figure, run_command, tmp_path):
    original_path, edited_path = tmp_path / "original.json", tmp_path / "edited.json"
    run_command("export", "--format", "coco", "--out", original_path)
    document = json.loads(original_path.read_text())
    edited_path.write_text(json.dumps(document | {"annotations": document["annotations"][:-1]}))
    command = ("reviews", "import", edited_path, "--original", original_path, "--who", "night shift")
    assert "figure: reject" in run_command(*command, "--dry-run").stdout
    assert get_reviews(client)["reviews"] == []
    run_command(*command)
    assert [(review["action"], review["who"]) for review in get_reviews(client)["reviews"]] == [
        ("reject", "night shift")
    ]
    edited_path.write_text("[]")
    assert "edited.json" in run_command(*command, status=2).stderr
