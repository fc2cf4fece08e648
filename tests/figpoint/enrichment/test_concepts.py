import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint.enrichment.concepts import find_concept_spans, get_concept, link_concepts, list_ancestors

KIDNEY, LIVER, HCC = "UBERON:0002113", "UBERON:0002107", "MONDO:0007256"


def link_ids(phrase, context=None):
    return [concept.id for concept in link_concepts(phrase, context)]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("hepatocellular carcinoma", [HCC]),
        ("two small HCCs", [HCC]),
        ("renal mass", [KIDNEY, "FIGPOINT:mass"]),
        ("foamy macrophages", ["CL:0000235"]),
        ("mass without calcification", ["FIGPOINT:mass"]),
        ("common bright area", []),
        ("pale, cold, lipid-rich nodule", ["FIGPOINT:nodule"]),  # MONDO has acronyms that are spelled like these words
        (None, []),
    ],
)
def test_a_phrase_links_to_its_most_specific_concepts(phrase, expected):
    assert link_ids(phrase) == expected


@pytest.mark.parametrize(
    "phrases",
    [
        ("liver tumour", "hepatic neoplasms", "Tumor of the liver"),
        ("rcc", "RCC", "renal-cell carcinoma"),
        ("oesophageal varices", "esophageal varix"),
        ("subdural haematomas", "SDH"),
        ("IVC thrombi", "inferior vena cava thrombus"),
        ("Müller glia", "Mu\u0308ller glia"),
    ],
)
def test_synonyms_spellings_and_abbreviations_link_alike(phrases):
    first, *others = map(link_ids, phrases)
    assert first
    assert others == [first] * len(others)


def test_a_single_letter_distinguishes_concepts():
    assert len({tuple(link_ids(phrase)) for phrase in ("hepatitis", "Hepatitis A", "hepatitis B")}) == 3


@pytest.mark.parametrize(
    "context",
    [
        "A mass lies in the lateral ventricle (LV).",
        "Coronal section. CC, corpus callosum; LV, lateral ventricle.",
        "LV = lateral ventricle",
        "The LV (lateral ventricle) is dilated.",
    ],
)
def test_a_definition_in_the_context_overrides_the_usual_meaning(context):
    assert link_ids("LV", context) == link_ids("lateral ventricle") != link_ids("LV")


def test_words_beside_an_abbreviation_define_it_only_if_their_letters_agree():
    assert link_ids("LV", "A thrombus (LV), large in size. LV, arrow.") == link_ids("left ventricle")


def test_spans_locate_names_and_optionally_their_parts():
    query = "large liver tumour"
    assert [query[start:end] for (start, end), _ in find_concept_spans(query)] == ["liver tumour"]
    nested_spans = find_concept_spans(query, nested=True)
    assert [query[start:end] for (start, end), _ in nested_spans] == ["liver tumour", "liver", "tumour"]


def test_ancestors_include_broader_diseases_the_site_and_the_finding():
    ancestor_ids = {concept.id for concept in list_ancestors(HCC)}
    assert ancestor_ids >= {*link_ids("liver tumour"), LIVER, "FIGPOINT:mass", "FIGPOINT:lesion"}
    assert ancestor_ids.isdisjoint({HCC, KIDNEY})


def test_an_id_gives_its_label_or_nothing():
    assert get_concept(KIDNEY).label == "kidney"
    assert get_concept("kidney") is get_concept("MONDO:9999999") is None
    assert list_ancestors("MONDO:9999999") == ()


@given(st.lists(st.sampled_from(["LV", "renal ", " (", ")", ", ", "cyst", "’s"]) | st.text(max_size=3)).map("".join))
def test_any_text_gives_spans_inside_it(text):
    for (start, end), concept in find_concept_spans(text, text, nested=True):
        assert 0 <= start < end <= len(text)
        assert get_concept(concept.id) == concept
