import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from figpoint.exports import read_results
from figpoint_workers.cli.analyze import lock_output_directory
from tests.support.files import write_files

EXAMPLES = Path(__file__).parents[3] / "examples"


def run_analyze(directory, *arguments):
    command = [sys.executable, "-m", "figpoint_workers", "analyze", *map(str, arguments)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


def test_examples_give_results_overlays_and_exports(tmp_path):
    formats = [f"--format={name}" for name in ("coco", "parquet", "crops", "images", "grounding")]
    process = run_analyze(tmp_path, EXAMPLES, "--out", "out", "--overlays", *formats)
    assert process.returncode == 0, process.stderr
    results = {result.id: result for result in read_results(tmp_path / "out/results.jsonl")}
    assert list(results) == ["fundus", "cell", "compound"]
    assert [panel.caption[:3] for panel in results["compound"].panels] == ["(A)", "(B)", "(C)"]
    assert len(list((tmp_path / "out/overlays").iterdir())) == 3
    coco = json.loads((tmp_path / "out/coco.json").read_bytes())
    assert [(tmp_path / "out/coco-images" / image["file_name"]).exists() for image in coco["images"]] == [True] * 3
    assert (tmp_path / "out/results.parquet").exists()
    assert (tmp_path / "out/crops/metadata.jsonl").exists()
    assert "of 3 figures" in (tmp_path / "out/grounding/README.md").read_text()
    assert run_analyze(tmp_path, EXAMPLES, "--out", "out", *formats).returncode == 0


def test_bad_figure_has_a_line_and_output_is_not_an_input(tmp_path):
    shutil.copy(EXAMPLES / "cell.jpg", tmp_path)
    (tmp_path / "bad.png").write_text("Not found")
    for _ in range(2):
        process = run_analyze(tmp_path, ".", "--out", "out", "--overlays", "--license", "CC0")
        assert (process.returncode, "bad_image" in process.stderr) == (1, True)
        lines = [(result.id, result.status) for result in read_results(tmp_path / "out/results.jsonl")]
        assert lines == [("./bad.png", "failed"), ("./cell.jpg", "done")]
    assert (tmp_path / "out/filtered.jsonl").read_bytes() == b""


@pytest.mark.parametrize(
    "arguments",
    [["nowhere.png"], [EXAMPLES, "--method", "best"], [EXAMPLES, "--jobs", "0"], [EXAMPLES, "--license", "commercial"]],
)
def test_usage_error_exits_with_2_and_writes_nothing(tmp_path, arguments):
    process = run_analyze(tmp_path, *arguments, "--out", "out")
    assert (process.returncode, "Traceback" in process.stderr, list(tmp_path.iterdir())) == (2, False, [])


@pytest.mark.parametrize("name", ["results.jsonl", "crops/metadata.jsonl"])
def test_foreign_output_file_is_replaced_only_with_overwrite(tmp_path, name):
    write_files(tmp_path, {name: b'{"id": "mine"}\n', "crops/\x1b[31m.png": b"%!PS"})
    process = run_analyze(tmp_path, ".", "--out", ".", "--format", "crops")
    assert (process.returncode, "--overwrite" in process.stderr) == (2, True)
    assert (tmp_path / name).read_bytes() == b'{"id": "mine"}\n'
    process = run_analyze(tmp_path, ".", "--out", ".", "--format", "crops", "--overwrite")
    assert (process.returncode, "\x1b" in process.stderr, "EPS" in process.stderr) == (1, False, True)
    assert b"mine" not in (tmp_path / name).read_bytes()


def test_a_second_run_in_the_same_output_directory_is_rejected(tmp_path):
    with lock_output_directory(tmp_path / "out"):
        process = run_analyze(tmp_path, EXAMPLES / "cell.jpg", "--out", "out")
    assert (process.returncode, "Another `figpoint analyze`" in process.stderr) == (2, True)
    assert not (tmp_path / "out/results.jsonl").exists()
