"""Delivers tables to a DuckDB file, whose lock keeps every other process out meanwhile."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from fairops.errors import TryLater
from fairops.sql_log import log_statement
from fairops.sqltext import identifier, literal
from fairops.warehouse.targets.database import Database
from fairops.warehouse.targets.target import Table, translate_failure

_WAIT_SECONDS = 10  # for another process to close the file
_HELD_BY_ANOTHER = ("Could not set lock", "Conflict on", "write-write conflict", "different configuration")


class DuckDBTarget(Database):
    """A DuckDB file that is open for writing, or with `read_only`, for reading alone."""

    def __init__(self, path: Path, name: str, read_only: bool) -> None:
        super().__init__(name)
        if not read_only:
            path.parent.mkdir(parents=True, exist_ok=True)
        # A file that is not there has no tables, and reading must not create it.
        self._connection = self._connect(str(path), read_only) if path.exists() or not read_only else duckdb.connect()
        self._run("SET enable_progress_bar = false")
        self._catalog = self._connection.execute("SELECT current_database()").fetchall()[0][0]

    def discard_old_rows(self, table: Table) -> None:
        """Fold the write-ahead log into the file. No reader can ask for deleted rows."""
        with self._translate_errors():
            self._run("CHECKPOINT")

    def close(self) -> None:
        self._connection.close()

    def _connect(self, path: str, read_only: bool) -> duckdb.DuckDBPyConnection:
        """Open the file, and wait a little if another process has it, as a racing job would."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                with self._translate_errors():
                    return _open_file(path, read_only)
            except TryLater:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _begin_update(self, table: Table) -> None:
        # Of two threads that share the file, the second to change the table's comment fails.
        self._run("BEGIN")

    def _begin_reading(self) -> None:
        self._run("BEGIN")

    def _find_comments(self, table: Table) -> list[str | None]:
        schema, _, name = table.name.lower().rpartition(".")
        named = f"{literal(self._catalog)}, {literal(schema or 'main')}, {literal(name)}"
        sql = (
            "SELECT table_comment FROM information_schema.tables "
            f"WHERE (table_catalog, lower(table_schema), lower(table_name)) = ({named})"
        )
        log_statement("DuckDB", sql)
        return [comment for (comment,) in self._connection.execute(sql).fetchall()]

    def _create(self, table: Table) -> None:
        if schema := table.name.rpartition(".")[0]:
            self._run(f"CREATE SCHEMA IF NOT EXISTS {identifier(self._catalog)}.{identifier(schema)}")
        super()._create(table)

    def _quote(self, table: Table) -> str:
        """Return the table's name in full, since risk.decisions would be ambiguous in a file called risk.duckdb."""
        schema, _, name = table.name.rpartition(".")
        return ".".join(map(identifier, (self._catalog, schema or "main", name)))

    def _insert(self, table: Table, rows: pl.LazyFrame) -> None:
        self._connection.register("fairops_rows", rows.collect_batches())
        self._run(f"INSERT INTO {self._quote(table)} BY NAME SELECT * FROM fairops_rows")
        self._connection.unregister("fairops_rows")

    @contextmanager
    def _stream(self, sql: str) -> Iterator[pl.LazyFrame]:
        log_statement("DuckDB", sql)
        yield pl.scan_arrow_c_stream(self._connection.sql(sql))

    def _run(self, sql: str) -> None:
        log_statement("DuckDB", sql)
        self._connection.execute(sql).fetchall()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            if any(words in str(error) for words in _HELD_BY_ANOTHER):
                message = f"{self.name} is open in another program, and DuckDB lets nobody write to it meanwhile."
                raise TryLater("target_locked", message, "Close it there, and run `fairops deliver`.") from None
            raise translate_failure(error, self.name) from None


def _open_file(path: str, read_only: bool) -> duckdb.DuckDBPyConnection:
    """Return a connection to the file. If this process has it open for writing, as a notebook may, share that."""
    try:
        return duckdb.connect(path, read_only=read_only)
    except duckdb.ConnectionException:
        return duckdb.connect(path)
