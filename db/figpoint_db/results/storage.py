"""A result's rows: its JSON document, its panels, arrows, markers and regions, and its entries in the search index."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, delete, func, insert, select

from figpoint.licenses import identify_license
from figpoint.region_fields import derive_region_fields
from figpoint.results import Arrow, Marker, Panel, Region, Result
from figpoint_db.changes import record_figure_states
from figpoint_db.database import Transaction
from figpoint_db.results.review_log import apply_stored_reviews
from figpoint_db.search import index
from figpoint_db.search.entries import build_entries
from figpoint_db.tables import arrows, markers, panels, regions, results

_PART_TABLES = (panels, arrows, markers, regions)  # each is named as the field of `Result` that it stores
PART_NAMES = tuple(table.name for table in _PART_TABLES)

_INSERTS = {table: insert(table) for table in (results, *_PART_TABLES)}
_DELETES = {table: delete(table).where(table.c.figure_key.in_(bindparam("keys", expanding=True))) for table in _INSERTS}
_DELETE_DOCUMENTS = _DELETES[results].returning(*results.c["figure_key", "revision"])
_SELECT_RECORDS = select(
    *results.c["figure_key", "revision", "page"],
    func.coalesce(results.c.model_document, results.c.document).label("document"),
).where(results.c.figure_key.in_(bindparam("keys", expanding=True)))
_BOX_COLUMNS = ("x0", "y0", "x1", "y1")
_COPIED_COLUMNS = {
    table: [name for name in table.c.keys() if name in part_type.__struct_fields__]  # noqa: SIM118
    for table, part_type in zip(_PART_TABLES, (Panel, Arrow, Marker, Region), strict=True)
}


class _Record(NamedTuple):
    """A result before reviews, with the key and revision of its figure and the page of its source file."""

    key: int
    revision: int
    page: int | None
    result: Result


def format_analyser(method: str, models: Mapping[str, str]) -> str:
    """Return one name for a method and the versions of its code and models."""
    return " ".join([method, *(f"{name}={version}" for name, version in sorted(models.items()))])


def save_result(transaction: Transaction, key: int, revision: int, page: int | None, result: Result) -> int | None:
    """Replace the result of the figure `key`, and return the revision of the previous one, if there was one."""
    previous_revisions = delete_results(transaction, [key])
    _insert_records(transaction, [_Record(key, revision, page, result)])
    return previous_revisions.get(key)


def rewrite_results(transaction: Transaction, keys: Collection[int], **fields: Any) -> None:
    """Store the results of the figures `keys` again, with `fields` replaced and all derived data recomputed.

    The caller must have locked the figures' rows, and records the change.
    """
    records = []
    for row in transaction.execute(_SELECT_RECORDS, {"keys": list(keys)}):
        result = replace(msgspec.json.decode(row.document, type=Result), **fields)
        records.append(_Record(row.figure_key, row.revision, row.page, _derive_fields(result)))
    delete_results(transaction, keys)
    _insert_records(transaction, records)


def refresh_result(transaction: Transaction, key: int) -> None:
    """Apply the reviews of the figure `key`, whose row must be locked, to its result again, and record the change."""
    rewrite_results(transaction, [key])
    record_figure_states(transaction, [key])


def delete_results(transaction: Transaction, keys: Collection[int]) -> dict[int, int]:
    """Delete the results of those of the figures `keys` that have one, and return their revisions by key."""
    revisions = {key: revision for key, revision in transaction.execute(_DELETE_DOCUMENTS, {"keys": list(keys)})}  # noqa: C416
    if revisions:
        index.remove_entries(transaction.connection, list(revisions))
        for table in _PART_TABLES:
            row_count = transaction.execute(_DELETES[table], {"keys": list(revisions)}).rowcount
            transaction.counters.add("stored", table.name, amount=-row_count)
    return revisions


def _derive_fields(result: Result) -> Result:
    """Compute `license_id`, and the regions' ids, phrases and concepts if the result predates them."""
    from figpoint.enrichment.concepts import link_phrase  # it imports NumPy

    license_id = identify_license(result.license, result.caption, result.source.credit if result.source else None)
    if not all(region.id for region in result.regions):
        result = derive_region_fields(result)
    linked_regions = (
        replace(region, concepts=region.concepts or link_phrase(region.phrase, result)) for region in result.regions
    )
    return replace(result, license_id=license_id, regions=tuple(linked_regions))


def _apply_reviews(transaction: Transaction, record: _Record) -> Result:
    """Return the result with its figure's reviews applied, or the same object if none applies."""
    return apply_stored_reviews(transaction.connection, record.key, record.page or 1, record.result)


def _insert_records(transaction: Transaction, records: Sequence[_Record]) -> None:
    rows_by_table: dict[Any, list[dict[str, Any]]] = {table: [] for table in _INSERTS}
    entries = []
    for record in records:
        result = _apply_reviews(transaction, record)
        rows_by_table[results].append(_build_result_row(record, result))
        for table in _PART_TABLES:
            parts = getattr(result, table.name)
            rows_by_table[table] += (
                _build_part_row(part, _COPIED_COLUMNS[table]) | {"figure_key": record.key, "number": number}
                for number, part in enumerate(parts)
            )
            transaction.counters.add("stored", table.name, amount=len(parts))
        entries += build_entries(record.key, result)
    for table, rows in rows_by_table.items():
        if rows:
            transaction.execute(_INSERTS[table], rows)
    index.add_entries(transaction.connection, entries)


def _build_result_row(record: _Record, result: Result) -> dict[str, Any]:
    return {
        "figure_key": record.key,
        "revision": record.revision,
        "page": record.page,
        "analyser": format_analyser(result.method, result.models),
        "document": result.to_json(),
        "model_document": None if result is record.result else record.result.to_json(),
        **{
            name: getattr(result, name)
            for name in ("width", "height", "arrows_missing", "sha256", "license_id", "stale")
        },
    }


def _build_part_row(part: Panel | Arrow | Marker | Region, copied_columns: Sequence[str]) -> dict[str, Any]:
    row = {name: getattr(part, name) for name in copied_columns} | dict(zip(_BOX_COLUMNS, part.box, strict=True))
    if isinstance(part, Arrow):
        row |= zip(("tip_x", "tip_y", "direction_x", "direction_y"), (*part.tip, *part.direction), strict=True)
    return row
