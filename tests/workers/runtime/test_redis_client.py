"""Redis servers that figpoint cannot use, and a failover."""

from urllib.parse import urlsplit

import pytest
from redis import RedisError

from figpoint_workers.local.redis_server import find_free_port
from figpoint_workers.runtime import redis_client
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings, UsageError
from tests.support.servers import HOST, RedisServer
from tests.support.service import Service


def test_up_rejects_a_cluster_node(tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", find_free_port(HOST))
    with RedisServer(tmp_path / "redis", *options) as server, Service(tmp_path, redis_url=server.url) as service:
        assert "cluster mode" in service.run_command("up", "--port", 0, status=2).stderr


def test_a_server_before_6_2_is_rejected(broker_url, monkeypatch):
    client = redis_client.create_client(broker_url)
    redis_client.check_server(client)
    monkeypatch.setattr(client, "info", lambda: {"redis_version": "6.0.16", "redis_mode": "standalone"})
    with pytest.raises(UsageError, match=r"6\.0\.16"):
        redis_client.check_server(client)


def test_a_demoted_primary_is_not_ready_and_is_reconnected_to(tmp_path, broker_url, redis_server):
    connections = Connections(Settings(home=tmp_path, redis_url=redis_server.url))
    client_id = connections.redis.client_id()
    connections.redis.replicaof(HOST, urlsplit(broker_url).port)
    with pytest.raises(RedisError, match="read only"):
        connections.check_redis()
    connections.redis.replicaof("NO", "ONE")
    connections.check_redis()
    assert connections.redis.client_id() != client_id
