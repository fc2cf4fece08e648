"""tests/benchmarks/job_table.py times these queries. Here SQLite counts their steps, which is independent of load."""

import time

import pytest
from sqlalchemy import event

from figpoint.results import Source
from figpoint_db import deletion, files, queries
from figpoint_db.jobs import expansion, leases
from tests.support.job_table import JobTable, build_submission


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_dispatch_status_and_pages_do_no_more_work_on_a_larger_job_table(database):
    job_table, steps = JobTable(database), []
    event.listen(database.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 100))

    def count_steps(name):
        steps.clear()
        start_time = time.time()
        for claim in job_table.claim(8):
            job_table.complete(claim)
        job_table.read(leases.list_expiring_leases, 0)
        job_table.read(queries.get_status)
        time_selections = [{"since": start_time}, {"since": start_time, "status": "done"}, {"since": 0}, {"until": 0}]
        for selection in ({}, {"status": "failed"}, {"article": "10.1/x", "status": "done"}, *time_selections):
            job_table.read(queries.list_figures, queries.FigureSelection(**selection), limit=5)
        job_table.read(queries.find_figures_by_name, "10.1/x", 5)
        job_table.read(queries.list_rejected_events, ["a"], "")
        job_table.read(files.is_file_visible, "a")
        for sha256 in ("first", "second"):
            figure = build_submission(f"10.1/x#{name}", article="10.1/x", sha256=name + sha256, source=Source())
            job_table.write(expansion.declare_article, "10.1/x", Source(), [figure.id])
            job_table.ingest(figure)
        job_table.write(deletion.delete_figures, [figure.id], who="ops")
        return len(steps)

    job_table.fill(100)
    small_step_count = count_steps("a")
    job_table.fill(10_000)
    assert 0 < count_steps("b") < 1.5 * small_step_count
