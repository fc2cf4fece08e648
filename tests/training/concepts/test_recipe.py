import pytest

from figpoint.enrichment.concepts.table import ConceptTable

pytest.importorskip("torch")

from training.concepts.recipe import Term, build_table

SUPPLEMENT = {
    "ignored_names": ["organ"],
    "word_forms": {"kidney": "renal"},
    "abbreviations": {},
    "synonyms": {"kidney": ["ren"]},
    "findings": {"cyst": []},
    "children": {},
}


def find_label(table: ConceptTable, name):
    (index,) = table.find_indexes([name.split()])
    return None if index is None else table.get_concept(index).label


def test_the_table_has_canonical_names_and_the_parents_that_labels_imply():
    terms = {
        "UBERON:1": Term("organ", [], []),
        "UBERON:2": Term("kidney", [], ["UBERON:1"]),
        "MONDO:1": Term("renal cysts", ["RC"], []),
    }
    table, _ = build_table(terms, SUPPLEMENT, {})
    labels = [find_label(table, name) for name in ("cyst kidney", "ren", "organ", "rc")]
    assert labels == ["renal cysts", "kidney", None, None]
    assert [table.get_concept(index).label for index in table.list_ancestor_indexes(2)] == ["kidney", "cyst", "organ"]
