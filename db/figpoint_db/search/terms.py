"""Words and attributes as index terms. Both databases get the same terms, and neither parses the user's query.

A term's first letter is its field. Filters are terms too, so that the index applies them while it scans.
A change to the terms of an entry requires a new `entries.FORMAT_VERSION`.
"""

import hashlib
import math
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from figpoint.filters import Filter
from figpoint.licenses import normalize_license
from figpoint_db.search.keys import SCORE_STEPS
from figpoint_db.search.words import Word

_SCORE_PREFIX_LENGTHS = (2, 3, 4)  # of a score's four digits: tenths, hundredths and thousandths

type TermQuery = Sequence[Collection[str]]  # an entry matches if it has a term from each group


class Field(StrEnum):
    """The prefix of a term."""

    PHRASE_WORD = "p"
    PHRASE_CONCEPT = "q"
    PHRASE_NEGATED_WORD = "n"
    CAPTION_WORD = "t"
    CAPTION_CONCEPT = "u"
    CAPTION_NEGATED_WORD = "v"
    WHOLE_PHRASE = "w"
    KIND = "k"
    COLOUR = "c"
    MODALITY = "m"
    LICENSE = "l"
    POINTER_SCORE = "a"
    REGION_SCORE = "r"
    PHRASE_SCORE = "s"


class TextFields(NamedTuple):
    """The fields that hold one text."""

    word: Field
    concept: Field
    negated_word: Field


PHRASE_FIELDS = TextFields(Field.PHRASE_WORD, Field.PHRASE_CONCEPT, Field.PHRASE_NEGATED_WORD)
CAPTION_FIELDS = TextFields(Field.CAPTION_WORD, Field.CAPTION_CONCEPT, Field.CAPTION_NEGATED_WORD)


def build_terms(field: Field, values: Iterable[object]) -> list[str]:
    """Return the terms for `values`, which must consist of letters, digits and underscores."""
    return [f"{field}{value}".replace("_", "") for value in values]


def build_word_terms(fields: TextFields, words: Iterable[Word]) -> set[str]:
    """Return the terms of `words` and their concepts. A negated word matches only a negated one, and has no concept."""
    word_terms: set[str] = set()
    for word in words:
        field = fields.negated_word if word.is_negated else fields.word
        word_terms.update((field + word.stem, field + word.canonical_stem))
        if not word.is_negated:
            word_terms.update(build_concept_terms(fields, word.concept_ids))
    return word_terms


def build_concept_terms(fields: TextFields, concept_ids: Iterable[str]) -> list[str]:
    """Return short terms for concepts, of which an entry has dozens: "UBERON:0002107" gives "u2107" after its field."""
    names = (concept_id.partition(":") for concept_id in concept_ids)
    return [
        fields.concept + (prefix[:1].lower() + name.lstrip("0") if name.isdigit() else _hash_text(name))
        for prefix, _, name in names
    ]


def build_whole_phrase_terms(words: Sequence[Word]) -> set[str]:
    """Return terms that two texts share if they have the same words, as written or as synonyms, in any order."""
    stem_sets = (
        {(word.stem, word.is_negated) for word in words},
        {(word.canonical_stem, word.is_negated) for word in words},
    )
    return {Field.WHOLE_PHRASE + _hash_text(repr(sorted(stems))) for stems in stem_sets if stems}


def build_license_terms(license_keys: Iterable[str]) -> list[str]:
    """Return the terms for normalised licence names."""
    return build_terms(Field.LICENSE, map(_hash_text, license_keys))


def build_score_terms(field: Field, score: float | None) -> list[str]:
    """Return the prefixes of the digits of `score` as terms: 0.873 gives 08, 087 and 0873."""
    digits = "" if score is None else f"{round(score * SCORE_STEPS):04}"
    return build_terms(field, (digits[:length] for length in _SCORE_PREFIX_LENGTHS if digits))


def build_score_range_terms(field: Field, min_score: float) -> list[str]:
    """Return terms of which an entry has one if and only if its score is at least `min_score`."""
    prefixes, step = [], math.ceil(round(min_score * SCORE_STEPS, 6))
    while step <= SCORE_STEPS:
        length = next(length for length in _SCORE_PREFIX_LENGTHS if step % 10 ** (4 - length) == 0)
        prefixes.append(f"{step:04}"[:length])
        step += 10 ** (4 - length)
    return build_terms(field, prefixes or ["none"])


def build_filter_query(result_filter: Filter, concept_ids: Iterable[str]) -> TermQuery:
    """Return the query for the entries that pass `result_filter`, and whose phrase has all of `concept_ids`."""
    min_scores = {
        Field.POINTER_SCORE: result_filter.min_score,
        Field.REGION_SCORE: result_filter.min_region_score,
        Field.PHRASE_SCORE: result_filter.min_phrase_score,
    }
    groups = [
        build_terms(Field.KIND, result_filter.kinds),
        build_terms(Field.COLOUR, result_filter.colours),
        build_terms(Field.MODALITY, result_filter.modalities),
        build_license_terms(map(normalize_license, result_filter.licenses)),
        *([term] for term in build_concept_terms(PHRASE_FIELDS, concept_ids)),
        *(build_score_range_terms(field, min_score) for field, min_score in min_scores.items() if min_score > 0),
    ]
    return [group for group in groups if group]


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
