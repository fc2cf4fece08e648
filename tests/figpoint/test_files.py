import pytest

from figpoint.files import write_atomically


def test_an_exception_leaves_the_old_file_and_no_temporary_one(tmp_path):
    path = tmp_path / "results"
    path.write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), write_atomically(path) as file:
        file.write(b"new" * (1 // 0))
    assert {child.name: child.read_bytes() for child in tmp_path.iterdir()} == {"results": b"old"}


def test_a_symbolic_link_is_followed_and_permissions_are_set(tmp_path):
    link, target = tmp_path / "link", tmp_path / "directory" / "target"
    link.symlink_to(target)
    with write_atomically(link, permissions=0o600, sync=True) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o600)
