"""Stored figures with chosen phrases and embeddings, and searches of them."""

import numpy as np
from msgspec.structs import replace

from figpoint.enrichment.embedding import EMBEDDING_SIZE
from figpoint.enrichment.regions import EMBEDDING_SCALE
from figpoint.filters import Filter
from figpoint_db.jobs import transitions
from figpoint_db.search import regions
from tests.support.job_table import build_result, build_submission


def build_figure(name, phrase="nodule", *, caption=None, license=None, region_score=0.9, **arrow):
    result = build_result(name, phrase, caption=caption, license=license)
    region = replace(result.regions[0], score=region_score)
    return replace(result, arrows=(replace(result.arrows[0], **arrow),), regions=(region,))


def repeat_region(result, embeddings):
    """Return `result` with a region and an arrow for each of `embeddings`. Region ids are `<figure id>/<index>`."""
    return replace(
        result,
        arrows=tuple(replace(result.arrows[0], region=index) for index in range(len(embeddings))),
        regions=tuple(
            replace(result.regions[0], id=f"{result.id}/{index}", embedding=embedding)
            for index, embedding in enumerate(embeddings)
        ),
    )


def encode_vectors(vectors):
    """Return the rows of `vectors` as `Region.embedding` holds them."""
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return [row.tobytes() for row in np.rint(EMBEDDING_SCALE * unit_vectors).astype(np.int8)]


def generate_embeddings(count, seed=0):
    return encode_vectors(np.random.default_rng(seed).normal(size=(count, EMBEDDING_SIZE)))


def store_results(job_table, *results, revision=""):
    job_table.ingest(
        *(
            build_submission(result.id, caption=revision, article=result.article, sha256=result.sha256 or "0" * 64)
            for result in results
        )
    )
    with_ids = {result.id: result for result in results}
    claims = job_table.claim(len(results))
    with job_table.database.write() as transaction:
        for claim in claims:
            assert transitions.complete_job(transaction, claim.lease, with_ids.pop(claim.id), "tester", {})
    assert not with_ids


def run_search(job_table, text="", limit=20, offset=0, include_hidden=False, concepts=(), like=None, **filters):
    query = regions.SearchQuery(text, Filter(**filters), concepts, like, include_hidden)
    return job_table.read(regions.search_regions, query, limit=limit, offset=offset)


def search_hits(*arguments, **options):
    return run_search(*arguments, **options).hits


def search_ids(*arguments, **options):
    return [hit.id for hit in search_hits(*arguments, **options)]
