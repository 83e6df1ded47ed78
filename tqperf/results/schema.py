"""Parquet tables, each declared once as a frozen dataclass whose annotations give its Arrow schema.

Parquet's own checksums cover the pages' data, but not their headers or the footer, where one bit can rename a column.
So each file also carries a digest of all its other bytes. That lies in the gap before the footer, which readers skip
and which a tool that rewrites the file drops.

tqperf verifies both. A file without them, such as one that another tool has rewritten, opens all the same. The JSON
files have no checksum.
"""

import dataclasses
import hashlib
import types
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

Row = TypeVar("Row")

_SCALARS = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    datetime: pa.timestamp("us", tz="UTC"),
}
_MARK = b"\0tqperf sha256\0"
_DIGEST_BYTES = 32
_TRAILER_BYTES = 8  # the footer's length, and PAR1


def _arrow_type(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is types.UnionType:
        return _arrow_type(next(argument for argument in arguments if argument is not types.NoneType))
    if origin is dict:
        return pa.map_(*map(_arrow_type, arguments))
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    return _SCALARS[annotation]


class StoredTable(Generic[Row]):
    """A named table of `row` objects. A new column needs a default, which rows stored without it then get."""

    def __init__(self, name: str, row: type[Row]) -> None:
        self.name = name
        self.row = row

    @cached_property
    def schema(self) -> Any:
        hints = get_type_hints(self.row)
        columns = dataclasses.fields(self.row)  # type: ignore[arg-type]
        return pa.schema([(column.name, _arrow_type(hints[column.name])) for column in columns])

    def to_arrow(self, rows: Iterable[Row]) -> Any:
        listed = list(rows)
        return pa.table({name: [getattr(row, name) for row in listed] for name in self.schema.names}, self.schema)

    def from_arrow(self, table: Any) -> list[Row]:
        known = table.select([name for name in self.schema.names if name in table.column_names])
        return [self.row(**values) for values in known.to_pylist(maps_as_pydicts="strict")]


def parquet_bytes(table: Any, **options: object) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True, **options)
    data: bytes = buffer.getvalue().to_pybytes()
    footer = len(data) - _TRAILER_BYTES - int.from_bytes(data[-_TRAILER_BYTES:-4], "little")
    return data[:footer] + _MARK + hashlib.sha256(data).digest() + data[footer:]


def read_parquet(data: bytes, columns: Collection[str] | None = None) -> Any:
    """Raises ValueError for a damaged file. One that was written without checksums is taken as it is."""
    before, mark, after = data.rpartition(_MARK)
    if mark and hashlib.sha256(before + after[_DIGEST_BYTES:]).digest() != after[:_DIGEST_BYTES]:
        raise ValueError("its checksum is wrong.")
    try:
        return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise ValueError(str(error)) from error
