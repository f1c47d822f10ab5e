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


def scan(*paths: Path) -> pl.LazyFrame:
    """Return a lazy reader of Parquet files, whose paths are read neither as globs nor for partition values."""
    return pl.scan_parquet(list(paths), glob=False, hive_partitioning=False)


def build_checksum(*columns: str) -> list[pl.Expr]:
    """Return expressions for the number of rows and the sum of their 64-bit hashes, which no order of rows changes."""
    return [pl.len(), pl.struct(columns or pl.all()).hash().sum().alias("hash")]


def has_same_rows(found: Path | pl.LazyFrame, expected: pl.LazyFrame) -> bool:
    """Return whether a file or a reader has exactly the expected rows, in any order. An unreadable one does not.

    Checksums are compared, which is far quicker than a join.
    """
    try:
        rows = scan(found) if isinstance(found, Path) else found
        return rows.select(build_checksum()).collect().equals(expected.select(build_checksum()).collect())
    except pl.exceptions.PolarsError:
        return False
