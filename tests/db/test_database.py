import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

from figpoint_db import migrate, tables
from figpoint_db.database import Database
from figpoint_db.errors import OutageError, UnsupportedDatabaseError
from figpoint_workers.local.redis_server import find_free_port
from tests.support.job_table import JobTable
from tests.support.servers import HOST, Server

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
postgresql_only = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


class PgBouncer(Server):
    """A pool of two server connections in transaction mode, in front of the database at `database_url`."""

    def __init__(self, directory, database_url):
        target, port = make_url(database_url), find_free_port(HOST)
        self.url = target.set(port=port).render_as_string()
        (directory / "users.txt").write_text(f'"{target.username}" ""\n')
        self._configuration = directory / "pgbouncer.ini"
        self._configuration.write_text(
            f"[databases]\n* = host={HOST} port={target.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\n"
            f"unix_socket_dir =\nauth_type = trust\nauth_file = {directory / 'users.txt'}\n"
            "pool_mode = transaction\ndefault_pool_size = 2\n"
        )

    def spawn(self):
        user_option = ["--user", "nobody"] if os.geteuid() == 0 else []  # it does not run as root
        return subprocess.Popen([PGBOUNCER, "--quiet", *user_option, self._configuration])

    def ping(self):
        psycopg.connect(self.url).close()


def test_a_transaction_that_raises_is_rolled_back(job_table):
    rows = job_table.list_rows(tables.state), job_table.list_rows(tables.tallies)
    with pytest.raises(ZeroDivisionError), job_table.database.write() as transaction:
        transaction.upsert(tables.state, {"name": "paused", "value": "tester"})
        transaction.counters.count_transition(None, "done")
        raise ZeroDivisionError
    assert (job_table.list_rows(tables.state), job_table.list_rows(tables.tallies)) == rows


@postgresql_only
def test_a_read_only_server_is_an_outage_until_it_accepts_writes(database, database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        statement = f"ALTER DATABASE {make_url(database_url).database} SET default_transaction_read_only = "
        connection.execute(statement + "on")
        database.close()
        for write in (database.check_writable, lambda: JobTable(database).ingest("a")):
            with pytest.raises(OutageError, match="read-only"):
                write()
        connection.execute(statement + "off")
    database.check_writable()


@postgresql_only
def test_a_url_may_list_several_hosts(database_url):
    url = database_url.replace("@", f"@{HOST}:{find_free_port(HOST)},") + "?application_name=test"
    with closing(Database(url)) as database, database.read() as connection:
        assert connection.exec_driver_sql("SHOW application_name").scalar() == "test"


@postgresql_only
@pytest.mark.skipif(not PGBOUNCER, reason="pgbouncer is not installed")
def test_jobs_run_through_pgbouncer_in_transaction_mode(database_url, tmp_path):
    with PgBouncer(tmp_path, database_url) as pooler, closing(Database(pooler.url)) as database:
        migrate.upgrade_schema(database)
        job_table = JobTable(database)

        def run_job(index):
            job_table.ingest(str(index))
            job_table.complete_all()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_job, range(40)))
        job_table.complete_all()
        assert job_table.count_statuses() == {"done": 40}
        with database.read() as connection:
            assert connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "0"


def test_an_old_sqlite_is_rejected(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UnsupportedDatabaseError, match=r"requires 3\.35"):
        Database(f"sqlite:///{tmp_path / 'figpoint.db'}")


def test_an_invalid_url_is_rejected_without_quoting_its_password():
    with pytest.raises(UnsupportedDatabaseError) as error:
        Database(f"postgresql://figpoint:hunter%zz@{HOST}/figpoint")
    assert "hunter" not in str(error.value)
