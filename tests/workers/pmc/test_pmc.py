"""The bucket, ESearch and the follower's cursor, against loopback mocks."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from figpoint.errors import FigureError
from figpoint_db import tables
from figpoint_workers.downloads.download import Downloader
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.pmc import esearch
from figpoint_workers.pmc.bucket import Bucket
from figpoint_workers.roles.follower import Feed, Follower
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from tests.support.files import build_fig_xml, build_jats
from tests.support.job_table import JobTable
from tests.support.publisher import Pmc
from tests.support.servers import RedisServer

TODAY = datetime.now(UTC).date()


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("pmc") / "redis") as server:
        yield server.url


@pytest.fixture
def pmc():
    with Pmc() as server:
        yield server


@pytest.fixture
def connections(tmp_path, redis_url, pmc, monkeypatch):
    monkeypatch.setattr(esearch, "RATE", 1000)
    return Connections(
        Settings(
            home=tmp_path,
            redis_url=redis_url,
            fetch_hosts=pmc.host,
            fetch_rate=1000,
            ncbi_email="operator@example.org",
            **pmc.settings,
        )
    )


@pytest.fixture
def bucket(connections, pmc):
    return Bucket(Downloader.from_connections(connections), pmc.url)


@pytest.fixture
def search(connections):
    return esearch.ESearch(Downloader.from_connections(connections), connections.settings.pmc_search_url)


def subtract_days(days):
    return TODAY - timedelta(days=days)


def run_follower(connections, **options):
    """One pass by a new follower. Returns every id that the database then holds."""
    Follower(connections, Feed(**{"query": "cyst", "poll_seconds": 1, "recheck_seconds": 0} | options)).run_once()
    return {row.id for row in JobTable(connections.database).list_rows(tables.figures)}


def test_the_recorded_replies_are_read(bucket, pmc, shared_data):
    """The article's XML was not recorded, so a mock names its figures, under the mock's MD5."""
    recorded = {path.name.removeprefix("pmc-s3-"): path.read_bytes() for path in shared_data.glob("responses/pmc-s3-*")}
    xml = build_jats("".join(build_fig_xml(f"emss-73944-f00{number}", f"F{number}") for number in range(1, 8)), meta="")
    for name in ("PMC5697743.1", "PMC9524584.1"):
        md5 = hashlib.md5(xml).hexdigest().encode()
        pmc.serve(f"/{name}/{name}.json", re.sub(rb"(?<=\.xml\?md5=)\w+", md5, recorded[f"{name}.json"]))
        pmc.serve(f"/{name}/{name}.xml", xml)
    assert {child.error.reason for child in bucket.list_figures(bucket.fetch_current_release("PMC9524584"))} == {
        "missing_image"
    }

    pmc.serve("/", recorded["PMC5697743.versions.xml"])
    children = bucket.list_figures(bucket.fetch_current_release("PMC5697743"))
    assert [(child.id, child.license) for child in children] == [
        (f"10.1038/nature24046#F{n}", "TDM") for n in range(1, 8)
    ]
    for child in children:
        key = child.reference["image_url"].removeprefix(f"{pmc.url}/")
        listed = rf"<Key>{key}</Key><LastModified>[^<]+</LastModified><ETag>&quot;{child.reference['md5']}"
        assert re.search(listed, recorded["PMC5697743.objects.xml"].decode())


def test_versions_are_numbers_and_a_published_one_precedes_a_manuscript(bucket, pmc):
    for version in (2, 10, 9):
        pmc.publish(1, version)
    pmc.publish(1, 11, is_manuscript=True)
    pmc.publish(12, 20)
    assert (bucket.fetch_current_release("PMC1").version, bucket.fetch_current_release("PMC1").is_retracted) == (
        10,
        False,
    )
    pmc.publish(1, 2, is_retracted=True)
    assert bucket.fetch_current_release("PMC1").is_retracted
    assert bucket.fetch_current_release("PMC2") is None


@pytest.mark.parametrize("reply", [b"", b"<html>Sign in to the network</html>", b"<ListBucketResult><Name>", (500, {})])
def test_a_bad_listing_is_not_treated_as_a_removal(connections, pmc, reply):
    pmc.publish(1)
    run_follower(connections)
    pmc.serve("/", reply)
    run_follower(connections)
    assert [bool(row.digest) for row in JobTable(connections.database).list_rows(tables.followed)] == [True]


def test_a_search_is_paged_and_split_until_it_is_complete(search, pmc, monkeypatch):
    pmc.max_ids, pmc.page_size = 10, 4
    monkeypatch.setattr(esearch, "MAX_IDS", 10)
    pmc.release_days = {number: subtract_days(min(number, 15)) for number in range(1, 41)}
    assert sorted(search.find_pmcids("a OR b", subtract_days(20), TODAY)) == sorted(
        f"PMC{number}" for number in pmc.release_days
    )
    assert "term=%28a+OR+b%29+AND+" in pmc.requests[0][1]


@pytest.mark.parametrize(
    "reply",
    [
        {"esearchresult": {"ERROR": "Search Backend failed"}},
        {"error": "API rate limit exceeded", "count": "4"},
        {"esearchresult": {"count": "3", "idlist": []}},
        {"esearchresult": {"count": "3", "idlist": ["1"]}},
        {"esearchresult": {"count": "20000", "idlist": ["1"]}},
        "Maintenance",
    ],
)
def test_a_failed_search_leaves_the_cursor_where_it_was(connections, pmc, reply):
    pmc.publish(1, day=subtract_days(50))
    pmc.serve("/esearch.fcgi", json.dumps(reply).encode())
    with pytest.raises(FetchError):
        run_follower(connections, since=subtract_days(60))
    pmc.remove("esearch")
    assert run_follower(connections, since=subtract_days(60)) == {"PMC1"}


@pytest.mark.parametrize("errors", [{"fieldsnotfound": ["titel"]}, {"phrasesnotfound": ["gliomma"]}])
def test_an_unknown_field_or_phrase_is_an_error_and_does_not_move_the_cursor(connections, pmc, errors):
    pmc.publish(1, day=subtract_days(50))
    pmc.serve("/esearch.fcgi", json.dumps({"esearchresult": {"count": "0", "errorlist": errors}}).encode())
    with pytest.raises(FigureError, match=r"titel|gliomma"):
        run_follower(connections, since=subtract_days(60))
    assert "email=operator%40example.org" in pmc.requests[0][1]
    pmc.remove("esearch")
    assert run_follower(connections, since=subtract_days(60)) == {"PMC1"}


def test_a_manuscript_is_skipped_until_it_has_images(connections, pmc):
    pmc.publish(1, media={}, is_manuscript=True)
    assert run_follower(connections) == set()
    pmc.publish(1, is_manuscript=True)
    assert run_follower(connections) == {"PMC1"}


def test_the_cursor_survives_the_follower(connections, pmc):
    for number in (1, 40, 80, 200):
        pmc.publish(number, day=subtract_days(number))
    assert run_follower(connections, since=subtract_days(100)) == {"PMC1", "PMC40", "PMC80"}
    pmc.publish(3, day=subtract_days(3))  # indexed late
    pmc.requests.clear()
    assert run_follower(connections, since=subtract_days(100), recheck_seconds=3600) == {
        "PMC1",
        "PMC3",
        "PMC40",
        "PMC80",
    }
    assert len(pmc.list_request_times("/esearch")) == 1
    pmc.requests.clear()
    assert "PMC200" in run_follower(connections, since=subtract_days(300))
    assert pmc.list_request_times("/PMC40") == []


@pytest.mark.parametrize(
    ("licenses", "expected_numbers"),
    [((), {1, 2, 3}), (("cc-by", "CC0"), {1, 3}), (("tdm",), {4}), (("any",), {1, 2, 3, 4, 5})],
)
def test_the_licence_filter_uses_the_code(connections, pmc, licenses, expected_numbers):
    for number, code in enumerate(["CC BY", "CC BY-NC-ND", "CC0", "TDM", None], 1):
        pmc.publish(number, license_code=code)
    assert run_follower(connections, licenses=licenses) == {f"PMC{number}" for number in expected_numbers}
