import socket

from tests.support.servers import HOST
from tests.support.service import Service


def test_an_outage_fails_the_check_unless_it_is_allowed(tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind((HOST, 0))
        service = Service(
            tmp_path, database_url=f"postgresql://figpoint@{HOST}:{unlistening_socket.getsockname()[1]}/figpoint"
        )
        assert "database is unavailable" in service.run_command("health", "worker", status=1).stderr
        assert "unknown" in service.run_command("health", "worker", "--allow-outage").stdout


def test_a_role_that_does_not_run_fails_the_check_even_if_outages_are_allowed(tmp_path):
    assert "No worker on" in Service(tmp_path).run_command("health", "worker", "--allow-outage", status=1).stderr
