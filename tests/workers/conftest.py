import pytest

from tests.support.fixtures import database, database_url, job_table, postgres, redis_server
from tests.support.servers import RedisServer

__all__ = ["database", "database_url", "job_table", "postgres", "redis_server"]


@pytest.fixture(scope="session")
def _broker(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("broker")) as server:
        yield server


@pytest.fixture
def broker_url(_broker):
    """An empty Redis for tests that publish tasks. Celery's application keeps one broker URL for each process."""
    with _broker.client() as client:
        client.config_set("maxmemory", 0)
        client.flushall()
    return _broker.url
