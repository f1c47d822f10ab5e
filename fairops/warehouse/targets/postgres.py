"""Delivers tables to PostgreSQL, by binary COPY through ADBC."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import polars as pl

from fairops.errors import Refused, build_missing_extra_error
from fairops.sql_log import log_statement
from fairops.sqltext import identifier, literal
from fairops.warehouse.targets.database import Database
from fairops.warehouse.targets.target import Table, translate_failure

# In seconds. By default libpq waits for minutes on a host that does not answer, and for hours on one that falls silent.
_TIMEOUTS = {"connect_timeout": 15, "keepalives_idle": 30, "keepalives_interval": 10}


class PostgresTarget(Database):
    """One connection to a server."""

    def __init__(self, url: str, name: str) -> None:
        super().__init__(name)
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise build_missing_extra_error("postgres", "Delivering to PostgreSQL") from None
        for key, seconds in _TIMEOUTS.items():
            if f"{key}=" not in url:
                url += f"{'&' if '?' in url else '?'}{key}={seconds}"
        try:
            self._connection = dbapi.connect(url, autocommit=True)
        except dbapi.Error as error:
            failure = translate_failure(error, name)
            if failure.code == "bad_target":  # libpq quotes the part of the URL that it could not read
                failure = Refused("bad_target", f"{name} is not a usable PostgreSQL URL.", "Correct deliver.target.")
            raise failure from None

    def discard_old_rows(self, table: Table) -> None:
        """Do nothing, because no reader can ask for deleted rows, and the server's own vacuum reclaims them."""

    def close(self) -> None:
        with suppress(Exception):  # the server may be gone, and that has been reported already
            self._connection.close()

    def _begin_update(self, table: Table) -> None:
        # Each statement must see what the job before us committed, whatever the server's default level is.
        self._begin("READ COMMITTED")
        # A lock on the table would not cover its creation. The key has no schema, which the search path can supply.
        self._lock(table.name.rpartition(".")[2])

    def _begin_reading(self) -> None:
        self._begin("REPEATABLE READ READ ONLY")

    def _begin(self, level: str) -> None:
        self._run(f"BEGIN ISOLATION LEVEL {level}")
        # LOCAL, because behind a pooler the session is ours for this transaction only.
        for setting in ("client_encoding = 'UTF8'", "standard_conforming_strings = on", "lock_timeout = '120s'"):
            self._run(f"SET LOCAL {setting}")

    def _lock(self, name: str) -> None:
        """Wait for any other transaction that has locked this name, and keep others waiting until this one ends."""
        self._fetch(f"SELECT 1 FROM pg_advisory_xact_lock(hashtext('fairops'), hashtext({literal(name)}))")

    def _find_comments(self, table: Table) -> list[str | None]:
        found = f"to_regclass({literal(self._quote(table))})"
        return self._fetch(f"SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = {found}")

    def _create(self, table: Table) -> None:
        schema = table.name.rpartition(".")[0]
        if schema:
            self._lock(f"{schema}.")
            # IF NOT EXISTS would need the right to create schemas, even where this one exists.
            if not self._fetch(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(schema)}"):
                self._run(f"CREATE SCHEMA {identifier(schema)}")
        super()._create(table)
        # A night's rows lie together, so this finds them without the cost of a B-tree's entry for each.
        self._run(f'CREATE INDEX ON {self._quote(table)} USING brin ("date") WITH (autosummarize = on)')

    def _insert(self, table: Table, rows: pl.LazyFrame) -> None:
        schema, _, name = table.name.rpartition(".")
        if not schema:  # the driver would take the first schema of the search path, which may not be the table's
            found = f"to_regclass({literal(self._quote(table))})"
            where = f"oid = (SELECT relnamespace FROM pg_class WHERE oid = {found})"
            schema = str(self._fetch(f"SELECT CAST(nspname AS TEXT) FROM pg_namespace WHERE {where}")[0])
        log_statement("PostgreSQL", f"COPY {self._quote(table)} FROM STDIN (FORMAT binary)")
        with self._connection.cursor() as cursor:
            cursor.adbc_ingest(name, rows.collect_batches(), mode="append", db_schema_name=schema)

    @contextmanager
    def _stream(self, sql: str) -> Iterator[pl.LazyFrame]:
        log_statement("PostgreSQL", sql)
        with self._connection.cursor() as cursor:
            cursor.execute(sql)
            yield pl.scan_arrow_c_stream(cursor.fetch_arrow())

    def _run(self, sql: str) -> None:
        log_statement("PostgreSQL", sql)
        with self._connection.cursor() as cursor:
            cursor.execute(sql)

    def _fetch(self, sql: str) -> list[str | None]:
        """Return the first column of a query's result."""
        with self._stream(sql) as rows:
            return rows.collect().to_series().to_list()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        from adbc_driver_manager import Error

        try:
            yield
        except (Error, pl.exceptions.PolarsError) as error:
            raise translate_failure(error, self.name) from None
