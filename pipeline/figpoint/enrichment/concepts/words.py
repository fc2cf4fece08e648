"""Normalisation of text to the canonical words by which concepts are looked up."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from figpoint.enrichment.concepts.abbreviations import find_definition
from figpoint.results import Span

MIN_CASELESS_ABBREVIATION_LENGTH = 3  # "hcc" is an abbreviation, but "la" is not
_STOP_WORDS = frozenset({"of", "the", "in", "within"})
_TOKEN = re.compile(r"(?P<word>[^\W_](?:[^\W_]|[\u0300-\u036f])*)(?:['’]s\b)?|[^\w\s'’\"“”‘‐‑–-]")
_BRITISH_SPELLING = re.compile(r"[ao](?=e.)|(?<=\w\w[^aeiou]o)u(?=rs?$)")
_PLURAL_ENDING = re.compile(r"(?<=\w\w)(?:ies|(?<=ss|sh|ch)es|(?<=x)es|(?<=a)e|(?<![siu])s)$")


class Lexicon(Struct, frozen=True):
    """The word lists of the concept table.

    Attributes:
        word_forms: The canonical word of each adjective, irregular plural or variant, such as "kidney" for "renal".
        abbreviations: The expansion of each abbreviation, in upper case.
        versions: The release of each ontology, and of the package that supplied them.
    """

    word_forms: dict[str, str]
    abbreviations: dict[str, str]
    versions: dict[str, str]


class Word(NamedTuple):
    """A canonical word, and the span of the text that it stands for."""

    text: str
    span: Span


@lru_cache(maxsize=4096)
def normalize_spelling(word: str) -> str:
    """Return `word` in lower case, without accents, British digraphs or a regular plural ending."""
    word = "".join(
        letter for letter in unicodedata.normalize("NFKD", word.lower()) if not unicodedata.combining(letter)
    )
    word = _PLURAL_ENDING.sub(lambda ending: "y" if ending[0] == "ies" else "", word)
    return _BRITISH_SPELLING.sub("", word)


def split_word_runs(text: str, lexicon: Lexicon, context: str = "") -> list[list[Word]]:
    """Return the canonical words of `text` in runs that end at punctuation.

    Abbreviations are expanded by their definition in `context`, or else by `lexicon`.
    """
    runs: list[list[Word]] = [[]]
    for match in _TOKEN.finditer(text):
        if match["word"]:
            expansion = _expand_abbreviation(match["word"], lexicon, context)
            runs[-1] += [Word(word, match.span()) for word in _canonicalize_words(expansion, lexicon)]
        elif runs[-1]:
            runs.append([])
    return runs


def _expand_abbreviation(word: str, lexicon: Lexicon, context: str) -> str:
    singular = word[:-1] if word.endswith("s") and word[:-1].isupper() and len(word) > 2 else word
    key = singular.upper() if len(singular) >= MIN_CASELESS_ABBREVIATION_LENGTH else singular
    return find_definition(singular, context) or lexicon.abbreviations.get(key, word)


def _canonicalize_words(text: str, lexicon: Lexicon) -> Iterator[str]:
    for match in _TOKEN.finditer(text):
        if match["word"] and (word := normalize_spelling(match["word"])) not in _STOP_WORDS:
            yield lexicon.word_forms.get(word, word)
