"""The numbers of a search's matches by modality, concept and licence."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from figpoint_db.search.entries import Summary

MAX_FACET_VALUES = 20


class FacetValue(Struct, frozen=True):
    """The number of matching regions with `value`, which the filter of the facet's name accepts."""

    value: str
    label: str
    count: int


class Facets(Struct, frozen=True):
    """The commonest values of each facet, commonest first. Regions with no value are not counted."""

    modality: list[FacetValue]
    concept: list[FacetValue]
    license: list[FacetValue]


def count_facets(summaries: Sequence[Summary]) -> Facets:
    """Return the facets of the regions that `summaries` describe."""
    return Facets(
        modality=_count_values(summary.modality for summary in summaries),
        concept=_count_values((value for summary in summaries for value in summary.concept_ids), get_concept_label),
        license=_count_values(summary.license for summary in summaries),
    )


def _count_values(values: Iterable[str | None], get_label: Callable[[str], str] = str) -> list[FacetValue]:
    counts = sorted(Counter(filter(None, values)).items(), key=lambda item: (-item[1], item[0]))
    return [FacetValue(value, get_label(value), count) for value, count in counts[:MAX_FACET_VALUES]]


def get_concept_label(concept_id: str) -> str:
    """Return the concept's label, or `concept_id` if the concept table lacks it."""
    from figpoint.enrichment.concepts import get_concept  # it imports NumPy

    concept = get_concept(concept_id)
    return concept.label if concept else concept_id
