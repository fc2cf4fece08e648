"""The concept table's recipe. It reads the package `cellxgene-ontology-guide`, and no labelled data."""

import json
import re
import tomllib
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np

from figpoint.enrichment.concepts.linking import match_names
from figpoint.enrichment.concepts.table import MAX_NAME_WORDS, TABLE_NAME, ConceptTable, hash_name
from figpoint.enrichment.concepts.words import Lexicon, normalize_spelling, split_word_runs
from figpoint.files import write_atomically
from training.core.calibration import write_calibration
from training.core.options import TrainingOptions

PACKAGE_NAME = "cellxgene_ontology_guide"
ONTOLOGY_NAMES = ("UBERON", "CL", "MONDO")  # in order of priority for an ambiguous name
FINDING_PREFIX = "FIGPOINT:"
DISEASE_CHARACTERISTIC_ID = "MONDO:0021125"  # the ancestor of "rare", "acute" and other qualifiers
SUPPLEMENT_PATH = Path(__file__).with_name("supplement.toml")
_ACRONYM = re.compile(r"\S*[A-Z]\S*[A-Z\d]\S*|\S{1,3}s?")  # too ambiguous; the supplement lists the useful ones
_EXCLUDED_LABEL = re.compile(r"obsolete|non-human animal|susceptibility|\d.*,|,.*\d")


@dataclass
class Term:
    """An ontology term or a finding. `parents` are ids."""

    label: str
    synonyms: list[str]
    parents: list[str]


def run_recipe(options: TrainingOptions) -> None:
    """Write the table and its lexicon."""
    terms, versions = read_ontologies()
    table, lexicon = build_table(terms, tomllib.loads(SUPPLEMENT_PATH.read_text("utf-8")), versions)
    with write_atomically(options.model_directory / f"{TABLE_NAME}.npy") as file:
        for array in table:
            np.save(file, array)
    write_calibration(options.model_directory / f"{TABLE_NAME}.json", lexicon)


def read_ontologies() -> tuple[dict[str, Term], dict[str, str]]:
    """Return the current terms by id, and the version of each source."""
    directory = resources.files(PACKAGE_NAME) / "data"
    releases = json.loads((directory / "latest_ontology_info.json").read_bytes())["ontologies"]
    versions = {name: releases[name]["version"] for name in ONTOLOGY_NAMES}
    terms = {}
    for name, version in versions.items():
        records = json.loads(zstd.decompress((directory / f"{name}-ontology-{version}.json.zst").read_bytes()))
        for term_id, record in sorted(records.items()):
            is_qualifier = DISEASE_CHARACTERISTIC_ID in record["ancestors"]
            if not (record["deprecated"] or is_qualifier or _EXCLUDED_LABEL.search(record["label"])):
                parents = [ancestor for ancestor, distance in record["ancestors"].items() if distance == 1]
                terms[term_id] = Term(record["label"], record.get("synonyms", []), parents)
    return terms, versions | {PACKAGE_NAME: metadata.version(PACKAGE_NAME)}


def build_table(
    terms: dict[str, Term], supplement: dict[str, Any], versions: dict[str, str]
) -> tuple[ConceptTable, Lexicon]:
    """Add `supplement` to `terms`, in place, and pack them.

    Raises:
        KeyError: `supplement` refers to a label that no term has.
    """
    word_forms = {
        normalize_spelling(form): normalize_spelling(word)
        for word, forms in supplement["word_forms"].items()
        for form in forms.split()
    }
    lexicon = Lexicon(word_forms, supplement["abbreviations"], versions)
    finding_ids = {label: FINDING_PREFIX + label.replace(" ", "_") for label in supplement["findings"]}
    ids = {term.label: term_id for term_id, term in reversed(terms.items())} | finding_ids
    for label, synonyms in supplement["findings"].items():
        terms[ids[label]] = Term(label, synonyms, [])
    for label, children in supplement["children"].items():
        for child in children:
            terms[ids[child]].parents.append(ids[label])
    names = [
        *((name, ids[label]) for label, synonyms in supplement["synonyms"].items() for name in synonyms),
        *((name, ids[label]) for label, synonyms in supplement["findings"].items() for name in (label, *synonyms)),
        *((term.label, term_id) for term_id, term in terms.items()),
        *((name, term_id) for term_id, term in terms.items() for name in term.synonyms if not _ACRONYM.fullmatch(name)),
    ]
    ids_by_key = {key: term_id for name, term_id in reversed(names) for key in _hash_text(name, lexicon)}
    for name in supplement["ignored_names"]:
        for key in _hash_text(name, lexicon):
            ids_by_key.pop(key, None)
    _link_labels(terms, _pack_terms(terms, ids_by_key), lexicon)
    return _pack_terms(terms, ids_by_key), lexicon


def _hash_text(name: str, lexicon: Lexicon) -> Iterator[int]:
    """Yield the key of `name`, unless it has punctuation or too many words to be matched."""
    words, *other_runs = split_word_runs(name, lexicon)
    if not other_runs and 0 < len(words) <= MAX_NAME_WORDS:
        yield hash_name(word.text for word in words)


def _link_labels(terms: dict[str, Term], table: ConceptTable, lexicon: Lexicon) -> None:
    """Make the anatomy and findings in the label of a disease or finding its parents, which MONDO alone does not."""
    term_ids = list(terms)
    for term_id, term in terms.items():
        if term_id.startswith(("MONDO:", FINDING_PREFIX)) and " " in term.label:
            words = split_word_runs(term.label, lexicon)[0]
            for part in (words[:-1], words[1:]):
                named_ids = (term_ids[index] for _, index in match_names(table, part, nested=False))
                term.parents += [named_id for named_id in named_ids if named_id.startswith(("UBERON:", FINDING_PREFIX))]


def _pack_terms(terms: dict[str, Term], ids_by_key: dict[int, str]) -> ConceptTable:
    indexes = {term_id: index for index, term_id in enumerate(terms)}
    keys, key_ids = zip(
        *sorted((ids_by_key | {hash_name([term_id]): term_id for term_id in terms}).items()), strict=True
    )
    records = [f"{term_id} {term.label}".encode() for term_id, term in terms.items()]
    parents = [
        [indexes[parent] for parent in dict.fromkeys(term.parents) if parent in terms] for term in terms.values()
    ]
    index_type = np.min_scalar_type(len(terms))
    return ConceptTable(
        keys=np.array(keys, np.uint64),
        key_concepts=np.array([indexes[term_id] for term_id in key_ids], index_type),
        records=np.frombuffer(b"".join(records), np.uint8),
        record_offsets=np.cumsum([0, *map(len, records)], dtype=np.uint32),
        parents=np.array([parent for group in parents for parent in group], index_type),
        parent_offsets=np.cumsum([0, *map(len, parents)], dtype=np.uint32),
    )
