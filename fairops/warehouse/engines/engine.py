"""The interface of an SQL engine, and helpers that work on any engine. Statements arrive in DuckDB's dialect.

Every engine's session is in the project's time zone, so casting an instant to a date gives its business date. A "table
expression" is SQL that can follow FROM, and every parameter called `rows` is one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import polars as pl

from fairops.core.predictor import DerivedPredictor
from fairops.rule.placement import Placement
from fairops.sqltext import query
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import Place, SourceTable

if TYPE_CHECKING:
    from fairops.warehouse.sources.snapshots import Snapshots


@dataclass(frozen=True)
class Decider:
    """Everything that an engine needs to decide a batch's rows."""

    predictor: DerivedPredictor
    version: int
    placements: Sequence[Placement]  # for each way in which the batch writes a group
    optional_columns: Sequence[str]  # which of person, weight and reasons the batch has
    salt: str = field(repr=False)


@dataclass(frozen=True)
class Destination:
    """Where to write a table of about `rows` rows."""

    staging: Path  # a path that is free, for its file or for the folder of its parts
    url: str | None  # of a folder in a bucket, for an engine whose other machines do not see `staging`
    rows: int


@dataclass(frozen=True)
class WrittenFile:
    """A Parquet file that an engine has written, by its path or URL. One that was written elsewhere has its digest."""

    location: str
    sha256: str | None = None


@dataclass(frozen=True)
class RecordFiles:
    """Where to write a night's record, and its feed if it is to have one now."""

    record: Destination
    feed: Path | None
    revision: int


@dataclass(frozen=True)
class WrittenRecord:
    """The files of a record, and its totals as sql/count/totals.sql gives them."""

    files: list[WrittenFile]
    totals: pl.DataFrame


class Engine(Protocol):
    """Something that opens users' sources and runs SQL on them."""

    snapshots: "Snapshots"

    def open(self, request: Request) -> SourceTable:
        """Return a user's source as a table, or raise NoRows if it is missing."""

    def digest_listing(self, request: Request) -> str | None:
        """Return the digest of the files that `open` would record, without reading rows. None if there are no files."""

    def read_parquet(self, paths: Sequence[str]) -> str:
        """Return a table expression that reads some of the store's own Parquet files."""

    def query(self, sql: str) -> pl.DataFrame:
        """Run a statement with a small result, such as counts, and return that result."""

    def query_numbers(self, sql: str) -> Sequence[int]:
        """Run a statement whose result is one row of whole numbers, and return that row."""

    def stream(self, sql: str) -> pl.LazyFrame:
        """Return a statement's rows as a stream of batches, which can be collected or written only once."""

    def keep(self, sql: str) -> str:
        """Run a costly statement once, and return a table expression for its result."""

    def count_repeats(self, rows: str, column: str) -> int:
        """Return how many rows repeat an earlier row's value in this column. Nulls do not count."""

    def write(self, sql: str, destination: Destination) -> list[WrittenFile]:
        """Write a statement's rows as one Parquet file or as several, and return those."""

    def write_record(self, sql: str, decider: Decider | None, files: RecordFiles) -> WrittenRecord:
        """Decide a statement's rows, and write their record and feed. Without a decider, they are a record already."""

    def is_surely_same(self, first: Sequence[str], second: Sequence[str]) -> bool:
        """Return True if two records have the same rows, and this engine can tell so faster than by a join."""

    def close(self) -> None:
        """Release the engine's connections and scratch files."""


def count_rows(engine: Engine, rows: str) -> int:
    """Return the number of rows in a table expression."""
    return engine.query_numbers(f"SELECT count(*) AS n FROM {rows} AS r")[0]


def find_offenders(engine: Engine, rows: str, places: Sequence[Place | None]) -> tuple[int, str] | None:
    """Return the number of some faulty rows, and words for an error message on where the first is.

    Return None if there are no such rows.
    """
    if not (count := count_rows(engine, rows)):
        return None
    file, line = engine.query(query("read/first_row", rows=rows)).select("file", "line").row(0)
    place = places[file]
    return count, f" (first: {place.describe(line)})" if place else ""


def count_repeats_in_sql(engine: Engine, rows: str, column: str) -> int:
    """Return how many rows repeat an earlier row's value in a column, by plain SQL that every engine can run."""
    return int(engine.query(query("read/repeats", rows=rows, column=column)).item())
