"""Defines what sources need from an engine. Every format reaches the engine as Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from fairops.provenance import SourceRead
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.storage import Storage
from fairops.warehouse.sources.table import Column, Part, SourceTable, join_parts


class Reader(Protocol):
    """The part of an engine that sources use: scratch space, and reading Parquet files."""

    reads_spellings: bool  # whether it runs the SQL that reads numbers and dates as people write them

    def make_scratch_path(self, suffix: str) -> Path:
        """Return a new private path that the engine can read, and that lasts for one job."""

    def find_own_storage(self, url: str) -> Storage | None:
        """Return the engine's own way to the files behind a URL, if it has one."""

    def read_parquet_schemas(self, paths: Sequence[str]) -> list[Sequence[Column]]:
        """Return each file's columns, with SQL that reads them from a part made of such files."""

    def build_parquet_part(self, paths: Sequence[str], columns: Sequence[Column]) -> Part:
        """Return files that all have these columns as one part."""


def stage_rows(reader: Reader, rows: pl.LazyFrame) -> str:
    """Copy a library's stream of rows to a Parquet file, and return its path."""
    path = reader.make_scratch_path(".parquet")
    # Spark reads no nanoseconds, and no business date depends on them.
    rows = rows.with_columns(pl.selectors.datetime("ns").dt.cast_time_unit("us"))
    rows.sink_parquet(path, compression="uncompressed", statistics=False, maintain_order=False)
    return str(path)


def open_staged(reader: Reader, path: str, names: Sequence[str], request: Request, read: SourceRead) -> SourceTable:
    """Return a staged copy as a table. `names` are of all the source's columns, of which it holds those asked for."""
    [columns] = reader.read_parquet_schemas([path])
    part = reader.build_parquet_part([path], columns)
    others = [Column(name, "NULL", "other", "other") for name in names if name not in (each.name for each in columns)]
    # A row's position in the copy would mean nothing to anyone.
    return join_parts(request, [Part(part.sql, [*columns, *others])], read, reader.reads_spellings)
