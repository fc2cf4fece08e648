import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint import limits
from figpoint_db.search import keys, terms
from figpoint_db.search.keys import PointerAddress
from figpoint_db.search.terms import CAPTION_FIELDS, Field
from figpoint_db.search.words import extract_words


def extract_stems(text):
    return [word.stem for word in extract_words(text)]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("nodules", "Nodule"),
        ("the thickened walls", "thickening of a wall"),
        ("metastases", "metastasis"),
        ("thrombi", "thrombus"),
        ("sinuses", "sinus"),
        ("septa", "septum"),
        ("vertebrae", "vertebra"),
        ("haemorrhage oedema tumours", "hemorrhage edema tumor"),
        ("Sjogren", "Sjögren’s"),
        ("ground glass fibrosis", "ground-glass ﬁbro\u00adsis"),
        ("PET CT", "PET/CT"),
    ],
)
def test_forms_of_a_word_have_one_stem(query, text):
    assert extract_stems(query) == extract_stems(text) != []


def test_different_words_have_different_stems():
    words = "T1 T2 ileum ilium four for2 α β pus 肺"
    assert len(extract_stems(words)) == len(words.split())


@given(st.text())
def test_a_term_never_needs_escaping(text):
    assert all(term.isalnum() for term in terms.build_word_terms(CAPTION_FIELDS, extract_words(text)))


indexes = st.integers(0, limits.MAX_ARROWS - 1)
addresses = st.builds(PointerAddress, st.integers(1, keys.FIGURE_MASK), indexes, st.booleans(), indexes)
scores = st.integers(0, 1000).map(lambda step: step / 1000)
min_scores = scores | st.floats(0, 1, width=16)


@given(addresses, scores, scores, scores)
def test_a_key_round_trips_and_sorts_by_descending_quality(address, score, region_score, phrase_score):
    key = keys.pack_key(address, score, region_score, phrase_score)
    best_key = keys.pack_key(address._replace(number=0, is_marker=False), 1, 1, 1)
    assert keys.unpack_key(key) == address
    assert 0 <= best_key <= key < 2**63
    assert keys.get_region_key(key) == keys.get_region_key(best_key)
    assert keys.get_quality(key) == pytest.approx((score * region_score * phrase_score) ** (1 / 3), abs=0.001)


@given(min_scores)
def test_range_terms_match_exactly_the_scores_from_the_minimum(min_score):
    range_terms = set(terms.build_score_range_terms(Field.REGION_SCORE, min_score))
    assert len(range_terms) < 30
    for score in (step / 1000 for step in range(1001)):
        assert range_terms.isdisjoint(terms.build_score_terms(Field.REGION_SCORE, score)) == (score < min_score)
