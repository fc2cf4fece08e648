"""Search by text. Matches are ordered by type, and within a type by word weights, phrase length and quality."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from figpoint_db.search import keys, matching, terms
from figpoint_db.search.hits import MatchType, RankedMatch
from figpoint_db.search.matching import Match, Scope
from figpoint_db.search.terms import CAPTION_FIELDS, PHRASE_FIELDS
from figpoint_db.search.words import extract_words

MAX_QUERY_WORDS = 32  # later words are ignored
MAX_QUERY_CHARACTERS = 2000  # and later characters

# These constants were set by judgement, and not fitted to the queries of the relevance benchmark.
# The weight of a query word that the phrase lacks, relative to one that it has as written or as a synonym.
NARROWER_CONCEPT_WEIGHT = 0.8
CAPTION_WEIGHT = 0.2
LENGTH_EXPONENT = 0.2  # of the ratio of the query's words to a longer phrase's
REPETITION_FACTOR = 0.7  # for each better match from the same figure
MATCHES_PER_DEMOTION = 2  # after this many, a figure's further matches rank as the next type

_TYPE_RANKS = {match_type: rank for rank, match_type in enumerate(MatchType)}


class TextQuery(NamedTuple):
    """The terms of a query's text. Each group has the alternatives for one word.

    Attributes:
        whole_phrase_terms: They match a phrase of just these words.
        phrase_groups: They match the words in a phrase.
        text_groups: They match the words in a phrase or its caption.
    """

    whole_phrase_terms: set[str]
    phrase_groups: list[set[str]]
    text_groups: list[set[str]]


def parse_query(text: str) -> TextQuery:
    """Return the terms of `text`. It has no groups if `text` has only punctuation and stop words."""
    words = extract_words(text[:MAX_QUERY_CHARACTERS])
    words = list({(word.canonical_stem, word.is_negated): word for word in words}.values())[:MAX_QUERY_WORDS]
    phrase_groups = [terms.build_word_terms(PHRASE_FIELDS, [word]) for word in words]
    caption_groups = [terms.build_word_terms(CAPTION_FIELDS, [word]) for word in words]
    text_groups = list(map(set.union, phrase_groups, caption_groups, strict=True))
    return TextQuery(terms.build_whole_phrase_terms(words), phrase_groups, text_groups)


def rank_by_text(connection: Connection, text: str, scope: Scope, max_count: int) -> list[RankedMatch]:
    """Return at most `max_count` regions in `scope` that match `text`, best first. Blank text matches all.

    Where more match, those of the best types are taken, and within a type those of the highest quality.
    """
    query = parse_query(text)
    if not query.text_groups and text.strip():
        return []
    matches: dict[int, RankedMatch] = {}
    for match_type, typed_matches in _find_matches_by_type(connection, query, scope, max_count):
        for key, summary in typed_matches:
            if len(matches) < max_count:
                matches.setdefault(keys.get_region_key(key), RankedMatch(key, summary, match_type))
        if len(matches) == max_count:
            break
    weights = _compute_word_weights(connection, query) if matches else []
    return _sort_matches([(match, _compute_relevance(match, query, weights)) for match in matches.values()])


def _find_matches_by_type(
    connection: Connection, query: TextQuery, scope: Scope, max_count: int
) -> Iterator[tuple[MatchType, list[Match]]]:
    """Yield the matches of each type, best first. Those of a type include the better types'."""

    def find_matches(*groups: set[str]) -> list[Match]:
        return matching.find_matches(connection, scope.restrict(groups), max_count)

    if not query.text_groups:
        yield MatchType.ALL, find_matches()
        return
    yield MatchType.EXACT, find_matches(query.whole_phrase_terms)
    yield MatchType.PHRASE, find_matches(*query.phrase_groups)
    has_several_words, any_phrase_term = len(query.text_groups) > 1, set.union(*query.phrase_groups)
    # One probe replaces two queries with no result, which for common words are the most expensive.
    if matching.find_matches(connection, scope.restrict(query.text_groups), 1):
        if has_several_words:
            yield MatchType.CONTEXT, find_matches(*query.text_groups, any_phrase_term)
        yield MatchType.CAPTION, find_matches(*query.text_groups)
    elif has_several_words:
        # Rare words first, so that a common word's matches do not use up `max_count`.
        weights = _compute_word_weights(connection, query)
        yield MatchType.PARTIAL, find_matches(query.phrase_groups[weights.index(max(weights))])
        yield MatchType.PARTIAL, find_matches(any_phrase_term)


def _compute_word_weights(connection: Connection, query: TextQuery) -> list[float]:
    """Return each word's inverse document frequency. A single word needs none."""
    if len(query.text_groups) < 2:
        return [1.0] * len(query.text_groups)
    return [-math.log(frequency) for frequency in matching.estimate_frequencies(connection, query.text_groups)]


def _compute_relevance(match: RankedMatch, query: TextQuery, weights: Sequence[float]) -> float:
    """Return a value that orders the matches of one type."""
    quality, summary = keys.get_quality(match.key), match.summary
    if match.match_type in (MatchType.EXACT, MatchType.CAPTION, MatchType.ALL):
        return quality
    other_weight = NARROWER_CONCEPT_WEIGHT if match.match_type is MatchType.PHRASE else CAPTION_WEIGHT
    matched_weight = sum(
        weight * (other_weight if group.isdisjoint(summary.phrase_terms) else 1)
        for group, weight in zip(query.phrase_groups, weights, strict=True)
    )
    length_factor: float = (len(weights) / max(summary.word_count, len(weights))) ** LENGTH_EXPONENT
    return quality * length_factor * matched_weight / sum(weights)


def _sort_matches(scored_matches: Sequence[tuple[RankedMatch, float]]) -> list[RankedMatch]:
    """Sort matches by type and relevance, demoting each for the better ones from its figure."""
    figure_counts: Counter[int] = Counter()
    ranked_matches = []
    for rank, negative_relevance, key, match in sorted(
        (_TYPE_RANKS[match.match_type], -relevance, match.key, match) for match, relevance in scored_matches
    ):
        figure_key = keys.get_figure_key(key)
        count = figure_counts[figure_key]
        figure_counts[figure_key] += 1
        demoted_rank = rank + count // MATCHES_PER_DEMOTION
        ranked_matches.append((demoted_rank, negative_relevance * REPETITION_FACTOR**count, key, match))
    return [match for *_, match in sorted(ranked_matches)]
