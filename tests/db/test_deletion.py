import pytest

from figpoint.results import Failure, Source
from figpoint_db import deletion, files, queries, tables
from figpoint_db.articles import feeds
from figpoint_db.counters import Counters
from figpoint_db.files import Reservation
from figpoint_db.jobs import expansion, transitions
from figpoint_db.states import JobQueue
from tests.support.job_table import build_submission
from tests.support.search import search_ids

SOURCE = Source(doi="10.1/AbC", pmcid="PMC7", version=1)


def build_article_figure(name, article="10.1/AbC", source=SOURCE, **fields):
    return build_submission(f"{article}#{name}", article=article, source=source, **{"sha256": name} | fields)


def delete_figures(job_table, *ids, **options):
    return job_table.write(deletion.delete_figures, ids, who="ops", **options)


def remove_queued_files(job_table, **options):
    removed_sha256s = []
    assert files.remove_queued_files(job_table.database, removed_sha256s.extend, **options) == removed_sha256s
    return set(removed_sha256s)


def claim_fetch(job_table):
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    return claim


def test_deletion_removes_every_row_and_the_files_of_every_revision(job_table):
    for sha256 in ("first", "second"):
        job_table.ingest(build_submission("a", sha256=sha256), build_submission("other", sha256="other"))
        job_table.complete_all()
    error = Failure(stage="intake", reason="bad_event", message="No.")
    job_table.ingest(
        build_submission("a#page=2", sha256="second", page=2),
        build_submission("a", sha256=None, error=error, event_sha256="event"),
    )
    key = job_table.get_figure("a")["key"]
    review = {"figure_key": key, "finding": "arrow", "version": 1, "document": b"{}"}
    job_table.write(lambda transaction: transaction.execute(tables.reviews.insert(), review))
    expected = deletion.Deletion(["a", "a#page=2", "a#event=event"], ["event", "first", "second"], ["typo"])
    assert job_table.read(deletion.plan_deletion, ["a", "typo"]) == expected
    assert len(job_table.list_rows(tables.figures)) == 4

    assert delete_figures(job_table, "a", "typo") == expected
    assert remove_queued_files(job_table) == set(expected.sha256s)
    assert remove_queued_files(job_table) == set()
    other_key = job_table.get_figure("other")["key"]
    for table in tables.metadata.tables.values():
        assert "figure_key" not in table.c or {row.figure_key for row in job_table.list_rows(table)} <= {other_key}
    assert job_table.count_statuses() == {"done": 1}
    assert job_table.read(Counters.load).get("stored", "arrows") == 1
    assert search_ids(job_table, "nodule") == ["other"]
    assert job_table.list_changes()[-3:] == [("figure.deleted", figure_id) for figure_id in expected.figure_ids]
    (action,) = job_table.read(queries.list_recent_actions, 9)
    assert (action["action"], action["who"], action["selection"]["ids"]) == ("delete", "ops", ["a", "typo"])
    assert delete_figures(job_table, "a") == deletion.Deletion([], [], [])


def test_deletion_wins_against_an_analysis_and_a_download_in_flight(job_table):
    job_table.ingest("a", build_submission("b", sha256=None, reference={"image_url": "https://publisher.example/b"}))
    (analysis,), download = job_table.claim(), claim_fetch(job_table)
    delete_figures(job_table, "a", "b")
    job_table.ingest(build_submission("c", sha256="c"))  # SQLite reuses the key of "a"
    assert not job_table.complete(analysis)
    assert not job_table.write(transitions.complete_fetch, download.lease, "downloaded")
    assert remove_queued_files(job_table) == {analysis.sha256, "downloaded"}
    assert job_table.count_statuses() == {"queued": 1}


def test_files_that_another_figure_or_a_waiting_event_uses_are_kept(job_table):
    names = ("shared", "stale", "reserved", "waiting")
    job_table.ingest(build_submission("twin", sha256="shared"), build_submission("revised", sha256="stale"))
    job_table.complete_all()
    job_table.ingest(
        build_submission("revised", sha256="new"), *(build_submission(name, sha256=name) for name in names)
    )
    files.reserve_files(job_table.database, [Reservation("upload", "reserved")])
    assert delete_figures(job_table, *names, waiting_sha256s={"waiting"}).sha256s == []
    assert remove_queued_files(job_table, get_waiting_sha256s=lambda: {"waiting"}) == set()
    job_table.ingest(build_submission("upload", sha256="reserved"), build_submission("event", sha256="waiting"))
    assert job_table.count_statuses() == {"done": 1, "queued": 3}


def test_a_tombstone_rejects_the_id_and_the_file_until_it_is_lifted(job_table):
    original = build_submission("a", sha256="old")
    job_table.ingest(original)
    delete_figures(job_table, "a")
    remove_queued_files(job_table)
    reservations = [Reservation("a", "new"), Reservation("copy", "old"), Reservation("b", "b")]
    assert files.reserve_files(job_table.database, reservations) == {"b"}
    resent = (original, build_submission("a", sha256="new"), build_submission("a#page=2", sha256="new", page=2))
    assert job_table.ingest(*resent) == ["deleted"] * 3
    job_table.ingest(build_submission("copy", sha256="old"))
    assert job_table.get_figure("copy")["reason"] == "deleted"
    assert remove_queued_files(job_table) == {"old", "new"}
    assert job_table.read(queries.get_statuses, ["a", "a#page=2", "b"]) == {"a": "deleted", "a#page=2": "deleted"}
    assert [(row.name, row.who) for row in job_table.read(deletion.list_tombstones)] == [
        ("a", "ops"),
        ("a#page=2", "ops"),
    ]

    assert job_table.write(deletion.lift_tombstones, ["a"], who="ops") == ["a", "a#page=2"]
    assert job_table.list_rows(tables.tombstones) == []
    assert job_table.ingest(original, build_submission("copy", sha256="old")) == ["new", "revised"]
    assert job_table.count_statuses() == {"queued": 2}


def test_a_download_of_a_deleted_file_fails_and_the_file_is_removed_again(job_table):
    job_table.ingest(build_submission("a", sha256="old"))
    delete_figures(job_table, "a")
    remove_queued_files(job_table)
    job_table.ingest(build_submission("b", sha256=None, reference={"image_url": "https://publisher.example/b"}))
    job_table.write(transitions.complete_fetch, claim_fetch(job_table).lease, "old")
    assert (job_table.get_figure("b")["reason"], remove_queued_files(job_table)) == ("deleted", {"old"})


def test_a_figure_is_deleted_under_every_spelling_of_its_doi(job_table):
    job_table.ingest(build_article_figure("f1"), build_article_figure("f2"), build_article_figure("f1", "10.1/ABC"))
    assert delete_figures(job_table, "10.1/ABC#f1").figure_ids == ["10.1/AbC#f1", "10.1/ABC#f1"]
    resent = build_article_figure("f1", "https://doi.org/10.1/abc", sha256="new")
    assert job_table.ingest(resent) == ["deleted"]
    job_table.write(deletion.lift_tombstones, ["10.1/AbC#f1"], who="ops")
    assert job_table.ingest(resent) == ["new"]


@pytest.mark.parametrize("name", ["doi:10.1/abc", "pmc7", "event"])
def test_a_deleted_article_stays_deleted_by_every_route(job_table, name):
    article_event = build_submission("event", sha256=None, reference={"article_url": "https://publisher.example/a"})
    job_table.ingest(
        article_event, build_submission("own", article="10.1/ABC"), build_submission("x", article="10.1/x")
    )
    job_table.write(expansion.expand_article, claim_fetch(job_table).lease, [build_article_figure("f1")])
    job_table.write(feeds.advance_cursor, "feed", 1, ["PMC7"])
    job_table.write(feeds.record_poll, "feed", "PMC7", "digest", 3600)
    assert delete_figures(job_table, articles=[name]).figure_ids == ["own", "10.1/AbC#f1"]

    job_table.write(expansion.request_article, "PMC7")
    new_figure = build_article_figure("f2", source=Source(doi="10.1/AbC", version=2))
    assert job_table.ingest(article_event, new_figure) == ["deleted", "deleted"]
    job_table.ingest(build_submission("mirror", sha256=None, reference=article_event.reference))
    job_table.write(expansion.expand_article, claim_fetch(job_table).lease, [build_article_figure("f3")])
    assert job_table.get_figure("mirror")["reason"] == "deleted"
    assert remove_queued_files(job_table) == {"f1", "f2", "f3"}
    assert job_table.count_statuses() == {"queued": 1}
    assert "article.done" not in dict(job_table.list_changes())

    job_table.write(deletion.lift_tombstones, articles=[name], who="ops")
    assert job_table.list_rows(tables.tombstones) == []
    assert job_table.read(feeds.list_due_articles, "feed", 1) == {"PMC7": None}
    assert job_table.ingest(build_article_figure("f1")) == ["new"]


def test_deleting_an_article_keeps_the_other_articles_of_its_archive(job_table):
    job_table.ingest(build_submission("zip", sha256=None, reference={"article_url": "https://publisher.example/a"}))
    children = [build_article_figure("f1"), build_article_figure("f2", "10.1/other", Source(doi="10.1/other"))]
    job_table.write(expansion.expand_article, claim_fetch(job_table).lease, children)
    assert delete_figures(job_table, articles=["10.1/abc"]).figure_ids == ["10.1/AbC#f1"]
    assert delete_figures(job_table, articles=["zip"]).figure_ids == ["10.1/other#f2"]


def test_deleting_an_article_deletes_a_stale_result_whose_failed_revision_names_no_article(job_table):
    job_table.ingest(build_submission("a", article="10.1/abc"))
    job_table.complete_all()
    error = Failure(stage="fetch", reason="missing_image", message="No image.")
    job_table.ingest(build_submission("a", sha256=None, error=error))
    assert delete_figures(job_table, articles=["10.1/abc"]).figure_ids == ["a"]
