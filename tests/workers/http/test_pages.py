import io
from urllib.parse import quote

import pytest
from msgspec.structs import replace
from PIL import Image

from figpoint.results import Source
from figpoint.reviews.merging import list_model_findings
from figpoint_db.jobs import operator_actions
from figpoint_workers.http.console import failures, gallery, upload
from figpoint_workers.http.console.figure import split_caption
from tests.support.console import MARKUP, fail_deliveries, get_page
from tests.support.job_table import build_result, build_submission
from tests.support.pdfs import Page, build_pdf
from tests.support.service import EXAMPLES, encode_blank_image


def upload_file(client, data, name="scan #1.png", **fields):
    return client.post("/try", files={"image": (name, data)}, data={"caption": "A cyst.", **fields})


def test_untrusted_text_stays_text_on_every_page(client, job_table):
    source = Source(title=MARKUP, mentions=(MARKUP,), authors=(MARKUP,))
    fields = {"caption": MARKUP, "article": MARKUP, "license": MARKUP, "source": source}
    job_table.ingest(*(build_submission(prefix + MARKUP, **fields) for prefix in ("", "bad", "again", "deleted")))
    done, failed, replayed, deleted = job_table.claim()
    job_table.complete(done, phrase=MARKUP, **fields)
    job_table.fail(failed)
    job_table.fail(replayed)
    client.post("/figure/replay", params={"id": replayed.id})
    client.post("/delete", params={"id": deleted.id})
    finding = client.get("/v1/reviews", params={"id": done.id}).json()["findings"][1]
    client.post("/v1/reviews", params={"id": done.id}, json={"action": "accept", "finding": finding["id"]})
    fail_deliveries(job_table.database, MARKUP)
    for page in (
        *(get_page(client, path) for path in ("/", "/failures", "/gallery", "/operations")),
        *(
            get_page(client, "/figure", id=claim.id, finding=MARKUP, queued=MARKUP)
            for claim in (done, failed, replayed)
        ),
        get_page(client, "/gallery", q=MARKUP),
        get_page(client, "/delete", id=done.id),
        get_page(client, "/figure", 404, id=f"no{MARKUP}"),
    ):
        assert MARKUP in page.text_content()
        assert not page.xpath("//body//script | //*[@onerror]")
        assert all(url.startswith(("/", "#")) for url in page.xpath("//@href | //@src"))


def test_overlapping_phrases_share_their_words():
    result = build_result("f", caption="𝛂 left renal cyst.")
    arrows = tuple(replace(result.arrows[0], phrase_span=span) for span in ((2, 12), (7, 17), None))
    findings = list_model_findings(replace(result, arrows=arrows), 1)
    first, second = findings[1].id, findings[2].id
    expected = [("𝛂 ", []), ("left ", [first]), ("renal", [first, second]), (" cyst", [second]), (".", [])]
    assert split_caption(result.caption, findings) == expected


def test_failures_are_filtered_paged_and_replayed(client, job_table, monkeypatch):
    monkeypatch.setattr(failures, "PAGE_SIZE", 2)
    job_table.ingest("a\nb", "c%41", "d", "e", "f")
    for claim in job_table.claim():
        job_table.fail(claim, reason="timeout" if claim.id in "ef" else "bad_image")

    first_page = get_page(client, "/failures", reason="bad_image", hours=1)
    second_page = get_page(client, first_page.xpath("//a[@rel='next']/@href")[0])
    values = [value for page in (first_page, second_page) for value in page.xpath("//input[@name='selected']/@value")]
    assert sorted(values) == [quote(name) for name in ("a\nb", "c%41", "d")]

    client.post("/failures/replay")
    assert job_table.count_statuses() == {"failed": 5}
    client.post("/failures/replay", data={"figure": "d", "selected": values})
    assert job_table.count_statuses() == {"failed": 4, "queued": 1}
    url = client.post(second_page.get_element_by_id("failed").action, data={"selected": values}).headers["location"]
    assert "offset=2" in url
    assert ["2 figures queued again" in get_page(client, url).text_content() for _ in range(2)] == [True, False]
    client.post("/failures/replay-matching", params={"reason": "timeout", "stage": "grow"})
    assert job_table.count_statuses() == {"failed": 2, "queued": 3}
    client.post("/failures/replay-matching", params={"reason": "timeout"})
    assert job_table.count_statuses() == {"queued": 5}


def test_runs_are_numbered_across_replays(client, job_table):
    job_table.ingest("f")
    job_table.fail(*job_table.claim())
    for _ in range(4):
        client.post("/failures/replay-matching")
        job_table.fail(*job_table.claim())
    text = get_page(client, "/failures").text_content()
    assert "5 runs" in text and all(text.count(f"Run {number}:") == 1 for number in range(1, 6))


def test_reprocessing_leaves_the_totals_unchanged(client, job_table):
    job_table.ingest("f")
    job_table.complete_all()
    operator_actions.reprocess_figures(job_table.database, unless_by=None, who="tester")
    job_table.complete_all()
    assert "1 arrow, 0 markers, 1 region" in get_page(client, "/").text_content()


@pytest.mark.parametrize("parameters", [{}, {"q": "nodules", "kind": "arrow", "colour": "", "min_region_score": 0.5}])
def test_the_gallerys_pages_hold_every_tile_once(client, job_table, monkeypatch, parameters):
    monkeypatch.setattr(gallery, "PAGE_SIZE", 2)
    job_table.ingest(*"abcde")
    job_table.complete_all()
    pages = [get_page(client, "/gallery", **parameters)]
    while next_urls := pages[-1].xpath("//a[@rel='next']/@href"):
        pages.append(get_page(client, next_urls[0]))
    ids = [text for page in pages for text in page.xpath("//a[@class='tile']//*[@class='id']/text()")]
    assert sorted(ids) == [*"abcde"]


def test_a_search_shows_its_count_and_scores_and_a_doi_matches_in_any_case(client, job_table):
    job_table.ingest(build_submission("f", article="10.1234/AbC"), "g")
    job_table.complete_all()
    text = get_page(client, "/gallery", q="nodule").text_content()
    assert "of 2 regions" in text and "arrow 0.99 · region 0.90" in text
    assert "No region matches" in get_page(client, "/gallery", q="nodule", min_region_score=0.95).text_content()
    assert get_page(client, "/gallery", q="10.1234/abc").xpath("//*[@class='links']//a/text()") == ["f"]
    assert "min_score" in get_page(client, "/gallery", 422, min_score=2).text_content()


def test_a_trial_is_hidden_unless_it_was_last_kept(client, job_table):
    url = upload_file(client, encode_blank_image()).headers["location"]
    job_table.complete_all()
    page = get_page(client, url)
    assert "scan #1.png" in page.findtext(".//h1")
    assert Image.open(io.BytesIO(client.get(page.xpath("//image/@href")[0]).content)).size == (64, 48)
    assert job_table.export_results() == {}
    assert upload_file(client, encode_blank_image(), keep="on").headers["location"] == url
    assert len(job_table.export_results()) == 1
    upload_file(client, encode_blank_image())
    assert job_table.export_results() == {}


def test_an_unreadable_trial_names_its_file_and_cause(client, job_table, monkeypatch):
    truncated_jpeg = (EXAMPLES / "cell.jpg").read_bytes()[:400]
    for data, cause in ((b"", "is empty"), (truncated_jpeg, "JPEG"), (b"%PDF-1.7 nothing", "PDF")):
        response = upload_file(client, data, name="mine.bin")
        assert response.status_code == 422 and "A cyst." in response.text
        assert cause in response.text.partition("mine.bin: ")[2].partition("</p>")[0]
    monkeypatch.setattr(upload, "MAX_UPLOAD_BYTES", 100)
    assert upload_file(client, encode_blank_image()).status_code == 413
    assert job_table.count_statuses() == {}


def test_the_figures_of_a_tried_pdf_are_queued_hidden_and_apart_from_their_article(client, job_table):
    page = Page()
    page.draw_text(60, 40, "https://doi.org/10.1234/tried")
    page.draw_image((60, 100, 400, 400))
    page.draw_paragraph(60, 410, 340, "Axial CT shows a nodule (arrow).", label="Figure 1.")
    url = upload_file(client, build_pdf(page), name="paper.pdf").headers["location"]
    (figure_id,) = get_page(client, url).xpath("//*[@id='uploaded']//a/text()")
    row = job_table.get_figure(figure_id)
    assert (row["status"], row["hidden"], row["article_key"]) == ("queued", True, None)
    assert "nodule" in row["caption"]


def test_the_operations_page_deletes_lifts_and_replays(client, job_table):
    job_table.ingest(build_submission("f", article="10.1/x"), "g")
    job_table.complete_all()
    fail_deliveries(job_table.database, "https://mirror.example/hook")
    client.post(get_page(client, "/operations").get_element_by_id("replay-delivery-1").get("formaction"))
    assert "1 pending" in get_page(client, "/operations").text_content()

    confirmation = get_page(client, "/delete", article="10.1/X")
    assert job_table.count_statuses() == {"done": 2}
    client.post(confirmation.xpath("//main/form/@action")[0])
    assert set(job_table.export_results()) == {"g"}
    client.post(
        get_page(client, "/operations").xpath("//*[@id='tombstones']//form[contains(@action, 'article')]/@action")[0]
    )
    assert job_table.ingest(build_submission("f", article="10.1/x")) == ["new"]
    get_page(client, "/delete", 404, id="mistyped")
