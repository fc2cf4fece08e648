import io
from collections import Counter

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from figpoint.exports import Filter, export
from figpoint.exports.grounding import writer
from figpoint.exports.grounding.inpainting import PanelFrame, remove_pointers
from figpoint.exports.grounding.splits import Split, SplitAssigner
from figpoint.results import Result
from tests.support.results import (
    ASTERISK,
    DONE,
    FAILED,
    RED_ARROWHEAD,
    WHITE_ARROW,
    build_outline,
    copy_result,
    draw_figure,
)


def export_rows(results, directory, pixels=draw_figure, **options):
    export(results, "grounding", directory, pixels=pixels, **options)
    return [row for path in sorted(directory.glob("*.parquet")) for row in pyarrow.parquet.read_table(path).to_pylist()]


def count_red_pixels(image):
    pixels = np.asarray(image, int)
    return np.count_nonzero(pixels[..., 0] - pixels[..., 1] > 30)


def test_datasets_loads_rows_with_images_masks_and_attribution(tmp_path, load_dataset, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 100_000)
    results = [FAILED, DONE, *(copy_result(f"PMC{number}") for number in range(30))]
    assert export(results, "grounding", tmp_path, pixels=draw_figure, thread_count=2) == 31
    dataset = load_dataset(str(tmp_path))
    assert {name: set(split["split"]) for name, split in dataset.items()} == {split: {split} for split in Split}
    assert sum(map(len, dataset.values())) == 62
    cyst, oedema = (row for split in dataset.values() for row in split if row["figure_id"] == DONE.id)
    expected = {"phrase": "cyst", "modality": "ct", "region_score": 0.95, "phrase_score": 0.97}
    expected |= {"license_id": "CC-BY-4.0", "concepts": [{"id": "MONDO:1", "label": "cyst"}]}
    assert expected.items() <= cyst.items()
    assert cyst["attribution"] == (
        "A Li. “On cysts”. 2020. https://doi.org/10.1242/dev.1. CC-BY-4.0 "
        "(https://creativecommons.org/licenses/by/4.0/). Modified: cropped and inpainted."
    )
    assert (oedema["boxes"], oedema["mask"].getbbox()) == ([[50, 40, 70, 60]], (50, 40, 70, 60))
    assert (cyst["image"].size, count_red_pixels(cyst["image"]), count_red_pixels(oedema["image"])) == (
        (100, 100),
        0,
        0,
    )
    card = (tmp_path / "README.md").read_text()
    assert "62 rows from 31 of 32 figures, for 62 of 93 arrows" in card
    assert "| no phrase | 31 |" in card


def test_row_has_every_instance_of_its_phrase_or_is_left_out(tmp_path):
    result = replace(DONE, arrows=(replace(WHITE_ARROW, phrase="Cyst", phrase_score=0.98), RED_ARROWHEAD), markers=())
    (row,) = export_rows([result], tmp_path, result_filter=Filter())
    assert (row["boxes"], row["region_score"]) == ([[20, 10, 40, 30], [60, 60, 80, 80]], 0.2)
    assert np.count_nonzero(Image.open(io.BytesIO(row["mask"]["bytes"]))) == 800
    assert export_rows([result], tmp_path) == []
    assert "| another instance of its phrase was left out | 1 |" in (tmp_path / "README.md").read_text()


def test_commercial_keeps_licenses_that_allow_sharing_modified_images(tmp_path):
    names = ["CC BY", "CC0", "CC BY-SA 4.0", "CC BY-NC", "CC BY-ND", "All rights reserved"]
    rows = export_rows(
        [copy_result(name, license=name) for name in names], tmp_path, result_filter=Filter(commercial=True)
    )
    assert {row["license_id"] for row in rows} == {"CC-BY", "CC0-1.0", "CC-BY-SA-4.0"}


def test_export_is_reproducible_and_identical_pixels_share_a_split(tmp_path):
    results = [copy_result(f"PMC{number}") for number in range(20)]
    rows = export_rows(results, tmp_path)
    assert len({row["split"] for row in rows}) > 1
    assert export_rows(results, tmp_path, thread_count=2) == rows
    assert {row["split"] for row in export_rows(results, tmp_path, lambda _: draw_figure(DONE))} == {"train"}


@pytest.mark.parametrize("kind", ["asterisk", "box"])
def test_decoys_alter_other_pixels_but_no_target(kind):
    box = (157, 47, 164, 54) if kind == "asterisk" else (140, 30, 180, 70)
    marker = replace(ASTERISK, kind=kind, box=box, outline=build_outline(box))
    original = draw_figure(replace(DONE, width=300, height=300, arrows=(), markers=(marker,)))
    image, targets = original.copy(), np.zeros((300, 300), np.uint8)
    targets[200:] = 255
    decoys = remove_pointers(image, PanelFrame((0, 0, 300, 300), 1), [marker], targets, "seed")
    is_changed = (image != original).any(axis=2)
    assert (len(decoys), count_red_pixels(image), is_changed[200:].any()) == (3, 0, False)
    assert all(decoy.crop_to(is_changed)[0].any() for decoy in decoys)
    assert is_changed[48:53, 158:163].any() == (kind == "asterisk")


def assign_splits(figures):
    splits = SplitAssigner()
    keys = [splits.add_figure(Result(id="a", article=article, sha256=sha256)) for article, sha256 in figures]
    return list(map(splits.get_split, keys))


def test_split_depends_only_on_normalized_article_name():
    splits = assign_splits((f"10.1/a{number}", f"file{number}") for number in range(1000))
    assert Counter(splits) == pytest.approx({"train": 800, "validation": 100, "test": 100}, abs=30)
    assert assign_splits((f"https://doi.org/10.1/A{number}", f"other{number}") for number in range(50)) == splits[:50]


@given(st.lists(st.tuples(st.integers(0, 30).map("PMC{}".format), st.integers(0, 30).map("file{}".format)), min_size=1))
def test_article_or_file_is_in_one_split_and_never_leaves_train(figures):
    splits = assign_splits(figures)
    split_by_name = {}
    for figure, split in zip(figures, splits, strict=True):
        assert all(split_by_name.setdefault(name, split) == split for name in figure)
    assert assign_splits(reversed(figures)) == splits[::-1]
    assert all(new == "train" for old, new in zip(assign_splits(figures[:-1]), splits, strict=False) if old == "train")
