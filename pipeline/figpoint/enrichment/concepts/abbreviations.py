"""Extraction of the abbreviations that a text defines."""

import re
from collections.abc import Iterator
from itertools import islice

MAX_DEFINITION_LENGTH = 80  # characters
MAX_OCCURRENCE_COUNT = 50  # of one abbreviation that are examined
_SHAPE = re.compile(r"(?=.*[A-Z].*[A-Z]|[A-Z][a-z]?$)[A-Za-z]\w{0,7}")
_PRECEDING_WORDS = re.compile(r"[\w '’/-]+(?= [(\[]$)")
_FOLLOWING_WORDS = re.compile(rf"(?: ?[,:=(–—]| -) ?(?P<words>[\w '’/-]{{3,{MAX_DEFINITION_LENGTH}}})(?=[;,.)\]\n]|$)")


def find_definition(abbreviation: str, context: str) -> str | None:
    """Return the words that `context` defines `abbreviation` by, if it has the shape of an abbreviation.

    The forms are "inferior vena cava (IVC)", "IVC (inferior vena cava)" and "IVC, inferior vena cava", where a colon,
    an equals sign or a dash may replace the comma. As in Schwartz and Hearst (2003), the abbreviation's letters must
    occur in the definition in order, and the first must start it.
    """
    if not _SHAPE.fullmatch(abbreviation) or abbreviation not in context:
        return None
    for words in _generate_definitions(abbreviation, context):
        characters = iter(words[1:].lower())
        if (
            words[0].lower() == abbreviation[0].lower()
            and len(abbreviation) < len(words)
            and len(words.split()) <= min(2 * len(abbreviation), len(abbreviation) + 3)
            and all(letter in characters for letter in abbreviation[1:].lower())
        ):
            return words
    return None


def _generate_definitions(abbreviation: str, context: str) -> Iterator[str]:
    """Yield the word sequences beside `abbreviation` that may define it, those with its initials first."""
    for match in islice(re.finditer(rf"\b{abbreviation}s?\b", context), MAX_OCCURRENCE_COUNT):
        if preceding := _PRECEDING_WORDS.search(context, max(0, match.start() - MAX_DEFINITION_LENGTH), match.start()):
            words = preceding[0].split()
            for word_count in (len(abbreviation), *range(1, len(words) + 1)):
                if words:
                    yield " ".join(words[-word_count:])
        if (following := _FOLLOWING_WORDS.match(context, match.end())) and following["words"].strip():
            yield following["words"].strip()
