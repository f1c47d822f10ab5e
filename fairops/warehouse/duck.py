"""DuckDB in this process: the engine for Parquet, CSV and .duckdb files."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import polars as pl

from fairops.config.secrets import expanded
from fairops.errors import FairopsError, Refused, TryLater
from fairops.sqltext import identifier, literal, literals, query
from fairops.warehouse.csv import stage_csv
from fairops.warehouse.engine import first_row, row_count
from fairops.warehouse.files import File, files_of
from fairops.warehouse.table import Kind, NoRows, Request, Table, database_rows

_MEMORY = "1GB"  # beyond it, joins and sorts spill to the scratch folder
_HASHES_AT_ONCE = 40_000_000
_KINDS: dict[str, Kind] = {
    "VARCHAR|ENUM.*|UUID|.?NULL.?": "text",
    "U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?": "whole",
    "FLOAT|DOUBLE": "float",
    "DECIMAL.*": "decimal",
    "BOOLEAN": "boolean",
    "DATE": "date",
    "TIMESTAMP(_.S?)?": "time",
    "TIMESTAMP.*(ZONE|TZ).*": "zoned_time",
}


class _Stream:
    """A frame as Arrow's C stream alone, which DuckDB reads without pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


class DuckDB:
    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="fairops-")  # private to this user
        self._numbers = count()
        self._attached: dict[Path, str] = {}
        self._frames: dict[str | None, tuple[str, str]] = {}
        self._sources: list[str] = []
        self.connection = duckdb.connect(
            config={
                "memory_limit": _MEMORY,
                "temp_directory": f"{self._scratch.name}/spill",
                "preserve_insertion_order": False,
                "enable_external_file_cache": False,
                "autoinstall_known_extensions": False,
            }
        )

    def close(self) -> None:
        self.connection.close()
        self._scratch.cleanup()

    def scratch(self, suffix: str) -> Path:
        return Path(self._scratch.name) / f"{next(self._numbers)}{suffix}"

    def open(self, request: Request) -> Table:
        self._sources.append(request.name)
        with self.plain_errors():
            if request.settings.source in self._frames:
                rows, line = self._frames[request.settings.source]
                kinds = {name: kind for name, kind in self._kinds(rows).items() if name != line}
                return Table(request, rows, kinds, file="'row'", line=line)
            if expanded(request.settings.source or "").lower().endswith((".duckdb", ".ddb", ".db")):
                return self._open_database(request)
            if request.settings.table or request.settings.query:
                raise Refused(
                    "bad_config",
                    f"{request.section}.table and query are for databases, and {request.name} is not one.",
                    "Remove the setting.",
                )
            files = files_of(request)
            return self._open_parquet(request, files) if files[0].is_parquet else self._open_csv(request, files)

    def register(self, source: str, frame: pl.DataFrame, line: str) -> None:
        """Let `source` stand for a table in memory, whose column `line` numbers its rows."""
        name = f"frame_{next(self._numbers)}"
        self.connection.register(name, _Stream(frame))
        self._frames[source] = name, line

    def parquet(self, paths: Sequence[str]) -> str:
        return _read_parquet(paths, "hive_partitioning = false")

    def query(self, sql: str) -> pl.DataFrame:
        with self.plain_errors():
            return pl.DataFrame(self.connection.sql(sql))

    def stream(self, sql: str) -> pl.LazyFrame:
        with self.plain_errors():
            return pl.scan_arrow_c_stream(self.connection.sql(sql))

    def keep(self, sql: str) -> str:
        path = str(self.scratch(".parquet"))
        with self.plain_errors():
            self._run(f"COPY ({sql}) TO {literal(path)} (FORMAT parquet)")
        return self.parquet([path])

    def repeats(self, rows: str, column: str) -> int:
        """Sorting 64-bit hashes is several times as fast as grouping, and clears nearly every column."""
        passes = row_count(self, rows) // _HASHES_AT_ONCE + 1
        for part in range(passes):
            share = f"AND hash({column}) % {passes} = {part}" if passes > 1 else ""
            found = self.query(f"SELECT hash({column}) FROM {rows} AS r WHERE {column} IS NOT NULL {share}")
            hashes = found.to_series().to_numpy(writable=True)
            del found
            hashes.sort()
            if np.any(hashes[1:] == hashes[:-1]):
                return int(first_row(self, query("repeats", rows=rows, column=column))["repeats"])
        return 0

    def _run(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def _kinds(self, rows: str) -> dict[str, Kind]:
        relation = self.connection.sql(f"SELECT * FROM {rows} AS r")
        return {
            name: next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, str(found))), "other")
            for name, found in zip(relation.columns, relation.types, strict=True)
        }

    def _open_parquet(self, request: Request, files: list[File]) -> Table:
        paths = [str(file.path) for file in files]
        rows = _read_parquet(paths, "hive_types_autocast = false")
        file = f"list_position([{literals(paths)}], filename)"
        return Table(
            request,
            rows,
            self._kinds(rows),
            file=f"[{literals(f.name + ', row' for f in files)}][{file}]",
            line="file_row_number + 1",
            path_day=f"[{literals(f.day for f in files)}][{file}]" if files[0].day else None,
        )

    def _open_csv(self, request: Request, files: list[File]) -> Table:
        targets = {file: self.scratch(".parquet") for file in files}
        staged = [str(path) for file, path in targets.items() if stage_csv(self._run, file, request, path)]
        if not staged:
            raise NoRows("no_rows", f"{request.name} is empty.", f"Check {request.section}.source.")
        rows = self.parquet(staged)
        return Table(
            request,
            rows,
            {name: kind for name, kind in self._kinds(rows).items() if not name.startswith("_fairops_")},
            typed=False,
            file="_fairops_file",
            line="file_row_number + _fairops_first_line",
            path_day="_fairops_day" if files[0].day else None,
        )

    def _open_database(self, request: Request) -> Table:
        path = files_of(request)[0].path.resolve()
        if path not in self._attached:
            name = f"source_{next(self._numbers)}"
            self._run(f"ATTACH {literal(str(path))} AS {name} (READ_ONLY, TYPE duckdb)")
            self._attached[path] = name
        database = self._attached[path]
        if request.settings.table:
            rows = f"{identifier(database)}.{database_rows(request)}"
        else:
            # The query's own names only make sense inside its database, so it runs there, once.
            self._run(f"USE {database}")
            rows = self.keep(f"SELECT * FROM {database_rows(request)} AS r")
            self._run("USE memory")
        return Table(request, rows, self._kinds(rows))

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pl.exceptions.ComputeError) as error:
            raise self._explained(str(error).partition("\n")[0]) from None

    def _explained(self, cause: str) -> FairopsError:
        sources = ", ".join(dict.fromkeys(self._sources)) or "the store"
        if "Could not set lock" in cause:
            return TryLater("source_locked", f"{sources} is locked by a process that writes it.", "Try again later.")
        if re.search("No space left|Out of Memory|File too large|quota", cause):
            return FairopsError("no_space", cause, "Nothing was published. Free space in TMPDIR, and run it again.")
        # A conversion error quotes the value, which may be a person's group.
        cause = "a value does not fit its column's type" if "Conversion Error" in cause else cause
        return Refused("bad_source", f"{sources} cannot be read: {cause}", "Check the source and its settings.")


def _read_parquet(paths: Sequence[str], option: str) -> str:
    # Parquet's statistics leave NaN out. Unless told, DuckDB trusts them and drops our checks for it.
    files = literals(glob.escape(path) for path in paths)
    return f"read_parquet([{files}], union_by_name = true, can_have_nan = true, {option})"
