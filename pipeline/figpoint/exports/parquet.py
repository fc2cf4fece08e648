"""Parquet: one row a figure, with the fields of its JSON."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow
import pyarrow.json
import pyarrow.parquet
from msgspec import inspect

from figpoint.results import Result

ROW_GROUP_BYTES = 8 * 2**20  # of JSON
MAX_INTEGER = 2**63 - 1


def write_parquet(results: Iterable[Result], file: IO[bytes]) -> int:
    """Write a row for each result and return their number. Arrow parses JSON faster than it converts Python objects."""
    schema = pyarrow.schema(_convert_type(inspect.type_info(Result)))
    parse_options = pyarrow.json.ParseOptions(explicit_schema=schema)
    row_count = 0
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for lines in _encode_row_groups(results):
            read_options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            table = pyarrow.json.read_json(pyarrow.BufferReader(lines), read_options, parse_options)
            writer.write_table(table)
            row_count += len(table)
    return row_count


def is_results_file(path: Path) -> bool:
    """Return whether the file at `path` is a Parquet export."""
    try:
        return {"id", "status", "arrows_missing"} <= set(pyarrow.parquet.read_schema(path).names)
    except pyarrow.ArrowInvalid:
        return False


def _encode_row_groups(results: Iterable[Result]) -> Iterator[bytearray]:
    encoder = msgspec.json.Encoder()
    lines = bytearray()
    for result in results:
        models = [{"name": name, "version": version} for name, version in result.models.items()]
        source = result.source
        if source and abs(source.version or 0) > MAX_INTEGER:  # version 0.1.0 accepted any integer
            source = msgspec.structs.replace(source, version=None)
        encoder.encode_into(msgspec.structs.asdict(result) | {"models": models, "source": source}, lines, -1)
        lines += b"\n"
        if len(lines) >= ROW_GROUP_BYTES:
            yield lines
            lines = bytearray()
    if lines:
        yield lines


def _convert_type(type_info: inspect.Type) -> Any:
    match type_info:
        case inspect.StructType(fields=fields):
            return pyarrow.struct([(field.name, _convert_type(field.type)) for field in fields])
        case inspect.UnionType(types=(value_type, inspect.NoneType())):
            return _convert_type(value_type)
        case inspect.VarTupleType(item_type=item) | inspect.TupleType(item_types=(item, *_)):
            return pyarrow.list_(_convert_type(item))
        case inspect.DictType():  # `datasets` has no map type
            return pyarrow.list_(pyarrow.struct([("name", pyarrow.string()), ("version", pyarrow.string())]))
        case inspect.StrType() | inspect.EnumType() | inspect.BytesType():  # bytes are base64, as in JSON
            return pyarrow.string()
        case inspect.IntType():
            return pyarrow.int64()
        case inspect.FloatType():
            return pyarrow.float64()
        case inspect.BoolType():
            return pyarrow.bool_()
    raise TypeError(f"Parquet has no column type for {type_info}.")
