"""Downloaded and uploaded article files. Each is opened in a subprocess, so that a crash or a hang affects no other."""

import math
import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from figpoint.errors import FigureError
from figpoint.results import Source
from figpoint_db.jobs import expansion
from figpoint_db.jobs.ingestion import IngestionOutcome, Submission
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.runtime import ingestion
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings, UsageError

_PRELOADED_MODULES = [__name__, "figpoint.inputs", "figpoint.articles", "figpoint_workers.runtime.submission"]


@dataclass(frozen=True)
class UnpackedArticle:
    """One article of a file, with its images in the store. `name` is None if it could not be read."""

    name: str | None
    source: Source | None
    submissions: list[Submission]


def unpack_articles(connections: Connections, path: Path, license: str | None = None) -> list[UnpackedArticle]:
    """Store the images of the package or PDF at `path`, and return its articles. No figure row is written.

    Args:
        license: The licence of the figures for which the article states none.

    Raises:
        FigureError: The file is no readable article.
        FetchError: The subprocess crashed or timed out.
    """
    context, settings = multiprocessing.get_context("forkserver"), connections.settings
    context.set_forkserver_preload(_PRELOADED_MODULES)
    try:
        with ProcessPoolExecutor(1, mp_context=context) as pool:
            return pool.submit(_read_articles, path, settings, license).result()
    except BrokenProcessPool as error:
        message = f"Opening the article crashed, or took more than {settings.stage_seconds:g} seconds."
        raise FetchError("article_crashed", message) from error


def ingest_article_file(
    connections: Connections, path: Path, license: str | None = None
) -> list[tuple[str, IngestionOutcome]]:
    """Ingest the package or PDF at `path` as `submit` would, and return each figure's id and outcome.

    Raises:
        FigureError: The file is no readable article, or crashes its reader.
    """
    try:
        articles = unpack_articles(connections, path, license)
    except FetchError as error:
        raise FigureError(error.reason, error.message) from error
    submissions = [submission for article in articles for submission in article.submissions]
    with connections.database.write() as transaction:
        for article in articles:
            if article.name:
                figure_ids = [submission.id for submission in article.submissions]
                expansion.declare_article(transaction, article.name, article.source, figure_ids)
        outcomes = ingestion.record_events(transaction, submissions, operator="upload")
    ingestion.finish_events(connections, outcomes)
    return [(submission.id, outcome) for submission, outcome in zip(submissions, outcomes, strict=True)]


def _read_articles(path: Path, settings: Settings, license: str | None) -> list[UnpackedArticle]:
    from figpoint.articles import read_article_groups
    from figpoint.inputs import expand_pages
    from figpoint.readers import File
    from figpoint_workers.runtime import submission

    signal.alarm(math.ceil(settings.stage_seconds))  # this also ends the process if its parent is killed
    connections, articles = Connections(settings), []
    for group in read_article_groups(File(path)):
        try:
            events = submission.store_figures(
                connections, (page for item in group.figures for page in expand_pages(item))
            )
        except UsageError as error:
            raise FigureError("bad_article", str(error)) from error
        submissions = [replace(ingestion.build_submission(event), license=event.license or license) for event in events]
        articles.append(UnpackedArticle(group.article, group.source, submissions))
    return articles
