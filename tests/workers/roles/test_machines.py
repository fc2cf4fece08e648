"""Two of every role with no disk in common: PostgreSQL, S3, and Redis with a password and TLS."""

import subprocess
from contextlib import ExitStack

from figpoint_workers.local.redis_server import find_free_port
from figpoint_workers.runtime import deletion
from tests.support.servers import HOST, RedisServer, S3Server, wait_until
from tests.support.service import FAULTY, Service, build_deletion_event, build_event, encode_blank_image

PASSWORD = "redis-password"


def create_tls_redis(directory):
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=figpoint"]
    request += ["-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    port = find_free_port(HOST)
    options = ["--port", 0, "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    server = RedisServer(directory / "redis", *options, "--tls-auth-clients", "no", "--requirepass", PASSWORD)
    server.url = f"rediss://:{PASSWORD}@{HOST}:{port}/1?ssl_ca_certs={certificate}"
    return server


def test_two_machines_share_the_work(tmp_path, postgres, monkeypatch):
    with ExitStack() as stack:
        redis, s3 = stack.enter_context(create_tls_redis(tmp_path)), stack.enter_context(S3Server(tmp_path / "s3"))
        settings = {"redis_url": redis.url, "database_url": postgres.new_database(), "store_url": s3.url}
        settings["redis_url"] = redis.url.replace(f":{PASSWORD}@", "") + f"&password={PASSWORD}&protocol=3"
        variables, machines = s3.variables | FAULTY | {"FAULTY_GATE": str(tmp_path)}, []
        for name in "ab":
            (tmp_path / name).mkdir()
            machines.append(stack.enter_context(Service(tmp_path / name, variables, **settings)))
            for arguments in (
                ["intake"],
                ["dispatch"],
                ["worker", "--workers", 1],
                ["fetcher"],
                ["serve", "--port", machines[-1].port],
            ):
                machines[-1].start_command(*arguments)
        first = machines[0]
        wait_until(lambda: all(machine.is_ready() for machine in machines) and first.get_status()["workers"] == 2, 180)
        (tmp_path / "armed").touch()
        first.send_events(*(build_event(str(number), encode_blank_image(shade=number)) for number in range(30)))
        (held_marker,) = wait_until(lambda: list(tmp_path.glob("held-*")))
        wait_until(lambda: first.get_status()["done"])  # one machine's worker is held, so this is the other's work
        held_marker.unlink()
        histories = [first.wait_for_figure(str(number))["history"] for number in range(30)]
        assert [[row["outcome"] for row in history] for history in histories] == [["done"]] * 30
        for machine in machines:
            assert 'figpoint_ledger_figures{status="done"} 30' in machine.get("/metrics").text
        for name, value in s3.variables.items():
            monkeypatch.setenv(name, value)
        store = first.connections.store
        first.send_events(build_deletion_event("0"), build_event("1", encode_blank_image(shade=99)))
        first.wait_for_figure("1")
        assert len(list(store.list_files())) == 30
        assert deletion.prune_store(first.connections).file_count == 1
        assert {file.sha256 for file in store.list_files()} == {row["sha256"] for row in first.get_results().values()}
        for machine in machines:
            *roles, _http = [machine.stop_process(process) for process in machine.processes]
            assert roles == [0] * 4
            assert not machine.home.exists()
            assert PASSWORD not in machine.log
        assert first.get_status()["workers"] == 0  # each process deleted its heartbeat
