"""The routes that delete a figure or an article."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from figpoint_db import queries
from figpoint_db.jobs.submissions import is_article_reference
from figpoint_workers.http.api import schemas
from figpoint_workers.http.dependencies import ConnectionsDependency, IdQuery
from figpoint_workers.runtime import deletion
from figpoint_workers.runtime.connections import Connections

DryRunQuery = Annotated[bool, Query(description="Report what would be deleted, and change nothing.")]

_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: schemas.describe_response("The rows and stored files are gone.", deletion.DeletionReport),
    404: {"description": "Nothing has or had this id. No tombstone is written."},
}


async def _reject_unknown_parameters(request: Request) -> None:
    """A misspelt `dry_run` must not delete."""
    if unknown_names := sorted(request.query_params.keys() - {"id", "dry_run"}):
        raise HTTPException(422, f"The parameter {unknown_names[0]!r} is unknown. Nothing was deleted.")


router = APIRouter(prefix="/v1", dependencies=[Depends(_reject_unknown_parameters)])


@router.delete("/figures", responses=_RESPONSES)
def delete_figure_by_query(
    request: Request, connections: ConnectionsDependency, figure_id: IdQuery, dry_run: DryRunQuery = False
) -> Response:
    """Delete a figure with its pages, results, reviews and stored files, and write a tombstone."""
    return delete_figure(request, connections, figure_id, dry_run)


@router.delete("/figures/{figure_id:path}", responses=_RESPONSES)
def delete_figure(
    request: Request, connections: ConnectionsDependency, figure_id: str, dry_run: DryRunQuery = False
) -> Response:
    """The same, with the id percent-encoded in the path."""
    with connections.database.read() as connection:
        row = queries.get_figure(connection, figure_id)
    if row and is_article_reference(row["reference"]):  # a client drops the unencoded "#fig1" of "PMC1#fig1"
        raise HTTPException(422, f"{figure_id} is an article: use /v1/articles. In a figure's id, write # as %23.")
    report = delete_existing(connections, figure_id, None, operator=request.state.operator, dry_run=dry_run)
    return schemas.build_json_response(report)


@router.delete("/articles", responses=_RESPONSES)
def delete_article_by_query(
    request: Request, connections: ConnectionsDependency, article: IdQuery, dry_run: DryRunQuery = False
) -> Response:
    """Delete every figure of an article, named by its DOI, its PMCID or its event's id, and write a tombstone."""
    return delete_article(request, connections, article, dry_run)


@router.delete("/articles/{article:path}", responses=_RESPONSES)
def delete_article(
    request: Request, connections: ConnectionsDependency, article: str, dry_run: DryRunQuery = False
) -> Response:
    """The same, with the id percent-encoded in the path."""
    report = delete_existing(connections, None, article, operator=request.state.operator, dry_run=dry_run)
    return schemas.build_json_response(report)


def delete_existing(
    connections: Connections, figure_id: str | None, article: str | None, *, operator: str, dry_run: bool
) -> deletion.DeletionReport:
    """Delete one figure or one article. An unknown name raises 404, so that a typing error leaves no tombstone."""
    if bool(figure_id) == bool(article):
        raise HTTPException(422, "Name one figure or one article.")
    ids = [figure_id] if figure_id else []
    plan = deletion.delete_figures(connections, ids, article or None, operator=operator, dry_run=True)
    if plan.unknown_names:
        raise HTTPException(404, f"No {'figure' if figure_id else 'article'} has the id {figure_id or article}.")
    return plan if dry_run else deletion.delete_figures(connections, ids, article or None, operator=operator)
