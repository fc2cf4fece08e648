"""One run of docker-compose.yml's commands, installed as the Dockerfile says, and watched by a real Prometheus."""

import json
import math
import re
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from figpoint_workers.protocol.signing import SigningKeys
from tests.support.deployment import (
    ROLES,
    Containers,
    Prometheus,
    build_manifests,
    install_from_dockerfile,
    read_alert_rules,
    read_compose_services,
    read_dashboard_queries,
)
from tests.support.servers import HOST, wait_until
from tests.support.service import EXAMPLES, Service, build_event

DONE = 4  # the three examples, and the figure that is downloaded
SELECTOR = re.compile(r"figpoint_\w+(?:\{[^}]*\})?")


class Publisher(BaseHTTPRequestHandler):
    """A PMC search that finds nothing, and an image that is unavailable at the first try."""

    def do_GET(self):
        status, body = 200, b'{"esearchresult": {"count": "0", "idlist": []}}'
        if self.path == "/cell.jpg":
            status, body = (
                200 if self.path in self.server.requested_paths else 503,
                (EXAMPLES / "cell.jpg").read_bytes(),
            )
        self.server.requested_paths.append(self.path)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def publisher():
    with ThreadingHTTPServer((HOST, 0), Publisher) as server:
        server.requested_paths, server.url = [], f"http://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def containers(secrets, postgres, publisher, tmp_path_factory):
    directory = tmp_path_factory.mktemp("containers")
    overrides = {
        "PMC_QUERY": "glioma AND MRI",
        "FIGPOINT_FETCH_HOSTS": HOST,
        "FIGPOINT_PMC_SEARCH_URL": f"{publisher.url}/search",
        "FIGPOINT_PMC_BUCKET_URL": f"{publisher.url}/bucket",
    }
    service = Service(directory)
    containers = Containers(
        read_compose_services(secrets | overrides), service, install_from_dockerfile(directory), postgres
    )
    with containers.redis, service:
        assert containers.start("migrate").wait(120) == 0, service.log
        for name in ROLES:
            containers.start(name)
        wait_until(lambda: containers.is_healthy("api"), timeout=180, interval=1)
        yield containers


@pytest.fixture(scope="module")
def prometheus(containers, secrets, publisher, tmp_path_factory):
    """It has watched figures come by `submit` and by webhook, one download retried and one figure fail."""
    with Prometheus(tmp_path_factory.mktemp("run") / "prometheus", f"{HOST}:{containers.service.port}") as prometheus:
        wait_until(lambda: prometheus.query_values("figpoint_backlog"), interval=0.5)
        remote = json.dumps({"id": "remote", "image_url": f"{publisher.url}/cell.jpg"}).encode()
        for number, body in enumerate((remote, build_event("broken", b"not an image"))):
            headers = SigningKeys(secrets["FIGPOINT_WEBHOOK_SECRET"]).sign(f"delivery-{number}", body)
            headers["Content-Type"] = "application/json"
            response = httpx.post(f"{containers.service.url}/v1/events", content=body, headers=headers, trust_env=False)
            assert response.status_code == 202, response.text
        submitted = containers.exec("cli", "figpoint", "submit", EXAMPLES / "manifest.jsonl", "--wait")
        assert submitted.returncode == 0, submitted.stderr
        ended = 'sum(figpoint_ledger_figures{status=~"done|failed"})'
        wait_until(lambda: prometheus.query_values(ended) == [DONE + 1], interval=0.5)
        yield prometheus


def test_every_health_check_passes(containers):
    for name in ("redis", "postgres", *ROLES):
        wait_until(lambda name=name: containers.is_healthy(name), interval=1)


def test_the_roles_do_their_work(containers, prometheus, publisher):
    status = json.loads(containers.exec("cli", "figpoint", "status", "--json").stdout)
    assert (status["done"], status["failed"]) == (DONE, 1)
    assert prometheus.query_values('figpoint_failures_total{reason="bad_image"}') == [1]
    wait_until(lambda: any("glioma+AND+MRI" in path for path in publisher.requested_paths))


def test_the_console_and_the_webhook_need_their_secrets(containers, secrets):
    service = containers.service
    assert service.get("/").status_code == 401
    assert service.get("/", headers={"Authorization": f"Bearer {secrets['FIGPOINT_ADMIN_TOKEN']}"}).status_code == 200
    unsigned = httpx.post(f"{service.url}/v1/events", json=json.loads(build_event("unsigned")), trust_env=False)
    assert unsigned.status_code == 401


def test_every_dashboard_query_is_answered_with_numbers(prometheus):
    for title, query in read_dashboard_queries():
        values = prometheus.query_values(query.replace("$__rate_interval", "10m").replace("$__range", "3h"))
        assert values, title
        assert all(map(math.isfinite, values)), title


def test_alerts_read_series_that_exist_and_none_fires(prometheus):
    """A misspelt name or label would keep an alert silent for ever."""
    for rule in read_alert_rules():
        for selector in SELECTOR.findall(rule["expr"]):
            assert prometheus.query_values(selector), selector
    (group,) = prometheus.get("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(read_alert_rules())
    wait_until(lambda: not prometheus.query_values("ALERTS"), interval=0.5)


def test_the_autoscaler_s_query_gives_one_number(prometheus):
    (trigger,) = build_manifests()["ScaledObject", "worker"]["spec"]["triggers"]
    assert prometheus.query_values(trigger["metadata"]["query"]) == [0]


def test_every_role_stops_on_sigterm_within_its_grace_period(containers):
    """This ends the run, so it comes last."""
    for name in ROLES:
        containers.processes[name].terminate()
    for name in ROLES:
        grace = int(containers.services[name]["stop_grace_period"].removesuffix("s"))
        assert containers.processes[name].wait(grace) in (0, -signal.SIGTERM), name
