"""Text as stemmed words with their synonyms and concepts. Queries, phrases and captions are analysed alike.

A change to the analysis requires a new `entries.FORMAT_VERSION`.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from Stemmer import Stemmer  # type: ignore[import-not-found]

from figpoint.results import Span

MAX_WORD_LENGTH = 40

_STOP_WORDS = frozenset(
    re.findall(r"\w+", "a an and are as at be by for from in is it its of on or s that the to with")
)
# The letter in "hepatitis A", which is no article: in upper case after a word, or after a word that takes a letter.
_LETTER_A_PATTERN = re.compile(
    r"(?<=\w[ -])A\b|\b(?i:(?:hepatitis|influenza|h(?:a?e)mophilia|vitamin|type|group|grade|class|stanford)[ -]a)\b"
)
_WORD_PATTERN = re.compile(r"[^\W_]+")
_ACCENT_PATTERN = re.compile("[\u0300-\u036f\u00ad]")  # and the soft hyphen
_BRITISH_PATTERN = re.compile(r"[ao](?=e\w\w)|(?<=\w{3}o)u(?=r)")  # haemorrhage, oedema, tumour
_LATIN_ENDINGS = {"us": "i", "um": "a", "si": "s"}  # of stems: thrombus, septum and metastasis become their plurals


class Word(NamedTuple):
    """A word of a text. An abbreviation gives one for each word of its expansion.

    Attributes:
        stem: The stem as written: "renal", or "hcc".
        canonical_stem: The stem that its synonyms share: "kidney", or that of "carcinoma".
        concept_ids: The concepts whose names include the word.
        is_negated: Whether the text says that it is absent.
    """

    stem: str
    canonical_stem: str
    concept_ids: Sequence[str]
    is_negated: bool


def extract_words(text: str, context: str = "", is_negated_outside: Callable[[Span], bool] | None = None) -> list[Word]:
    """Return the words of `text` in order, without stop words, ignoring case and accents.

    Args:
        text: A query, phrase or caption.
        context: Text that may define the abbreviations in `text`.
        is_negated_outside: Whether the words around `text` negate a span of it.
    """
    from figpoint.captions import is_negated  # these import NumPy, which most commands do not need
    from figpoint.enrichment.concepts import link_words

    text = _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text))
    letter_ends = {match.end() for match in _LETTER_A_PATTERN.finditer(text)}
    words = []
    for canonical_text, span, concept_ids in link_words(text, context):
        written_text = text[slice(*span)].casefold()
        is_stop_word = canonical_text in _STOP_WORDS or (written_text in _STOP_WORDS and not concept_ids)
        if is_stop_word and span[1] not in letter_ends:
            continue
        if (stem := _stem_word(written_text)) and (canonical_stem := _stem_word(canonical_text)):
            is_absent = is_negated(text, span) or bool(is_negated_outside and is_negated_outside(span))
            words.append(Word(stem, canonical_stem, concept_ids, is_absent))
    return words


@lru_cache(maxsize=50_000)
def _stem_word(text: str) -> str:
    """Return the stem of the first run of letters and digits in `text`, or "" if there is none."""
    word = match[0][:MAX_WORD_LENGTH] if (match := _WORD_PATTERN.search(text)) else ""
    if len(word) <= 3:  # CT, MRI and AEG are not English words
        return word
    stem: str = Stemmer("english", 0).stemWord(_BRITISH_PATTERN.sub("", word))  # a stemmer is not thread-safe
    ending = _LATIN_ENDINGS.get(stem[-2:]) if len(stem) > 4 else None
    return stem[:-2] + ending if ending else stem
