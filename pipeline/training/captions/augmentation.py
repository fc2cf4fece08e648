"""Variants of the labelled mentions: with other pointer words, with other phrases, in lists, and without a mention."""

import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from figpoint.captions.mentions import find_mentions
from figpoint.captions.phrases import MAX_IMPLICIT_LENGTH
from figpoint.captions.tagger import NO_ANCHOR
from figpoint.results import Span, TargetType
from training.captions.examples import Example, parse_written_line

MARKER_VARIANT_FRACTION = 1 / 3
IMPLICIT_VARIANT_FRACTION = 0.3
REPEAT_COUNT = 3  # of each example, and of its variants with another phrase
EXTRA_FIGURE_REPEAT_COUNT = 2  # since these labels were made with the image in view
TYPED_PHRASE_REPEAT_COUNT = 8
TYPED_PHRASES_PATH = Path(__file__).with_name("typed_phrases.toml")
POINTER_ASIDE = re.compile(r" ?\((?:[\w-]+ ){0,4}(?:arrow(?: ?head)?|asterisk|star)s?\)", re.IGNORECASE)

MARKER_NOUNS = (
    *("asterisk", "asterisks", "star", "stars", "*", "**", "circle", "circles", "circled", "encircled", "ellipse"),
    *("oval", "dotted line", "dashed outline", "box", "boxed area", "rectangle", "square", "triangle", "pointer"),
)
COLOUR_WORDS = ("white", "black", "red", "yellow", "blue", "green")
LIST_FRACTION = 0.08  # sentences that list several targets, for each example
# `a` and `b` are colours. The targets are numbered in the order of their mentions, and `other` is no target.
_LIST_TEMPLATES = (
    "{a} and {b} arrows indicate «{0}» and «{1}», respectively.",
    "The {a} and {b} arrowheads show the «{0}» and the «{1}» respectively.",
    "Arrows and asterisks mark «{0}» and «{1}», respectively.",
    "«{0}» and «{1}» are indicated by {a} and {b} arrows, respectively.",
    "Note the «{0}» and «{1}» (arrow and arrowhead, respectively).",
    "{other} is present in the «{0}» ({a} arrow) and the «{1}» (arrowhead).",
    "The image shows {other} around both the «{0}» (arrows) and «{1}» ({a} arrows).",
    "In this case of {other}, there is «{0}» (asterisk) with «{1}» (arrows).",
    "Section through {other}, showing «{0}» (arrows) next to the «{1}» (star).",
    "{a} arrow: «{0}»; {b} arrow: «{1}».",
)


def augment_examples(examples: Sequence[Example], generator: random.Random) -> list[Example]:
    """Return `examples` and their variants, each repeated in proportion to its sampling weight."""
    explicit = [*examples]
    explicit += [
        _replace_span(example, example.anchor, generator.choice(MARKER_NOUNS))
        for example in examples
        if generator.random() < MARKER_VARIANT_FRACTION
        and example.text[slice(*example.anchor)].lower().startswith("arrow")
    ]
    implicit = [example for example in remove_mentions(examples) if generator.random() < IMPLICIT_VARIANT_FRACTION]
    from_figures = [example for example in explicit if example.source in ("arrows", "plates")]
    swapped = list(_swap_phrases(explicit, generator))
    lists = list(_compose_lists(examples, generator))
    return (explicit + implicit) * REPEAT_COUNT + from_figures * EXTRA_FIGURE_REPEAT_COUNT + swapped + lists


def _compose_lists(examples: Sequence[Example], generator: random.Random) -> Iterator[Example]:
    """Yield the mentions of sentences that each list two phrases of `examples`."""
    phrases = [example.text[slice(*target.span)] for example in examples for target in example.targets]
    phrases = [phrase for phrase in phrases if re.fullmatch(r"[\w -]+", phrase) and not find_mentions(f"({phrase})")]
    for _ in range(round(LIST_FRACTION * REPEAT_COUNT * len(examples))):
        (a, b), (other, *targets) = generator.sample(COLOUR_WORDS, 2), generator.choices(phrases, k=3)
        line = generator.choice(_LIST_TEMPLATES).format(*targets, a=a, b=b, other=other)
        with suppress(ValueError):  # a phrase ends in a word that names a pointer there
            yield from parse_written_line(line[0].upper() + line[1:])


def insert_typed_phrases(examples: Sequence[Example], generator: random.Random) -> Iterator[Example]:
    """Yield random `examples` with their phrase replaced by each of `typed_phrases.toml`, and with its type."""
    hosts = [example for example in examples if example.targets and example.window[1] - example.window[0] < 140]
    for target_type, phrases in tomllib.loads(TYPED_PHRASES_PATH.read_text("utf-8")).items():
        types = np.array([target_type == each for each in TargetType], np.float32)
        for phrase in phrases.split(",") * TYPED_PHRASE_REPEAT_COUNT:
            host = generator.choice(hosts)
            example = _replace_span(host, host.targets[0].span, phrase.strip())
            yield example._replace(targets=[example.targets[0]._replace(type_probabilities=types)])


def remove_mentions(examples: Sequence[Example]) -> Iterator[Example]:
    """Yield each short text whose mentions are all bracketed, without them and with their phrases as joint targets."""
    examples_by_text = defaultdict(list)
    for example in examples:
        examples_by_text[example.text].append(example)
    for text, group in examples_by_text.items():
        asides = list(POINTER_ASIDE.finditer(text))
        if len(text) <= MAX_IMPLICIT_LENGTH and len(asides) == len(group) == len(find_mentions(text)):
            targets = [target._replace(probability=1 / len(group)) for example in group for target in example.targets]
            example = group[0]._replace(window=(0, len(text)), anchor=NO_ANCHOR, targets=targets)
            for aside in reversed(asides):
                example = _replace_span(example, aside.span(), "")
            yield example


def _swap_phrases(examples: Sequence[Example], generator: random.Random) -> Iterator[Example]:
    """Yield each example with the phrases of others that have its target type and are also, or also not, from eLife."""
    groups = defaultdict(list)
    for example in examples:
        for target in example.targets:
            types = target.type_probabilities
            groups[example.source == "eLife", types.argmax() if types.any() else None].append(example)
    for group in groups.values():
        for example in group * REPEAT_COUNT:
            donor = generator.choice(group)
            yield _replace_span(example, example.targets[0].span, donor.text[slice(*donor.targets[0].span)])


def _replace_span(example: Example, span: Span, replacement: str) -> Example:
    """Replace `span` of the example's text, and shift the offsets that follow it."""

    def shift(offsets: Span) -> Span:
        start, end = (
            offset if offset <= span[0] else max(offset, span[1]) + len(replacement) - (span[1] - span[0])
            for offset in offsets
        )
        return start, end

    return example._replace(
        text=example.text[: span[0]] + replacement + example.text[span[1] :],
        window=shift(example.window),
        anchor=shift(example.anchor),
        targets=[target._replace(span=shift(target.span)) for target in example.targets],
    )
