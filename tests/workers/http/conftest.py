from functools import partial

import pytest

from tests.support.console import connect_client, invoke_command
from tests.support.job_table import JobTable
from tests.support.servers import RedisServer


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def client(tmp_path, redis_url):
    """An application on SQLite. A module that overrides this fixture changes the three below too."""
    client = connect_client(tmp_path / "home", redis_url)
    yield client
    client.app.state.connections.database.close()


@pytest.fixture
def connections(client):
    return client.app.state.connections


@pytest.fixture
def job_table(connections):
    return JobTable(connections.database)


@pytest.fixture
def run_command(connections):
    return partial(invoke_command, connections.settings)
