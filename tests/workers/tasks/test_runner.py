"""A figure's stages, run one by one in this process."""

import pytest

import figpoint
from figpoint import limits
from figpoint.figure import Figure
from figpoint.results import Source, Stage
from figpoint_workers.runtime import ingestion, submission
from figpoint_workers.settings import Settings
from figpoint_workers.tasks.job import Job
from figpoint_workers.tasks.runner import StageRunner
from tests.support.figures import generate_figure
from tests.support.job_table import JobTable
from tests.support.service import encode_blank_image


def run_stages(home, figure):
    """Return the figure's row. Each stage has a new runner, as if it ran in another process."""
    settings = Settings(home=home)
    connections = StageRunner(settings).connections
    job_table = JobTable(connections.database)
    job_table.ingest(*map(ingestion.build_submission, submission.store_figures(connections, [figure])))
    job = Job(claim=job_table.claim()[0]).encode()
    for stage in Stage:
        job = StageRunner(settings).run_stage(stage, job)
    return job_table.get_figure(figure.id)


@pytest.mark.parametrize(
    ("limit", "stage", "reason"),
    [("MAX_PANELS", "split", "too_many_panels"), ("MAX_ARROWS", "classify", "too_many_arrows")],
)
def test_too_many_panels_or_arrows_fail_a_figure_at_its_first_attempt(tmp_path, monkeypatch, limit, stage, reason):
    monkeypatch.setattr(limits, limit, 0)
    row = run_stages(tmp_path, Figure(id="a", read=lambda: generate_figure(0)[0]))
    assert (row["status"], row["stage"], row["reason"], row["attempts"]) == ("failed", stage, reason, 1)
    assert list(row["history"][-1]["seconds"])[-1] == stage


@pytest.mark.parametrize("image", [generate_figure(0)[0], encode_blank_image()], ids=["arrow", "blank"])
def test_the_result_equals_that_of_analyze(tmp_path, image):
    attribution = {"authors": ("A. Author",), "journal": "J", "year": 2026, "copyright_holder": "The authors"}
    source = Source(doi="10.1/a", page=2, box=(1.5, 2.0, 30.0, 40.0), **attribution)
    figure = Figure(id="a", read=lambda: image, caption="A cyst (arrow).", license="CC BY 4.0", source=source)
    row = run_stages(tmp_path, figure)
    assert list(row["history"][-1]["seconds"]) == list(Stage)
    assert row["result"] == figpoint.analyze(figure).to_dict()
