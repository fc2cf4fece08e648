"""`figpoint follow`: a publication feed's articles to the service."""

import time
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated

import typer

from figpoint_workers.cli.common import exit_with_error, open_connections, parse_time

HOUR_SECONDS = 3600
MIN_SINCE_TIME = datetime(1990, 1, 1).timestamp()  # well before PMC opened


class FeedName(StrEnum):
    PMC = "pmc"


def follow_feed(
    source: Annotated[FeedName, typer.Argument(metavar="FEED", help="The feed: pmc.")],
    query: Annotated[str, typer.Option(metavar="Q", help="A PMC search, such as 'glioma AND MRI'.")],
    since: Annotated[
        float | None,
        typer.Option(
            metavar="T",
            parser=parse_time,
            show_default="its cursor, or today",
            help="Articles released since then: 2026-03-01, or an age such as 30d.",
        ),
    ] = None,
    licenses: Annotated[
        list[str] | None,
        typer.Option(
            "--license",
            metavar="CODE",
            show_default="any Creative Commons licence",
            help='Only this licence, such as "CC BY", CC0 or TDM; repeatable. "any" takes all.',
        ),
    ] = None,
    poll_hours: Annotated[float, typer.Option(min=0.0001, help="How often to search.")] = 1,
    recheck_hours: Annotated[
        float, typer.Option(min=0.0001, help="How often to poll each article for a new version or a retraction.")
    ] = 24,
    once: Annotated[bool, typer.Option("--once", help="Catch up, print counts and exit.")] = False,
) -> None:
    """Send a publication feed's articles to the service."""
    from figpoint.errors import FigureError
    from figpoint.licenses import parse_creative_commons
    from figpoint_workers.downloads.errors import FetchError
    from figpoint_workers.roles.follower import Feed, Follower, PollOutcome
    from figpoint_workers.runtime.logs import redact_secrets

    for name in licenses or ():
        if not parse_creative_commons(name) and name.upper() not in ("TDM", "ANY"):
            exit_with_error(
                f'--license: {name!r} is not a code of PMC\'s. Give one such as "CC BY-NC", CC0, TDM or any.', 2
            )
    if since is not None and not MIN_SINCE_TIME <= since <= time.time():
        exit_with_error("--since: give a time in the past, and not before 1990.", 2)
    feed = Feed(
        query=query,
        licenses=tuple(licenses or ()),
        since=None if since is None else date.fromtimestamp(since),
        poll_seconds=poll_hours * HOUR_SECONDS,
        recheck_seconds=recheck_hours * HOUR_SECONDS,
    )
    with open_connections("follower") as connections:
        follower = Follower(connections, feed)
        try:
            follower.run_once() if once else follower.run()
        except (FetchError, FigureError) as error:
            exit_with_error(redact_secrets(error.message), 1)
    outcomes = (f"{count:,} {outcome}" for outcome, count in follower.outcome_counts.items())
    typer.echo(", ".join([f"{follower.new_article_count:,} new articles", *outcomes]) + ".")
    if once and follower.outcome_counts[PollOutcome.ERROR]:
        exit_with_error("Some articles could not be polled. The next run retries them.", 1)
