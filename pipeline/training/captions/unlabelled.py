"""Mentions for the teacher to label, made by recombining train captions and inserting pointer words."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable

from figpoint.captions.mentions import find_mentions
from figpoint.captions.sentences import split_sentences
from figpoint.captions.tagger import NO_ANCHOR
from training.captions.augmentation import COLOUR_WORDS, MARKER_NOUNS, POINTER_ASIDE
from training.captions.examples import Example

MAX_SENTENCE_LENGTH = 240  # characters
IMPLICIT_FRACTION = 0.08  # of the sentences get no mention
RECOMBINED_FRACTION = 0.4

_ARROW_NOUNS = ("arrow", "arrow", "arrow", "arrows", "arrows", "arrowhead", "arrowheads")
_MODIFIERS = (*COLOUR_WORDS, "thin", "thick", "long", "short", "open", "curved")
_ASIDES = (*[" ({})"] * 12, " [{}]", " (see {})", " (indicated by the {})", ", marked by {}", " as shown by the {}")
_SUBJECTS = ("The {} indicates ", "The {} points to ", "{} show ", "{}: ", "{} denotes ", "The {} is marking ", "{}, ")
_SHOWING = re.compile(r"\b(?:show(?:s|ing|ed)|reveal(?:s|ing|ed)|demonstrat(?:es|ing|ed)|[Nn]ote|[Tt]here (?:is|are)) ")
_CONNECTIVE = re.compile(r" (?:in the|of the|with|and|at the|within the|showing|shows|is|are|which|from the) ")
_PHRASE_END = re.compile(
    r"(?<=\w\w\w)(?<!\bthe)(?<!\band)(?<!\bare)(?<!\bwas)(?<!with)(?<!ing)(?<!ed)"
    r"(?=[,;]| (?:in|at|on|with|within|and|is|are|was|were|which|that|from|between|along|\w{3,}ing)\b)"
)


def generate_unlabelled_examples(texts: Iterable[str], count: int) -> list[Example]:
    """Return `count` distinct examples without targets, from the sentences of `texts`."""
    generator = random.Random(0)
    sentences = [
        POINTER_ASIDE.sub("", text[start:end]).strip()
        for text in texts
        for start, end in split_sentences(text)
        if len(text[start:end].split()) > 4
    ]
    continuations = defaultdict(list)
    for sentence in sentences:
        for match in _CONNECTIVE.finditer(sentence):
            continuations[match[0]].append(sentence[match.end() :])
    examples: dict[tuple[str, int], Example] = {}
    while len(examples) < count:
        text = generator.choice(sentences)
        if generator.random() < RECOMBINED_FRACTION and (matches := list(_CONNECTIVE.finditer(text))):
            match = generator.choice(matches)
            text = text[: match.end()] + generator.choice(continuations[match[0]])
        if len(text) > MAX_SENTENCE_LENGTH:
            continue
        if not find_mentions(text):
            if generator.random() < IMPLICIT_FRACTION:
                examples[text, 0] = Example(text, (0, len(text)), NO_ANCHOR)
                continue
            text = _insert_mentions(text, generator)
        for mention in find_mentions(text):
            examples[text, mention.anchor[0]] = Example(text, mention.window, mention.anchor)
    return list(examples.values())[:count]


def _insert_mentions(text: str, generator: random.Random) -> str:
    """Make a pointer the subject of `text`, or put one to three mentions after its noun phrases."""

    def sample_pointer() -> str:
        noun = generator.choice(MARKER_NOUNS if generator.random() < 0.2 else _ARROW_NOUNS)
        return f"{generator.choice(_MODIFIERS)} {noun}" if generator.random() < 0.4 else noun

    verb = _SHOWING.search(text)
    if verb and generator.random() < 0.25:
        subject = generator.choice(_SUBJECTS).format(sample_pointer())
        return subject[0].upper() + subject[1:] + text[verb.end() :]
    positions = [match.start() for match in _PHRASE_END.finditer(text, verb.end() if verb else 0)]
    positions += [len(text.rstrip(". "))] * max(1, len(positions) // 2)
    template = generator.choice(_ASIDES)
    for position in sorted(set(generator.choices(positions, k=generator.choice((1, 1, 1, 2, 2, 3)))), reverse=True):
        text = text[:position] + template.format(sample_pointer()) + text[position:]
    return text
