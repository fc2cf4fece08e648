import json

import cv2

from figpoint.results import Arrow
from tests.support.outlines import BLOCK, generate_texture, paint_shape, transform_shape
from training.classic.tables import build_table, count_matches

ROW = {"width": 400, "height": 300, "arrows": [{"tip": [200, 150], "direction": [1, 0]}], "ignore": [[0, 0, 20, 20]]}


def build_arrow(tip, direction=(1, 0)):
    return Arrow(panel=0, tip=tip, direction=direction, box=(0, 0, 1, 1), kind="arrow", colour="white", score=1)


def test_a_label_is_hit_once_and_ignored_boxes_count_for_nothing():
    assert dict(count_matches(ROW, [build_arrow((201, 150)), build_arrow((203, 150)), build_arrow((25, 10))])) == {
        "hit": 1,
        "miss": 0,
        "extra": 1,
    }


def test_a_wrong_direction_is_a_miss_and_an_extra():
    assert dict(count_matches(ROW, [build_arrow((200, 150), (0, 1))])) == {"hit": 0, "miss": 1, "extra": 1}


def test_every_variant_has_a_row_and_finds_a_plain_arrow(tmp_path):
    cv2.imwrite(
        tmp_path / "one.png", paint_shape(generate_texture(), transform_shape(BLOCK, (200, 150)), (255, 255, 255))
    )
    (tmp_path / "labels.jsonl").write_text(json.dumps(ROW | {"image": "one.png"}))
    rows = build_table(tmp_path / "labels.jsonl").splitlines()[2:]
    assert len(rows) == 9
    assert all(row.endswith("| 100.0 | 100.0 | 100.0 |") for row in rows)
