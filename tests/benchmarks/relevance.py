"""Precision of text search on labelled figures: `python -m tests.benchmarks.relevance LABELS... --results RESULTS...`.

The results are loaded into a temporary SQLite database. A hit is relevant if an arrow of its region matches a labelled
arrow whose phrase is relevant to the query, so the labels and not the predicted phrases decide. The labels do not
judge a marker, or an arrow that they give no phrase: precision is reported with such hits as wrong, and without them.
"""

import argparse
import json
import math
import re
import statistics
import tempfile
import tomllib
from itertools import chain
from pathlib import Path

from figpoint.exports import read_results
from figpoint_db import migrate
from figpoint_db.database import Database
from tests.support.job_table import JobTable
from tests.support.search import search_hits, store_results

QUERIES = tomllib.loads(Path(__file__).with_name("search_queries.toml").read_text())
MAX_RANK = 5
TIP_TOLERANCE, MIN_TIP_TOLERANCE = 0.02, 8  # a fraction of the longer side, and pixels


def list_labelled_phrases(label, result, region_index):
    """Return the labelled phrases of the arrows that point at the predicted region."""
    tolerance = max(TIP_TOLERANCE * max(result.width, result.height), MIN_TIP_TOLERANCE)
    tips = [arrow.tip for arrow in result.arrows if arrow.region == region_index]
    return [
        (arrow.get("phrase") or "").lower()
        for arrow in label.get("arrows") or ()
        if any(math.dist(tip, arrow["tip"]) <= tolerance for tip in tips)
    ]


def count_relevant_targets(labels, pattern):
    """Count the labelled targets whose phrase matches `pattern`. Arrows that share an outline count once."""
    return len(
        {
            (label["id"], str(arrow.get("outline") or arrow["tip"]))
            for label in labels.values()
            for arrow in label.get("arrows") or ()
            if re.search(pattern, (arrow.get("phrase") or "").lower())
        }
    )


def is_judged(result, region_index, labelled_phrases):
    """Return whether the labels decide a hit's relevance. A detected arrow that has no label is wrong."""
    has_arrow = any(arrow.region == region_index for arrow in result.arrows)
    return any(labelled_phrases) or (has_arrow and not labelled_phrases)


def report_precision(labels, results, search):
    """Print the precision at `MAX_RANK`, or at the number relevant. `search` maps a text to figure ids and regions."""
    precisions = {group: [] for group in QUERIES}
    for group, queries in QUERIES.items():
        for text, pattern in queries.items():
            rank = min(MAX_RANK, count_relevant_targets(labels, pattern))
            all_hits, judged_hits = [], []
            for name, region in search(text):
                phrases = list_labelled_phrases(labels[name], results[name], region)
                all_hits.append(any(re.search(pattern, phrase) for phrase in phrases))
                judged_hits += all_hits[-1:] if is_judged(results[name], region, phrases) else []
            precisions[group].append((sum(all_hits[:rank]) / rank, sum(judged_hits[:rank]) / rank))
            print(f"{sum(all_hits[:rank])}/{rank} {sum(judged_hits[:rank])}/{rank} {text}")
    precisions["all"] = list(chain.from_iterable(precisions.values()))
    for group, pairs in precisions.items():
        of_all, of_judged = (100 * statistics.mean(values) for values in zip(*pairs, strict=True))
        print(f"{group}: {of_all:.1f} of all hits, {of_judged:.1f} of judged hits")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="+", type=Path)
    parser.add_argument("--results", nargs="+", type=Path, required=True)
    arguments = parser.parse_args()
    labels = {row["id"]: row for path in arguments.labels for row in map(json.loads, path.read_text().splitlines())}
    results = {result.id: result for path in arguments.results for result in read_results(path)}
    with tempfile.TemporaryDirectory() as directory:
        job_table = JobTable(Database(f"sqlite:///{directory}/figpoint.db", durable=False))
        migrate.upgrade_schema(job_table.database)
        store_results(job_table, *results.values())
        report_precision(labels, results, lambda text: [(hit.id, hit.region) for hit in search_hits(job_table, text)])


if __name__ == "__main__":
    main()
