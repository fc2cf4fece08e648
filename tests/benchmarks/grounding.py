"""Measure the grounding export on labelled figures: `python -m tests.benchmarks.grounding LABELS RESULTS`.

An exported arrow is right if it matches a labelled arrow whose outline and phrase it gets with a Dice and a word F1 of
at least 0.5. One that matches no label is wrong. One in an `ignore` box, or whose label lacks an outline or a phrase,
is not counted. Retention is the fraction of the labelled arrows that are exported.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2

from figpoint.evaluation import labels, matching
from figpoint.exports import Format, export, read_results
from figpoint.exports.formats import build_default_filter
from figpoint.exports.grounding.findings import select_findings
from figpoint.imaging import decoding, geometry
from figpoint.inputs import find_figures

MIN_AGREEMENT = 0.5
REGION_THRESHOLDS = (0, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
PHRASE_THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9)


def grade_arrows(label, result):
    """Return, for each arrow, whether it matches a label, and whether it is right or None if it is not counted."""
    label_indexes = {index: label_index for label_index, index in matching.match_arrows(label, result.arrows).items()}
    grades = {}
    for index, arrow in enumerate(result.arrows):
        if index not in label_indexes:
            is_ignored = any(geometry.contains_point(box, arrow.tip) for box in label.ignore)
            grades[arrow] = False, None if is_ignored else False
            continue
        expected = label.arrows[label_indexes[index]]
        if not expected.outline or not expected.phrase:
            grades[arrow] = True, None
            continue
        dice = arrow.region is not None and matching.compute_polygon_dice(
            expected.outline, result.regions[arrow.region].polygon
        )
        grades[arrow] = True, min(dice, matching.compute_word_f1(expected.phrase, arrow.phrase)) >= MIN_AGREEMENT
    return grades


def format_accuracy(graded_results, result_filter, label_count):
    """Return "precision/retention" in percent."""
    grades = [
        grades[pointer]
        for result, grades in graded_results
        for finding in select_findings(result, result_filter)[0]
        for pointer in finding.pointers
        if pointer in grades
    ]
    outcomes = [is_right for _, is_right in grades if is_right is not None]
    match_count = sum(is_matched for is_matched, _ in grades)
    return f"{100 * sum(outcomes) / (len(outcomes) or 1):5.1f}/{100 * match_count / label_count:4.1f}"


def measure_rows_per_second(labels_path, results, result_filter):
    """Return the rows exported in a CPU second, including decoding. A first export pays for the imports."""
    cv2.setNumThreads(0)
    figures = {figure.id: figure for figure in find_figures([labels_path])}

    def load_pixels(result):
        return decoding.decode_image(figures[result.id].read(), max_side=None).pixels

    with tempfile.TemporaryDirectory() as directory:
        export(results[:10], Format.GROUNDING, directory, pixels=load_pixels, result_filter=result_filter)
        start_time = time.process_time()
        export(results, Format.GROUNDING, directory, pixels=load_pixels, result_filter=result_filter)
        seconds = time.process_time() - start_time
    return sum(len(select_findings(result, result_filter)[0]) for result in results) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--speed", action="store_true", help="also time the export, without thresholds")
    arguments = parser.parse_args()
    figure_labels = labels.read_rows(arguments.labels, labels.FigureLabel)
    results = [result for result in read_results(arguments.results) if result.id in figure_labels]
    graded_results = [(result, grade_arrows(figure_labels[result.id], result)) for result in results]
    label_count = sum(len(figure_labels[result.id].arrows or ()) for result in results)
    default_filter = build_default_filter(Format.GROUNDING)
    print(
        f"precision/retention of {label_count} arrows; by default",
        format_accuracy(graded_results, default_filter, label_count),
    )
    print("region \\ phrase", *(f"{threshold:10}" for threshold in PHRASE_THRESHOLDS))
    for region_threshold in REGION_THRESHOLDS:
        filters = (
            replace(default_filter, min_region_score=region_threshold, min_phrase_score=phrase_threshold)
            for phrase_threshold in PHRASE_THRESHOLDS
        )
        print(
            f"{region_threshold:15}",
            *(format_accuracy(graded_results, result_filter, label_count) for result_filter in filters),
        )
    if arguments.speed:
        unfiltered = replace(default_filter, min_region_score=0, min_phrase_score=0)
        print(f"{measure_rows_per_second(arguments.labels, results, unfiltered):.0f} rows a CPU second")


if __name__ == "__main__":
    main()
