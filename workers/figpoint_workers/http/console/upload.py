"""The drop zone. A tried file goes through the service like any other, but is hidden unless the user keeps it."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from msgspec.structs import replace
from starlette.datastructures import UploadFile

from figpoint import limits
from figpoint.errors import FigureError
from figpoint.readers import InMemoryFile
from figpoint_db import files, queries
from figpoint_db.articles.visibility import set_figure_hidden
from figpoint_db.database import Transaction
from figpoint_db.jobs.ingestion import IngestionOutcome, Submission, ingest_submissions
from figpoint_workers.downloads.articles import unpack_articles
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.http.console.rendering import render_page
from figpoint_workers.http.dependencies import ConnectionsDependency
from figpoint_workers.protocol.urls import build_url
from figpoint_workers.runtime import ingestion
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.runtime.store import compute_sha256

MAX_UPLOAD_BYTES = 64 * 2**20
MAX_NAME_CHARACTERS = 100  # of the file's name that go into the id
MAX_LISTED_FIGURES = 1000

router = APIRouter(include_in_schema=False)


@router.get("/try")
def show_form(
    request: Request,
    connections: ConnectionsDependency,
    upload: str = "",
    count: Annotated[int, Query(ge=0, le=MAX_LISTED_FIGURES)] = 0,
) -> Response:
    """Render the form, and the statuses of the `count` figures of the PDF whose id is `upload`."""
    ids = [_build_pdf_figure_id(upload, index) for index in range(count)]
    with connections.database.read() as connection:
        statuses = queries.get_statuses(connection, ids)
    figures = [
        {"id": figure_id, "status": statuses[figure_id], "hidden": False} for figure_id in ids if figure_id in statuses
    ]
    return _render_form(request, figures=figures)


@router.post("/try")
async def upload_file(request: Request, connections: ConnectionsDependency) -> Response:
    """Queue an image or the figures of a PDF, and redirect to them."""
    if int(request.headers.get("content-length", MAX_UPLOAD_BYTES + 1)) > MAX_UPLOAD_BYTES:
        message = f"Send at most {MAX_UPLOAD_BYTES >> 20} MiB, with its length. `figpoint submit` takes larger files."
        return _render_form(request, status=413, error=message)
    async with request.form(max_files=1) as fields:
        file, keep = fields.get("image"), "keep" in fields
        caption = str(fields.get("caption", "")).strip().replace("\r\n", "\n")
        name, data = (file.filename or "", await file.read()) if isinstance(file, UploadFile) else ("", b"")
    try:
        async with request.app.state.upload_slots:
            url = await run_in_threadpool(_ingest_file, connections, name, data, caption, keep)
    except (FigureError, FetchError) as error:
        return _render_form(
            request, status=422, error=f"{name or 'No file'}: {error.message}", caption=caption, keep=keep
        )
    return RedirectResponse(url, 303)


def _render_form(request: Request, *, status: int = 200, **values: object) -> Response:
    defaults: dict[str, object] = {"error": None, "caption": "", "keep": False, "figures": []}
    maximums = {"max_bytes": MAX_UPLOAD_BYTES, "max_characters": limits.MAX_CAPTION_CHARACTERS}
    return render_page(request, "try", status=status, **defaults | maximums | values)


def _ingest_file(connections: Connections, name: str, data: bytes, caption: str, keep: bool) -> str:
    """Queue the file under an id that only the same file, name and caption get, and return the page that shows it."""
    from figpoint.articles.file_types import FileType, detect_file_type  # these import OpenCV
    from figpoint.imaging.decoding import decode_image

    is_pdf = detect_file_type(InMemoryFile(data)) is FileType.PDF
    submission = Submission(id="", sha256=compute_sha256(data), page=1, caption=None if is_pdf else caption or None)
    upload_id = f"upload:{submission.fingerprint[:12]}/{name[-MAX_NAME_CHARACTERS:]}"
    if is_pdf:
        count = _ingest_pdf(connections, upload_id, data, keep)
        return build_url("/try", upload=upload_id, count=min(count, MAX_LISTED_FIGURES))
    limits.check_limit(
        limits.MAX_CAPTION_CHARACTERS, len(caption), reason="caption_too_long", unit="caption characters"
    )
    decode_image(data)  # so that a damaged file is reported here, and is not stored
    ingestion.store_files(connections, [(upload_id, data)])
    with connections.database.write() as transaction:
        outcomes = _record_trial(transaction, [replace(submission, id=upload_id)], keep)
    _finish_trial(connections, outcomes)
    return build_url("/figure", id=upload_id)


def _ingest_pdf(connections: Connections, upload_id: str, data: bytes, keep: bool) -> int:
    """Queue a PDF's figures, and return their number. They lose their article's identity, so they supersede nothing."""
    with tempfile.NamedTemporaryFile(prefix="figpoint-") as file:
        file.write(data)
        file.flush()
        originals = [item for article in unpack_articles(connections, Path(file.name)) for item in article.submissions]
    if not originals:
        raise FigureError("no_figures", "The PDF has no captioned figure.")
    submissions = [
        replace(
            original,
            id=_build_pdf_figure_id(upload_id, index),
            article=None,
            source=original.source and replace(original.source, doi=None, pmcid=None, version=None),
        )
        for index, original in enumerate(originals)
    ]
    with connections.database.write() as transaction:
        outcomes = _record_trial(transaction, submissions, keep)
        files.release_reservations(transaction, [(original.id, original.sha256) for original in originals])
    _finish_trial(connections, outcomes)
    return len(submissions)


def _record_trial(transaction: Transaction, submissions: list[Submission], keep: bool) -> list[IngestionOutcome]:
    outcomes = ingest_submissions(transaction, submissions)
    for submission in submissions:
        set_figure_hidden(transaction, submission.id, not keep)
    return outcomes


def _finish_trial(connections: Connections, outcomes: list[IngestionOutcome]) -> None:
    ingestion.finish_events(connections, outcomes)
    if all(outcome is IngestionOutcome.DELETED for outcome in outcomes):
        raise FigureError("deleted", "It was deleted. Lift its tombstone on the Operations page to try it again.")


def _build_pdf_figure_id(upload_id: str, index: int) -> str:
    return f"{upload_id}#{index + 1}"
