import time
import uuid

import pytest

from figpoint.figure import build_page_id
from figpoint.results import Failure, Source
from figpoint_db import queries, tables
from figpoint_db.articles import feeds
from figpoint_db.jobs import expansion, fetch_queue, ingestion, leases
from figpoint_db.states import JobQueue
from tests.support.job_table import build_submission


def build_figure(name, version=1, article="10.1/x", **source_fields):
    source = Source(doi=article, version=version, **source_fields)
    return build_submission(f"{article}#{name}", article=article, source=source)


def fetch_article(job_table, event_id, *children, **options):
    """Request the article `event_id`, and end its fetch with `children`."""
    job_table.write(expansion.request_article, event_id)
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    assert job_table.write(expansion.expand_article, claim.lease, children, **options)


def list_visible_names(job_table):
    rows = job_table.list_rows(tables.figures)
    return {row.id.removeprefix("10.1/x#") for row in rows if not row.hidden and row.status != "expanded"}


def test_an_article_counts_only_as_its_figures(job_table):
    for _ in range(2):
        fetch_article(job_table, "PMC1", build_figure("a"), build_figure("b"))
    status = job_table.read(queries.get_status)
    assert [status[name] for name in ("queued", "running", "done", "failed")] == [2, 0, 0, 0]
    assert [child["id"] for child in job_table.read(queries.list_children, "PMC1")] == ["10.1/x#a", "10.1/x#b"]
    assert job_table.get_figure("10.1/x#a")["revision"] == 1


def test_a_run_that_lost_its_lease_records_nothing(job_table):
    job_table.write(expansion.request_article, "PMC1")
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    job_table.write(expansion.request_article, "PMC1")
    assert not job_table.write(expansion.expand_article, claim.lease, [build_figure("a")])
    assert job_table.count_statuses() == {"queued": 1}


def test_the_later_version_wins_in_any_order(job_table):
    fetch_article(job_table, "first", build_figure("a"), build_figure("b"))
    fetch_article(job_table, "third", build_figure("a", 3), build_figure("c", 3))
    fetch_article(job_table, "second", build_figure("a", 2), build_figure("d", 2))
    assert list_visible_names(job_table) == {"a", "c"}
    assert (job_table.get_figure("10.1/x#a")["source"]["version"], job_table.get_figure("second")["reason"]) == (
        3,
        "superseded",
    )


def test_a_later_version_sent_figure_by_figure_hides_the_figures_that_it_dropped(job_table):
    job_table.ingest(build_figure("a"), build_figure("b"), build_figure("c"), build_submission("own", article="10.1/x"))
    job_table.ingest(build_figure("a", 2))
    job_table.ingest(build_figure("b", 2))
    assert list_visible_names(job_table) == {"a", "b", "own"}


def test_a_retraction_hides_figures_from_every_route_and_time(job_table):
    fetch_article(job_table, "PMC1", build_figure("a"))
    job_table.write(ingestion.ingest_children, "10.1/x#a", [build_submission("10.1/x#a#page=2", page=2)])
    job_table.ingest(build_submission("own", article="10.1/x"), build_submission("other", article="10.1/y"))
    job_table.write(expansion.withdraw_article, "PMC1", "retracted", ["10.1/x"])
    assert list_visible_names(job_table) == {"other"}
    fetch_article(job_table, "PMC1", build_figure("a"), withdrawal="retracted")
    fetch_article(job_table, "mirror", build_figure("a"), build_figure("b"))
    job_table.ingest(build_figure("c"))
    assert list_visible_names(job_table) == {"other"}


def test_a_retraction_hides_later_figures_that_only_name_the_article_even_if_it_was_never_ingested(job_table):
    job_table.write(expansion.withdraw_article, "PMC1", "retracted", ["10.1/x", "PMC1"])
    job_table.ingest(*(build_submission(f"of {name}", article=name) for name in ("10.1/x", "PMC1", "PMC2")))
    fetch_article(job_table, "mirror", build_figure("a"))
    assert list_visible_names(job_table) == {"of PMC2"}
    job_table.ingest(build_submission("of PMC1", article="PMC3"), build_submission("of 10.1/x", article="PMC1"))
    assert list_visible_names(job_table) == {"of PMC1", "of PMC2"}


def test_an_article_whose_retraction_is_reverted_is_unhidden(job_table):
    fetch_article(job_table, "PMC1", build_figure("a"), withdrawal="retracted")
    assert list_visible_names(job_table) == set()
    fetch_article(job_table, "PMC1", build_figure("a"))
    assert list_visible_names(job_table) == {"a"}


def test_a_revision_that_fails_marks_the_old_files_pages_stale(job_table):
    for name in ("damaged", "missing", "reprocessed"):
        job_table.ingest(name)
        job_table.write(ingestion.ingest_children, name, [build_submission(f"{name}#page=2", page=2)])
    job_table.complete_all()
    failure = Failure(stage="fetch", reason="missing_image", message="It is not there.")
    job_table.ingest(
        build_submission("damaged", sha256="1" * 64), build_submission("missing", sha256=None, error=failure)
    )
    job_table.ingest(build_submission("reprocessed", caption="The same file."))
    for claim in job_table.claim():
        job_table.complete(claim) if claim.page else job_table.fail(claim)
    assert {name: result["stale"] for name, result in job_table.export_results().items() if "page" in name} == {
        "damaged#page=2": True,
        "missing#page=2": True,
        "reprocessed#page=2": False,
    }


def test_an_article_that_returns_is_unhidden_with_its_pages(job_table):
    fetch_article(job_table, "PMC1", build_figure("a"))
    job_table.write(ingestion.ingest_children, "10.1/x#a", [build_submission("10.1/x#a#page=2", page=2)])
    job_table.write(expansion.withdraw_article, "PMC1", "removed")
    assert list_visible_names(job_table) == set()
    fetch_article(job_table, "PMC1", build_figure("a"))
    assert list_visible_names(job_table) == {"a", "a#page=2"}


def test_hosts_are_served_one_by_one(job_table):
    hosts = ["b.test", "me:secret@B.test", "a.test:81"]
    job_table.ingest(
        *(build_submission(host, sha256=None, reference={"image_url": f"http://{host}/a"}) for host in hosts)
    )
    next_hosts = [
        job_table.read(fetch_queue.get_next_host, after, time.time()) for after in ("", "a.test:81", "b.test")
    ]
    assert next_hosts == ["a.test:81", "b.test", None]
    assert [claim.id for claim in job_table.write(leases.claim_host_jobs, "b.test", 9, 30)] == hosts[:2]
    assert job_table.count_statuses() == {"queued": 1, "running": 2}


def test_a_feed_follows_each_article_once(job_table):
    assert [job_table.write(feeds.advance_cursor, "f", day, ["PMC1", f"PMC{day}"]) for day in (2, 3)] == [2, 1]
    job_table.write(feeds.record_poll, "f", "PMC1", "digest", 60)
    assert job_table.read(feeds.get_cursor, "f") == 3
    assert job_table.read(feeds.list_due_articles, "f", time.time()) == {"PMC2": None, "PMC3": None}
    assert job_table.read(feeds.list_due_articles, "other", time.time()) == {}


def submit_article(job_table, *figures):
    """Do what `figpoint submit` does with one article file, and return whether its version is current."""
    ids = [figure.id for figure in figures]
    is_current = job_table.write(expansion.declare_article, figures[0].article, figures[0].source, ids)
    job_table.ingest(*figures)
    return is_current


def download_article(job_table, *figures):
    """Revise one event's `article_url`, and end its fetch with `figures`."""
    reference = {"article_url": f"https://publisher.example/{uuid.uuid4()}"}
    job_table.ingest(build_submission("event", sha256=None, reference=reference))
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    job_table.write(expansion.expand_article, claim.lease, figures)


def send_events(job_table, *figures):
    for figure in figures:
        job_table.ingest(figure)


every_route = pytest.mark.parametrize("ingest_article", [submit_article, download_article, send_events])


@every_route
def test_the_highest_version_wins_by_every_route(job_table, ingest_article):
    ingest_article(job_table, build_figure("a", 2), build_figure("b", 2))
    ingest_article(job_table, build_figure("a", 1), build_figure("c", 1))
    assert list_visible_names(job_table) == {"a", "b"}
    assert job_table.get_figure("10.1/x#a")["source"]["version"] == 2


@every_route
def test_jats_wins_over_pdf_in_either_order(job_table, ingest_article):
    pdf_figures = [build_figure(name, None, page=1) for name in ("a", "fig2")]
    ingest_article(job_table, *pdf_figures)
    ingest_article(job_table, build_figure("a", None), build_figure("b", None))
    assert list_visible_names(job_table) == {"a", "b"}
    ingest_article(job_table, *pdf_figures, build_figure("fig3", None, page=2))
    assert list_visible_names(job_table) == {"a", "b"}
    assert job_table.get_figure("10.1/x#a")["source"]["page"] is None


@every_route
def test_spellings_of_a_doi_are_one_article(job_table, ingest_article):
    for article in ("10.1/x", "10.1/X", "https://doi.org/10.1/X"):
        ingest_article(job_table, build_figure("a", article=article))
    assert list_visible_names(job_table) == {"https://doi.org/10.1/X#a"}
    job_table.write(expansion.withdraw_article, "PMC1", "retracted", ["doi:10.1/x"])
    ingest_article(job_table, build_figure("a"), build_figure("b"))
    assert list_visible_names(job_table) == set()


def test_a_version_without_figures_hides_the_earlier_ones(job_table):
    assert submit_article(job_table, build_figure("a"))
    assert job_table.write(expansion.declare_article, "10.1/x", Source(doi="10.1/x", version=2), [])
    assert not submit_article(job_table, build_figure("a"))
    assert list_visible_names(job_table) == set()


def test_pmc_may_replace_a_manuscript_by_a_published_version_with_a_lower_number(job_table):
    fetch_article(job_table, "PMC1", build_figure("manuscript", 2, pmcid="PMC1"))
    fetch_article(job_table, "PMC1", build_figure("published", 1, pmcid="PMC1"))
    assert list_visible_names(job_table) == {"published"}


def test_pages_that_are_sent_as_events_follow_their_file(job_table):
    def submit_tiff(sha256, page_count):
        for page in range(1, page_count + 1):
            job_table.ingest(build_submission(build_page_id("t", page), sha256=sha256, page=page))
            job_table.complete_all()
        return list_visible_names(job_table)

    assert submit_tiff("long", 3) == {"t", "t#page=2", "t#page=3"}
    assert submit_tiff("short", 2) == {"t", "t#page=2"}
    assert submit_tiff("long", 3) == {"t", "t#page=2", "t#page=3"}


def test_a_supplement_with_the_same_doi_does_not_replace_the_figures_of_the_main_pdf(job_table):
    def submit_pdf(*names):
        submissions = [build_figure(name, version=None, page=1) for name in names]
        job_table.write(expansion.declare_article, "10.1/x", submissions[0].source, [item.id for item in submissions])
        job_table.ingest(*submissions)

    submit_pdf("fig1", "fig2")
    submit_pdf("figs1")
    assert list_visible_names(job_table) == {"fig1", "fig2", "figs1"}
    submit_pdf("fig1")
    assert list_visible_names(job_table) == {"fig1", "figs1"}
