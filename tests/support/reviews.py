"""A small result with known geometry, and a reviewer that edits it without a database."""

import numpy as np
from msgspec.structs import replace

from figpoint.enrichment.concepts import link_concepts
from figpoint.imaging.decoding import DecodedImage
from figpoint.region_fields import derive_region_fields
from figpoint.results import Arrow, Intensity, Marker, Panel, Region, Result
from figpoint.reviews.editing import ReviewTarget, build_review
from figpoint.reviews.merging import apply_reviews, attach_reviews
from figpoint.reviews.records import Edit

CAPTION = "CT shows two cysts (arrows) in the liver, and the spleen (asterisk)."


def build_square(left, top, side=20):
    right, bottom = left + side, top + side
    return tuple((float(x), float(y)) for x, y in ((left, top), (right, top), (right, bottom), (left, bottom)))


def build_sample_result(shift=0, **fields):
    """Arrows 0 and 1 share region 0, and the asterisk has region 1. `shift` moves the findings right, in pixels."""

    def build_arrow(y):
        geometry = {
            "tip": (58.0 + shift, y),
            "direction": (1.0, 0.0),
            "box": (20 + shift, int(y) - 5, 59 + shift, int(y) + 6),
        }
        phrase = {"phrase": "two cysts", "phrase_span": (9, 18), "phrase_score": 0.6}
        return Arrow(panel=0, kind="arrow", colour="white", score=0.9, region=0, **geometry, **phrase)

    def build_region(left, top):
        return Region(
            panel=0,
            box=(left, top, left + 21, top + 21),
            polygon=build_square(left, top),
            score=0.5,
            area=441,
            centroid=(left + 10.0, top + 10.0),
            intensity=Intensity(mean=1.0, std=0.0, min=1, max=1),
        )

    marker = Marker(
        panel=0, kind="asterisk", box=(145 + shift, 105, 156 + shift, 116), colour="white", score=0.8, region=1
    )
    result = Result(
        id="figure",
        width=200,
        height=160,
        caption=CAPTION,
        sha256="a" * 64,
        panels=(Panel(box=(0, 0, 200, 160), modality="mri", modality_score=0.7),),
        arrows=(build_arrow(42.0), build_arrow(58.0)),
        markers=(marker,),
        regions=(build_region(60 + shift, 40), build_region(140 + shift, 100)),
    )
    result = derive_region_fields(replace(result, **fields))
    return replace(
        result, regions=tuple(replace(region, concepts=link_concepts(region.phrase)) for region in result.regions)
    )


class Reviewer:
    """Findings are addressed by index: the panel is 0, the arrows are 1 and 2, and the asterisk is 3."""

    def __init__(self):
        self.result, self.reviews = build_sample_result(), []
        self.pixels = np.full((160, 200, 3), 40, np.uint8)
        self.pixels[100:120, 60:80] = 200

    def list_findings(self):
        return attach_reviews(self.result, 1, self.reviews).findings

    def get_reviewed_result(self):
        return apply_reviews(self.result, 1, self.reviews)

    def edit_finding(self, index, action, **fields):
        finding = self.list_findings()[index]
        return self.save_edit(Edit(action=action, finding=finding.id, version=finding.version, **fields))

    def save_edit(self, edit):
        image = DecodedImage(self.pixels, self.result.width, self.result.height)
        target = ReviewTarget(result=self.result, page=1, reviews=self.reviews, decode_source=lambda *_: image)
        self.reviews.append(build_review(target, edit, "tester"))
        return self.reviews[-1].finding
