import os

import pytest

from figpoint_workers import settings
from figpoint_workers.runtime import logs
from figpoint_workers.runtime.connections import Connections


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("FIGPOINT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FIGPOINT_HOME", str(tmp_path))


def test_commands_follow_the_latest_up_unless_overridden(monkeypatch):
    up = settings.Settings(redis_url="redis://127.0.0.1:1/0", method="classic")
    up.write_service_file()
    assert up.service_file.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("FIGPOINT_METHOD", "default")
    assert (settings.load().redis_url, settings.load().method) == (up.redis_url, "default")
    assert settings.load(use_service_file=False).redis_url == ""


def test_commands_in_other_directories_find_the_files_that_up_was_given_by_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings.Settings(database_url="sqlite:///job_table.db", store_url="files").write_service_file()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    connections = Connections(settings.load())
    connections.store.put(b"figure")
    connections.database.close()
    assert {"job_table.db", "files"} <= {path.name for path in tmp_path.iterdir()}


def test_the_database_is_in_the_home_whatever_the_home_is_called(tmp_path):
    home = tmp_path / "50%25 done? #1"
    Connections(settings.Settings(home=home)).database.close()
    assert (home / "figpoint.db").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REDIS_URL", "http://:hunter2@redis.example"),
        ("DATABASE_URL", "postgresql://me:hunter2/x@db.example/db"),
        ("DATABASE_URL", "sqlite://"),
        ("DATABASE_URL", "sqlite://figpoint.db"),
        ("DATABASE_URL", "sqlite:///:memory:"),
        ("LEASE_SECONDS", "soon"),
        ("METHOD", "best"),
    ],
)
def test_a_wrong_setting_is_named_but_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(f"FIGPOINT_{name}", value)
    with pytest.raises(settings.UsageError, match=f"FIGPOINT_{name}") as caught:
        settings.load()
    assert "hunter2" not in str(caught.value)


def test_redis_credentials_move_out_of_the_query_and_a_multi_host_database_url_is_accepted():
    database_url = "postgresql://me@a.example:5432,b.example:5433/db?target_session_attrs=read-write"
    loaded = settings.Settings(redis_url="redis://r.example?password=a%2Fb&protocol=3&db=2", database_url=database_url)
    assert (loaded.redis_url, loaded.database_url) == ("redis://:a%2Fb@r.example/2", database_url)


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach rediss://:hunter2@redis.example:6379/0",
        "postgresql://me:a@hunter2@db.example/db",
        "https://files.example/a.png?X-Amz-Signature=hunter2&b=1",
    ],
)
def test_logs_redact_the_secrets_in_urls(text):
    assert "hunter2" not in logs.redact_secrets(text)
    assert ".example" in logs.redact_secrets(text)
