"""`submit`'s steps on local files, with the intake stepped manually against real Redis."""

import pytest

from figpoint.inputs import find_figure_groups
from figpoint.results import Stage
from figpoint_db import tables
from figpoint_workers.roles.intake import Intake
from figpoint_workers.runtime import stream, submission
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.store import ObjectStore
from figpoint_workers.settings import Settings
from figpoint_workers.tasks.job import Job
from figpoint_workers.tasks.runner import StageRunner
from tests.support.files import build_fig_xml, build_jats, build_zip
from tests.support.job_table import JobTable
from tests.support.service import encode_blank_image


@pytest.fixture
def connections(tmp_path, broker_url):
    return Connections(Settings(home=tmp_path / "home", redis_url=broker_url), durable=False)


def submit_paths(connections, *paths):
    """Return the rows of the visible figures afterwards, by id."""
    groups = submission.select_current_figures(connections, list(find_figure_groups(paths, absolute_ids=True)))
    submission.submit_figures(connections, groups)
    intake = Intake(connections)
    while stream.get_lag(connections.redis):
        intake.run_step()
    return {row.id: row for row in JobTable(connections.database).list_rows(tables.figures) if not row.hidden}


def write_article(directory, version, *figure_ids):
    meta = f'<article-id pub-id-type="doi">10.1/x</article-id><article-version>{version}</article-version>'
    xml = build_jats("".join(build_fig_xml(name, name) for name in figure_ids) or "<p>No figures.</p>", meta)
    images = {f"{name}.png": encode_blank_image(shade=version) for name in figure_ids}
    (path := directory / f"v{version}.zip").write_bytes(build_zip({"a.xml": xml, **images}))
    return path


@pytest.mark.parametrize("commands", [[[2], [1]], [[1], [2]], [[1, 2], [2]], [[2, 1]]], ids=str)
def test_the_highest_version_wins_in_any_order(connections, tmp_path, commands):
    paths = {1: write_article(tmp_path, 1, "f1", "f2"), 2: write_article(tmp_path, 2, "f1")}
    for versions in commands:
        rows = submit_paths(connections, *(paths[version] for version in versions))
    assert {figure_id: row.source["version"] for figure_id, row in rows.items()} == {"10.1/x#f1": 2}
    assert submit_paths(connections, write_article(tmp_path, 3)) == {}


def test_a_tiff_is_stored_and_read_once_for_its_pages_and_a_shortened_one_hides_the_rest(
    connections, tmp_path, monkeypatch
):
    calls = []
    for name in ("put", "get"):
        method = getattr(ObjectStore, name)
        monkeypatch.setattr(
            ObjectStore, name, lambda *args, method=method: calls.append(method.__name__) or method(*args)
        )
    (path := tmp_path / "a.tif").write_bytes(encode_blank_image(pages=5))
    assert len(submit_paths(connections, path)) == 5
    runner, job_table = StageRunner(connections.settings), JobTable(connections.database)

    def run_jobs():
        for claim in job_table.claim():
            job = Job(claim=claim).encode()
            for stage in Stage:
                job = runner.run_stage(stage, job)

    run_jobs()
    assert calls == ["put", "get", "get"]  # the first page does not reveal that there are others
    assert [result["width"] for result in job_table.export_results().values()] == [64, 65, 66, 67, 68]
    path.write_bytes(encode_blank_image(pages=2))
    submit_paths(connections, path)
    run_jobs()
    assert list(job_table.export_results()) == [str(path), f"{path}#page=2"]
