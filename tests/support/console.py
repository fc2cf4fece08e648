"""The web application and the CLI, called in this process, and a real reverse proxy."""

import json
import os
import socket
import subprocess
from unittest.mock import patch

from fastapi.testclient import TestClient
from lxml import html
from typer.testing import CliRunner

from figpoint_db import webhooks
from figpoint_workers.cli import app
from figpoint_workers.http.app import create_app
from figpoint_workers.local import programs
from figpoint_workers.local.redis_server import find_free_port
from figpoint_workers.runtime import logs
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings
from tests.support.servers import HOST, Server

WEBHOOK_SECRET = "whsec_" + "a" * 32  # a server off loopback does not start without one
MARKUP = "<script>document.title='run'</script><img src=x onerror=alert(1)>\"'&{{7*7}}"


def connect_client(home, redis_url, *, host="127.0.0.1", peer="127.0.0.1", **settings):
    """Return a client at the address `peer` of an application configured for `host`. No socket is opened."""
    settings = Settings(home=home, redis_url=redis_url, webhook_secret=WEBHOOK_SECRET, **settings)
    application = create_app(Connections(settings, durable=False), host)
    return TestClient(application, base_url="http://localhost:8750", client=(peer, 1), follow_redirects=False)


def get_page(client, path, status=200, **parameters):
    """Navigate to `path` as a browser does, and return the parsed HTML."""
    response = client.get(path, params=parameters or None, headers={"Accept": "text/html"})
    assert response.status_code == status, response.text
    return html.fromstring(response.text)


def invoke_command(settings, *arguments, status=0):
    """Run a command against the service of `settings`, without changing this process's logging."""
    names = ("home", "redis_url", "database_url")
    environment = {f"FIGPOINT_{name.upper()}": str(getattr(settings, name)) for name in names}
    with patch.object(logs, "configure_logging"):
        result = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def fail_deliveries(database, endpoint):
    """Queue an outgoing webhook for each change so far, and exhaust the retries of those that are due."""
    webhooks.enqueue_deliveries(database, [endpoint])
    with patch.object(webhooks, "RETRY_DELAYS_SECONDS", ()):
        for delivery in webhooks.claim_deliveries(database, endpoint, 100, 30):
            with database.write() as transaction:
                webhooks.fail_delivery(transaction, delivery, MARKUP)


class ReverseProxy(Server):
    """Caddy, which terminates TLS for `figures.localhost` with a certificate of its own and forwards to `upstream`."""

    host_name = "figures.localhost"

    def __init__(self, directory, upstream):
        self.directory, self.port = directory, find_free_port(HOST)
        self.url = f"https://{self.host_name}:{self.port}"
        route = {
            "match": [{"host": [self.host_name]}],
            "handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": upstream}]}],
        }
        server = {
            "listen": [f"{HOST}:{self.port}"],
            "routes": [route],
            "protocols": ["h1", "h2"],
            "automatic_https": {"disable_redirects": True},
        }
        applications = {
            "http": {"servers": {"proxy": server}},
            "pki": {"certificate_authorities": {"local": {"install_trust": False}}},
            "tls": {"automation": {"policies": [{"issuers": [{"module": "internal"}]}]}},
        }
        directory.mkdir()
        (directory / "caddy.json").write_text(json.dumps({"admin": {"disabled": True}, "apps": applications}))

    def spawn(self):
        command = [programs.find_program("caddy", package="caddy"), "run", "--config", "caddy.json"]
        environment = {"PATH": os.defpath, "HOME": str(self.directory)}
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.directory, env=environment, stdout=log, stderr=log)

    def ping(self):
        if "certificate obtained successfully" not in (self.directory / "log").read_text():
            raise ConnectionError
        socket.create_connection((HOST, self.port)).close()
