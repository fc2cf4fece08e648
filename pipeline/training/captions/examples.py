"""Labelled mentions: from the caption set, from figures with labelled phrases, and from written sentences."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from figpoint.captions.mentions import Mention, find_mentions, select_window
from figpoint.captions.sentences import normalize_spaces, split_sentences
from figpoint.captions.tagger import PhraseCandidate
from figpoint.imaging.arrays import Floats
from figpoint.results import ArrowKind, Span, TargetType
from training.datasets.rows import Row, read_train_rows

WRITTEN_PATH = Path(__file__).with_name("written.txt")
FIGURE_SETS = ("arrows", "plates", "figures", "markers")
_AGENT = re.compile(r"\b(?:by|with)(?: \w+){0,3} $")


class Example(NamedTuple):
    """One mention in `text`, with its target distribution. The probability that `targets` leave is of no phrase.

    `source` is the data set or journal. Unknown types have all zeros.
    """

    text: str
    window: Span
    anchor: Span
    targets: Sequence[PhraseCandidate] = ()
    article: str | None = None
    source: str = ""


def read_figure_rows(data_directory: Path) -> list[Row]:
    """Return the train figures that have a caption and arrows or markers, with `set` naming their data set."""
    return [
        row | {"set": name}
        for name in FIGURE_SETS
        for row in read_train_rows(data_directory, name)
        if row["caption"] and (row.get("arrows") or row.get("markers"))
    ]


def read_labelled_examples(data_directory: Path) -> list[Example]:
    """Return every labelled mention."""
    return [
        *(example for row in read_train_rows(data_directory, "captions") for example in convert_caption_row(row)),
        *(example for row in read_figure_rows(data_directory) for example in convert_figure_row(row)),
        *(example for line in WRITTEN_PATH.read_text("utf-8").splitlines()[1:] for example in parse_written_line(line)),
    ]


def convert_caption_row(row: Row) -> Iterator[Example]:
    """Yield the mentions of a row of the caption set, except those whose phrase is outside their window."""
    text = normalize_spaces(row["text"])
    for mention in row["mentions"]:
        anchor, span = tuple(mention["marker"]), mention["phrase"]
        window = select_window(text, split_sentences(text), anchor)
        if not span or window[0] <= span[0] < span[1] <= window[1]:
            targets = [_build_target(text, span, [mention["target_type"]])] if span else []
            yield Example(text, window, anchor, targets, row["article"], row["source"])


def convert_figure_row(row: Row) -> Iterator[Example]:
    """Yield the mentions of a figure that its labelled phrases, which have no offsets, can be aligned to."""
    text = normalize_spaces(row["caption"])
    pointers = [pointer for pointer in row["markers" if "markers" in row else "arrows"] if pointer.get("phrase")]
    spans = {
        match.span(): pointer["phrase"]
        for pointer in pointers
        for match in re.finditer(re.escape(normalize_spaces(pointer["phrase"])), text)
    }
    mentions = find_mentions(text)
    for mention in mentions:
        is_labelled = isinstance(mention.description.kind, ArrowKind) != ("markers" in row)
        if is_labelled and (span := _align_phrase(text, mention, mentions, list(spans))):
            types = [pointer.get("target_type") for pointer in pointers if pointer["phrase"] == spans[span]]
            targets = [_build_target(text, span, types)]
            yield Example(text, mention.window, mention.anchor, targets, row["article"], row["set"])


def parse_written_line(line: str) -> Iterator[Example]:
    """Yield the mentions of a sentence that has one «phrase» for each, in order.

    An empty pair is no phrase, and «=» repeats the previous phrase.

    Raises:
        ValueError: The numbers of mentions and phrases differ.
    """
    text, spans = "", list[Span | None]()
    for index, part in enumerate(re.split("[«»]", line)):
        if index % 2 and part in ("", "="):
            spans.append(spans[-1] if part else None)
            continue
        if index % 2:
            spans.append((len(text), len(text) + len(part)))
        text += part
    mentions = find_mentions(text)
    if len(mentions) != len(spans):
        raise ValueError(f"{len(mentions)} mentions and {len(spans)} phrases in {line!r}")
    for mention, span in zip(mentions, spans, strict=True):
        window = min(mention.window[0], (span or mention.window)[0]), mention.window[1]
        yield Example(text, window, mention.anchor, [_build_target(text, span, [])] if span else [], None, "written")


def _align_phrase(text: str, mention: Mention, mentions: list[Mention], spans: list[Span]) -> Span | None:
    """Return the nearest of `spans` on the side of `mention` where its target is, with no other mention between."""
    start, end = mention.window
    anchors = [other.anchor for other in mentions if start <= other.anchor[0] < end]
    spans = [span for span in spans if start <= span[0] and span[1] <= end]
    if len(anchors) > 1:
        if text[mention.extent[0]] in "([" or _AGENT.search(text, start, mention.anchor[0]):
            start, end = (
                max((last for _, last in anchors if last <= mention.anchor[0]), default=start),
                mention.anchor[0],
            )
        else:
            start, end = (
                mention.anchor[1],
                min((first for first, _ in anchors if first > mention.anchor[0]), default=end),
            )
        spans = [span for span in spans if start <= span[0] and span[1] <= end]
    return min(
        spans, key=lambda s: (max(mention.anchor[0] - s[1], s[0] - mention.anchor[1]), s[0] - s[1]), default=None
    )


def _build_target(text: str, span: Span, type_names: list[str | None]) -> PhraseCandidate:
    """Return a certain target for `span` without its leading article."""
    article = re.match(r"(?i)(?:an?|the) (?=\w)", text[span[0] : span[1]])
    counts = Counter(type_names)
    type_counts: Floats = np.array([counts[target_type] for target_type in TargetType], np.float32)
    start = span[0] + (article.end() if article else 0)
    return PhraseCandidate((start, span[1]), 1.0, type_counts / max(type_counts.sum(), 1))
