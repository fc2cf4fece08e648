"""The Celery chain: split, binarize, classify, grow, persist.

Each task returns the next one's argument: the encoded job, or an empty string once the attempt has ended.
"""

from functools import cache
from typing import TYPE_CHECKING

from celery import Celery, chain

from figpoint.results import Stage
from figpoint_db.jobs.leases import Claim
from figpoint_workers import settings
from figpoint_workers.tasks.broker import PUBLISH_OPTIONS, ChainTask, Priority
from figpoint_workers.tasks.job import Job

if TYPE_CHECKING:
    from figpoint_workers.tasks.runner import StageRunner

app = Celery("figpoint", task_cls=ChainTask, fixups=[])


@app.task(name="figpoint.split")
def split(job: str) -> str:
    return get_runner().run_stage(Stage.SPLIT, job)


@app.task(name="figpoint.binarize")
def binarize(job: str) -> str:
    return get_runner().run_stage(Stage.BINARIZE, job)


@app.task(name="figpoint.classify")
def classify(job: str) -> str:
    return get_runner().run_stage(Stage.CLASSIFY, job)


@app.task(name="figpoint.grow")
def grow(job: str) -> str:
    return get_runner().run_stage(Stage.GROW, job)


@app.task(name="figpoint.persist")
def persist(job: str) -> None:
    get_runner().run_stage(Stage.PERSIST, job)


def start_chain(claim: Claim, priority: Priority) -> None:
    """Publish a figure's chain, with its lease as the root id. Raises `OutageError` if Redis is unavailable."""
    first_task = split.s(Job(claim=claim).encode()).set(priority=priority, retry=False)
    tasks = first_task, binarize.s(), classify.s(), grow.s(), persist.s()
    chain(*(task.set(**PUBLISH_OPTIONS) for task in tasks)).apply_async(root_id=str(claim.lease))


@cache
def get_runner() -> StageRunner:
    """Return this process's runner. Only pool processes call this, so its connections cross no fork."""
    from figpoint_workers.tasks.runner import StageRunner  # the dispatcher needs neither NumPy nor the models

    return StageRunner(settings.load())
