import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, select

from figpoint_db import migrate, tables
from figpoint_db.database import Database
from figpoint_db.results import rebuild
from figpoint_db.search import index
from tests.support.job_table import JobTable, build_submission
from tests.support.search import search_hits

# As the first schema's workers wrote it.
FIRST_DOCUMENT = """{"id": "done", "status": "done", "width": 64, "height": 48,
"panels": [{"box": [0, 0, 64, 48], "label": "A", "kind": "image", "caption": "A cyst."}],
"arrows": [{"panel": 0, "tip": [8, 8], "direction": [1, 0], "box": [0, 0, 9, 9], "kind": "arrow", "colour": "white",
            "score": 0.9, "phrase": "cyst", "region": 0}],
"regions": [{"panel": 0, "box": [9, 9, 20, 20], "polygon": [[9, 9], [19, 9], [19, 19]], "score": 0.9, "area": 60,
             "centroid": [15, 12], "intensity": {"mean": 100, "std": 2, "min": 90, "max": 110}}]}"""
FIRST_SCHEMA_ROWS = [
    "INSERT INTO figures (id, revision, fingerprint, sha256, hidden, status, lane, attempts, setbacks, queued_at, "
    "due_at) VALUES ('done', 1, 'f', 's', false, 'done', 'live', 1, 0, 1, 1), "
    "('queued', 1, 'f', 's', false, 'queued', 'live', 0, 0, 1, 1)",
    f"INSERT INTO results VALUES (1, 1, 'default', 64, 48, false, CAST('{FIRST_DOCUMENT}' AS BLOB))",
    "INSERT INTO panels VALUES (1, 0, 0, 0, 64, 48, 'A', 'image', 'A cyst.')",
    "INSERT INTO arrows VALUES (1, 0, 0, 0, 0, 0, 9, 9, 8, 8, 1, 0, 'arrow', 'white', 0.9, 'cyst')",
    "INSERT INTO regions VALUES (1, 0, 0, 9, 9, 20, 20, '[[9, 9], [19, 9], [19, 19]]', 60, 0.9)",
    "INSERT INTO attempts VALUES (9, 1, 1, 1, 'done', NULL, NULL, NULL, 'old:1', 2, '{\"split\": 0.1}')",
    "INSERT INTO deliveries VALUES ('delivery', 1)",
    "INSERT INTO actions VALUES (9, 'pause', 'ops', NULL, NULL, 1)",
    """INSERT INTO state VALUES ('note', '"kept"')""",
    "INSERT INTO processes VALUES ('old:1', 'worker', 1)",
    "INSERT INTO tallies VALUES ('status/done', 0, 1), ('status/queued', 0, 1)",
]


def read_tables(connection, schema):
    return {
        name: connection.execute(select(table).order_by(*table.primary_key)).all()
        for name, table in schema.tables.items()
    }


@pytest.mark.filterwarnings("ignore:.*expression-based index")  # only PostgreSQL can compare those
def test_a_database_from_the_first_migration_upgrades_whole(database_url):
    database = Database(database_url)
    migrate.upgrade_schema(database, migrate.list_revisions()[0])
    with database.write() as transaction:
        for statement in FIRST_SCHEMA_ROWS:
            transaction.connection.exec_driver_sql(
                statement.replace("BLOB", "BLOB" if transaction.is_sqlite else "BYTEA")
            )
        first = MetaData()
        first.reflect(transaction.connection, only=lambda name, _: name != "alembic_version")
        before = read_tables(transaction.connection, first)
    assert all(before.values())
    migrate.upgrade_schema(database)
    with database.read() as connection:
        after = read_tables(connection, first)
        assert all(row in after[name] for name in before.keys() - {"results"} for row in before[name])
        (hit,) = search_hits(JobTable(database), "cyst")
        assert [concept.label for concept in hit.concepts] == ["cyst"]
        declared = {"include_name": lambda name, *_: not (name or "").startswith("search_index")}
        assert compare_metadata(MigrationContext.configure(connection, opts=declared), tables.metadata) == []
    job_table = JobTable(database)
    assert job_table.complete(*job_table.claim())
    assert job_table.count_statuses() == {"done": 2}
    assert list(job_table.export_results()) == ["done", "queued"]
    assert len(job_table.list_rows(tables.regions)) == 2
    database.close()


def test_retractions_in_an_older_database_still_hold_and_now_cover_every_name(database_url):
    database = Database(database_url)
    migrate.upgrade_schema(database, "0003")
    rows = [
        {
            "id": "event",
            "article": "10.1/x",
            "status": "expanded",
            "reason": "retracted",
            "reference": {"pmcid": "PMC1"},
        },
        {"id": "valid", "article": "10.1/y", "status": "expanded", "reason": None, "reference": {"pmcid": "PMC2"}},
        {"id": "missed", "article": "PMC1", "status": "done", "reason": None, "reference": None},
    ]
    rest = {"revision": 1, "fingerprint": "f", "hidden": False, "lane": "live", "attempts": 0, "setbacks": 0}
    with database.write() as transaction:
        transaction.execute(tables.figures.insert(), [row | rest | {"queued_at": 1, "due_at": 1} for row in rows])
    migrate.upgrade_schema(database)
    job_table = JobTable(database)
    job_table.ingest(*(build_submission(name, article=name) for name in ("10.1/x", "PMC1", "10.1/y", "PMC2")))
    assert {row.id for row in job_table.list_rows(tables.figures) if row.hidden} == {"missed", "10.1/x", "PMC1"}
    database.close()


def test_a_database_from_a_later_version_is_refused(database):
    with database.write() as transaction:
        transaction.connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(migrate.NewerSchemaError, match="9999"):
        migrate.upgrade_schema(database)


def test_the_rebuild_resumes_after_an_interruption_and_records_no_change(job_table, monkeypatch):
    job_table.ingest("a", "b", "c")
    job_table.complete_all()
    changes, add_entries = job_table.list_changes(), index.add_entries
    rebuilt_batches = []

    def fail_second_batch(connection, entries):
        rebuilt_batches.append(entries)
        if len(rebuilt_batches) == 2:
            raise ZeroDivisionError
        add_entries(connection, entries)

    monkeypatch.setattr(rebuild, "BATCH_SIZE", 2)
    monkeypatch.setattr(index, "add_entries", fail_second_batch)
    job_table.write(lambda transaction: transaction.execute(tables.state.update().values(value={"version": "old"})))
    with pytest.raises(ZeroDivisionError):
        migrate.upgrade_schema(job_table.database)
    migrate.upgrade_schema(job_table.database)
    assert list(map(len, rebuilt_batches)) == [2, 1, 1, 0]
    assert len(search_hits(job_table, "nodule")) == 3
    assert job_table.list_changes() == changes
