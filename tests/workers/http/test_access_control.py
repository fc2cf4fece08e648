import time
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from pydantic import SecretStr

from figpoint_workers.http import sessions
from figpoint_workers.http.hosts import AllowedHosts
from tests.support.console import WEBHOOK_SECRET, connect_client

TOKEN = "correct horse"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
REMOTE_ADDRESS = "192.0.2.7"
OPEN_PATHS = ["/healthz", "/metrics"]
PROTECTED_PATHS = [
    "/",
    "/failures",
    "/gallery",
    "/try",
    "/review",
    "/operations",
    "/v1/figures",
    "/v1/changes",
    "/v1/reviews/queue",
    "/v1/search",
    "/v1/status",
    "/docs",
    "/openapi.json",
]


@pytest.fixture
def server(tmp_path, redis_url):
    return lambda **options: connect_client(tmp_path, redis_url, **options)


def get_status_codes(client, paths=PROTECTED_PATHS, **options):
    return {client.get(path, **options).status_code for path in paths}


def is_paused(client):
    return client.get("/v1/status", headers=BEARER).json()["paused"]


@pytest.mark.parametrize(
    ("bound", "host", "allowed"),
    [
        *(("127.0.0.1", host, True) for host in ("localhost", "LOCALHOST.:80", "127.0.0.1:8750", "[::1]:8750")),
        *(("127.0.0.1", host, True) for host in ("figures.example:443", "a.lab.example")),
        *(("127.0.0.1", host, False) for host in ("", "other.example", "localhost.other.example", "lab.example")),
        *(("127.0.0.1", host, False) for host in ("x@localhost", "localhost/x", "localhost:x", "[", REMOTE_ADDRESS)),
        ("0.0.0.0", f"{REMOTE_ADDRESS}:9000", True),
        ("0.0.0.0", "other.example", False),
        ("box.example", "box.example:8750", True),
    ],
)
def test_which_host_names_are_allowed(bound, host, allowed):
    assert (host in AllowedHosts(bound, ["Figures.example:8750", "*.lab.example", "192.0.2.0/24", "["])) == allowed


def test_on_loopback_only_a_foreign_host_or_a_proxied_client_is_rejected(server):
    client, foreign = server(), {"Host": "other.example"}
    assert get_status_codes(client) == {200}
    assert get_status_codes(client, [*PROTECTED_PATHS, "/static/console.css", "/unknown"], headers=foreign) == {400}
    assert get_status_codes(client, OPEN_PATHS, headers=foreign) == {200}
    assert get_status_codes(server(peer=REMOTE_ADDRESS)) == {403}


def test_off_loopback_everything_but_the_probes_is_closed_without_a_token(server):
    client = server(host="0.0.0.0")
    assert get_status_codes(client) == get_status_codes(client, headers={"Authorization": "Bearer "}) == {403}
    assert "FIGPOINT_ADMIN_TOKEN" in client.get("/").text
    assert get_status_codes(client, OPEN_PATHS) == {200}


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_token_that_is_set_is_needed(server, host):
    client = server(host=host, admin_token=TOKEN)
    assert get_status_codes(client, [*PROTECTED_PATHS, "/figure?id=a", f"/v1/images/{'0' * 64}.png", "/metrics/x"]) == {
        401
    }
    assert get_status_codes(client, headers={"Authorization": "Bearer wröng".encode()}) == {401}
    assert get_status_codes(client, headers=BEARER) == get_status_codes(client, OPEN_PATHS) == {200}
    assert client.get("/readyz").json()["problems"] == ["intake", "dispatcher", "worker"]
    for path in ("/pause", "/try", "/failures/replay-matching", "/delete?id=a", "/v1/articles", "/v1/reviews?id=a"):
        assert client.post(path).status_code == 401
    secret_header = {"Authorization": f"Bearer {WEBHOOK_SECRET}"}
    assert {client.delete(path, headers=secret_header).status_code for path in ("/v1/figures/a", "/v1/articles/a")} == {
        401
    }
    assert "ADMIN_TOKEN" not in client.post("/v1/events", json={}).text


def test_signing_in_gives_a_cookie_and_leads_only_to_our_own_pages(server):
    client = server(host="0.0.0.0", peer=REMOTE_ADDRESS, admin_token=TOKEN)
    assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert client.post("/sign-in", data={"token": "x" * 100_000}).status_code == 413
    assert not client.cookies
    for next_path, expected_path in (
        ("/figure?id=a%23b", "/figure?id=a%23b"),
        ("//other.example", "/"),
        ("/\\other.example", "/"),
    ):
        response = client.post("/sign-in", data={"token": TOKEN, "name": "Zoë; on call", "next": next_path})
        assert response.headers["location"] == expected_path
    assert "HttpOnly" in response.headers["set-cookie"] and "horse" not in response.headers["set-cookie"]
    client.post("/pause")
    assert f"Zoë; on call@{REMOTE_ADDRESS}" in client.get("/failures").text
    client.post("/sign-out")
    assert get_status_codes(client) == {401}


def test_a_sign_in_link_starts_a_session_but_is_no_cookie_and_expires(server, monkeypatch):
    client, url = server(admin_token=TOKEN), sessions.build_sign_in_url("http://localhost:8750/", SecretStr(TOKEN))
    cookie_header = {"Cookie": f"{sessions.COOKIE_NAME}={url.partition('code=')[2]}"}
    assert client.get("/", headers=cookie_header).status_code == client.get(f"{url}x").status_code == 401
    assert client.get(url).headers["location"] == "/" and "horse" not in url
    assert client.get("/").status_code == 200
    monkeypatch.setattr(sessions, "MAX_AGE_SECONDS", -1)
    assert "expired" in client.get(url).text


def test_an_action_without_a_session_says_that_it_was_not_performed(server):
    client = server(admin_token=TOKEN)
    response = client.post(
        "/pause", headers={"Accept": "text/html", "Referer": "http://localhost:8750/failures?offset=50"}
    )
    assert "was not performed" in response.text and 'value="/failures?offset=50"' in response.text
    assert not is_paused(client)


def test_an_address_that_guesses_a_short_token_must_wait(server, monkeypatch):
    guesser = server(host="0.0.0.0", peer=REMOTE_ADDRESS, admin_token=TOKEN)
    other = TestClient(guesser.app, base_url=guesser.base_url)
    assert get_status_codes(guesser, ["/v1/status"] * 30, headers={"Authorization": "Bearer stale"}) == {401}
    status_codes = [
        guesser.post("/sign-in", data={"token": number}).status_code for number in range(sessions.MAX_WRONG_TOKENS)
    ]
    assert status_codes == [401] * (sessions.MAX_WRONG_TOKENS - 1) + [429]
    rejection = guesser.get("/v1/status", headers=BEARER)
    assert rejection.status_code == 429 and int(rejection.headers["retry-after"]) <= sessions.RATE_WINDOW_SECONDS
    assert get_status_codes(other, headers=BEARER) == {200}
    later_time = time.monotonic() + sessions.RATE_WINDOW_SECONDS
    monkeypatch.setattr(sessions, "time", SimpleNamespace(monotonic=lambda: later_time))
    assert get_status_codes(guesser, headers=BEARER) == {200}


def test_wrong_tries_shut_nobody_out_of_a_long_token():
    token = sessions.TokenVerifier(SecretStr("f" * 32))
    assert not any(token.verify_token(str(number), REMOTE_ADDRESS) for number in range(100))
    assert token.verify_token("f" * 32, REMOTE_ADDRESS)


def test_a_session_ends_with_its_time_or_its_token(monkeypatch):
    token = SecretStr(TOKEN)
    cookie = sessions.create_session_cookie("ops", token)
    assert sessions.read_session_cookie(cookie, token) == "ops"
    assert sessions.read_session_cookie(cookie, SecretStr("another")) is None
    assert sessions.read_session_cookie("x" + cookie[1:], token) is sessions.read_session_cookie("é", token) is None
    later_time = time.time() + sessions.MAX_AGE_SECONDS + 2
    monkeypatch.setattr(time, "time", lambda: later_time)
    assert sessions.read_session_cookie(cookie, token) is None


def test_changes_from_other_sites_are_rejected(server):
    client = server()
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Referer": "https://other.example/localhost:8750"},
    ):
        assert client.post("/pause", headers=headers).status_code == 403
    assert client.get("/pause").status_code == 405
    assert not is_paused(client)
    assert client.post("/pause", headers={"Origin": "http://localhost:8750"}).status_code == 303
    assert is_paused(client)
    assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]
