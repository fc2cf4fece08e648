"""The template environment, with its filters for numbers, times and geometry. Every value is escaped."""

import json
import time
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from figpoint.results import Polygon
from figpoint_db.search.hits import compute_context_box
from figpoint_workers.protocol import urls

STATIC_PATH = "/static"
STATIC_DIRECTORY = Path(__file__).parent / "static"
FLASH_COOKIE_NAME = "figpoint_flash"
FLASH_MAX_AGE_SECONDS = 60

_UNIT_SECONDS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def render_page(request: Request, template: str, /, *, status: int = 200, **values: Any) -> Response:
    """Render `templates/TEMPLATE.html` with `values`. A navigation shows a pending flash message, once."""
    flash_message = unquote(request.cookies.get(FLASH_COOKIE_NAME, "")) if accepts_html(request) else ""
    html = _environment.get_template(f"{template}.html").render(request=request, flash_message=flash_message, **values)
    response = HTMLResponse(html, status)
    if flash_message:
        response.delete_cookie(FLASH_COOKIE_NAME)
    return response


def redirect_with_message(url: str, message: str) -> Response:
    """Redirect to `url`, whose page then shows `message` once."""
    response = RedirectResponse(url, 303)
    response.set_cookie(FLASH_COOKIE_NAME, quote(message), FLASH_MAX_AGE_SECONDS, httponly=True)
    return response


def render_error_page(request: Request, status: int, message: str) -> Response:
    """Render `message` under the name of the HTTP `status`."""
    return render_page(request, "error", status=status, heading=HTTPStatus(status).phrase, message=message)


def accepts_html(request: Request) -> bool:
    """Return whether the request is a browser's navigation and not an API call."""
    return "text/html" in request.headers.get("accept", "")


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular `noun`: "1 figure", "1,200 figures"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Format a duration as, for example, "4.2 ms", "38 s" or "3 h"."""
    unit, unit_seconds = next(((unit, size) for unit, size in _UNIT_SECONDS if seconds >= size), ("ms", 0.001))
    amount = seconds / unit_seconds
    return f"{round(amount, 1 if amount < 10 else 0):g} {unit}"


def _format_age(timestamp: float) -> str:
    seconds = int(time.time() - timestamp)
    return f"{format_duration(seconds)} ago" if seconds > 0 else "just now"


def _format_points(polygon: Polygon) -> str:
    """A polygon's points are pixel centres, and SVG coordinates are pixel corners."""
    return " ".join(f"{x + 0.5:g},{y + 0.5:g}" for x, y in polygon)


_environment = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(
    build_url=urls.build_url, build_image_url=urls.build_image_url, compute_context_box=compute_context_box
)
_environment.filters.update(
    format_age=_format_age,
    format_duration=format_duration,
    format_iso=lambda timestamp: datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds"),
    format_number="{:,.0f}".format,
    format_count=format_count,
    format_points=_format_points,
    format_json=lambda value: json.dumps(value, ensure_ascii=False),
    percent_encode=lambda text: quote(text, safe=""),
)
