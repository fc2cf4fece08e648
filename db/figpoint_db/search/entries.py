"""The index entries of a result: one for each arrow or marker that has a region."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from figpoint.licenses import get_license_key
from figpoint.results import Pointer, Result, Span
from figpoint_db.search import keys, terms
from figpoint_db.search.keys import PointerAddress
from figpoint_db.search.terms import CAPTION_FIELDS, PHRASE_FIELDS, Field, TextFields
from figpoint_db.search.words import Word, extract_words

FORMAT_VERSION = 4  # increment it when keys, terms or the concept table change; the index is then rebuilt at start-up

MAX_CAPTION_LENGTH = 4000  # characters of a caption that are indexed with each of its pointers
MAX_CAPTION_ANCESTORS = 16  # of each concept in a caption, nearest first; a phrase's concepts keep all of theirs
SUBCAPTION_PREFIX_LENGTH = 12  # characters that suffice to locate a sub-caption in its caption

_PANEL_LABEL_PATTERN = re.compile(r"\([A-Za-z]\)")  # "(B)" is not the B of "hepatitis B"


class Summary(Struct, frozen=True, array_like=True, gc=False):
    """What ranking and facets need of an entry, so that only one page of results is loaded.

    Attributes:
        phrase_terms: The terms of the phrase's words and own concepts, without their ancestors.
        word_count: The number of the phrase's distinct words.
        concept_ids: The region's concepts.
        modality: The panel's modality.
        license: The figure's licence, as a filter names it, or "".
    """

    phrase_terms: tuple[str, ...]
    word_count: int
    concept_ids: tuple[str, ...]
    modality: str | None
    license: str


decode_summary = msgspec.msgpack.Decoder(Summary).decode


class Entry(NamedTuple):
    """A row of the index. `summary` is a `Summary` in MessagePack, and `terms` are separated by spaces."""

    key: int
    summary: bytes
    terms: str
    embedding: bytes | None


def build_entries(figure_key: int, result: Result) -> list[Entry]:
    """Return the index entries of `result`, the result of the figure `figure_key`."""
    if not result.regions:
        return []
    from figpoint.enrichment.concepts import join_context  # it imports NumPy

    license_key, context = get_license_key(result), join_context(result)
    caption_terms_by_panel: dict[int, set[str]] = {}
    entries = []
    pointers_by_kind: dict[bool, Sequence[Pointer]] = {False: result.arrows, True: result.markers}
    for is_marker, pointers in pointers_by_kind.items():
        for number, pointer in enumerate(pointers):
            if pointer.region is None:
                continue
            region, modality = result.regions[pointer.region], result.panels[pointer.panel].modality
            if pointer.panel not in caption_terms_by_panel:
                caption_words = extract_words(_get_panel_text(result, pointer.panel), context)
                caption_terms_by_panel[pointer.panel] = _build_text_terms(CAPTION_FIELDS, caption_words)
            words = _extract_phrase_words(pointer, result.caption or "", context)
            # What the phrase negates is not found through another sentence of the caption either.
            absent_words = (word._replace(is_negated=False) for word in words if word.is_negated)
            entry_terms = [
                *sorted(_build_text_terms(PHRASE_FIELDS, words)),
                *sorted(caption_terms_by_panel[pointer.panel] - terms.build_word_terms(CAPTION_FIELDS, absent_words)),
                *sorted(terms.build_whole_phrase_terms(words)),
                *terms.build_terms(Field.KIND, [pointer.kind]),
                *terms.build_terms(Field.COLOUR, [pointer.colour]),
                *terms.build_terms(Field.MODALITY, filter(None, [modality])),
                *terms.build_score_terms(Field.POINTER_SCORE, pointer.score),
                *terms.build_score_terms(Field.REGION_SCORE, region.score),
                *terms.build_score_terms(Field.PHRASE_SCORE, pointer.phrase_score),
                *terms.build_license_terms([license_key]),
            ]
            summary = Summary(
                phrase_terms=tuple(sorted(terms.build_word_terms(PHRASE_FIELDS, words))),
                word_count=len({word.canonical_stem for word in words}),
                concept_ids=tuple(concept.id for concept in region.concepts),
                modality=modality,
                license=license_key,
            )
            address = PointerAddress(figure_key, pointer.region, is_marker, number)
            key = keys.pack_key(address, pointer.score, region.score, pointer.phrase_score)
            entries.append(Entry(key, msgspec.msgpack.encode(summary), " ".join(entry_terms), region.embedding))
    return entries


def _extract_phrase_words(pointer: Pointer, caption: str, context: str) -> list[Word]:
    """The caption may negate a phrase that has no negation of its own: "effusion" in "no effusion (arrow)"."""
    from figpoint.captions import is_negated  # it imports NumPy

    phrase = pointer.phrase or ""
    offset = pointer.phrase_span[0] if pointer.phrase_span else caption.find(phrase)

    def is_negated_in_caption(span: Span) -> bool:
        return offset >= 0 and is_negated(caption, (offset + span[0], offset + span[1]))

    return extract_words(phrase, context, is_negated_in_caption)


def _build_text_terms(fields: TextFields, words: Sequence[Word]) -> set[str]:
    """Return the terms of `words`, their concepts and those concepts' ancestors."""
    concept_ids = {concept_id for word in words if not word.is_negated for concept_id in word.concept_ids}
    ancestor_terms = (_build_ancestor_terms(fields, concept_id) for concept_id in concept_ids)
    return terms.build_word_terms(fields, words).union(*ancestor_terms)


@lru_cache(maxsize=4096)
def _build_ancestor_terms(fields: TextFields, concept_id: str) -> Sequence[str]:
    from figpoint.enrichment.concepts import list_ancestors  # it imports NumPy

    ancestors = list_ancestors(concept_id)[: MAX_CAPTION_ANCESTORS if fields is CAPTION_FIELDS else None]
    return terms.build_concept_terms(fields, (ancestor.id for ancestor in ancestors))


def _get_panel_text(result: Result, panel_index: int) -> str:
    """Return the panel's sub-caption and the text before the first sub-caption, or else the whole caption."""
    caption, subcaption = result.caption or "", result.panels[panel_index].caption
    if subcaption:
        caption = " ".join(caption.split())  # sub-captions have normalised whitespace
        starts = (caption.find(panel.caption[:SUBCAPTION_PREFIX_LENGTH]) for panel in result.panels if panel.caption)
        caption = f"{subcaption}; {caption[: min((start for start in starts if start >= 0), default=0)]}"
    return _PANEL_LABEL_PATTERN.sub(";", caption[:MAX_CAPTION_LENGTH])
