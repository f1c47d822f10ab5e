"""What fairops asks of an SQL engine. Statements arrive in DuckDB's dialect.

Every engine's session is in the project's time zone, so casting an instant to a date gives its business date.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from fairops.sqltext import query
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import Place, SourceTable

if TYPE_CHECKING:
    from fairops.warehouse.sources.snapshots import Snapshots


class Engine(Protocol):
    snapshots: "Snapshots"

    def open(self, request: Request) -> SourceTable:
        """A user's source. Raises NoRows if it is missing."""

    def listing_digest(self, request: Request) -> str | None:
        """The digest that `open` would record, without reading any rows. None for a source that has no files."""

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


def offenders(engine: Engine, rows: str, places: Sequence[Place | None]) -> tuple[int, str] | None:
    """How many rows there are, and where the first is, for an error message. None if there are none."""
    if not (count := row_count(engine, rows)):
        return None
    first = first_row(engine, query("read/first_row", rows=rows))
    place = places[first["file"]]
    return count, f" (first: {place.describe(first['line'])})" if place else ""


def repeats_by_counting(engine: Engine, rows: str, column: str) -> int:
    return int(first_row(engine, query("read/repeats", rows=rows, column=column))["repeats"])
