"""`figpoint search`: regions by their captions' words, or by example."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from figpoint_workers.cli.common import (
    AsJson,
    IncludeHidden,
    escape_unprintable,
    exit_with_error,
    open_connections,
    print_json,
)
from figpoint_workers.cli.filters import (
    Colours,
    Kinds,
    Licenses,
    MinPhraseScore,
    MinRegionScore,
    MinScore,
    Modalities,
    build_filter,
)

if TYPE_CHECKING:
    from figpoint.results import Box
    from figpoint_db.search.hits import Hit
    from figpoint_db.search.regions import SearchReply
    from figpoint_workers.runtime.store import ObjectStore

_OPTION = re.compile(r"--[a-z][a-z_-]+(=.*)?")


def search_regions(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORDS]", help="Any text. With an example, it is a filter.")
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="REGION_ID", help="List the regions that look like this one.")
    ] = None,
    image: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="List the regions that look like this image."),
    ] = None,
    box: Annotated[str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="The part of --image, in pixels.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most regions to list.")] = 20,
    crops: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write a PNG of each region here.")
    ] = None,
    with_context: Annotated[
        bool, typer.Option("--with-context", help="With --crops, also a PNG of each region with its surroundings.")
    ] = False,
    min_score: MinScore = 0.0,
    min_region_score: MinRegionScore = None,
    min_phrase_score: MinPhraseScore = None,
    modalities: Modalities = None,
    kinds: Kinds = None,
    colours: Colours = None,
    licenses: Licenses = None,
    concepts: Annotated[
        list[str] | None,
        typer.Option("--concept", metavar="ID", help="Only phrases with this concept or a narrower one; repeatable."),
    ] = None,
    include_hidden: IncludeHidden = False,
    facets: Annotated[
        bool, typer.Option("--facets", help="Also count the matches by modality, concept and licence.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find regions by what their captions call them, or by how they look, best first."""
    import msgspec

    from figpoint_db.errors import SearchError
    from figpoint_db.search import regions
    from figpoint_workers.http.hit_images import link_crops

    words = words or []
    has_example = like is not None or image is not None
    # The words may start with a dash, so unknown options arrive among them.
    if (len(words) > 1 or has_example) and (unknown := next(filter(_OPTION.fullmatch, words), None)):
        exit_with_error(f"No such option: {escape_unprintable(unknown)}. See `figpoint search --help`.", 2)
    for is_invalid, message in (
        (not words and not has_example, 'Give WORDS, --like or --image. The words "" list every region.'),
        (like is not None and image, "Give --like or --image, not both."),
        (box is not None and not image, "--box needs --image."),
        (with_context and not crops, "--with-context needs --crops."),
    ):
        if is_invalid:
            exit_with_error(message, 2)
    try:
        regions.check_concept_ids(concepts or ())
    except ValueError as error:
        exit_with_error(f"--concept: {error}", 2)
    result_filter = build_filter(
        min_score=min_score,
        min_region_score=min_region_score,
        min_phrase_score=min_phrase_score,
        kinds=kinds,
        colours=colours,
        modalities=modalities,
        licenses=licenses,
    )
    example = _embed_file(image, box) if image else like
    query = regions.SearchQuery(" ".join(words), result_filter, concepts or (), example, include_hidden)
    with open_connections() as connections:
        try:
            with connections.database.read() as connection:
                reply = regions.search_regions(connection, query, limit=limit)
        except SearchError as error:
            exit_with_error(escape_unprintable(error.message), 1)
        hits = list(map(link_crops, reply.hits))
        if crops:
            hits = [_save_crops(hit, connections.store, crops, with_context) for hit in hits]
    reply = msgspec.structs.replace(reply, hits=hits)
    if as_json:
        print_json(reply if facets else hits)
    else:
        _print_reply(reply, has_crops=crops is not None, has_facets=facets)


def _embed_file(path: Path, box: str | None) -> bytes:
    from figpoint import limits
    from figpoint.errors import FigureError
    from figpoint_workers.http import hit_images

    if box is not None and not re.fullmatch(hit_images.BOX_PATTERN, box):
        exit_with_error("--box must be four integers: X0,Y0,X1,Y1.", 2)
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_IMAGE_BYTES + 1)
        return hit_images.embed_example(data, hit_images.parse_box(box) if box else None)
    except (FigureError, OSError) as error:
        exit_with_error(escape_unprintable(f"{path}: {error}"), 2)


def _print_reply(reply: SearchReply, *, has_crops: bool, has_facets: bool) -> None:
    import msgspec

    if reply.hits and reply.hits[0].match == "partial":
        typer.echo("No region has all of these words. These have some.")
    for hit in reply.hits:
        note = ", words in the caption" if hit.match == "caption" else ""
        scores = {
            "similarity": hit.similarity,
            f"{hit.colour} {hit.kind}": hit.score,
            "region": hit.region_score,
            "phrase": hit.phrase_score,
        }
        score_text = ", ".join(f"{name} {score:.2f}" for name, score in scores.items() if score is not None)
        typer.echo(escape_unprintable(f"{hit.phrase or '(not named)'}  ({score_text}{note})"))
        for details in (
            (f"{hit.id} {list(hit.box)}", hit.region_id and f"region {hit.region_id}", hit.modality),
            (hit.title, hit.article_url or hit.article, hit.license_id or hit.license, has_crops and hit.crop),
        ):
            if any(details):
                typer.echo(escape_unprintable("  " + "; ".join(map(str, filter(None, details)))))
    total = f"{'At least ' if reply.total == reply.cap else ''}{reply.total:,} found"
    typer.echo(f"{total}{'; --limit lists more' if len(reply.hits) < reply.total else ''}.")
    for name, values in msgspec.structs.asdict(reply.facets).items() if has_facets else ():
        typer.echo(f"--{name}")
        for item in values:
            label = "" if item.label == item.value else f"  {item.label}"
            typer.echo(escape_unprintable(f"{item.count:7,}  {item.value}{label}"))


def _save_crops(hit: Hit, store: ObjectStore, directory: Path, with_context: bool) -> Hit:
    """Write the hit's crops, and return it with their paths."""
    from msgspec.structs import replace

    from figpoint.errors import FigureError
    from figpoint.exports.names import build_file_stem
    from figpoint_workers.http import image_rendering

    def save_crop(box: Box, suffix: str) -> str:
        path = directory / f"{build_file_stem(hit.id)}-region{hit.region}{suffix}.png"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image_rendering.render_image(store, hit.sha256 or "", hit.page, box, None, "png"))
        except OSError as error:
            exit_with_error(f"{path} cannot be written: {error.strerror}.", 2)
        except FigureError as error:
            exit_with_error(escape_unprintable(f"{hit.id}: {error.message}"), 1)
        return str(path)

    context_crop = save_crop(hit.context_box, "-context") if with_context else hit.context_crop
    return replace(hit, crop=save_crop(hit.box, ""), context_crop=context_crop)
