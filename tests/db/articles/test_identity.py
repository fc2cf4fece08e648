import importlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint.results import Source
from figpoint_db.articles.identity import MAX_KEY_BYTES, compute_article_key, normalize_article_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("10.1234/AbC", "10.1234/abc"),
        (" DOI: 10.1234/ABC ", "10.1234/abc"),
        ("http://dx.doi.org/10.1234/AbC", "10.1234/abc"),
        ("https://doi.org/10.1234%2FA%3Cb%3E", "10.1234/a<b>"),
        ("10.1234/50%25", "10.1234/50%25"),
        ("pmc123", "PMC123"),
        ("My Article", "My Article"),
    ],
)
def test_spellings_of_a_name_have_one_key(name, expected):
    assert normalize_article_name(name) == expected


def test_a_doi_is_preferred_to_other_names():
    assert compute_article_key("PMC1", Source(doi="10.1/X", pmcid="PMC1")) == "10.1/x"
    assert compute_article_key("10.1/A", Source(doi="10.1/A.g001")) == "10.1/a"
    assert compute_article_key(None, Source(pmcid="pmc1")) == "PMC1"
    assert compute_article_key(" ", Source()) is None


@given(st.sampled_from(["", "10.1/", "https://doi.org/10.1/", "pmc1", "é" * 300]), st.text())
def test_keys_are_bounded_and_equal_to_those_that_the_migration_stored(prefix, suffix):
    migration = importlib.import_module("figpoint_db.migrations.versions.0005_lifecycle")
    key = normalize_article_name(prefix + suffix)
    assert key == migration.normalize_name(prefix + suffix)
    assert len(key.encode()) <= MAX_KEY_BYTES
