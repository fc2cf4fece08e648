"""Fixtures for tests that need a database or Redis."""

import shutil
from contextlib import closing
from functools import cache

import pytest
from sqlalchemy import make_url

from figpoint_db import migrate
from figpoint_db.database import Database
from tests.support.job_table import JobTable
from tests.support.servers import PostgresServer, RedisServer


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'job_table.db'}"
    return request.getfixturevalue("postgres").new_database()


@cache
def create_template(url):
    """Migrate the database at `url` once, for tests to copy."""
    with closing(Database(url, durable=False)) as template:
        migrate.upgrade_schema(template)
    return make_url(url).database


@pytest.fixture
def database(database_url, tmp_path_factory):
    """A database of each kind, with its tables."""
    url = make_url(database_url)
    if url.get_backend_name() == "sqlite":
        shutil.copy(create_template(f"sqlite:///{tmp_path_factory.getbasetemp() / 'template.db'}"), url.database)
    with closing(Database(database_url, durable=False)) as database:
        migrate.upgrade_schema(database)
        yield database


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def job_table(database):
    return JobTable(database)
