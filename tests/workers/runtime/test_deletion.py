"""Deletion and pruning of stored files, with the intake stepped manually against real Redis."""

import json
import os
import random
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from redis import RedisError

from figpoint_db.errors import OutageError
from figpoint_workers.roles import intake
from figpoint_workers.runtime import deletion, ingestion, stream
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.store import compute_sha256
from figpoint_workers.settings import Settings, UsageError
from tests.support.job_table import JobTable
from tests.support.search import build_figure, store_results
from tests.support.service import build_deletion_event, build_event


@pytest.fixture
def connections(tmp_path, broker_url, monkeypatch):
    monkeypatch.setattr(stream.StreamReader, "BLOCK_MILLISECONDS", 1)
    return Connections(Settings(home=tmp_path, redis_url=broker_url), durable=False)


def ingest_events(connections, *events):
    stream.add_events(connections.redis, events)
    role = intake.Intake(connections)
    role.run_step()
    while stream.get_lag(connections.redis):
        role.run_step()


def read_store(connections):
    return {connections.store.get(file.sha256) for file in connections.store.list_files()}


def build_hash_event(figure_id, data):
    return json.dumps({"id": figure_id, "image_sha256": compute_sha256(data)}).encode()


def test_deletion_removes_the_files_of_all_revisions_but_not_shared_or_awaited_ones(connections):
    files = [("a", b"old"), ("a", b"new"), ("b", b"shared"), ("c", b"shared"), ("d", b"awaited")]
    ingest_events(connections, *(build_event(*pair) for pair in files))
    stream.add_events(connections.redis, [build_hash_event("e", b"awaited")])
    plan = deletion.delete_figures(connections, ["a", "b", "d"], operator="tester", dry_run=True)
    assert len(read_store(connections)) == 4
    assert deletion.delete_figures(connections, ["a", "b", "d"], operator="tester") == plan
    assert read_store(connections) == {b"shared", b"awaited"}
    ingest_events(connections, build_event("a", b"new"), build_event("a", b"newer"))
    assert read_store(connections) == {b"shared", b"awaited"}
    assert JobTable(connections.database).count_statuses() == {"queued": 2}


@pytest.mark.parametrize("route", ["command", "event"])
def test_a_deleted_caption_is_in_no_file_of_the_sqlite_database(connections, tmp_path, route):
    caption = "Axial CT of Patient Seventeen (arrow)."

    def read_database_files():  # in another process: closing a file releases this one's locks on it
        return subprocess.run(["cat", *tmp_path.glob("figpoint.db*")], capture_output=True, check=True).stdout

    ingest_events(connections, build_event("a", b"a", caption=caption))
    JobTable(connections.database).complete_all()
    assert caption.encode() in read_database_files()
    if route == "command":
        deletion.delete_figures(connections, ["a"], operator="tester")
    else:
        ingest_events(connections, build_deletion_event("a"))
    assert caption.encode() not in read_database_files()


@pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 42), reason="FTS5 has no secure-delete option")
def test_a_deleted_word_is_in_no_segment_of_the_search_index(connections):
    def read_segments():
        with connections.database.read() as connection:
            return b"".join(connection.exec_driver_sql("SELECT block FROM search_index_data").scalars())

    store_results(JobTable(connections.database), build_figure("a", "zyxwvut"), build_figure("b"))
    assert b"yxwvut" in read_segments()
    deletion.delete_figures(connections, ["a"], operator="tester")
    assert b"yxwvut" not in read_segments()


def test_deletion_events_apply_in_stream_order(connections):
    ingest_events(
        connections,
        build_event("a", b"a"),
        build_event("b", b"b", article="10.1/AbC"),
        build_event("c", b"reused"),
        build_deletion_event("a"),
        build_deletion_event("doi:10.1/abc", "article"),
        build_deletion_event("c"),
        build_event("a", b"revision"),
        build_event("later", b"later", article="10.1/ABC"),
        build_hash_event("d", b"reused"),
    )
    job_table = JobTable(connections.database)
    assert (job_table.count_statuses(), job_table.get_figure("d")["status"]) == ({"queued": 1}, "queued")
    assert read_store(connections) == {b"reused"}


def test_the_intake_completes_a_deletion_that_a_store_outage_interrupted(connections, tmp_path):
    ingest_events(connections, build_event("a", b"a"))
    unmounted_path = (tmp_path / "store").rename(tmp_path / "unmounted")
    with pytest.raises(OutageError):
        deletion.delete_figures(connections, ["a"], operator="tester")
    unmounted_path.rename(tmp_path / "store")
    ingest_events(connections)
    assert read_store(connections) == set()


def test_prune_removes_only_superseded_and_old_unused_files(connections, tmp_path):
    ingest_events(connections, build_event("a", b"superseded"), build_event("a", b"current"))
    ingestion.store_files(connections, [("b", b"reserved")])
    for data in (b"unused", b"awaited"):
        connections.store.put(data)
    (tmp_path / "store" / "notes.txt").touch()
    for path in (tmp_path / "store").rglob("*"):
        if path.name != compute_sha256(b"superseded"):
            os.utime(path, (0, 0))
    connections.store.put(b"recent")
    stream.add_events(connections.redis, [build_hash_event("c", b"awaited")])
    plan = deletion.prune_store(connections, dry_run=True)
    assert (plan.file_count, plan.byte_count, len(read_store(connections))) == (2, 16, 6)
    assert deletion.prune_store(connections) == plan
    assert read_store(connections) == {b"current", b"reserved", b"awaited", b"recent"}
    assert (tmp_path / "store" / "notes.txt").exists()


def test_prune_rejects_an_unrelated_database_and_an_unreadable_stream(connections, tmp_path, redis_server):
    ingest_events(connections, build_event("a", b"a"))
    with pytest.raises(UsageError, match="no figures"):
        deletion.prune_store(Connections(Settings(home=tmp_path / "other", store_url=connections.store_url)))
    redis_server.kill()
    with pytest.raises(RedisError):
        deletion.prune_store(Connections(Settings(home=tmp_path, redis_url=redis_server.url)))
    assert read_store(connections) == {b"a"}


def test_prune_beside_live_intake_never_removes_a_current_file(connections, database_url):
    connections = Connections(connections.settings.model_copy(update={"database_url": database_url}), durable=False)
    generator = random.Random(0)

    def revise_figure():
        for revision_count in count():
            if revision_count >= (60 if removed_count > 1 else 2000):  # the two threads may interleave rarely
                return
            data = bytes([generator.randrange(3)])  # few files, so that each keeps becoming unused and used again
            ingest_events(connections, build_event("a", data))
            assert connections.store.get(compute_sha256(data)) == data

    ingest_events(connections, build_event("a", b"first"))
    removed_count = 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(revise_figure)
        while not future.done():
            removed_count += deletion.prune_store(connections, min_age_seconds=0).file_count
        future.result()
    assert removed_count > 1
