"""Processes that are alive but stuck."""

import sys

import psutil

from figpoint_workers.local import supervisor
from tests.support.servers import wait_until
from tests.support.service import FAULTY, Service, build_event

WRITER = """
import os, signal, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("PRAGMA journal_mode = WAL")
database.execute("CREATE TABLE t (a)")
database.execute(sys.argv[2])
os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_a_worker_that_takes_no_tasks_is_replaced(tmp_path, redis_server):
    variables = FAULTY | {"FAULTY_WATCHDOG_SECONDS": "10"}
    with Service(tmp_path, variables, redis_url=redis_server.url, lease_seconds=8) as service:
        worker = service.start_command("worker", "--workers", 1)
        for command in ("intake", "dispatch"):
            service.start_command(command)
        service.send_events(build_event("warm"))
        service.wait_for_figure("warm")
        (process,) = psutil.Process(worker.pid).children()
        wait_until(lambda: "done" in service.log and process.status() == psutil.STATUS_SLEEPING)
        service.suspend_process(process)
        service.send_events(build_event("stuck"))
        assert worker.wait(120) == 1
        assert "no progress" in service.log
        service.start_command("worker", "--workers", 1)
        assert (service.wait_for_figure("stuck")["status"], service.get_figure("stuck")["attempts"]) == ("done", 1)


def test_of_suspended_processes_only_our_own_writer_is_continued(tmp_path):
    def start(name, statement):
        process = psutil.Popen([sys.executable, "-c", WRITER, tmp_path / name, statement], start_new_session=True)
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        return process

    writer, reader, unrelated = start("a", "BEGIN IMMEDIATE"), start("b", "SELECT 1"), start("c", "BEGIN IMMEDIATE")
    try:
        supervisor.resume_suspended_writers({writer.pid, reader.pid})
        assert writer.wait(60) == 0
        assert reader.status() == unrelated.status() == psutil.STATUS_STOPPED
    finally:
        for process in (reader, unrelated):
            process.kill()
            process.wait()
