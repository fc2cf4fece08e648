"""Data that the first release wrote opens whole. `first_release/generate.py` describes the fixture."""

import json
import shutil
from pathlib import Path

import msgspec
import psycopg
import pytest

from figpoint_db import files, migrate, queries, tables
from figpoint_db.counters import Counters
from figpoint_db.database import Database
from figpoint_db.jobs import operator_actions
from figpoint_db.jobs.operator_actions import FailureSelection
from figpoint_workers.protocol import events
from figpoint_workers.runtime.ingestion import build_submission
from figpoint_workers.runtime.store import ObjectStore
from tests.support.job_table import JobTable
from tests.support.search import search_hits

FIXTURE_DIRECTORY = Path(__file__).parent / "first_release"


class Fixture(JobTable):
    """An upgraded copy of the fixture, with the output of the first release's commands."""

    def __init__(self, database, store, output_directory):
        super().__init__(database)
        self.store = store
        self.expected = json.loads((output_directory / "commands.json").read_text())
        self.expected["export"] = list(map(json.loads, (output_directory / "export.jsonl").read_text().splitlines()))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def release(request, tmp_path_factory):
    home = shutil.copytree(FIXTURE_DIRECTORY / "home", tmp_path_factory.mktemp("release") / "home")
    url = f"sqlite:///{home / 'figpoint.db'}"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        with psycopg.connect(url) as connection:
            connection.execute((FIXTURE_DIRECTORY / "postgresql" / "dump.sql").read_bytes())
    database = Database(url, durable=False)
    assert migrate.get_current_revision(database) == "0004"
    migrate.upgrade_schema(database)
    yield Fixture(database, ObjectStore(str(home / "store")), FIXTURE_DIRECTORY / request.param)
    database.close()


def select_fields(actual, expected):
    """Return `actual` as JSON values, without the fields that `expected` lacks: later versions may add fields."""
    actual = json.loads(msgspec.json.encode(actual))
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {name: select_fields(value, expected[name]) for name, value in actual.items() if name in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_fields, actual, expected, strict=True))
    return actual


def test_export_keeps_every_field_and_gains_those_that_need_no_model(release):
    results = release.export_results(include_hidden=True)
    assert select_fields(list(results.values()), release.expected["export"]) == release.expected["export"]
    assert results.keys() - release.export_results().keys() == {"10.1/2#f1", "10.1234/AbC#f2"}
    (region,) = results["done"]["regions"]
    assert (region["phrase"], region["phrase_score"]) == (results["done"]["arrows"][0]["phrase"], None)
    assert (results["done"]["license_id"], results["10.1234/AbC#f1"]["license_id"]) == ("CC-BY", "CC-BY-4.0")
    region_ids = [region["id"] for result in results.values() for region in result["regions"]]
    assert sorted(set(region_ids)) == sorted(row.id for row in release.list_rows(tables.regions))
    assert release.read(Counters.load).get("stored", "regions") == len(region_ids)


def test_status_and_failures_are_unchanged(release):
    expected_status = {name: release.expected["status"][name] for name in ("done", "failed")}
    assert release.count_statuses() == expected_status
    failures = release.read(queries.list_failures, FailureSelection())
    assert select_fields(failures, release.expected["failures"]) == release.expected["failures"]
    assert {failure["id"]: failure["run_count"] for failure in failures}["replayed"] == 2
    assert operator_actions.replay_failures(release.database, FailureSelection(), who="ops", dry_run=True) == [
        "failed",
        "replayed",
    ]


def test_search_finds_the_same_regions(release):
    for words, expected_hits in release.expected["search"].items():
        hits = search_hits(release, words)
        fields = ("id", "phrase", "score", "polygon")
        actual = [{name: hit[name] for name in fields} for hit in json.loads(msgspec.json.encode(hits))]
        assert sorted(actual, key=str) == sorted(
            ({name: hit[name] for name in fields} for hit in expected_hits), key=str
        )
        assert expected_hits


def test_show_is_unchanged_except_for_credentials_and_the_parent_of_a_rejected_event(release):
    for expected in release.expected["show"]:
        if expected["id"] == "remote":
            url = expected["reference"]["image_url"].replace("reader:hunter2@", "").replace("s3cret", "***")
            expected = expected | {"reference": {"image_url": url}}
        elif expected["event_sha256"]:
            expected = expected | {"parent": "done"}
        assert select_fields(release.get_figure(expected["id"]), expected) == expected
    assert not any(secret in str(release.list_rows(tables.figures)) for secret in ("hunter2", "s3cret"))


def test_repeated_events_change_nothing(release):
    rows, changes = release.list_rows(tables.figures), release.list_changes()
    parsed_events = [events.parse_event(json.dumps(event).encode()) for event in release.expected["events"]]
    outcomes = release.ingest(*map(build_submission, parsed_events))
    assert outcomes == ["unchanged"] * len(parsed_events)
    assert (release.list_rows(tables.figures), release.list_changes()) == (rows, changes)


def test_a_new_reader_of_the_change_feed_gets_every_figure(release):
    results, visible_ids = release.export_results(include_hidden=True), release.export_results().keys()
    assert release.list_changes() == [
        (f"figure.{result['status']}" if figure_id in visible_ids else "figure.hidden", figure_id)
        for figure_id, result in results.items()
    ]


def test_the_files_of_results_are_readable_and_in_use(release):
    sha256s = {result["sha256"] for result in release.export_results(include_hidden=True).values()} - {None}
    assert all(map(release.store.get, sha256s))
    assert files.remove_unused_files(release.database, sha256s, pytest.fail, dry_run=True) == []


def test_articles_are_found_in_any_spelling(release):
    page = release.read(queries.list_figures, queries.FigureSelection(article="https://doi.org/10.1234/abc"))
    assert [figure["id"] for figure in page.figures] == ["10.1234/AbC#f1"]
