"""What fairops asks of an SQL engine. Statements arrive in DuckDB's dialect."""

from collections.abc import Sequence
from typing import Any, Protocol

import polars as pl

from fairops.sqltext import query
from fairops.warehouse.table import Request, Table


class Engine(Protocol):
    def open(self, request: Request) -> Table:
        """A user's source. Raises NoRows if it is missing."""

    def parquet(self, paths: Sequence[str]) -> str:
        """Some of the store's own files, fit to follow FROM."""

    def query(self, sql: str) -> pl.DataFrame:
        """A small result, such as counts."""

    def stream(self, sql: str) -> pl.LazyFrame:
        """Rows in batches, to be collected or sunk once."""

    def keep(self, sql: str) -> str:
        """Run a costly statement once. Returns its result, fit to follow FROM."""

    def repeats(self, rows: str, column: str) -> int:
        """How many rows repeat an earlier row's value in this column. Nulls do not count."""

    def close(self) -> None: ...


def first_row(engine: Engine, sql: str) -> dict[str, Any]:
    return engine.query(sql).row(0, named=True)


def row_count(engine: Engine, rows: str) -> int:
    return int(first_row(engine, f"SELECT count(*) AS n FROM {rows} AS r")["n"])


def offenders(engine: Engine, rows: str) -> tuple[int, str] | None:
    """How many rows there are, and where the first is, for an error message. None if there are none."""
    if not (count := row_count(engine, rows)):
        return None
    first = first_row(engine, query("first_row", rows=rows))
    return count, f" (first: {first['file']} {first['line']})" if first["file"] else ""


def repeats_by_counting(engine: Engine, rows: str, column: str) -> int:
    return int(first_row(engine, query("repeats", rows=rows, column=column))["repeats"])
