import random

import pytest
from sqlalchemy import update

from figpoint.results import Source
from figpoint_db import changes, deletion, queries, retention, tables
from figpoint_db.articles import visibility
from figpoint_db.errors import CursorError
from figpoint_db.jobs import expansion, ingestion, operator_actions, transitions
from figpoint_db.jobs.retry import FailureClass
from tests.support.job_table import build_result, build_submission


def age_history(job_table):
    changes.publish_all_changes(job_table.database)
    with job_table.database.write() as transaction:
        transaction.execute(update(tables.changes).values(time=0))
        transaction.execute(update(tables.deliveries).values(at=0))


def test_each_transition_is_a_change_and_a_cursor_resumes_after_it(job_table):
    empty_page = changes.list_changes(job_table.database)
    job_table.ingest("a", "b")
    done, failed = job_table.claim()
    job_table.complete(done)
    job_table.fail(failed)
    for hidden in (True, True, False):
        job_table.write(visibility.set_figure_hidden, "a", hidden)
    job_table.write(deletion.delete_figures, ["b"], who="ops")
    expected = [("done", "a"), ("failed", "b"), ("hidden", "a"), ("done", "a"), ("deleted", "b")]
    expected = [(f"figure.{name}", figure_id) for name, figure_id in expected]
    page = changes.list_changes(job_table.database, limit=2)
    assert (len(page.changes), page.has_more) == (2, True)
    assert job_table.list_changes(empty_page.cursor) == expected
    assert job_table.list_changes(page.cursor) == expected[2:]
    latest_cursor = changes.get_latest_cursor(job_table.database)
    assert changes.list_changes(job_table.database, latest_cursor) == changes.ChangePage([], latest_cursor, False)
    changed = queries.list_changed_figures(job_table.database, page.cursor)
    assert (changed.cursor, changed.ids, [change.id for change in changed.removals]) == (latest_cursor, ["a"], ["b"])
    assert list(job_table.export_results(ids=["a", "b"])) == ["a"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_change_that_commits_late_is_not_skipped(job_table):
    job_table.ingest("slow", "fast")
    slow, fast = job_table.claim()
    with job_table.database.write() as transaction:
        transitions.complete_job(transaction, slow.lease, build_result("slow"), "tester", {})
        job_table.complete(fast)
        page = changes.list_changes(job_table.database)
    assert [change.id for change in page.changes] == ["fast"]
    assert job_table.list_changes(page.cursor) == [("figure.done", "slow")]


def test_pruning_expires_old_cursors_and_a_new_reader_still_gets_every_figure(job_table):
    job_table.write(ingestion.record_deliveries, ["old"])
    job_table.ingest("kept", "revised", "deleted")
    job_table.complete_all()
    old_cursor = changes.list_changes(job_table.database, limit=1).cursor
    job_table.ingest(build_submission("revised", caption="new"))
    job_table.complete_all()
    job_table.write(deletion.delete_figures, ["deleted"], who="ops")
    recent_cursor = changes.get_latest_cursor(job_table.database)
    assert retention.prune_history(job_table.database) == retention.PruneCounts(0, 0, 0)
    age_history(job_table)
    job_table.write(ingestion.record_deliveries, ["recent"])
    for dry_run in (True, False):
        assert retention.prune_history(job_table.database, dry_run) == retention.PruneCounts(1, 2, 0)
    assert [row.id for row in job_table.list_rows(tables.deliveries)] == ["recent"]

    first_page = changes.list_changes(job_table.database, limit=1)
    assert first_page.changes[0].id == "kept"
    assert job_table.list_changes(first_page.cursor) == [("figure.done", "revised"), ("figure.deleted", "deleted")]
    assert job_table.list_changes(recent_cursor) == []
    for cursor, reason in {
        old_cursor: "cursor_expired",
        "999": "bad_cursor",
        "1e3": "bad_cursor",
        "9" * 30: "bad_cursor",
    }.items():
        with pytest.raises(CursorError) as error:
            changes.list_changes(job_table.database, cursor)
        assert error.value.reason == reason


def test_a_mirror_that_follows_the_feed_equals_the_export_after_any_operations(job_table):
    generator, database = random.Random(3), job_table.database
    claims, mirror, cursor = [], {}, None

    def choose_id():
        return f"10.1/{generator.choice('aAb')}#f{generator.choice('123')}"

    def ingest_figure():
        figure_id = choose_id()
        article, version = figure_id.partition("#")[0], generator.choice([None, None, 1, 2])
        fields = {"sha256": f"{figure_id} {generator.choice('xxy')}", "license": generator.choice(["CC0", "CC BY"])}
        job_table.ingest(build_submission(figure_id, article=article, source=Source(version=version), **fields))

    def declare_article():
        ids = [f"10.1/a#f{number}" for number in generator.sample("123", 2)]
        job_table.write(expansion.declare_article, "10.1/a", Source(), ids)

    operations = [
        *[ingest_figure] * 4,
        *[job_table.complete_all] * 2,
        lambda: claims.extend(job_table.claim(2)),
        lambda: claims and job_table.fail(claims.pop(), generator.choice(list(FailureClass))),
        lambda: claims and job_table.complete(claims.pop()),
        lambda: [job_table.fail(claim) for claim in job_table.claim(2)],
        lambda: job_table.write(deletion.delete_figures, [choose_id()], who="ops"),
        lambda: job_table.write(deletion.lift_tombstones, [choose_id(), choose_id()], who="ops"),
        lambda: job_table.write(expansion.withdraw_article, "event", expansion.Withdrawal.REMOVED, ["10.1/b"]),
        declare_article,
        lambda: operator_actions.replay_failures(database, operator_actions.FailureSelection(), who="ops"),
        lambda: operator_actions.reprocess_figures(database, unless_by=None, who="ops"),
        job_table.advance_clock,
    ]
    for operation in [operation for _ in range(8) for operation in generator.sample(operations, len(operations))]:
        operation()
        changed = queries.list_changed_figures(database, cursor or "0")
        cursor = changed.cursor
        mirror |= job_table.export_results(ids=changed.ids)
        for change in changed.removals:
            mirror.pop(change.id, None)
        # A failed figure that is queued again has no line in the export until it ends.
        statuses = job_table.read(queries.get_statuses, list(mirror))
        export = job_table.export_results()
        assert export == {
            figure_id: result
            for figure_id, result in mirror.items()
            if figure_id in export or statuses.get(figure_id) not in ("queued", "running")
        }
    assert {change_type for change_type, _ in job_table.list_changes()} == set(changes.ChangeType)
    job_table.count_statuses()
