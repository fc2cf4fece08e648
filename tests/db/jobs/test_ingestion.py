from concurrent.futures import ThreadPoolExecutor

import pytest

from figpoint.results import Failure, Source
from figpoint_db import tables
from figpoint_db.errors import DeliveryConflictError
from figpoint_db.jobs import ingestion, transitions
from figpoint_db.states import JobQueue
from tests.support.job_table import build_submission

BAD_EVENT = {
    "sha256": None,
    "error": Failure(stage="intake", reason="bad_event", message="No."),
    "event_sha256": "e" * 64,
}


def test_a_repeat_changes_nothing_and_a_change_is_a_revision(job_table):
    assert job_table.ingest("a", "a", "b") == ["new", "unchanged", "new"]
    for claim in job_table.claim():
        job_table.complete(claim)
    before = job_table.get_figure("a")
    assert job_table.ingest("a", build_submission("b", caption="new")) == ["unchanged", "revised"]
    assert job_table.get_figure("a") == before
    assert [(claim.id, claim.revision, claim.caption) for claim in job_table.claim()] == [("b", 2, "new")]
    assert job_table.count_statuses() == {"done": 1, "running": 1}


def test_a_redelivered_or_overtaken_entry_is_no_revision(job_table):
    first, second, third = (
        build_submission("a", caption=text, position=position) for text, position in ("x1", "y2", "x3")
    )
    assert job_table.ingest(first, third, second, first) == ["new", "unchanged", "unchanged", "unchanged"]
    assert job_table.get_figure("a")["caption"] == "x"


def test_a_delivery_id_is_first_only_once(job_table):
    assert [job_table.write(ingestion.record_deliveries, list(names)) for names in ("a", "a", "abb")] == [
        {"a"},
        set(),
        {"b"},
    ]


def test_a_revision_revokes_the_running_lease(job_table):
    job_table.ingest("a")
    (old,) = job_table.claim()
    job_table.ingest(build_submission("a", caption="new"))
    assert not job_table.complete(old)
    assert job_table.count_statuses() == {"queued": 1}


def test_a_revision_replaces_the_old_rows_or_if_it_fails_marks_them_stale(job_table):
    for phrase in ("cyst", "mass"):
        job_table.ingest(build_submission("a", caption=phrase))
        job_table.complete(*job_table.claim(), phrase=phrase)
    assert [row.phrase for row in job_table.list_rows(tables.arrows)] == ["mass"]
    job_table.ingest(build_submission("a", caption="broken"))
    job_table.fail(*job_table.claim())
    result = job_table.export_results()["a"]
    assert (result["status"], result["stale"], result["arrows"][0]["phrase"]) == ("done", True, "mass")
    assert job_table.count_statuses() == {"failed": 1}
    job_table.ingest("a")
    job_table.complete_all()
    assert not job_table.export_results()["a"]["stale"]


def test_an_unreadable_event_fails_beside_a_valid_figure_of_its_id(job_table):
    job_table.ingest("a")
    job_table.complete(*job_table.claim())
    job_table.ingest(build_submission("a", **BAD_EVENT), build_submission("a", **BAD_EVENT))
    assert {name: row["status"] for name, row in job_table.export_results().items()} == {
        "a": "done",
        "a#event=eeeeeeeeeeee": "failed",
    }


def test_a_corrected_event_replaces_the_unreadable_one(job_table):
    assert job_table.ingest(build_submission("a", **BAD_EVENT), "a") == ["new", "revised"]
    assert job_table.count_statuses() == {"queued": 1}


def test_provenance_and_unusual_text_reach_the_worker(job_table):
    source = Source(doi="10.1/x", version=2, mentions=("See Fig. 1\0.",))
    job_table.ingest(build_submission("é '%", caption="a\0b", article="x" * 5000, source=source))
    (claim,) = job_table.claim()
    assert (claim.id, claim.caption, claim.source) == ("é '%", "a\ufffdb", source)


def test_a_reference_waits_to_be_fetched(job_table):
    event = build_submission("a", sha256=None, reference={"image_url": "https://publisher.example/a.png"})
    job_table.ingest(event)
    assert job_table.claim() == []
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    assert job_table.write(transitions.complete_fetch, claim.lease, "f" * 64)
    assert [claim.sha256 for claim in job_table.claim()] == ["f" * 64]
    assert job_table.ingest(event) == ["unchanged"]


def test_pages_that_a_file_no_longer_has_are_hidden(job_table):
    job_table.write(ingestion.ingest_children, "p", [build_submission("p#1", page=2), build_submission("p#2", page=3)])
    for claim in job_table.claim():
        job_table.complete(claim)
    job_table.write(ingestion.ingest_children, "p", [build_submission("p#1", page=2)])
    assert list(job_table.export_results()) == ["p#1"]


def test_concurrent_writers_ingest_and_claim_each_figure_once(job_table):
    names = [str(number) for number in range(200)]

    def ingest_and_claim(order):
        new = job_table.ingest(*names[::order]).count("new")
        return new, [claim.id for _ in range(20) for claim in job_table.claim(5)]

    with ThreadPoolExecutor(4) as pool:
        new, claimed = zip(*pool.map(ingest_and_claim, (1, -1, 1, -1)), strict=True)
    assert sum(new) == 200
    assert sorted(name for names in claimed for name in names) == sorted(names)
    assert job_table.count_statuses() == {"running": 200}


def test_a_delivery_id_with_another_body_is_a_conflict(job_table):
    assert [job_table.write(ingestion.record_delivery, "id", "body") for _ in range(2)] == [True, False]
    with pytest.raises(DeliveryConflictError):
        job_table.write(ingestion.record_delivery, "id", "other body")


def test_a_licence_or_attribution_is_updated_in_place(job_table):
    job_table.ingest(build_submission("a", license="CC BY"))
    (claim,) = job_table.claim()
    job_table.write(ingestion.ingest_pages, claim.lease, "a", [build_submission("a#page=2", page=2, license="CC BY")])
    job_table.complete(claim, sha256=claim.sha256, license="CC BY")
    (page_claim,) = job_table.claim()

    update = build_submission("a", license="CC BY-NC 4.0", source=Source(title="Cysts", authors=("A. Author",)))
    assert job_table.ingest(update, update) == ["updated", "unchanged"]
    assert not job_table.complete(page_claim, license="CC BY")
    job_table.complete_all()
    for result in job_table.export_results().values():
        assert (result["license"], result["source"]["authors"]) == ("CC BY-NC 4.0", ["A. Author"])
    assert job_table.export_results()["a"]["license_id"] == "CC-BY-NC-4.0"
    assert (job_table.get_figure("a")["revision"], len(job_table.get_figure("a")["history"])) == (1, 1)
    assert job_table.list_changes().count(("figure.done", "a")) == 2
    assert job_table.ingest(build_submission("a", source=Source(label="Figure 2"))) == ["revised"]


def test_an_earlier_version_does_not_revise_a_figure(job_table):
    submissions = [build_submission("a", source=Source(doi="10.1/x", version=version)) for version in (2, 1, 3)]
    assert job_table.ingest(*submissions) == ["new", "unchanged", "revised"]


def test_credentials_in_a_url_are_never_shown_and_are_removed_after_the_download(job_table):
    event = build_submission(
        "a", sha256=None, reference={"image_url": "https://me:secret@x.test/a?token=secret&secret"}
    )
    job_table.ingest(event)
    assert job_table.get_figure("a")["reference"] == {"image_url": "https://x.test/a?token=***&***"}
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    assert claim.reference == event.reference
    job_table.write(transitions.complete_fetch, claim.lease, "f" * 64)
    assert "secret" not in str(job_table.list_rows(tables.figures))
    assert job_table.ingest(event) == ["unchanged"]
