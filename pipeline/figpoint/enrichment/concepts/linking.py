"""Lookup of concepts in text, and of their ancestors."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from figpoint.captions import is_negated
from figpoint.enrichment.concepts.table import MAX_NAME_WORDS, TABLE_NAME, ConceptTable
from figpoint.enrichment.concepts.words import Lexicon, Word, split_word_runs
from figpoint.models import locate_model_file
from figpoint.models.calibration import load_calibration
from figpoint.results import Concept, Result, Span


class ConceptSpan(NamedTuple):
    """A concept, and the character offsets of its name in a text."""

    span: Span
    concept: Concept


class LinkedWord(NamedTuple):
    """A canonical word, the span of the text that it stands for, and the ids of the concepts whose names include it."""

    text: str
    span: Span
    concept_ids: list[str]


def link_concepts(phrase: str | None, context: str | None = None) -> tuple[Concept, ...]:
    """Return the distinct concepts that `phrase` names and does not negate, in order.

    Args:
        phrase: A few words, such as "left renal mass".
        context: The caption and any other text of the article, in which abbreviations may be defined.
    """
    text = phrase or ""
    concepts = (concept for span, concept in find_concept_spans(text, context) if not is_negated(text, span))
    return tuple(dict.fromkeys(concepts))


def join_context(result: Result) -> str:
    """Return the text of `result` in which abbreviations may be defined: its caption and mentions."""
    return "\n".join([result.caption or "", *(result.source.mentions if result.source else ())])


def link_phrase(phrase: str | None, result: Result) -> tuple[Concept, ...]:
    """Return the concepts of `phrase`, expanding the abbreviations that the result's caption and mentions define."""
    return link_concepts(phrase, join_context(result))


def link_words(text: str, context: str = "") -> list[LinkedWord]:
    """Return the canonical words of `text` with their concepts, nested ones included.

    An abbreviation gives each word of its expansion, by its definition in `context` if there is one.
    """
    table, linked_words = _load_table(), []
    for words in split_word_runs(text, load_calibration(TABLE_NAME, Lexicon), context):
        run = [LinkedWord(word.text, word.span, []) for word in words]
        numbered_words = [Word(word.text, (position, position + 1)) for position, word in enumerate(words)]
        for (start, end), index in match_names(table, numbered_words, nested=True):
            concept_id = table.get_concept(index).id
            for word in run[start:end]:
                word.concept_ids.append(concept_id)
        linked_words += run
    return linked_words


def find_concept_spans(text: str, context: str | None = None, *, nested: bool = False) -> list[ConceptSpan]:
    """Return the names of concepts in `text`, by start and then longest first. Names may overlap.

    Args:
        text: A phrase, query or caption.
        context: Text in which abbreviations may be defined.
        nested: Whether to include names inside a longer one, such as "liver" and "tumour" in "liver tumour".
    """
    table = _load_table()
    return [
        ConceptSpan(span, table.get_concept(index))
        for words in split_word_runs(text, load_calibration(TABLE_NAME, Lexicon), context or "")
        for span, index in match_names(table, words, nested=nested)
    ]


def match_names(table: ConceptTable, words: list[Word], *, nested: bool) -> list[tuple[Span, int]]:
    """Return the span and concept index of each name in `words`; unless `nested`, only of the maximal ones."""
    ranges = [
        (start, end) for start in range(len(words)) for end in range(min(len(words), start + MAX_NAME_WORDS), start, -1)
    ]
    texts = [word.text for word in words]
    matches, covered_end = [], 0
    for (start, end), index in zip(ranges, table.find_indexes([texts[slice(*item)] for item in ranges]), strict=True):
        if index is not None and (nested or end > covered_end):
            matches.append(((words[start].span[0], words[end - 1].span[1]), index))
            covered_end = end
    return matches


def get_concept(concept_id: str) -> Concept | None:
    """Return the concept with `concept_id`, such as "UBERON:0002113", or None if the table lacks it."""
    index = _find_id(concept_id)
    return None if index is None else _load_table().get_concept(index)


@lru_cache(maxsize=4096)
def list_ancestors(concept_id: str) -> tuple[Concept, ...]:
    """Return the concepts that `concept_id` is a kind of, a part of or a disease of, nearest first.

    "Hepatocellular carcinoma" has "liver cancer", "neoplasm", "liver" and "mass". An unknown id has none.
    """
    table, index = _load_table(), _find_id(concept_id)
    return () if index is None else tuple(map(table.get_concept, table.list_ancestor_indexes(index)))


def _find_id(concept_id: str) -> int | None:
    return _load_table().find_indexes([[concept_id]])[0] if ":" in concept_id and concept_id.isascii() else None


@cache
def _load_table() -> ConceptTable:
    with locate_model_file(f"{TABLE_NAME}.npy").open("rb") as file:
        return ConceptTable(*(np.load(file) for _ in ConceptTable._fields))
