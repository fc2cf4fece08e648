"""Time searches over generated regions: `python -m tests.benchmarks.search sqlite|postgresql [REGION_COUNT]`.

Words follow Zipf's law, so "w1" is in nearly every caption. "left" and "right" are each in half of the phrases, and
never meet. Each phrase has a finding, and each caption an organ, so that entries carry their concepts' ancestors.
Texts repeat every `DISTINCT_FIGURES` figures. Embeddings are all distinct, and come from a Gaussian mixture.
"""

import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import accumulate, groupby

import numpy as np
import psutil
from msgspec.structs import replace
from sqlalchemy import insert, text

from figpoint.enrichment.embedding import EMBEDDING_SIZE
from figpoint.filters import Filter
from figpoint_db import migrate, tables
from figpoint_db.database import Database
from figpoint_db.jobs import ingestion
from figpoint_db.search import entries, index, keys, pgvector, regions, similarity, vector_blocks
from figpoint_db.search.matching import Scope
from figpoint_db.search.regions import SearchQuery
from tests.support.job_table import build_result, build_submission
from tests.support.search import encode_vectors
from tests.support.servers import PostgresServer

DISTINCT_FIGURES, REGIONS_PER_FIGURE = 2500, 4
WORDS = [f"w{rank}" for rank in range(1, 20_001)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
FINDINGS = ("mass", "cyst", "nodule", "abscess", "stenosis", "fracture", "aneurysm", "hepatocellular carcinoma")
ORGANS = ("kidney", "liver", "lung", "brain", "femur", "aorta", "pancreas", "retina")
CLUSTER_COUNT = 300
REPEAT_COUNT = 5
RECALL_QUERY_COUNT = 30

TEXT_QUERIES = [
    *map(SearchQuery, ("w1", "w30", "w300", "w3000", "absent", "", "HCC", "liver tumour", "renal mass")),
    *map(SearchQuery, ("w1 w2", "w20 w30", "w1 w2 w3 w4 w5 w6", "w1 w5000", "w1 absent", "left right")),
    SearchQuery("w1", Filter(min_score=0.999)),
    SearchQuery("w300", Filter(min_score=0.95, min_region_score=0.5)),
    SearchQuery("w1", Filter(kinds=["curved"], colours=["pink"])),
    SearchQuery("w1 w2", Filter(licenses=["CC BY"], colours=["white"], kinds=["arrow"])),
    SearchQuery("w1", Filter(licenses=["CC BY-ND"])),
]
# They keep all, a half, a quarter, 2% and 0.02% of the regions.
SIMILARITY_FILTERS = [
    Filter(),
    Filter(licenses=["CC BY"]),
    Filter(colours=["red"]),
    Filter(kinds=["curved"]),
    Filter(kinds=["curved"], colours=["pink"]),
]


def generate_result(number, generator):
    def generate_words(count):
        return " ".join(generator.choices(WORDS, cum_weights=WEIGHTS, k=count))

    caption = f"{generate_words(33)} {generator.choice(ORGANS)}"
    base = build_result(str(number), caption=caption, license=generator.choice(["CC BY", "CC BY", "CC BY-NC", "CC0"]))
    side = ("left", "right")[number % 2]
    arrows = [
        replace(
            base.arrows[0],
            region=region,
            phrase=f"{side} {generate_words(generator.randint(1, 2))} {generator.choice(FINDINGS)}",
            score=round(1 - generator.betavariate(1, 5) / 2, 3),
            phrase_score=round(generator.random(), 3),
            kind=generator.choices(["arrow", "arrowhead", "curved"], [80, 18, 2])[0],
            colour=generator.choices(["white", "black", "red", "pink"], [50, 25, 24, 1])[0],
        )
        for region in range(REGIONS_PER_FIGURE)
    ]
    return replace(base, arrows=tuple(arrows), regions=base.regions * REGIONS_PER_FIGURE)


def generate_embeddings(count, seed):
    """Clusters are as wide as they are far apart, and the variance of the n-th component falls as 1 / n."""
    centres = np.random.default_rng(0).standard_normal((CLUSTER_COUNT, EMBEDDING_SIZE), np.float32)
    generator = np.random.default_rng(seed)
    vectors = generator.standard_normal((count, EMBEDDING_SIZE), np.float32) + generator.choice(centres, count)
    return encode_vectors(vectors / np.sqrt(np.arange(1, EMBEDDING_SIZE + 1, dtype=np.float32)))


def fill_database(transaction, region_count):
    """Store copies of the generated figures, in SQL where that is quicker. Return each entry's embedding by key."""
    generator, execute_sql = random.Random(0), transaction.connection.exec_driver_sql
    if not transaction.is_sqlite:
        execute_sql("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL maintenance_work_mem = '2GB'")
    results = {key: generate_result(key, generator) for key in range(1, DISTINCT_FIGURES + 1)}
    originals = sorted(entry for key, result in results.items() for entry in entries.build_entries(key, result))
    offsets = range(0, region_count // REGIONS_PER_FIGURE, DISTINCT_FIGURES)
    entry_keys = [entry.key + (offset << keys.FIGURE_SHIFT) for offset in offsets for entry in originals]
    embeddings = dict(zip(entry_keys, generate_embeddings(len(entry_keys), seed=1), strict=True))

    ingestion.ingest_submissions(transaction, [build_submission(result.id) for result in results.values()])
    constants = {"revision": 1, "analyser": "", "width": 64, "height": 48, "arrows_missing": False}
    rows = [constants | {"figure_key": key, "document": result.to_json()} for key, result in results.items()]
    transaction.execute(insert(tables.results), rows)
    for offset in offsets[1:]:
        for table, key in ((tables.figures, "key"), (tables.results, "figure_key")):
            expressions = {key: f"{key} + {offset}", "id": f"id || '+{offset}'"}
            values = ", ".join(expressions.get(column.name, column.name) for column in table.c)
            selection = f"SELECT {values} FROM {table} WHERE {key} <= {DISTINCT_FIGURES}"
            execute_sql(f"INSERT INTO {table} ({', '.join(table.c.keys())}) {selection}")
    (fill_sqlite_index if transaction.is_sqlite else fill_postgresql_index)(transaction, originals, offsets, embeddings)
    return embeddings


def fill_sqlite_index(transaction, originals, offsets, embeddings):
    for _, same_quality in groupby(originals, lambda entry: entry.key >> keys.QUALITY_SHIFT):
        group = list(same_quality)
        copies = [(entry.key + (offset << keys.FIGURE_SHIFT), *entry[1:3]) for offset in offsets for entry in group]
        transaction.connection.exec_driver_sql(
            "INSERT INTO search_index (rowid, summary, terms) VALUES (?, ?, ?)", copies
        )
    vector_blocks.add_vectors(
        transaction.connection, (entries.Entry(key, b"", "", item) for key, item in embeddings.items())
    )


def fill_postgresql_index(transaction, originals, offsets, embeddings):
    """The indexes are built after the rows are loaded, which is quicker."""
    execute_sql = transaction.connection.exec_driver_sql
    definitions = execute_sql("SELECT indexdef FROM pg_indexes WHERE indexname ~ 'search_index_[te]'").scalars().all()
    execute_sql("DROP INDEX search_index_terms, search_index_embedding")
    index.add_entries(transaction.connection, originals)
    execute_sql("CREATE TEMP TABLE originals AS SELECT * FROM search_index; TRUNCATE search_index")
    execute_sql("CREATE INDEX ON originals (rowid)")
    execute_sql("CREATE TEMP TABLE copies (key bigint, original_key bigint, embedding real[])")
    with transaction.connection.connection.cursor() as cursor, cursor.copy("COPY copies FROM STDIN") as copy:
        for offset in offsets:
            for entry in originals:
                key = entry.key + (offset << keys.FIGURE_SHIFT)
                copy.write_row((key, entry.key, pgvector.format_array(embeddings[key])))
    execute_sql(
        "INSERT INTO search_index SELECT key, summary, terms, copies.embedding FROM copies, "
        "LATERAL (SELECT * FROM originals WHERE rowid = original_key OFFSET 0) AS original"
    )
    execute_sql("SET LOCAL max_parallel_maintenance_workers = 0; " + "; ".join(definitions) + "; ANALYZE")


def measure_speed(connection):
    is_served = connection.dialect.name == "postgresql"
    server = is_served and psutil.Process(connection.execute(text("SELECT pg_backend_pid()")).scalar())

    def get_cpu_seconds():
        return time.process_time() + (sum(server.cpu_times()[:2]) if server else 0)

    examples = generate_embeddings(REPEAT_COUNT + 1, seed=2)
    series = [[query] * (REPEAT_COUNT + 1) for query in TEXT_QUERIES]
    series += [[SearchQuery("", filters, example=example) for example in examples] for filters in SIMILARITY_FILTERS]
    for first_query, *queries in series:
        regions.search_regions(connection, first_query, limit=20)
        start = get_cpu_seconds()
        totals = [regions.search_regions(connection, query, limit=20).total for query in queries]
        milliseconds = 1000 * (get_cpu_seconds() - start) / REPEAT_COUNT
        filters = {name: value for name, value in vars(first_query.result_filter).items() if value}
        subject = "by example" if first_query.example else repr(first_query.text)
        print(f"{milliseconds:6.1f} CPU ms, total {totals[0]:4}  {subject} {filters or ''}", flush=True)


def measure_recall(connection, embeddings):
    entry_keys = np.array(list(embeddings))
    vectors = np.frombuffer(b"".join(embeddings.values()), np.int8).reshape(len(embeddings), -1).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    recalls = []
    for example in generate_embeddings(RECALL_QUERY_COUNT, seed=3):
        expected_keys = entry_keys[np.argpartition(vectors @ np.frombuffer(example, np.int8), -10)[-10:]]
        matches = similarity.rank_by_embedding(connection, example, Scope([], False), regions.MIN_NEIGHBOUR_COUNT)
        recalls.append(np.isin(expected_keys, [match.key for match in matches[:10]]).mean())
    print(f"recall at 10: {statistics.mean(recalls):.3f}")


def main(dialect, region_count=1_000_000):
    with ExitStack() as stack:
        if dialect == "sqlite":
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/figpoint.db"
        else:
            url = stack.enter_context(PostgresServer(has_pgvector=True)).new_database()
        database = Database(url, durable=False)
        migrate.upgrade_schema(database)
        with database.write() as transaction:
            embeddings = fill_database(transaction, int(region_count))
        print(f"{len(embeddings):,} regions")
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)" if database.is_sqlite else "VACUUM")
            measure_speed(connection)
            measure_recall(connection, embeddings)


if __name__ == "__main__":
    main(*sys.argv[1:])
