"""Runs statements on DuckDB in this process, with a memory limit and a private scratch folder."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

from fairops.errors import TryLater
from fairops.parquet_files import has_same_rows, scan, sink
from fairops.provenance import FileRead, SourceRead
from fairops.rule.feed import feed_of
from fairops.scratch import make_temporary_folder
from fairops.sql_log import log_statement
from fairops.sqltext import identifier, literal, literals, query
from fairops.warehouse.databases import borrow_database
from fairops.warehouse.engines.engine import (
    Decider,
    Destination,
    RecordFiles,
    WrittenFile,
    WrittenRecord,
    count_repeats_in_sql,
    count_rows,
)
from fairops.warehouse.engines.failures import translate_error
from fairops.warehouse.sources.duckdb_file import fetch_database, is_duckdb_file
from fairops.warehouse.sources.parquet_footers import read_schemas
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.snapshots import Snapshots
from fairops.warehouse.sources.table import Column, Part, Place, SourceTable, join_parts

_SHARE_OF_MEMORY = 0.25 / 0.8  # a quarter of the machine's or container's, of which DuckDB would take 80%
# For a file that lives for one job, trying to make it small costs more than it saves.
_SCRATCH_PARQUET_OPTIONS = (
    "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 4096, WRITE_BLOOM_FILTER false"
)
_LEAST_MEMORY = 10**9
_MEMORY_PER_THREAD = 250 * 10**6  # with less, a join runs out instead of spilling
_FEW_ROWS = 20_000  # for which the plain count is quicker than choosing a better one
_HASHES_AT_ONCE = 110_000_000
_BITS_AT_ONCE = 1_000_000_000


class _ArrowStream:
    """A wrapper that shows a frame only as Arrow's C stream, which DuckDB reads without pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


class DuckDB:
    """The `Engine` that runs in this process. It is also the `Reader` through which sources reach their files."""

    reads_spellings = True

    def __init__(self, timezone: str, memory_gb: float | None = None) -> None:
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(make_temporary_folder())
        self._numbers = count()
        self._source_names: list[str] = []  # to name in errors
        self._frames: dict[str | None, Part] = {}
        self._databases: dict[str, tuple[str, FileRead]] = {}
        self._query_results: dict[tuple[str, str], Part] = {}
        self.snapshots = Snapshots(self)
        self.connection, database = self._cleanup.enter_context(borrow_database(self._scratch / "spill"))
        self._memory = int(memory_gb * 1e9 if memory_gb else max(database.memory * _SHARE_OF_MEMORY, _LEAST_MEMORY))
        # Beyond the limit, joins and sorts use the disk. The zone and the calendar would come from the machine.
        self._run(
            f"SET memory_limit = '{self._memory}B'; "
            f"SET threads = {min(database.threads, self._memory // _MEMORY_PER_THREAD)}; "
            f"SET preserve_insertion_order = false; SET TimeZone = {literal(timezone)}; SET Calendar = 'gregorian'"
        )

    def close(self) -> None:
        self._cleanup.close()

    def open(self, request: Request) -> SourceTable:
        self._source_names.append(request.name)
        with self._translate_errors():
            if part := self._frames.get(request.settings.source):
                read = SourceRead(section=request.section, source=request.name, format="frame")
                return join_parts(request, [part], read)
            return self._open_database(request) if is_duckdb_file(request) else self.snapshots.open(request)

    def digest_listing(self, request: Request) -> str | None:
        return None if is_duckdb_file(request) else self.snapshots.resolve(request).digest_listing(request)

    def register(self, source: str, frame: pl.DataFrame) -> None:
        """Let `source` stand for a table in memory."""
        # By position, because DuckDB would take two names that differ in case for one.
        cells = [f"c{index}" for index in range(frame.width)]
        numbered = frame.rename(dict(zip(frame.columns, cells, strict=True))).with_row_index("position")
        name = self._make_name()
        self.connection.register(name, _ArrowStream(numbered))
        found = self._build_part(f"(SELECT * EXCLUDE (position) FROM {name})").columns
        columns = [Column.of(title, each.sql, each.type) for title, each in zip(frame.columns, found, strict=True)]
        self._frames[source] = Part(name, columns, [Place("")], row="position")
        # DuckDB takes a stream for one row, and would build a join's hash table of it.
        self._run("SET disabled_optimizers = 'join_order,build_side_probe_side'")

    def read_parquet(self, paths: Sequence[str]) -> str:
        return _read_parquet(paths)

    def query(self, sql: str) -> pl.DataFrame:
        with self._translate_errors():
            log_statement("DuckDB", sql)
            return pl.DataFrame(self.connection.sql(sql))

    def query_numbers(self, sql: str) -> Sequence[int]:
        # A relation, which `query` needs for Arrow, is parsed and bound twice. On a small table that is half the work.
        with self._translate_errors():
            return self._run(sql)[0]

    def stream(self, sql: str) -> pl.LazyFrame:
        with self._translate_errors():
            log_statement("DuckDB", sql)
            return pl.scan_arrow_c_stream(self.connection.sql(sql))

    def keep(self, sql: str) -> str:
        path = str(self.make_scratch_path(".parquet"))
        with self._translate_errors():
            self._run(f"COPY ({sql}) TO {literal(path)} ({_SCRATCH_PARQUET_OPTIONS})")
        return self.read_parquet([path])

    def count_repeats(self, rows: str, column: str) -> int:
        """Return how many rows repeat an earlier row's value in this column. Nulls do not count.

        In a large table, whole numbers in a narrow range are counted with a bit for each possible value, and all else
        by hashes.
        """
        size, repeats = self.query_numbers(query("read/first_repeats", rows=rows, column=column, most=_FEW_ROWS + 1))
        if size <= _FEW_ROWS:
            return repeats
        size = count_rows(self, rows)
        if self._build_part(f"(SELECT {column} FROM {rows} AS r)").columns[0].kind == "whole":
            ends = f"SELECT CAST(min({column}) AS TEXT), CAST(max({column}) AS TEXT) FROM {rows} AS r"
            low, high = self.query(ends).row(0)
            if low and int(high) - int(low) < min(64 * size, _BITS_AT_ONCE, self._memory // 2):
                return int(self.query(query("read/dense_repeats", rows=rows, column=column, low=low, high=high)).item())
        return self._count_repeats_by_hash(rows, column, size)

    def write(self, sql: str, destination: Destination) -> list[WrittenFile]:
        with self._translate_errors():
            sink(self.stream(sql), destination.staging).collect()
        return [WrittenFile(str(destination.staging))]

    def write_record(self, sql: str, decider: Decider | None, files: RecordFiles) -> WrittenRecord:
        from fairops.rule.expression import build_record  # not at the top: only `apply` needs the coins' library

        rows = self.stream(sql)
        if decider:
            rows = build_record(rows, decider.predictor, decider.placements, decider.salt)
            rows = rows.with_columns(version=pl.lit(decider.version, pl.Int32))
        # One pass feeds all three outputs. Without the cache, each would start the stream again.
        rows = rows.cache()
        totals = rows.group_by("held").agg(pl.len(), pl.col("decision").sum(), pl.col("coin").count())
        outputs = [totals, sink(rows, files.record.staging)]
        if files.feed:
            outputs.append(sink(feed_of(rows, files.revision), files.feed))
        with self._translate_errors():
            return WrittenRecord(
                [WrittenFile(str(files.record.staging))], pl.collect_all(outputs, engine="streaming")[0]
            )

    def is_surely_same(self, first: Sequence[str], second: Sequence[str]) -> bool:
        return has_same_rows(scan(*map(Path, first)), scan(*map(Path, second)))

    def make_scratch_path(self, suffix: str) -> Path:
        return self._scratch / f"{self._make_name()}{suffix}"

    def find_own_storage(self, url: str) -> None:
        """Return None, because DuckDB is not used to reach buckets.

        Its extensions for them are downloaded on first use, which a closed network does not allow.
        """

    def read_parquet_schemas(self, paths: Sequence[str]) -> list[Sequence[Column]]:
        return read_schemas(self.connection, paths)

    def build_parquet_part(self, paths: Sequence[str], columns: Sequence[Column]) -> Part:
        # By position, so that neither SEX beside sex, nor a column called file_index, is taken for another.
        cells = ", ".join(f"c{index}" for index in range(len(columns)))
        file = "CAST(file_index AS INTEGER)" if len(paths) > 1 else "0"
        return Part(f"{_read_parquet(paths)} AS files ({cells})", columns, file=file, row="file_row_number")

    def _open_database(self, request: Request) -> SourceTable:
        """Attach a DuckDB file read-only, and return the requested table or query in it.

        While the file is attached, DuckDB's lock keeps every writer out.
        """
        key = request.location.replace("{date}", str(request.night))
        if key not in self._databases:
            path, file = fetch_database(*self.snapshots.locate(request), request, self.make_scratch_path)
            attached = self._run(f"SELECT database_name FROM duckdb_databases() WHERE path = {literal(path)}")
            name = attached[0][0] if attached else self._make_name()
            self._run(f"ATTACH IF NOT EXISTS {literal(path)} AS {name} (READ_ONLY, TYPE duckdb)")
            self._databases[key] = name, file
        database, file = self._databases[key]
        rows = request.build_database_rows()
        if request.settings.table:
            part = self._build_part(f"{database}.{rows}")
        else:
            part = self._query_results.get((database, rows)) or self._run_inside(database, rows)
        read = SourceRead(section=request.section, source=request.name, format="duckdb", file_count=1, files=(file,))
        return join_parts(request, [part], read)

    def _run_inside(self, database: str, rows: str) -> Part:
        """Run a user's query inside an attached database, whose names it uses, and keep the result for reuse."""
        self._run(f"USE {database}")
        try:
            # Not a subclass's `keep`, which could send the statement to a server.
            kept = DuckDB.keep(self, f"SELECT * FROM {rows} AS r")
        finally:
            self._run("USE memory")
        self._query_results[database, rows] = self._build_part(kept)
        return self._query_results[database, rows]

    def _build_part(self, rows: str) -> Part:
        """Return a table expression as a Part, with the names and types that DuckDB finds for its columns."""
        with self._translate_errors():
            relation = self.connection.sql(f"SELECT * FROM {rows} AS r")
        found = zip(relation.columns, relation.types, strict=True)
        return Part(rows, [Column.of(name, identifier(name), str(sql_type)) for name, sql_type in found])

    def _count_repeats_by_hash(self, rows: str, column: str, size: int) -> int:
        """Count a column's repeats, after first looking for two equal hashes, without which there are none.

        Sorting 64-bit hashes is several times as fast as grouping, and settles it for nearly every column.
        """
        passes = size // _HASHES_AT_ONCE + 1
        for remainder in range(passes):
            in_this_pass = f"AND hash({column}) % {passes} = {remainder}" if passes > 1 else ""
            found = self.stream(f"SELECT hash({column}) FROM {rows} AS r WHERE {column} IS NOT NULL {in_this_pass}")
            gathered = bytearray()  # grows in place, where joining batches would hold them all twice
            with self._translate_errors():
                for batch in found.collect_batches():
                    gathered += batch.to_series().to_numpy().data
            hashes = np.frombuffer(gathered, np.uint64)
            hashes.sort()
            if np.any(hashes[1:] == hashes[:-1]):
                return count_repeats_in_sql(self, rows, column)
        return 0

    def _make_name(self) -> str:
        return f"fairops_{next(self._numbers)}"

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        log_statement("DuckDB", sql)
        return self.connection.execute(sql).fetchall()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn DuckDB's and polars' errors inside this block into errors with a remedy."""
        try:
            yield
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            sources = ", ".join(dict.fromkeys(self._source_names)) or "the store"
            if "Could not set lock" in str(error):
                message = f"{sources} is locked by a process that writes it."
                raise TryLater("source_locked", message, "Try again later.") from None
            raise translate_error(error, sources) from None


def _read_parquet(paths: Sequence[str]) -> str:
    """Return a table expression that reads exactly these Parquet files."""
    # Parquet's statistics leave NaN out. Unless told, DuckDB trusts them and drops our checks for it.
    return f"read_parquet([{literals(map(glob.escape, paths))}], can_have_nan = true, hive_partitioning = false)"
