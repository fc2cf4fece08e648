"""Labelled outlines for the BLSTMs: the components of the real `train` figures and of synthetic tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.methods.classic.arrows.binarization import propose_candidates
from figpoint.methods.classic.arrows.heads import fit_heads
from figpoint.results import Box, Panel
from training.core.options import TrainingOptions
from training.datasets.rows import Row, is_held_out, load_image, load_or_compute, read_train_rows
from training.synthesis.arrows import draw_arrow
from training.synthesis.degradation import degrade_image, jitter_tones
from training.synthesis.distractors import draw_distractor
from training.synthesis.randomness import Random, sample_log_uniform
from training.synthesis.shapes import sample_shape

RESCALED_COPIES = 3  # of each figure that has arrows
TILE_SIDE = 300  # pixels a side of a synthetic image, which holds four arrows
TILES_PER_BACKGROUND = 3
TIP_TOLERANCE = 8.0  # pixels between a labelled tip and a found one
MIN_COSINE = math.cos(math.radians(25))


@dataclass
class Outlines:
    """Arrays of (x, y) rows, by what they are the outline of."""

    real: list[Floats] = field(default_factory=list)
    synthetic: list[Floats] = field(default_factory=list)
    other: list[Floats] = field(default_factory=list)


def load_outlines(options: TrainingOptions) -> Outlines:
    """Return the training outlines, cached in the run directory."""
    return load_or_compute(
        options.run_directory / "outlines.pickle", lambda: _collect_outlines(options, np.random.default_rng(0))
    )


def _collect_outlines(options: TrainingOptions, rng: Random) -> Outlines:
    outlines = Outlines()
    for name in "arrows", "plates", "figures", "clean", "backgrounds":
        rows = read_train_rows(options.data_directory, name)
        for row in rows[: options.scale_count(len(rows))]:
            if is_held_out(row):
                continue
            pixels = load_image(row)
            for image, scale in _generate_augmented_copies(rng, pixels, RESCALED_COPIES if row.get("arrows") else 0):
                arrows = [_scale_arrow(arrow, scale) for arrow in row.get("arrows", ())]
                ignore = [_scale_box(box, scale) for box in row.get("ignore", ())]
                for outline in _extract_outlines(image, row, scale):
                    if not any(geometry.contains_point(box, tuple(outline.mean(axis=0))) for box in ignore):
                        _label_outline(outline, arrows, outlines.real, outlines.other)
            if name in ("clean", "backgrounds") and not row.get("ignore"):
                for _ in range(TILES_PER_BACKGROUND):
                    tile, arrows = _generate_tile(rng, pixels)
                    for outline in _extract_outlines(tile, {}, 1):
                        _label_outline(outline, arrows, outlines.synthetic, outlines.other)
    return outlines


def _generate_augmented_copies(rng: Random, pixels: Pixels, count: int) -> Iterator[tuple[Pixels, float]]:
    """Yield the image and its scale of 1, then `count` copies with other scales and gamma values."""
    yield pixels, 1.0
    for _ in range(count):
        scale = sample_log_uniform(rng, 0.65, 1.4)
        resized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        yield (
            cv2.LUT(resized, (np.linspace(0, 1, 256) ** sample_log_uniform(rng, 0.6, 1.6) * 255).astype(np.uint8)),
            scale,
        )


def _scale_arrow(arrow: Row, scale: float) -> Row:
    return arrow | {key: np.multiply(arrow[key], scale) for key in ("tip", "from")}


def _scale_box(box: Box, scale: float) -> Box:
    left, top, right, bottom = (int(side * scale) for side in box)
    return left, top, right, bottom


def _extract_outlines(pixels: Pixels, row: Row, scale: float) -> list[Floats]:
    panels = [Panel(box=_scale_box(panel["box"], scale), kind=panel["kind"]) for panel in row.get("panels", ())]
    blobs = propose_candidates(pixels, panels or [Panel(box=(0, 0, pixels.shape[1], pixels.shape[0]))])
    return [np.array(blob.outline, np.float32) for blob in blobs]


def _generate_tile(rng: Random, background: Pixels) -> tuple[Pixels, list[Row]]:
    """Return a crop of `background` with distractors and one arrow in each quadrant, and the arrows' labels."""
    side = int(min(background.shape[:2]) * rng.uniform(0.5, 1))
    top, left = (rng.integers(extent - side + 1) for extent in background.shape[:2])
    tile = jitter_tones(rng, cv2.resize(background[top : top + side, left : left + side], (TILE_SIDE, TILE_SIDE)))
    for _ in range(3):
        draw_distractor(rng, tile)
    arrows = []
    for x, y in np.array([(1, 1), (1, 3), (3, 1), (3, 3)]) * TILE_SIDE / 4:
        shape, angle = sample_shape(rng, sample_log_uniform(rng, 8, 42)), rng.uniform(0, math.tau)
        direction = math.cos(angle), math.sin(angle)
        tip_offset = min(shape.length / 2, TILE_SIDE / 4 - 5)
        drawn = draw_arrow(rng, tile, (x + tip_offset * direction[0], y + tip_offset * direction[1]), direction, shape)
        for tip, heading in drawn.heads:
            arrows.append({"tip": tip, "direction": heading, "from": tip - shape.length * np.array(heading)})
    return degrade_image(rng, tile), arrows


def _label_outline(outline: Floats, arrows: list[Row], whole_arrows: list[Floats], others: list[Floats]) -> None:
    """Append `outline` to `whole_arrows` or `others`. A deformed or partial arrow is appended to neither."""
    low, high = outline.min(axis=0) - TIP_TOLERANCE, outline.max(axis=0) + TIP_TOLERANCE
    nearby_arrows = [arrow for arrow in arrows if (low <= arrow["tip"]).all() and (arrow["tip"] <= high).all()]
    poses = fit_heads(outline).poses if nearby_arrows else ()
    matched_arrows = [
        arrow
        for arrow in nearby_arrows
        for pose in poses
        if math.dist(pose.tip, arrow["tip"]) <= TIP_TOLERANCE and pose.direction @ arrow["direction"] >= MIN_COSINE
    ]
    if any(_is_whole(outline, arrow) for arrow in matched_arrows):
        whole_arrows.append(outline)
    elif not matched_arrows and not any(_is_whole(outline, arrow) for arrow in nearby_arrows):
        others.append(outline)


def _is_whole(outline: Floats, arrow: Row) -> bool:
    """Return whether `outline` ends at the arrow's tip, covers most of its length and is symmetric about its axis."""
    x, y = arrow["direction"]
    axial, lateral = ((outline - arrow["tip"]) @ np.array([[x, -y], [y, x]])).T
    length = np.ptp(axial)
    return bool(
        abs(axial.max()) <= min(TIP_TOLERANCE, 0.4 * length)
        and length >= 0.6 * math.dist(arrow["tip"], arrow["from"])
        and abs(lateral.max() + lateral.min()) <= 0.25 * np.ptp(lateral) + 1.5
    )
