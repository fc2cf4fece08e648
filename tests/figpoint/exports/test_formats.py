import json
import os
import tracemalloc

import pyarrow.parquet
import pytest
from msgspec.structs import replace
from pycocotools.coco import COCO

from figpoint.exports import Format, export, parquet, read_results, write_export
from figpoint.exports.formats import check_output_path
from figpoint.results import Result, Source
from tests.support.results import DONE, EMPTY, FAILED, copy_result, draw_figure

RESULTS = [FAILED, EMPTY, DONE]


def test_jsonl_round_trips(tmp_path):
    assert export(RESULTS, "jsonl", tmp_path / "a") == 3
    assert list(read_results(tmp_path / "a")) == RESULTS


@pytest.fixture
def coco(tmp_path):
    assert export([*RESULTS, copy_result("b"), Result(id="c", status="deleted")], "coco", tmp_path / "a.json") == 3
    return COCO(tmp_path / "a.json")


def test_coco_category_ids_are_stable(coco):
    names = "region,arrow,arrowhead,curved,double,image panel,chart panel,asterisk,circle,box"
    assert {category["id"]: category["name"] for category in coco.cats.values()} == dict(enumerate(names.split(","), 1))


def test_coco_images_have_provenance_and_integer_licenses(coco):
    image = coco.imgs[2]
    assert (image["figure_id"], image["sha256"], image["models"]) == (DONE.id, DONE.sha256, DONE.models)
    names = {entry["id"]: entry["name"] for entry in coco.dataset["licenses"]}
    assert [names[image["license"]] for image in coco.imgs.values()] == ["CC-BY-NC", "CC-BY-4.0", "CC-BY-4.0"]
    assert coco.dataset["removed"] == ["c"]


@pytest.mark.parametrize(
    ("kind", "expected"), [("arrowhead", ("cyst", 0.97, 0.95, "ct")), ("asterisk", ("oedema", 0.96, 0.95, "mri"))]
)
def test_coco_pointer_and_its_region_have_phrase_scores_and_modality(coco, kind, expected):
    (pointer,) = coco.loadAnns(coco.getAnnIds(2, coco.getCatIds([kind])))
    region = coco.anns[pointer["region_id"]]
    for annotation in (pointer, region):
        assert tuple(annotation[name] for name in ("phrase", "phrase_score", "region_score", "modality")) == expected
    assert region["stable_id"] in [region.id for region in DONE.regions]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco_masks_match_their_areas_and_keypoints(coco, tmp_path):
    (arrowhead,) = coco.loadAnns(coco.getAnnIds(2, coco.getCatIds(["arrowhead"])))
    assert arrowhead["keypoints"] == [59.5, 70.5, 2, 52.5, 70.5, 2]
    mask = coco.annToMask(coco.anns[arrowhead["region_id"]])
    assert mask[60:80, 60:80].sum() == mask.sum() > 350
    triangle = replace(DONE.arrows[0], box=(0, 0, 41, 41), mask=(((0, 0), (40, 40), (40, 20)),))
    export([replace(DONE, arrows=(triangle,))], "coco", tmp_path / "b.json")
    coco = COCO(tmp_path / "b.json")
    for annotation in coco.anns.values():
        assert annotation["area"] == pytest.approx(coco.annToMask(annotation).sum(), rel=0.06)


def test_datasets_loads_parquet_of_several_row_groups(tmp_path, monkeypatch, load_dataset):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    export(RESULTS, "parquet", tmp_path / "a.parquet")
    rows = load_dataset("parquet", data_files=str(tmp_path / "a.parquet"))["train"]
    assert rows[0] == FAILED.to_dict() | {"models": []}
    assert rows[2] == DONE.to_dict() | {"models": [{"name": "proposer", "version": "123"}]}


def test_no_results_give_valid_empty_files(tmp_path):
    assert export([], "coco", tmp_path / "a") == export([], "parquet", tmp_path / "b") == 0
    assert json.loads((tmp_path / "a").read_bytes())["annotations"] == []
    assert "arrows" in pyarrow.parquet.read_table(tmp_path / "b").column_names


@pytest.mark.parametrize("format", Format)
def test_failed_export_leaves_earlier_files(tmp_path, format):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    export([DONE], format, tmp_path / "a", pixels=draw_figure)
    earlier_files = read_files()
    with pytest.raises(AttributeError):
        export([copy_result("b"), None], format, tmp_path / "a", pixels=draw_figure)
    assert read_files() == earlier_files


@pytest.mark.parametrize("format", Format)
def test_own_output_is_distinguished_from_foreign_file(tmp_path, format):
    export([DONE], format, tmp_path / "a", pixels=draw_figure)
    check_output_path(tmp_path / "a", format)
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        path.write_text('{"id": "mine"}\n')
    with pytest.raises(FileExistsError, match="not written by figpoint"):
        check_output_path(tmp_path / "a", format)


@pytest.mark.parametrize("format", ["jsonl", "coco", "parquet"])
def test_memory_does_not_grow_with_result_count(format, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 50_000)
    with open(os.devnull, "wb") as file:  # noqa: PTH123
        write_export([DONE], format, file)
        tracemalloc.start()
        write_export((replace(DONE) for _ in range(600)), format, file)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < 600 * len(DONE.to_json()) / 2


def test_grounding_does_not_replace_the_shards_of_another_data_set(tmp_path):
    (tmp_path / "train-00000.parquet").write_bytes(b"other")
    with pytest.raises(FileExistsError, match="train-00000"):
        export([], "grounding", tmp_path, pixels=lambda result: None)


def test_parquet_omits_a_version_that_exceeds_its_integer_type(tmp_path):
    results = [Result(id="a", source=Source(version=version)) for version in (2**63, 2)]
    export(results, "parquet", tmp_path / "a")
    assert [row["source"]["version"] for row in pyarrow.parquet.read_table(tmp_path / "a").to_pylist()] == [None, 2]
