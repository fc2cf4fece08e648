import json
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import figpoint
from figpoint.evaluation import LabelError, evaluate_files
from figpoint.evaluation.matching import compute_polygon_dice, compute_word_f1
from figpoint.inputs import find_figures
from figpoint_workers.cli import app

SQUARE = [[100, 100], [140, 100], [140, 140], [100, 140]]
ARROW = {"tip": [95, 120], "direction": [1, 0], "kind": "arrow", "colour": "white"}
MISSED_ARROW = {"tip": [300, 300], "direction": [0, 1], "phrase": "cyst", "outline": SQUARE}
LABEL = {
    "id": "a",
    "width": 400,
    "height": 400,
    "modality": "ct",
    "arrows": [ARROW | {"phrase": "a small nodule", "outline": SQUARE, "target_type": "lesion"}, MISSED_ARROW],
    "markers": [{"kind": "circle", "box": [10, 10, 50, 50]}],
    "ignore": [[0, 380, 20, 400]],
}
RESULT = {
    "id": "a",
    "panels": [{"box": [0, 0, 400, 400], "modality": "ct"}],
    "arrows": [ARROW | {"phrase": "nodule", "phrase_score": 0.5, "region": 0}, ARROW | {"tip": [10, 390]}],
    "markers": [{"kind": "box", "box": [10, 10, 50, 50]}],
    "regions": [{"box": [100, 100, 141, 141], "polygon": SQUARE, "score": 0.9}],
}


def write_rows(path, *rows, encoding="utf-8", newline="\n"):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding, newline=newline)
    return path


@pytest.mark.parametrize("file_options", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_the_command_prints_measures_and_errors(tmp_path, file_options):
    labels = write_rows(tmp_path / "labels.jsonl", LABEL, **file_options)
    results = write_rows(tmp_path / "results.jsonl", RESULT)
    output = CliRunner().invoke(app, ["evaluate", str(labels), str(results), "--json", "--errors"])
    expected = {
        "arrow_precision": 100,
        "arrow_recall": 50,
        "phrase_word_f1": 33.3,
        "outline_dice": 50,
        "outline_dice.lesion": 100,
        "finding_recall": 50,
        "finding_precision_top_third": 100,
        "region_score_gap": 10,
        "phrase_score_gap": 16.7,
        "marker_f1": 0,
        "modality_accuracy": 100,
    }
    assert expected.items() <= json.loads(output.stdout).items()
    assert "a: missed arrow at (300.0, 300.0)" in output.stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([LABEL, LABEL], "line 2: the id 'a' is repeated"),
        ([LABEL | {"arrows": [{"tip": [1, 2]}]}], r"line 1: .*`direction`"),
        ([LABEL | {"arrows": [ARROW | {"mask": "absent.png"}]}], "absent.png is missing"),
    ],
)
def test_invalid_labels_are_rejected_with_the_cause(tmp_path, rows, message):
    with pytest.raises(LabelError, match=message):
        evaluate_files(write_rows(tmp_path / "labels.jsonl", *rows), write_rows(tmp_path / "results.jsonl", RESULT))


def test_a_missing_file_is_a_usage_error(tmp_path):
    output = CliRunner().invoke(app, ["evaluate", str(tmp_path / "labels.jsonl"), str(tmp_path / "results.jsonl")])
    assert (output.exit_code, "labels.jsonl cannot be read" in output.stderr) == (2, True)


polygons = st.lists(st.tuples(st.floats(0, 500), st.floats(0, 500)), min_size=1, max_size=8).map(tuple)


@given(polygons, polygons, st.text(), st.text())
def test_similarities_are_symmetric_fractions(first, second, first_text, second_text):
    assert 0 <= compute_polygon_dice(first, second) == compute_polygon_dice(second, first) <= 1
    assert compute_polygon_dice(first, first) == 1
    assert 0 <= compute_word_f1(first_text, second_text) == compute_word_f1(second_text, first_text) <= 1


@pytest.mark.parametrize("name", ["arrows", "clean", "figures", "markers", "plates", "regions"])
def test_measures_equal_those_of_the_reference_scorer(shared_data, tmp_path, name):
    labels, results = shared_data / name / "dev.jsonl", tmp_path / "results.jsonl"
    results.write_bytes(b"\n".join(figpoint.analyze(figure).to_json() for figure in list(find_figures([labels]))[:8]))
    expected = runpy.run_path(shared_data.parent / "score.py")["score"](labels, results)
    assert evaluate_files(labels, results).summarize() == expected
