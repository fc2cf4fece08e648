"""Search by example, on SQLite and on a PostgreSQL with pgvector."""

from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from figpoint.enrichment.embedding import EMBEDDING_SIZE
from figpoint.filters import Filter
from figpoint_db import migrate, tables
from figpoint_db.articles.visibility import set_figure_hidden
from figpoint_db.database import Database
from figpoint_db.errors import SearchError
from figpoint_db.results import storage
from figpoint_db.search import pgvector, regions, vector_blocks
from tests.support.job_table import JobTable
from tests.support.search import (
    build_figure,
    encode_vectors,
    generate_embeddings,
    repeat_region,
    run_search,
    search_hits,
    search_ids,
    store_results,
)
from tests.support.servers import PostgresServer


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer(has_pgvector=True) as server:
        yield server


def store_series(job_table, names):
    """Store a figure with one region for each of `names`, each further from the first. Return their embeddings."""
    angles = np.linspace(0, 1.5, len(names))
    vectors = np.zeros((len(names), EMBEDDING_SIZE))
    vectors[:, 0], vectors[:, 1] = np.cos(angles), np.sin(angles)
    embeddings = encode_vectors(vectors)
    figures = (repeat_region(build_figure(name), [item]) for name, item in zip(names, embeddings, strict=True))
    store_results(job_table, *figures)
    return embeddings


def test_the_index_has_the_encoders_size():
    assert pgvector.DIMENSION_COUNT == EMBEDDING_SIZE


def test_neighbours_come_nearest_first_and_without_the_example(job_table):
    embeddings = store_series(job_table, "abcd")
    store_results(job_table, repeat_region(build_figure("old"), [None]))
    hits = search_hits(job_table, like="a/0")
    assert [(hit.id, hit.match) for hit in hits] == [("b", "similar"), ("c", "similar"), ("d", "similar")]
    assert [hit.similarity for hit in hits] == pytest.approx(np.cos([0.5, 1.0, 1.5]), abs=0.01)
    assert search_ids(job_table, like=embeddings[3], offset=1, limit=2) == ["c", "b"]
    for region_id, reason in (("nothing", "unknown_region"), ("a\0", "unknown_region"), ("old/0", "no_embedding")):
        with pytest.raises(SearchError) as raised:
            run_search(job_table, like=region_id)
        assert raised.value.reason == reason


def test_an_empty_database_has_no_neighbours(job_table):
    assert run_search(job_table, like=generate_embeddings(1)[0]).total == 0


def test_vectors_follow_hiding_revision_deletion_and_a_rebuild(job_table):
    embeddings = store_series(job_table, "abcde")
    job_table.write(set_figure_hidden, "b", True)
    store_results(job_table, repeat_region(build_figure("c"), [embeddings[4]]), revision="second")
    job_table.write(storage.delete_results, [job_table.get_figure("e")["key"]])
    job_table.write(lambda transaction: transaction.execute(tables.state.update().values(value={"version": "old"})))
    for _ in range(2):
        assert search_ids(job_table, like="a/0") == ["d", "c"]
        assert search_ids(job_table, like="a/0", include_hidden=True) == ["b", "d", "c"]
        with job_table.database.read() as connection:
            count = "sum(length(vectors)) / 64 FROM search_index_vectors"
            count = count if job_table.database.is_sqlite else "count(embedding) FROM search_index"
            assert connection.exec_driver_sql(f"SELECT {count}").scalar() == 4
        migrate.upgrade_schema(job_table.database)


def test_filtered_neighbours_equal_an_exact_search_of_what_an_export_keeps(job_table, monkeypatch):
    """The limits are lowered so that both the index scan and its fallback for selective filters are used."""
    monkeypatch.setattr(regions, "MIN_NEIGHBOUR_COUNT", 1)
    monkeypatch.setattr(vector_blocks, "CANDIDATE_COUNT", 12)
    monkeypatch.setattr(vector_blocks, "FIGURES_PER_BLOCK", 8)
    generator, figures = np.random.default_rng(0), []
    for number in range(40):
        figure = build_figure(
            f"f{number}", "cyst" if number % 3 else "renal mass", license=("CC0", "CC BY")[number % 2]
        )
        figure = repeat_region(figure, generate_embeddings(4, seed=number))
        arrows = [
            replace(arrow, colour=str(generator.choice(["white", "red"], p=[0.95, 0.05])), score=round(score, 3))
            for arrow, score in zip(figure.arrows * 3, generator.random(12).tolist(), strict=True)
        ]
        figures.append(replace(figure, arrows=tuple(arrows)))
    store_results(job_table, *figures)
    example = generate_embeddings(1, seed=99)[0]

    def compute_similarity(region):
        first, second = (np.frombuffer(item, np.int8).astype(float) for item in (example, region.embedding))
        return first @ second / np.linalg.norm(first) / np.linalg.norm(second)

    for text, filters in [
        ("", {}),
        ("", {"colours": ["red"]}),
        ("", {"min_score": 0.8, "licenses": ["CC0"]}),
        ("", {"kinds": ["curved"]}),
        ("kidney", {"min_score": 0.5}),
    ]:
        candidates = [figure for figure in figures if not text or figure.arrows[0].phrase == "renal mass"]
        kept_regions = [region for result in Filter(**filters).apply(candidates) for region in result.regions]
        expected = [region.id for region in sorted(kept_regions, key=compute_similarity, reverse=True)[:10]]
        assert [hit.region_id for hit in search_hits(job_table, text, 10, like=example, **filters)] == expected


def test_postgresql_works_without_the_extension_and_gains_the_index_later(postgres):
    url = postgres.new_database()
    with closing(Database(url)) as superuser, closing(Database(url.replace("figpoint@", "limited@"))) as database:
        with superuser.read() as connection:
            connection.exec_driver_sql("CREATE ROLE limited LOGIN; GRANT ALL ON SCHEMA public TO limited")
        migrate.upgrade_schema(database)
        job_table = JobTable(database)
        store_series(job_table, "abc")
        assert search_ids(job_table, "nodule") == ["a", "b", "c"]
        with pytest.raises(SearchError, match="CREATE EXTENSION vector"):
            run_search(job_table, like="a/0")
        with superuser.read() as connection:
            connection.exec_driver_sql("CREATE EXTENSION vector")
        migrate.upgrade_schema(database)
        assert search_ids(job_table, like="c/0") == ["b", "a"]
