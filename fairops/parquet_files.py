"""How records, feeds and counts are written, read and compared as Parquet."""

from io import BytesIO
from pathlib import Path

import polars as pl


def sink(rows: pl.LazyFrame, path: Path) -> pl.LazyFrame:
    """Writes the rows when collected. An Enum is declared as text, so that one glob reads every date."""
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
    return rows.with_columns(pl.selectors.enum().cast(pl.String))


def scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def holds(path: Path | None, expected: pl.LazyFrame, but: str | None = None) -> bool:
    """Whether a file has exactly these rows, in any order. Sums of 64-bit hashes are far quicker than a join."""
    checksum = pl.len(), pl.struct(pl.all()).hash().sum().alias("hash")
    try:
        found = None if path is None else scan(path).select(pl.exclude(but) if but else pl.all())
        return found is not None and found.select(checksum).collect().equals(expected.select(checksum).collect())
    except pl.exceptions.PolarsError:
        return False
