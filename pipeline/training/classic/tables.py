"""The thesis's tables 4.1 and 4.2 on labelled figures: `python -m training.classic.tables DIR/arrows/dev.jsonl`."""

import argparse
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from figpoint.draft import Blob
from figpoint.imaging import decoding
from figpoint.methods.classic.arrows.binarization import propose_candidates
from figpoint.methods.classic.arrows.classification import (
    MAX_TEMPLATE_DISTANCE,
    Detection,
    build_arrows,
    classify_sequentially,
    combine_parallel,
    combine_weighted_average,
    predict_arrow_probabilities,
)
from figpoint.methods.classic.arrows.heads import fit_heads
from figpoint.methods.classic.panels.splitting import detect_panels
from figpoint.results import Arrow
from training.datasets.rows import Row

ALPHAS = (0.25, 0.5, 0.75)  # weights of the Npen++ classifier in the weighted average
TIP_TOLERANCE = 0.02  # of the figure's longer side
MIN_TIP_TOLERANCE = 8.0  # pixels
MIN_COSINE = math.cos(math.radians(30))


def run_variants(blobs: Sequence[Blob]) -> dict[str, Iterable[Detection]]:
    """Return the detections among `blobs` of each classifier in the two tables."""
    outlines = [np.array(blob.outline) for blob in blobs]
    npen, radon = predict_arrow_probabilities(outlines)
    heads = list(map(fit_heads, outlines))
    return {
        "BLSTM, Npen++": classify_sequentially(blobs, npen, math.log(2)),  # at that limit every prediction is confident
        "BLSTM, Radon": classify_sequentially(blobs, radon, math.log(2)),
        "Convexity defects": [
            Detection(blob, predicted, 1)
            for blob, predicted in zip(blobs, heads, strict=True)
            if predicted.distance <= MAX_TEMPLATE_DISTANCE
        ],
        "BLSTM, Npen++, then convexity defects": classify_sequentially(blobs, npen),
        "BLSTM, Radon, then convexity defects": classify_sequentially(blobs, radon),
        "Parallel combination": classify_sequentially(blobs, combine_parallel(npen, radon)),
    } | {
        f"Weighted average, α = {alpha}": classify_sequentially(blobs, combine_weighted_average(npen, radon, alpha))
        for alpha in ALPHAS
    }


def count_matches(row: Row, predicted: Sequence[Arrow]) -> Counter[str]:
    """Count hits, misses and extras in one figure, nearest pairs first. Extras in `ignore` boxes are not counted."""
    tolerance = max(MIN_TIP_TOLERANCE, TIP_TOLERANCE * max(row["width"], row["height"]))
    pairs: dict[int, int] = {}
    for distance, labelled, index in sorted(
        (math.dist(label["tip"], arrow.tip), labelled, index)
        for labelled, label in enumerate(row["arrows"])
        for index, arrow in enumerate(predicted)
        if np.dot(label["direction"], arrow.direction) >= MIN_COSINE
    ):
        if distance <= tolerance and index not in pairs and labelled not in pairs.values():
            pairs[index] = labelled
    ignored = np.reshape(row.get("ignore", ()), (-1, 2, 2)) + np.array([[-tolerance], [tolerance]])
    unmatched_tips = [arrow.tip for index, arrow in enumerate(predicted) if index not in pairs]
    extra = sum(not ((ignored[:, 0] <= tip) & (tip <= ignored[:, 1])).all(axis=1).any() for tip in unmatched_tips)
    return Counter(hit=len(pairs), miss=len(row["arrows"]) - len(pairs), extra=extra)


def build_table(labels: Path) -> str:
    """Return a Markdown table of each variant's precision, recall and F1 on the figures in `labels`."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in map(json.loads, labels.read_text("utf-8").splitlines()):
        pixels = decoding.decode_image((labels.parent / row["image"]).read_bytes()).pixels
        for name, detections in run_variants(
            propose_candidates(pixels, detect_panels(pixels, row.get("caption")))
        ).items():
            totals[name].update(count_matches(row, build_arrows(pixels, detections)))
    lines = ["| classifier | precision | recall | F1 |", "|---|---|---|---|"]
    for name, total in totals.items():
        predicted, labelled = total["hit"] + total["extra"], total["hit"] + total["miss"]
        percentages = (100 * total["hit"] / (count or 1) for count in (predicted, labelled, (predicted + labelled) / 2))
        lines.append(f"| {name} | {' | '.join(f'{percentage:.1f}' for percentage in percentages)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="a .jsonl file of figures with their arrows")
    cv2.setNumThreads(0)
    print(build_table(parser.parse_args().labels))
