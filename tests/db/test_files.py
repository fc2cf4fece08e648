import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from figpoint_db import deletion, files, tables
from figpoint_db.articles import visibility
from figpoint_db.files import Reservation
from tests.support.job_table import build_submission


def test_prune_removes_only_unused_files_and_visibility_follows_the_figures(job_table):
    job_table.ingest(*(build_submission(name, sha256=name) for name in ("superseded", "stale", "hidden")))
    job_table.complete_all()
    job_table.ingest(build_submission("superseded", sha256="current"))
    job_table.complete_all()
    job_table.ingest(build_submission("stale", sha256="queued"))
    job_table.write(visibility.set_figure_hidden, "hidden", True)
    files.reserve_files(job_table.database, [Reservation("upload", "reserved")])
    store = ["current", "hidden", "orphan", "queued", "reserved", "stale", "superseded", "waiting"]
    removed_sha256s = []
    for dry_run in (True, False):
        unused = files.remove_unused_files(job_table.database, store, removed_sha256s.extend, ["waiting"], dry_run)
        assert unused == ["orphan", "superseded"]
    assert removed_sha256s == ["orphan", "superseded"]
    assert job_table.read(files.list_known_files, unused) == {"superseded"}

    def list_visible_files(**options):
        return [sha256 for sha256 in store if job_table.read(files.is_file_visible, sha256, **options)]

    assert list_visible_files() == list_visible_files(page=1) == ["current", "queued", "stale"]
    assert list_visible_files(include_hidden=True) == ["current", "hidden", "queued", "stale"]
    assert list_visible_files(page=2) == []


def test_a_file_stays_queued_if_the_store_fails(job_table):
    job_table.ingest(build_submission("a", sha256="file"))
    job_table.write(deletion.delete_figures, ["a"], who="ops")
    with pytest.raises(ZeroDivisionError):
        files.remove_queued_files(job_table.database, lambda _: 1 / 0)
    assert files.remove_queued_files(job_table.database, list) == ["file"]


def test_prune_never_removes_a_file_from_under_a_concurrent_writer(job_table):
    sha256s = [hashlib.sha256(bytes([index])).hexdigest() for index in range(30)]
    store = set(sha256s)  # unused, until the writer stores them again

    def write_figures():
        for sha256 in sha256s:
            store.update(files.reserve_files(job_table.database, [Reservation(sha256, sha256)]))
            job_table.ingest(build_submission(sha256, sha256=sha256))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write_figures)
        for _ in sha256s:
            files.remove_unused_files(job_table.database, sha256s, store.difference_update)
        writer.result()
    assert store == set(sha256s)
    assert job_table.list_rows(tables.file_reservations) == []
