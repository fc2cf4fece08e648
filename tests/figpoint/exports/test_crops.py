import json

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from figpoint import FigureError
from figpoint.exports import export
from figpoint.results import Result
from tests.support.results import DONE, EMPTY, FAILED, copy_result, draw_figure


def read_rows(directory):
    return [json.loads(line) for line in (directory / "metadata.jsonl").read_bytes().splitlines()]


def list_figure_ids(directory):
    """Return the ids in the metadata, after checking that it lists exactly the directory's images."""
    rows = read_rows(directory)
    assert {row["file_name"] for row in rows} == {path.name for path in directory.glob("*.png")}
    return list(dict.fromkeys(row["figure_id"] for row in rows))


def test_crops_have_their_pixels_text_and_scores(tmp_path):
    assert export([FAILED, DONE], "crops", tmp_path / "crops", pixels=draw_figure) == 1
    rows = read_rows(tmp_path / "crops")
    assert [row["text"] for row in rows] == ["A cyst.", "", "", "cyst", "oedema"]
    expected = {"type": "region", "region_id": DONE.regions[1].id, "region_score": 0.95, "phrase_score": 0.97}
    expected |= {"modality": "ct", "figure_id": DONE.id, "license": DONE.license, "license_id": "CC-BY-4.0"}
    assert expected.items() <= rows[3].items()
    assert np.array_equal(Image.open(tmp_path / "crops" / rows[3]["file_name"]), draw_figure(DONE)[60:80, 60:80])
    assert [path.name for path in tmp_path.iterdir()] == ["crops"]


def test_datasets_loads_one_split_despite_keywords_nulls_and_other_models(tmp_path, load_dataset):
    bare = replace(EMPTY, caption="x" * 110_000, sha256="0", license=None, models={"earlier": "1"})
    results = [*(replace(bare, id=f"test_val-train{index}") for index in range(100)), DONE]  # over one 10 MiB chunk
    export(results, "images", tmp_path, pixels=draw_figure)
    dataset = load_dataset("imagefolder", data_dir=str(tmp_path))
    assert (list(dataset), len(dataset["train"]), dataset["train"][100]["article"]) == (["train"], 101, DONE.article)


@pytest.mark.parametrize("format", ["crops", "images"])
def test_second_export_removes_only_its_own_obsolete_images(tmp_path, format):
    export([DONE, copy_result("b")], format, tmp_path, pixels=draw_figure)
    (tmp_path / "mine.jpg").write_bytes(b"mine")
    export([DONE], format, tmp_path, pixels=draw_figure)
    assert (list_figure_ids(tmp_path), (tmp_path / "mine.jpg").exists()) == ([DONE.id], True)


def test_incremental_export_updates_directory(tmp_path):
    export(map(copy_result, "abc"), "crops", tmp_path, pixels=draw_figure)
    changes = [Result(id="a", status="deleted"), copy_result("b", regions=(), arrows=(), markers=()), copy_result("d")]
    assert export(changes, "crops", tmp_path, pixels=draw_figure, is_incremental=True) == 2
    assert (list_figure_ids(tmp_path), len(read_rows(tmp_path))) == (["b", "d", "c"], 12)


def test_unavailable_image_is_reported_and_others_are_written(tmp_path):
    def load_pixels(result):
        if result.id == "b":
            raise FigureError("source_missing", "No file.")
        return draw_figure(result)

    skipped_ids = []
    options = {"pixels": load_pixels, "thread_count": 2}
    export(
        map(copy_result, "abc"), "crops", tmp_path, on_error=lambda result, _: skipped_ids.append(result.id), **options
    )
    assert (skipped_ids, list_figure_ids(tmp_path)) == (["b"], ["a", "c"])
    with pytest.raises(FigureError, match="No file"):
        export(map(copy_result, "abc"), "crops", tmp_path, **options)
