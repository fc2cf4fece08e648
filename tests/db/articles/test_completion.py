import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from figpoint_db import deletion, files
from figpoint_db.files import Reservation
from figpoint_db.jobs import expansion, operator_actions, transitions
from figpoint_db.states import JobQueue
from tests.support.job_table import build_result, build_submission

ARTICLE_DONE = ("article.done", "10.1/x")


def build_figure(name):
    return build_submission(f"10.1/X#{name}", article="10.1/X", sha256=name)


def test_article_done_follows_the_last_figure_once(job_table):
    job_table.write(expansion.request_article, "PMC1")
    (claim,) = job_table.claim(queues=[JobQueue.FETCH])
    job_table.write(expansion.expand_article, claim.lease, list(map(build_figure, "abc")))
    done, failed, deleted = job_table.claim()
    job_table.complete(done)
    job_table.fail(failed)
    assert ARTICLE_DONE not in job_table.list_changes()
    job_table.write(deletion.delete_figures, [deleted.id], who="ops")
    assert job_table.list_changes()[3:] == [ARTICLE_DONE]
    operator_actions.reprocess_figures(job_table.database, unless_by=None, who="ops")
    job_table.complete_all()
    assert job_table.list_changes().count(ARTICLE_DONE) == 1


def test_article_done_waits_for_figures_that_are_still_in_the_stream(job_table):
    job_table.ingest(build_figure("unchanged"))
    job_table.complete_all()
    figures = [build_figure("new"), build_figure("unchanged")]
    files.reserve_files(job_table.database, [Reservation(figure.id, figure.sha256, "10.1/X") for figure in figures])
    for expected_count, figure in enumerate(figures, 1):
        job_table.ingest(figure)
        job_table.complete_all()
        assert job_table.list_changes().count(ARTICLE_DONE) == expected_count


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_concurrent_transactions_that_end_the_last_figures_record_one_article_done(job_table):
    job_table.ingest(*map(build_figure, "abcd"))
    barrier = threading.Barrier(4)

    def complete_figure(claim):
        with job_table.database.write() as transaction:
            transitions.complete_job(transaction, claim.lease, build_result(claim.id), "tester", {})
            barrier.wait(timeout=8)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(complete_figure, job_table.claim()))
    assert job_table.list_changes()[4:] == [ARTICLE_DONE]
