"""Helpers that turn query results into typed values."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import msgspec
from sqlalchemy import Row

type AnyRow = Row[*tuple[Any, ...]]


def convert_row[T](row: AnyRow, row_type: type[T], **other_fields: object) -> T:
    """Convert `row` and `other_fields` to `row_type`, a struct or `TypedDict` whose fields are named as the columns."""
    fields = dict(zip(map(str, row._fields), row, strict=True))  # msgspec rejects SQLAlchemy's subclass of `str`
    return msgspec.convert(fields | other_fields, row_type)


def convert_rows[T](rows: Iterable[AnyRow], row_type: type[T]) -> list[T]:
    """Convert each of `rows` to `row_type`."""
    return [convert_row(row, row_type) for row in rows]


def group_rows[K: Hashable, T](rows: Iterable[T], get_key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group `rows` by `get_key`, preserving their order."""
    groups: dict[K, list[T]] = {}
    for row in rows:
        groups.setdefault(get_key(row), []).append(row)
    return groups
