"""Converts a stream of Arrow batches to rows that polars can write and every engine can read."""

from collections.abc import Iterable

import polars as pl
import pyarrow as pa

_UUID_WITH_DASHES = "^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-"


def stream_plain_rows(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pl.LazyFrame:
    """Return the batches as a lazy frame that has only types which every engine reads.

    UUIDs and very wide decimals become text. Columns that no setting could use, such as intervals, are left out.
    """
    plain_types = [(field.name, _choose_plain_type(field.type)) for field in schema]
    kept = pa.schema([(name, kind) for name, kind in plain_types if kind is not None])

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = (getattr(batch[name], "storage", batch[name]) for name in kept.names)
        return pa.record_batch([column.cast(kind) for column, kind in zip(columns, kept.types, strict=True)], kept)

    rows = pl.scan_arrow_c_stream(pa.RecordBatchReader.from_batches(kept, map(convert, batches)))
    uuids = [field.name for field in schema if _is_uuid(field.type)]
    return rows.with_columns(pl.selectors.by_name(uuids).as_expr().bin.encode("hex").str.replace(*_UUID_WITH_DASHES))


def _choose_plain_type(kind: pa.DataType) -> pa.DataType | None:
    """Return the type in which to keep a column, or None to leave the column out."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_decimal256(kind):
        return pa.string()
    return None if pa.types.is_nested(kind) or pa.types.is_interval(kind) else kind


def _is_uuid(kind: pa.DataType) -> bool:
    """Return whether this is a UUID type, either Arrow's or the one that PostgreSQL's driver names itself."""
    return bool(kind == pa.uuid() or getattr(kind, "type_name", None) == "uuid")
