import time

import pytest

from figpoint_db import queries
from figpoint_db.articles import visibility
from figpoint_db.counters import Counters
from figpoint_db.jobs import operator_actions
from figpoint_db.jobs.operator_actions import FailureSelection
from figpoint_db.queries import FigureSelection
from tests.support.job_table import build_submission


def test_figures_are_listed_by_article_status_and_time_in_pages(job_table):
    job_table.ingest(*(build_submission(name, article="10.1/X" if name in "abd" else None) for name in "abcde"))
    start_time = time.time()
    for claim in job_table.claim(3):
        job_table.complete(claim)
    job_table.write(visibility.set_figure_hidden, "b", True)

    def list_ids(**fields):
        ids, after = "", 0
        while after is not None:
            page = job_table.read(queries.list_figures, FigureSelection(**fields), after, limit=2)
            ids, after = ids + "".join(figure["id"] for figure in page.figures), page.next_after
        return ids

    assert list_ids() == "acde"
    assert list_ids(article="doi:10.1/x", include_hidden=True) == "abd"
    assert list_ids(article="10.1/x", status="queued") == "d"
    assert list_ids(status="done") == list_ids(since=start_time) == "ac"
    assert list_ids(until=start_time) == "de"
    assert [figure["id"] for figure in job_table.read(queries.find_figures_by_name, "10.1/x", 9)] == list("abd")


@pytest.mark.parametrize("period", [range(100), range(60, 66), range(97, 200)])
def test_pages_of_a_period_hold_each_of_its_figures_once(job_table, period):
    job_table.fill(100)  # the figure with the key N was queued at the time N
    selection, keys, after = FigureSelection(since=period.start, until=period.stop), [], 0
    while after is not None:
        page = job_table.read(queries.list_figures, selection, after, limit=2)
        keys, after = keys + [figure["key"] for figure in page.figures], page.next_after
    assert keys == [key for key in range(1, 101) if key in period]


def test_runs_are_numbered_across_replays(job_table):
    job_table.ingest("a")
    for _ in range(3):
        operator_actions.replay_failures(job_table.database, FailureSelection(), who="ops")
        job_table.fail(*job_table.claim())
    assert [attempt["run"] for attempt in job_table.get_figure("a")["history"]] == [1, None, 2, None, 3]
    assert [failure["run_count"] for failure in job_table.read(queries.list_failures, FailureSelection())] == [3]


def test_reprocessing_leaves_the_totals_unchanged(job_table):
    job_table.ingest("a", "b")
    for _ in range(2):
        operator_actions.reprocess_figures(job_table.database, unless_by=None, who="ops")
        job_table.complete_all()
        counters = job_table.read(Counters.load)
        assert counters.get("stored", "regions") == counters.get("found", "regions") == 2
