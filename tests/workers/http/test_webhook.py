"""The webhook against a real database, with no workers."""

import base64
import json
import socket
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import uvicorn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from standardwebhooks import Webhook

from figpoint_db.errors import OutageError
from figpoint_workers.client import Client, ServiceError
from figpoint_workers.http.api import webhook
from figpoint_workers.http.app import create_app
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings, UsageError
from tests.support.job_table import JobTable
from tests.support.servers import HOST, wait_until
from tests.support.service import encode_blank_image

OLD, NEW, OTHER = ("whsec_" + base64.b64encode(bytes([number]) * 32).decode() for number in (1, 2, 3))
IMAGE = base64.b64encode(encode_blank_image()).decode()
STRUCTURED = {"content-type": "application/cloudevents+json; charset=utf-8"}


class WebhookServer:
    def __init__(self, home, **options):
        self.connections = Connections(Settings(home=home, **options))
        self.job_table = JobTable(self.connections.database)
        self._socket = socket.create_server((HOST, 0))
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)
        self._server = uvicorn.Server(uvicorn.Config(create_app(self.connections), log_config=None))
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]])

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self.http.close()
        self._server.should_exit = True
        self._thread.join()
        self.connections.database.close()

    def post(self, body, headers=()):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.http.post(
            "/v1/events", content=content, headers={"content-type": "application/json", **dict(headers)}
        )

    def get_outcomes(self, body, headers=()):
        response = self.post(body, headers)
        assert response.status_code == 202, response.text
        return [(receipt["id"], receipt["outcome"]) for receipt in response.json()["events"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with WebhookServer(tmp_path_factory.mktemp("open")) as running:
        yield running


@pytest.fixture(scope="module")
def signed_server(tmp_path_factory):
    with WebhookServer(
        tmp_path_factory.mktemp("signed"), webhook_secret=f"{NEW}, {OLD}", admin_token="sesame-sesame"
    ) as running:
        yield running


def build_event(figure_id, **fields):
    return {"id": figure_id, "image_base64": IMAGE, **fields}


def build_cloud_event(event_id, data, **attributes):
    return {
        "specversion": "1.0",
        "id": event_id,
        "source": "/press",
        "type": "figure.published",
        "data": data,
    } | attributes


def build_signature_headers(body, *secrets, delivery="msg_1", age=0):
    timestamp = datetime.now(UTC) - timedelta(seconds=age)
    signatures = " ".join(Webhook(secret).sign(delivery, timestamp, json.dumps(body)) for secret in secrets)
    return {
        "webhook-id": delivery,
        "webhook-timestamp": str(int(timestamp.timestamp())),
        "webhook-signature": signatures,
    }


def test_an_accepted_event_is_already_in_the_database_and_the_store(server):
    assert server.get_outcomes(build_event("a/1#f")) == [("a/1#f", "new")]
    assert server.connections.store.get(server.job_table.get_figure("a/1#f")["sha256"]) == encode_blank_image()
    assert server.http.get("/v1/figures/a/1%23f").json()["status"] == "queued"
    batch = [build_event("a/1#f"), build_event("a/1#f", caption="New."), {"id": 7, "pmcid": "PMC7"}]
    assert server.get_outcomes(batch) == [("a/1#f", "unchanged"), ("a/1#f", "revised"), ("7", "new")]


def test_every_envelope_gives_the_same_event(server):
    event, nameless = build_event("same"), {"image_base64": IMAGE}
    binary = {"ce-specversion": "1.0", "ce-id": "e3", "ce-source": "/press", "ce-type": "t", "ce-subject": '"s%61me"'}
    packed = build_cloud_event("e5", None, data_base64=base64.b64encode(json.dumps(event).encode()).decode())
    server.get_outcomes(event)
    for body, headers in [
        (b"\xef\xbb\xbf\r\n" + json.dumps([event]).encode(), {}),
        ({"type": "figure.published", "timestamp": "2026-03-01T09:30:00Z", "data": event}, {}),
        (build_cloud_event("e1", event), STRUCTURED),
        ([build_cloud_event("e2", nameless, subject="same")], {"content-type": "application/cloudevents-batch+json"}),
        (nameless, binary),
        (build_cloud_event("same", nameless), {}),
        (packed, STRUCTURED),
    ]:
        assert server.get_outcomes(body, headers) == [("same", "unchanged")]


def test_a_redelivery_or_a_conflict_does_not_postpone_article_done(server):
    event, headers = build_event("redelivered", article="10.1/redelivered"), {"webhook-id": "redelivered"}
    for _ in range(2):
        server.get_outcomes(event, headers)
    assert server.post(event | {"id": "conflicting"}, headers).status_code == 409
    server.job_table.complete_all()
    assert ("article.done", "10.1/redelivered") in server.job_table.list_changes()


def test_a_redelivery_is_never_a_revision(server):
    first, second = build_event("again", caption="First."), build_event("again", caption="Second.")
    server.get_outcomes(first, {"webhook-id": "w1"})
    assert server.get_outcomes(build_cloud_event("c1", second), STRUCTURED) == [("again", "revised")]
    assert server.get_outcomes(first, {"webhook-id": "w1"}) == [("again", "unchanged")]
    assert server.post(second, {"webhook-id": "w1"}).status_code == 409
    batch = [
        build_cloud_event("c1", first),
        build_cloud_event("c1", first, source="/other"),
        build_cloud_event("c1", second, source="/other"),
    ]
    assert [outcome for _, outcome in server.get_outcomes(batch)] == ["unchanged", "revised", "unchanged"]


@pytest.mark.parametrize(
    ("bad", "expected_field"),
    [
        ({"image_base64": IMAGE}, "`id`"),
        (build_event("b", caption=3), "caption"),
        (build_event("b", image_base64="not base64!"), "image_base64"),
        ({"id": "b", "image_url": "file:///figures/a.png"}, "image_url"),
        (build_cloud_event("e", build_event("b"), source=""), "source"),
        (build_cloud_event("e", build_event("b"), specversion="0.3"), "specversion"),
        (build_cloud_event("e", "text"), "`data`"),
        (build_event("b", source={"version": 2**63}), "source.version"),
        (5, "object"),
    ],
)
def test_a_bad_event_is_named_and_its_batch_is_not_taken(server, bad, expected_field):
    response = server.post([build_event("companion"), bad], {"webhook-id": "rejected"})
    (problem,) = response.json()["detail"]
    assert (response.status_code, problem["index"]) == (422, 1)
    assert expected_field in problem["message"]
    assert server.job_table.get_figure("companion") is None


_VALUES = st.recursive(st.none() | st.integers() | st.text(max_size=5), lambda inner: st.lists(inner, max_size=2))
_KEYS = st.sampled_from(["id", "data", "data_base64", "specversion", "source", "type", "pmcid", "caption", "page"])


@settings(suppress_health_check=[HealthCheck.too_slow])
@given(st.binary() | st.dictionaries(_KEYS, _VALUES) | st.just(b"[" * 100_000))
def test_no_body_causes_a_server_error(server, body):
    assert server.post(body).status_code in (202, 422)


def test_oversized_requests_are_rejected(server, monkeypatch):
    assert server.post([{}] * (webhook.MAX_BATCH_EVENTS + 1)).status_code == 413
    monkeypatch.setattr(webhook, "MAX_BODY_BYTES", 50)
    assert server.post(build_event("large")).status_code == 413
    assert server.http.post("/v1/events", content=iter([b" " * 40] * 2)).status_code == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://site.test"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "rebound.test"}, 403),
        ({"x-forwarded-for": "203.0.113.5"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "application/x-www-form-urlencoded"}, 415),
    ],
)
def test_a_web_page_cannot_drive_an_unsigned_webhook(server, headers, status):
    assert server.post(build_event("forged"), headers).status_code == status
    assert server.job_table.get_figure("forged") is None


def test_the_handshake_answers_cloudevents_senders_but_not_browsers(server):
    assert server.http.options("/v1/events", headers={"webhook-request-origin": "a"}).headers["webhook-allowed-origin"]
    preflight = server.http.options("/v1/events", headers={"origin": "https://site.test"})
    assert not any(name.startswith("access-control") for name in preflight.headers)


def test_either_key_signs_and_nothing_else_does(signed_server):
    body = build_event("signed")
    for headers in (
        {},
        build_signature_headers(body, OTHER),
        build_signature_headers(build_event("another"), NEW),
        build_signature_headers(body, NEW, age=400),
        build_signature_headers(body, NEW, age=-400),
        build_signature_headers(body, NEW) | {"webhook-id": "msg_2"},
        build_signature_headers(body, NEW) | {"webhook-timestamp": "nan"},
        build_signature_headers(body, NEW) | {"webhook-signature": b"v1,\xe9"},
    ):
        assert signed_server.post(body, headers).status_code == 401
    assert signed_server.job_table.count_statuses() == {}
    for headers in (
        build_signature_headers(body, OLD),
        build_signature_headers(body, OTHER, NEW) | {"host": "hooks.test"},
    ):
        assert signed_server.post(body, headers).status_code == 202


def test_the_secret_is_also_accepted_as_a_token(signed_server):
    body = build_event("by token")
    for secret, status in ((OTHER, 401), ("sesame-sesame", 401), ("", 401), (OLD, 202), (NEW, 202)):
        assert signed_server.post(body, {"authorization": f"Bearer {secret}".strip()}).status_code == status
        assert signed_server.http.post("/v1/events", params={"access_token": secret}, json=body).status_code == status


def test_a_deletion_in_any_envelope_deletes(server):
    binary_headers = {"ce-specversion": "1.0", "ce-id": "d3", "ce-source": "/press", "ce-type": "figure.deleted"}
    deletions = [
        ({"type": "figure.deleted", "id": "gone-0"}, {}),
        ({"type": "figure.deleted", "data": build_event("gone-1")}, {}),
        (build_cloud_event("d2", {"id": "10.1/gone-2"}, type="org.example.article.deleted"), STRUCTURED),
        (b"", binary_headers | {"ce-subject": "gone-3"}),
    ]
    for index, (body, headers) in enumerate(deletions):
        event = build_event(
            f"gone-{index}",
            article=f"10.1/gone-{index}",
            image_base64=base64.b64encode(encode_blank_image(index)).decode(),
        )
        assert server.get_outcomes(event) == [(event["id"], "new")]
        assert server.get_outcomes(body, headers)[0][1] == "deleted"
        assert server.job_table.get_figure(event["id"]) is None
        assert server.get_outcomes(event) == [(event["id"], "deleted")]


def test_the_client_reaches_this_machine_without_the_environments_proxy(server, signed_server, monkeypatch):
    monkeypatch.setenv("http_proxy", signed_server.url)
    monkeypatch.setenv("no_proxy", "")
    with Client(server.url, patience=0) as client:
        assert "queued" in client.status()


def test_look_ups_need_the_admin_token(signed_server):
    for path in ("/v1/status", "/v1/figures?id=a", "/v1/figures/a", "/openapi.json"):
        assert signed_server.http.get(path).status_code == 401
    with Client(signed_server.url, token="sesame-sesame") as client:
        assert client.status()["done"] == 0


@pytest.mark.parametrize(
    ("host", "secret"), [("0.0.0.0", None), (HOST, "whsec_"), (HOST, "whsec_hunte"), (HOST, "my hunter")]
)
def test_it_will_not_start_with_no_usable_secret(tmp_path, host, secret):
    with pytest.raises(UsageError, match="FIGPOINT_WEBHOOK_SECRET") as caught:
        create_app(Connections(Settings(home=tmp_path, webhook_secret=secret)), host)
    assert "hunte" not in str(caught.value)


def test_back_pressure_says_when_to_come_back(tmp_path, monkeypatch):
    with WebhookServer(tmp_path, max_backlog=1) as server:
        server.get_outcomes(build_event("first"))
        full = server.post(build_event("second"), {"webhook-id": "w"})
        assert (full.status_code, full.headers["retry-after"]) == (429, "30")
        with Client(server.url, patience=1) as client, pytest.raises(ServiceError, match="FIGPOINT_MAX_BACKLOG"):
            client.send([build_event("second")])
        server.job_table.claim()
        with monkeypatch.context() as patch:
            patch.setattr(webhook, "MAX_BUFFERED_BYTES", 10)
            busy = server.post(build_event("second"))
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "2")
        assert server.get_outcomes(build_event("second"), {"webhook-id": "w"}) == [("second", "new")]


def test_the_client_outlasts_an_outage_and_batches_its_events(server, monkeypatch):
    put, failures = server.connections.store.put, [OutageError("store_unavailable", "Unavailable.")]

    def failing_once(data):
        if failures:
            raise failures.pop()
        return put(data)

    monkeypatch.setattr(server.connections.store, "put", failing_once)
    monkeypatch.setattr("figpoint_workers.protocol.retry_after.MAX_DELAY_SECONDS", 0.01)
    events = [build_event("many"), *({"id": f"many-{n}", "pmcid": "PMC1"} for n in range(webhook.MAX_BATCH_EVENTS))]
    with Client(server.url) as client:
        assert client.send(iter(events)) == [{"id": event["id"], "outcome": "new"} for event in events]
    assert not failures


def test_the_description_is_whole_and_has_a_page(server):
    text = server.http.get("/openapi.json").text
    document = json.loads(text)
    assert {"/v1/events", "/v1/status", "/v1/figures", "/v1/search"} <= set(document["paths"])
    assert {part.partition('"')[0] for part in text.split("#/components/schemas/")[1:]} <= set(
        document["components"]["schemas"]
    )
    assert "image_url" in server.http.get("/docs").text
