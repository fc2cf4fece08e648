import json
import re

import pytest
from typer.testing import CliRunner

from figpoint import limits
from figpoint.batch.job import Job
from figpoint.figure import Figure
from figpoint.readers import InMemoryFile
from figpoint.results import Method
from figpoint_db import deletion
from figpoint_db.articles import visibility
from figpoint_db.jobs import transitions
from figpoint_db.jobs.retry import FailureClass
from figpoint_workers.cli import app
from figpoint_workers.runtime.store import ObjectStore
from tests.support.files import encode_blank_image
from tests.support.job_table import POLICY, build_submission


@pytest.fixture
def run_export(tmp_path, monkeypatch):
    """Return a function that runs the command in `tmp_path`, checks its exit status and returns its standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIGPOINT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("figpoint_workers.runtime.logs.configure_logging", lambda *arguments: None)

    def run_command(*arguments, status=0):
        outcome = CliRunner().invoke(app, ["export", *arguments], catch_exceptions=False)
        assert outcome.exit_code == status, outcome.stderr
        return outcome.stderr

    return run_command


@pytest.fixture
def add_figures(job_table, database_url, tmp_path, monkeypatch):
    """Return a function that stores a finished figure, with an image of that colour, for each colour name."""
    monkeypatch.setenv("FIGPOINT_DATABASE_URL", database_url)
    monkeypatch.setenv("FIGPOINT_STORE_URL", str(tmp_path / "store"))
    store = ObjectStore(str(tmp_path / "store"))

    def add_finished_figures(*colours, license="CC BY"):
        for colour in colours:
            sha256 = store.put(encode_blank_image(colour, (64, 48)))
            job_table.ingest(build_submission(colour, sha256=sha256, license=license))
        job_table.complete_all()

    return add_finished_figures


def read_rows(path):
    return list(map(json.loads, path.read_bytes().splitlines()))


def find_cursor(message):
    return re.search(r"--since (\S+)", message)[1]


def test_since_gives_changes_and_removals(run_export, add_figures, job_table, tmp_path):
    add_figures("red", "green", "blue", "white")
    cursor = find_cursor(run_export("--format", "images", "--out", "images", "--license", "CC BY"))
    job_table.write(deletion.delete_figures, ["red"], who="tester")
    job_table.write(visibility.set_figure_hidden, "green", True)
    add_figures("blue", license="CC BY-NC")
    add_figures("black")

    next_cursor = find_cursor(run_export("--since", cursor, "--out", "changes.jsonl", "--license", "CC BY"))
    statuses = {row["id"]: row["status"] for row in read_rows(tmp_path / "changes.jsonl")}
    assert statuses == {"red": "deleted", "green": "hidden", "blue": "hidden", "black": "done"}
    run_export("--since", cursor, "--format", "images", "--out", "images", "--license", "CC BY")
    assert sorted(path.name.partition("-")[0] for path in tmp_path.glob("images/*.png")) == ["black", "white"]
    assert run_export("--since", cursor, "--format", "parquet", "--out", "changes.parquet").startswith("4 figures")
    assert run_export("--since", next_cursor, "--out", "changes.jsonl").startswith("0 figures")
    assert "--since" in run_export("--since", "yesterday", "--out", "changes.jsonl", status=2)


def test_missing_stored_file_is_named_and_others_are_written(run_export, add_figures, job_table, tmp_path):
    add_figures("red", "green")
    next(tmp_path.glob(f"store/**/*{job_table.export_results()['red']['sha256'][-20:]}*")).unlink()
    for format in ("crops", "grounding"):
        message = run_export("--format", format, "--out", format, "--min-phrase-score", "0", status=1)
        assert "'red' was not exported (source_missing)" in message
        assert "1 figures written" in message
    assert {row["figure_id"] for row in read_rows(tmp_path / "crops/metadata.jsonl")} == {"green"}


@pytest.mark.parametrize("home_exists", [False, True])
def test_mistyped_home_leaves_earlier_export(run_export, tmp_path, home_exists):
    if home_exists:
        (tmp_path / "home").mkdir()
    (tmp_path / "earlier.jsonl").write_text("{}\n")
    assert "FIGPOINT_HOME" in run_export("--out", "earlier.jsonl", status=2)
    assert ((tmp_path / "earlier.jsonl").read_text(), (tmp_path / "home").exists()) == ("{}\n", home_exists)


def test_a_failed_figure_has_the_line_that_analyze_writes(run_export, add_figures, job_table, tmp_path, monkeypatch):
    monkeypatch.setenv("FIGPOINT_METHOD", "classic")
    caption = "x" * (limits.MAX_CAPTION_CHARACTERS + 1)
    figure = Figure(id="a", read=InMemoryFile(encode_blank_image()), caption=caption)
    expected = Job(figure=figure, method=Method.CLASSIC).analyze_figure()
    job_table.ingest(build_submission("a", sha256=expected.sha256, caption=caption))
    (claim,) = job_table.claim()
    job_table.write(
        transitions.fail_job, claim.lease, expected.error, FailureClass.PERMANENT, policy=POLICY, worker=None
    )
    run_export("--out", "failed.jsonl")
    assert read_rows(tmp_path / "failed.jsonl") == [expected.to_dict()]
