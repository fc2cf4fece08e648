"""The intake, stepped manually against real Redis."""

import pytest
from sqlalchemy import update

from figpoint.figure import Figure
from figpoint_db import files
from figpoint_db.errors import OutageError
from figpoint_db.tables import file_reservations
from figpoint_workers.protocol import events
from figpoint_workers.roles.intake import Intake
from figpoint_workers.runtime import stream, submission
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from tests.support.job_table import JobTable
from tests.support.service import build_event


@pytest.fixture
def connections(tmp_path, redis_server, monkeypatch):
    monkeypatch.setattr(stream.StreamReader, "BLOCK_MILLISECONDS", 1)
    monkeypatch.setattr(stream.StreamReader, "CLAIM_AFTER_SECONDS", 0)
    return Connections(Settings(home=tmp_path, redis_url=redis_server.url))


def drain_stream(connections):
    intake = Intake(connections)
    for _ in range(3):
        intake.run_step()
    assert stream.get_lag(connections.redis) == 0
    return JobTable(connections.database)


def test_entries_that_a_dead_intake_held_are_taken_over(connections):
    stream.add_events(connections.redis, [build_event("a"), build_event("b")])
    dead_reader = stream.StreamReader(connections.redis)
    assert len(dead_reader.read_batch() or dead_reader.read_batch()) == 2
    assert drain_stream(connections).count_statuses() == {"queued": 2}


def test_entries_stay_in_the_stream_until_the_database_holds_them(connections, monkeypatch):
    drain_stream(connections)
    stream.add_events(connections.redis, [build_event("a")])

    def raise_outage():
        raise OutageError("database_unavailable", "The database is unavailable.")

    with monkeypatch.context() as patch, pytest.raises(OutageError):
        patch.setattr(connections.database, "write", raise_outage)
        Intake(connections).run_step()
    assert stream.get_lag(connections.redis) == 1
    assert drain_stream(connections).count_statuses() == {"queued": 1}


def test_a_submit_that_never_sends_its_events_stops_postponing_article_done(connections, monkeypatch):
    stream.add_events(connections.redis, [build_event("10.1/x#fig1", article="10.1/x")])
    job_table = drain_stream(connections)
    (event,) = submission.store_figures(connections, [Figure(id="10.1/x#fig2", article="10.1/x", read=lambda: b"a")])
    job_table.complete_all()
    assert ("article.done", "10.1/x") not in drain_stream(connections).list_changes()

    backdate_statement = update(file_reservations).values(expires_at=file_reservations.c.expires_at - 3600)
    job_table.write(lambda transaction: transaction.execute(backdate_statement))
    with monkeypatch.context() as patch:  # behind an older entry, the figure's event may still be waiting
        patch.setattr(stream.StreamReader, "read_batch", lambda _: [])
        connections.redis.delete(stream.STREAM)
        connections.redis.xadd(stream.STREAM, {stream.FIELD: build_event("backlog")}, id="1000-0")
        Intake(connections).run_step()
    assert ("article.done", "10.1/x") not in job_table.list_changes()

    drain_stream(connections)
    assert drain_stream(connections).list_changes().count(("article.done", "10.1/x")) == 1
    assert job_table.read(files.find_reserved_files, [event.image_sha256]) == {event.image_sha256}


def test_an_entry_without_the_field_is_kept(connections):
    connections.redis.xadd(stream.STREAM, {"payload": "{}"})
    job_table = drain_stream(connections)
    (name,) = job_table.export_results()
    assert connections.store.get(job_table.get_figure(name)["event_sha256"]) == b'["payload","{}"]'


def test_a_redis_that_is_out_of_memory_is_still_drained(connections):
    drain_stream(connections)
    stream.add_events(connections.redis, [build_event("a")])
    connections.redis.config_set("maxmemory", 1)
    assert drain_stream(connections).count_statuses() == {"queued": 1}


def test_a_redis_that_filled_up_before_the_first_intake_is_drained(connections):
    stream.add_events(connections.redis, [build_event("a")])
    connections.redis.config_set("maxmemory", 1)
    Intake(connections).run_step()
    assert (stream.get_lag(connections.redis), JobTable(connections.database).count_statuses()) == (0, {"queued": 1})


def test_a_batch_of_large_events_is_limited_by_size(connections, monkeypatch):
    monkeypatch.setattr(stream.StreamReader, "MAX_BATCH_BYTES", 10_000)
    reader = stream.StreamReader(connections.redis)
    reader.read_batch()
    stream.add_events(connections.redis, [bytes(10_000)] * 20)
    large = reader.read_batch()
    reader.delete_entries(large)
    assert len(large) == stream.StreamReader.READ_ENTRIES
    connections.redis.xtrim(stream.STREAM, 0, approximate=False)
    stream.add_events(connections.redis, [b"small"] * 20)
    assert len(reader.read_batch()) == 20


def test_an_event_that_raises_an_exception_is_kept_and_blocks_nothing(connections, monkeypatch):
    parse = events.parse_event
    monkeypatch.setattr(events, "parse_event", lambda raw: 1 / 0 if raw == build_event("b") else parse(raw))
    stream.add_events(connections.redis, [build_event("a"), build_event("b"), build_event("c")])
    job_table = drain_stream(connections)
    assert job_table.count_statuses() == {"queued": 2, "failed": 1}
    assert job_table.get_figure("b")["reason"] == "internal_error"
    assert connections.store.get(job_table.get_figure("b")["event_sha256"]) == build_event("b")
