import os
from pathlib import Path

import pytest

from figpoint import limits
from figpoint.errors import FigureError
from figpoint_db.errors import OutageError
from figpoint_workers.runtime import store as module
from figpoint_workers.runtime.store import ObjectStore, compute_sha256
from tests.support.publisher import S3Mock


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@pytest.mark.parametrize("data", [b"", b"figure", b"x" * module.COMPARISON_CHUNK_BYTES], ids=len)
def test_a_file_is_kept_once_under_its_hash(tmp_path, data):
    store = ObjectStore((tmp_path / "a store").as_uri())
    assert store.get(store.put(data)) == data
    assert [path.name for path in list_files(tmp_path / "a store")] == [store.put(data)]


def test_the_bytes_and_their_name_reach_the_disk_before_put_returns(tmp_path, monkeypatch):
    store, synced = ObjectStore(str(tmp_path)), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    for _ in range(2):  # the second finds a file whose writer may have died before syncing it
        synced.clear()
        store.put(b"figure")
        (path,) = list_files(tmp_path)
        assert synced == {part.stat().st_ino for part in (path, path.parent, tmp_path)}


@pytest.mark.parametrize("damage", [b"fig", b"\0" * 6, b"figure and more"])
def test_a_damaged_file_is_never_served_and_is_repaired_by_sending_it_again(tmp_path, damage):
    store = ObjectStore(str(tmp_path))
    sha256 = store.put(b"figure")
    list_files(tmp_path)[0].write_bytes(damage)
    with pytest.raises(FigureError, match="damaged"):
        store.get(sha256)
    assert store.get(store.put(b"figure")) == b"figure"


def test_a_missing_file_fails_its_figure_but_a_missing_directory_is_an_outage(tmp_path):
    store = ObjectStore(str(tmp_path / "store"))
    with pytest.raises(FigureError, match="no file"):
        store.get("0" * 64)
    (tmp_path / "store").rmdir()
    with pytest.raises(OutageError):
        ObjectStore(str(tmp_path / "store"), create=False).get("0" * 64)
    with pytest.raises(OutageError):
        store.put(b"figure")


def test_a_file_past_the_limit_is_rejected_by_its_size(tmp_path):
    path = Path(tmp_path, "00", "0" * 64)
    path.parent.mkdir()
    path.touch()
    os.truncate(path, limits.MAX_IMAGE_BYTES + 1)
    with pytest.raises(FigureError, match="limit"):
        ObjectStore(str(tmp_path)).get("0" * 64)


@pytest.fixture
def s3(monkeypatch):
    with S3Mock() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


def test_without_the_list_permission_a_403_for_a_missing_key_is_no_outage(s3):
    store = ObjectStore("s3://bucket/store")
    assert store.get(store.put(b"figure")) == b"figure"
    with pytest.raises(FigureError, match="no file"):
        store.get(compute_sha256(b"other"))


@pytest.mark.parametrize("error", [(404, "NoSuchBucket"), (403, "InvalidAccessKeyId")])
def test_a_missing_bucket_or_a_wrong_key_is_an_outage(s3, error):
    store, s3.error = ObjectStore("s3://bucket/store"), error
    for operation in (lambda: store.get("0" * 64), lambda: store.put(b"figure"), store.check_writable):
        with pytest.raises(OutageError):
            operation()
