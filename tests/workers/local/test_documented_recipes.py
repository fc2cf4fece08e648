"""The snippets of docs/reference/events.md and the backup recipe of docs/guides/operations.md, run as written."""

import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from figpoint_workers.local.credentials import load_credentials
from figpoint_workers.protocol import events
from figpoint_workers.runtime import deletion, ingestion
from tests.support.service import EXAMPLES, Service, build_deletion_event, build_event, encode_blank_image


def read_snippet(page, heading, language):
    text = (EXAMPLES.parent / "docs" / page).read_text().partition(heading)[2]
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def apply_events(connections, *bodies):
    prepared_events = ingestion.prepare_events(connections, list(map(events.parse_event, bodies)))
    with connections.database.write() as transaction:
        outcomes = ingestion.record_events(transaction, prepared_events, operator="tester")
    ingestion.finish_events(connections, outcomes)


def test_a_backup_taken_during_revisions_and_deletions_restores_every_figure(tmp_path):
    original, stop_event = Service(tmp_path), threading.Event()
    connections = original.connections
    credentials = load_credentials(connections.create_home())
    apply_events(connections, *(build_event(f"old-{shade}", encode_blank_image(shade)) for shade in range(30)))

    def send_changes():
        for index in count():
            image = encode_blank_image(30 + index % 200)
            apply_events(connections, build_event(f"new-{index % 5}", image), build_deletion_event(f"old-{index}"))
            if stop_event.wait(0.01):
                return

    with original, ThreadPoolExecutor(1) as pool:
        future = pool.submit(send_changes)
        script = read_snippet("guides/operations.md", "## Backup", "sh")
        subprocess.run(["bash", "-c", script], cwd=tmp_path, env=original.plain_environment, check=False)
        stop_event.set()
        future.result()

    (backup_directory,) = tmp_path.glob("backup-*")
    shutil.copytree(backup_directory, tmp_path / "restored" / "home")
    with Service(tmp_path / "restored") as service:
        up = service.start_up()
        assert service.token == credentials.admin_token
        command = [sys.executable, "-c", read_snippet("reference/events.md", "# Events", "python")]
        subprocess.run(command, cwd=EXAMPLES.parent, env=service.plain_environment, check=True)
        assert service.wait_for_figure("fig-1")["result"]["arrows"]
        with service.create_client() as client:
            rows = [service.wait_for_figure(row["id"]) for row in client.iterate_figures()]
        assert len(rows) > 1
        assert {row["status"] for row in rows} == {"done"}
        assert service.stop_process(up) == 0
        deletion.prune_store(service.connections, min_age_seconds=0)  # possible without Redis after a clean stop
        assert {file.sha256 for file in service.connections.store.list_files()} >= {row["sha256"] for row in rows}
