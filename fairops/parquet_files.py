"""Writes, reads and compares the Parquet files of records, feeds and counts."""

from io import BytesIO
from pathlib import Path

import polars as pl


def sink(rows: pl.LazyFrame, path: Path) -> pl.LazyFrame:
    """Return a plan that writes the rows to a Parquet file when it is collected.

    An Enum column is declared as text, so that one glob reads the files of every date.
    """
    empty = BytesIO()
    as_text(pl.LazyFrame(schema=rows.collect_schema())).collect().write_parquet(empty)
    declared = pl.read_parquet_metadata(empty.getvalue())
    return rows.sink_parquet(
        path,
        metadata=declared,
        lazy=True,
        compression="zstd",  # it takes a third less space than snappy, or better
        compression_level=1,
        data_page_size=8 << 20,
        statistics=False,  # rows are in no order, so statistics would prune nothing
        maintain_order=False,
    )


def as_text(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Return the rows with every Enum column cast to text."""
    return rows.with_columns(pl.selectors.enum().cast(pl.String))


def scan(path: Path) -> pl.LazyFrame:
    """Return a lazy reader of one Parquet file, whose path is read neither as a glob nor for partition values."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def has_same_rows(path: Path | None, expected: pl.LazyFrame, but: str | None = None) -> bool:
    """Return whether a file has exactly the expected rows, in any order, leaving out its column `but`.

    A missing or unreadable file does not. Sums of 64-bit hashes are compared, which is far quicker than a join.
    """
    if path is None:
        return False
    checksum = pl.len(), pl.struct(pl.all()).hash().sum().alias("hash")
    try:
        found = scan(path).select(pl.exclude(but) if but else pl.all())
        return found.select(checksum).collect().equals(expected.select(checksum).collect())
    except pl.exceptions.PolarsError:
        return False
