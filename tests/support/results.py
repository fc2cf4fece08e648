"""A small result with two arrows, an asterisk and two panels, and its pixels."""

import cv2
import numpy as np
from msgspec.structs import replace

from figpoint.region_fields import derive_region_fields
from figpoint.results import Arrow, Concept, Failure, Intensity, Marker, Panel, Region, Result, Source


def build_outline(box):
    left, top, right, bottom = box
    return (left, top), (right - 1, top), (right - 1, bottom - 1), (left, bottom - 1)


def build_region(left, top, **fields):
    box = (left, top, left + 20, top + 20)
    intensity = Intensity(mean=1, std=0, min=1, max=1)
    geometry = {"box": box, "polygon": build_outline(box), "area": 400, "centroid": (left + 9.5, top + 9.5)}
    return Region(**({"panel": 0, "score": 0.95, "intensity": intensity} | geometry | fields))


def build_arrow(x, y, **fields):
    box = (x - 7, y - 2, x + 1, y + 3)
    geometry = {"tip": (x, y), "direction": (1, 0), "box": box, "mask": (build_outline(box),)}
    return Arrow(**({"panel": 0, "kind": "arrow", "colour": "white", "score": 0.6} | geometry | fields))


WHITE_ARROW = build_arrow(19, 20, region=0)
RED_ARROWHEAD = build_arrow(
    59, 70, kind="arrowhead", colour="red", score=0.9, region=1, phrase="cyst", phrase_score=0.97
)
ASTERISK = Marker(
    panel=1,
    kind="asterisk",
    box=(157, 47, 164, 54),
    outline=build_outline((157, 47, 164, 54)),
    colour="yellow",
    score=0.7,
    phrase="oedema",
    phrase_score=0.96,
    region=2,
)
DONE = derive_region_fields(
    Result(
        id="../10.1242/dev.1#f1",
        width=200,
        height=100,
        panels=(
            Panel(box=(0, 0, 100, 100), label="A", caption="A cyst.", modality="ct"),
            Panel(box=(100, 0, 200, 100), label="B", modality="mri"),
        ),
        arrows=(WHITE_ARROW, RED_ARROWHEAD),
        markers=(ASTERISK,),
        regions=(
            build_region(20, 10, score=0.2),
            build_region(60, 60, concepts=(Concept(id="MONDO:1", label="cyst"),), embedding=b"\x01\xff"),
            build_region(150, 40, panel=1),
        ),
        caption="A cyst.",
        article="10.1242/dev.1",
        license="http://creativecommons.org/licenses/by/4.0/",
        source=Source(doi="10.1242/dev.1", title="On cysts", authors=("A Li",), year=2020, mentions=("See it.",)),
        sha256="ab" * 32,
        models={"proposer": "123"},
    )
)
EMPTY = Result(id="empty", width=9, height=9, arrows_missing=True, license="CC BY-NC")
FAILED = Result(id="failed", status="failed", error=Failure(stage="split", reason="bad_image", message="No."))


def copy_result(name, **fields):
    """Return `DONE` as a figure of another article and file."""
    return derive_region_fields(
        replace(DONE, **({"id": name, "article": name, "sha256": name, "source": None} | fields))
    )


def draw_figure(result):
    """Return grey noise that is seeded by the result's hash, with its pointers in pure red."""
    generator = np.random.default_rng(list(result.sha256.encode()))
    pixels = generator.integers(60, 140, (result.height, result.width, 1), np.uint8).repeat(3, axis=2)
    for pointer in (*result.arrows, *result.markers):
        outline = np.int32(build_outline(pointer.box))
        if pointer.kind in ("circle", "box"):
            cv2.polylines(pixels, [outline], True, (255, 0, 0), 2)
        else:
            cv2.fillPoly(pixels, [outline], (255, 0, 0))
    return pixels
