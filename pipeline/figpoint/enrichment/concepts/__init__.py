"""Linking of phrases to MONDO, UBERON and Cell Ontology terms, and to figpoint's own terms for findings."""

from figpoint.enrichment.concepts.linking import (
    ConceptSpan,
    find_concept_spans,
    get_concept,
    join_context,
    link_concepts,
    link_phrase,
    link_words,
    list_ancestors,
)

__all__ = [
    "ConceptSpan",
    "find_concept_spans",
    "get_concept",
    "join_context",
    "link_concepts",
    "link_phrase",
    "link_words",
    "list_ancestors",
]
