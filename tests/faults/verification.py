"""A workload under faults, and the differences between its outcome and the expected one."""

import time
from collections import Counter
from itertools import pairwise

import tenacity

from figpoint_db import tables, webhooks
from figpoint_workers.runtime import deletion, stream
from figpoint_workers.runtime.connections import WAKE_KEY
from figpoint_workers.tasks import broker
from tests.faults.harness import Harness
from tests.faults.injectors import FAULTS, OUTAGES
from tests.support.job_table import JobTable
from tests.support.servers import wait_until

LEFTOVER_TIMEOUT_SECONDS = 60

_FINDING_TABLES = {"panels": tables.panels, "arrows": tables.arrows, "regions": tables.regions}


def run_faults(directory, figure_count, fault_names, *, postgres=None, seed=0, report=print):
    """Spread `figure_count` figures over the faults `fault_names`, in a shuffled order.

    Returns:
        The violations by kind, all of which should be empty, and statistics of the run.
    """
    with Harness(directory, postgres, seed) as harness:
        harness.start()
        order = harness.generator.sample(fault_names, len(fault_names))
        charged_ids, recovery_seconds, run_start_time = [], {}, time.time()
        boundaries = (figure_count * index // len(order) for index in range(len(order) + 1))
        for name, (first, last) in zip(order, pairwise(boundaries), strict=True):
            start_time = time.time()
            harness.prepare_events(last - first)
            end_time = FAULTS[name](harness)
            harness.settle()
            attempts = harness.list_rows(tables.attempts, tables.attempts.c.at >= start_time)
            charged_ids += [row["figure_id"] for row in attempts if name in OUTAGES and row["outcome"] == "retried"]
            seconds = _measure_recovery(attempts, end_time)
            recovery_seconds[name] = max(recovery_seconds.get(name, 0), seconds)
            report(f"{last:>6} {name}: {_count_outcomes(attempts)}, recovered in {seconds} s")
        wait_until(lambda: _are_webhooks_delivered(harness), interval=0.5)
        harness.update_mirrors()
        workload, log = harness.workload, harness.service.log
        statistics = {
            "faults": len(order),
            "figures": len(workload.files),
            "revisions": sum(len(files) - 1 for files in workload.files.values()),
            "deletions": len(workload.deleted_ids),
            "resends_after_deletion": workload.resend_count,
            "statuses": JobTable(harness.database).count_statuses(),
            "attempts": _count_outcomes(harness.list_rows(tables.attempts)),
            "webhooks": {"requests": len(harness.receiver.requests), "accepted": len(harness.receiver.payloads)},
            "late_results_dropped": log.count("result dropped"),
            "time_limits_exceeded": log.count("Hard time limit"),
            "restarts_by_up": log.count("restarting it"),
            "max_recovery_seconds": dict(sorted(recovery_seconds.items())),
            "seconds": round(time.time() - run_start_time),
        }
        return _find_violations(harness) | {"attempts_used_by_outages": charged_ids}, statistics


def _count_outcomes(attempts):
    return dict(Counter(" ".join(filter(None, (row["outcome"], row["reason"]))) for row in attempts))


def _measure_recovery(attempts, end_time):
    """Return the seconds from the end of a fault until the last figure that it interrupted had finished."""
    interrupted_ids = {row["figure_id"] for row in attempts if row["outcome"] in ("retried", "interrupted")}
    return round(max([0, *(row["at"] - end_time for row in attempts if row["figure_id"] in interrupted_ids)]), 1)


def _are_webhooks_delivered(harness):
    """The notifier must have queued the latest change, and have no delivery pending."""
    harness.mirrors["feed"].update()
    received_cursors = {payload["data"]["cursor"] for payload in list(harness.receiver.payloads.values())}
    with harness.database.read() as connection:
        (status,) = webhooks.get_endpoint_statuses(connection)
    return harness.mirrors["feed"].cursor in received_cursors and not status.pending_count


def _find_violations(harness):
    workload, documents = harness.workload, harness.service.get_results()
    live_ids = workload.files.keys() - workload.deleted_ids
    figures = {row["id"]: row for row in harness.list_rows(tables.figures)}
    attempts = harness.list_rows(tables.attempts, tables.attempts.c.outcome.in_(["done", "failed"]))
    end_counts = Counter((row["figure_id"], row["revision"]) for row in attempts)
    row_counts = {
        name: Counter(row["figure_id"] for row in harness.list_rows(table)) for name, table in _FINDING_TABLES.items()
    }

    def is_correct(figure_id):
        document, expected = documents[figure_id], workload.build_expected_result(figure_id)
        expected_status = "failed" if workload.files[figure_id][-1].is_corrupt else "done"
        return (
            figures[figure_id]["status"] == expected_status
            and (document == expected if expected else document["error"]["reason"] == "bad_image")
            and all(counts[figure_id] == len(document[name]) for name, counts in row_counts.items())
        )

    stored_sha256s = {file.sha256 for file in harness.service.connections.store.list_files()}
    expected_entries = {name: (f"figure.{figures[name]['status']}", document) for name, document in documents.items()}
    violations = {
        "lost": [name for name in live_ids if name not in documents or not end_counts[name, figures[name]["revision"]]],
        "duplicated": [key for key, count in end_counts.items() if count > 1]
        + list(figures.keys() - workload.files.keys()),
        "different": [name for name in live_ids & documents.keys() if not is_correct(name)],
        "deleted_but_present": [
            name
            for name in workload.deleted_ids
            if name in figures or any(file.sha256 in stored_sha256s for file in workload.files[name])
        ],
    }
    for name, mirror in harness.mirrors.items():
        ids = mirror.entries.keys() | expected_entries.keys()
        violations[f"{name}_mirror_differences"] = [
            key for key in ids if mirror.entries.get(key) != expected_entries.get(key)
        ]
    used_sha256s = {row["sha256"] for name in live_ids & documents.keys() for row in (figures[name], documents[name])}
    return violations | {"leftovers": _find_lasting_leftovers(harness, used_sha256s)}


def _find_lasting_leftovers(harness, used_sha256s):
    """A chain whose lease was revoked runs to its end after the service is idle, and has a key in Redis meanwhile."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(bool),
        wait=tenacity.wait_fixed(0.5),
        stop=tenacity.stop_after_delay(LEFTOVER_TIMEOUT_SECONDS),
        retry_error_callback=lambda state: state.outcome.result(),
    )(_find_leftovers, harness, used_sha256s)


def _find_leftovers(harness, used_sha256s):
    """Return temporary files, unexpected keys in Redis, and how the store differs from the used files after a prune."""
    wait_until(lambda: not broker.list_waiting_leases(harness.redis))
    deletion.prune_store(harness.service.connections, min_age_seconds=0)
    names = {path.name for path in harness.store_directory.rglob("*") if not path.is_dir()} ^ used_sha256s
    names |= {path.name for path in harness.temporary_directory.rglob("*") if not path.is_dir()}
    keys = {key.decode() for key in harness.redis.scan_iter() if not key.startswith(b"_kombu.binding")}
    pending_entries = harness.redis.xpending_range(stream.STREAM, stream.GROUP, "-", "+", 100)
    return sorted(
        names | keys - {stream.STREAM, WAKE_KEY} | {entry["message_id"].decode() for entry in pending_entries}
    )
