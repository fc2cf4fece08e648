import json

import numpy as np
import pytest

from figpoint import exports
from figpoint.reviews.coco import plan_import
from figpoint.reviews.coco_shapes import read_edited_figures
from figpoint.reviews.records import ReviewError
from tests.support.reviews import Reviewer, build_square


class LabellingTool:
    """Holds an export as CVAT and Label Studio return it: renumbered, with only the standard fields."""

    def __init__(self, directory):
        self.reviewer = Reviewer()
        self.paths = directory / "edited.json", directory / "original.json"
        exports.export([self.reviewer.result], "coco", self.paths[1])
        original = json.loads(self.paths[1].read_text())
        (image,) = original["images"]
        self.image = {"id": 0, "file_name": f"images/3fa9c1d2-{image['file_name']}", "width": 200, "height": 160}
        self.names = sorted(category["name"] for category in original["categories"])
        original_names = {category["id"]: category["name"] for category in original["categories"]}
        self.annotations = [
            self.build_annotation(original_names[item["category_id"]], item["segmentation"], item["bbox"])
            for item in original["annotations"]
        ]
        self.panel, self.region, self.marker_region, self.arrow, _, self.marker = self.annotations

    def build_annotation(self, category, segmentation, bbox):
        return {
            "id": 7,
            "image_id": 0,
            "category_id": self.names.index(category),
            "segmentation": segmentation,
            "bbox": bbox,
        }

    def draw_polygon(self, category, polygon):
        corners = np.array(polygon) + 0.5
        bbox = [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]
        return self.build_annotation(category, [corners.ravel().tolist()], bbox)

    def import_edits(self):
        categories = [{"id": index, "name": name} for index, name in enumerate(self.names)]
        document = {"images": [self.image], "categories": categories, "annotations": self.annotations[::-1]}
        self.paths[0].write_text(json.dumps(document), "utf-8-sig")
        (figure,) = read_edited_figures(*self.paths)
        plan = plan_import(figure, self.reviewer.result, self.reviewer.list_findings())
        for edit in plan.edits:
            self.reviewer.save_edit(edit)
        return [edit.action for edit in plan.edits], plan.problems


@pytest.fixture
def tool(tmp_path):
    return LabellingTool(tmp_path)


def test_an_unchanged_file_imports_nothing_even_with_a_box_beside_each_polygon(tool):
    tool.annotations += [annotation | {"segmentation": []} for annotation in tool.annotations]
    tool.region["attributes"] = {"occluded": False, "phrase": ""}
    assert tool.import_edits() == ([], [])


def test_each_kind_of_difference_becomes_a_review_once(tool):
    tool.region |= tool.draw_polygon("region", build_square(62, 38, 25)) | {"attributes": {"phrase": "liver"}}
    tool.panel["attributes"] = {"modality": "ct"}
    tool.annotations.remove(tool.marker_region)
    tool.annotations.append(tool.draw_polygon("arrowhead", [(40, 104), (57, 110), (40, 116)]))
    tool.annotations.append(tool.draw_polygon("region", build_square(60, 100)))
    assert tool.import_edits() == (["correct", "correct", "reject", "correct", "add"], [])
    result = tool.reviewer.get_reviewed_result()
    assert [(arrow.tip, arrow.region) for arrow in result.arrows] == [((58, 42), 0), ((58, 58), 0), ((57, 110), 1)]
    assert [region.polygon for region in result.regions] == [build_square(62, 38, 25), build_square(60, 100)]
    assert (result.regions[0].phrase, result.panels[0].modality, result.markers) == ("liver", "ct", ())
    assert tool.import_edits() == ([], [])


def test_a_moved_panel_is_named_and_not_imported(tool):
    tool.panel["bbox"][0] += 20
    actions, (problem,) = tool.import_edits()
    assert not actions
    assert problem.startswith("the image panel at") and "was moved" in problem


def test_a_painted_mask_replaces_a_deleted_outline(tool):
    mask = np.zeros((160, 200), bool)
    mask[104:118, 162:180] = True
    boundaries = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    counts = np.diff([0, *boundaries, mask.size]).tolist()
    tool.marker_region |= {"segmentation": {"counts": counts, "size": [160, 200]}, "bbox": [162, 104, 18, 14]}
    assert tool.import_edits() == (["correct"], [])
    assert tool.reviewer.list_findings()[3].region.box == (162, 104, 180, 118)


def test_later_reviews_are_neither_reverted_nor_overwritten(tool):
    tool.reviewer.edit_finding(1, "correct", phrase="liver")
    tool.reviewer.edit_finding(3, "correct", polygon=build_square(130, 90))
    tool.marker_region |= tool.draw_polygon("region", build_square(142, 102))
    tool.annotations.append(tool.draw_polygon("region", build_square(5, 135)))
    actions, problems = tool.import_edits()
    assert actions == []
    assert "has changed since the export" in problems[0] and "no arrow or marker" in problems[1]


def test_a_resized_or_unknown_image_is_an_error(tool):
    tool.image["width"] = 100
    with pytest.raises(ReviewError, match="resized"):
        tool.import_edits()
    tool.image["file_name"] = "other.png"
    with pytest.raises(ReviewError, match=r"other\.png"):
        tool.import_edits()
