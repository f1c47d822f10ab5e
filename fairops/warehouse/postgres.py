"""PostgreSQL through ADBC. Statements run in the server, in one read-only snapshot."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl
from sqlglot import exp

from fairops.dialects import translated
from fairops.errors import Refused, missing_extra
from fairops.sqltext import identifier
from fairops.warehouse.failures import explained
from fairops.warehouse.table import Request, Table, database_rows, kind_of

_BASE_TYPE = (
    "(SELECT format_type(coalesce(nullif(typbasetype, 0), oid), NULL) FROM pg_type WHERE oid = pg_typeof(shape.{}))"
)


class Postgres:
    def __init__(self, url: str, name: str) -> None:
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise missing_extra("postgres", "Reading PostgreSQL") from None
        self.name = name
        # A source stands in statements under a random name, so the user's own SQL is never translated.
        self.tables: dict[str, str] = {}
        self._streams: list[Any] = []
        try:
            self._connection = dbapi.connect(url, autocommit=True)
        except dbapi.Error as error:
            failure = explained(error, name)
            if failure.code == "bad_source":  # libpq quotes the part of the URL that it could not read
                failure = Refused("bad_source", f"{name} is not a usable PostgreSQL URL.", "Correct it.")
            raise failure from None
        with self._cursor() as cursor:
            for statement in (
                "SET standard_conforming_strings = on",
                "SET extra_float_digits = 1",
                "SET jit = off",  # compiling a long CASE takes longer than running it
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                "SAVEPOINT unspoilt",
            ):
                cursor.execute(statement)

    def close(self) -> None:
        for resource in (*self._streams, self._connection):
            with suppress(Exception):  # the server may be gone, and that has been reported already
                resource.close()

    def open(self, request: Request) -> Table:
        rows = database_rows(request)
        # One row of nulls tells the names and types, without the driver having to carry every type.
        shape = (
            f"(SELECT r.* FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM {rows} AS r LIMIT 0) AS r ON TRUE) AS shape"
        )
        listed = self._fetch(f"SELECT json_object_keys(row_to_json(shape.*)) FROM {shape}").to_series().to_list()
        names = [name for name in listed if listed.count(name) == 1]
        types = ", ".join(f"{_BASE_TYPE.format(identifier(name))} AS c{i}" for i, name in enumerate(names))
        found = self._fetch(f"SELECT {types} FROM {shape}")
        token = f"server_{uuid.uuid4().hex}"
        self.tables[token] = rows
        # Any other type, such as an enum, can be read as text.
        kinds = {name: kind_of(each, otherwise="text") for name, each in zip(names, found.row(0), strict=True)}
        return Table(request, token, kinds, reads_spellings=False)

    def query(self, statement: exp.Expr) -> pl.DataFrame:
        return self._fetch(self._native(statement))

    def stream(self, statement: exp.Expr) -> pl.LazyFrame:
        with self._plain_errors():
            self._streams.append(cursor := self._connection.cursor())
            cursor.execute(self._native(statement))
            return pl.scan_arrow_c_stream(cursor.fetch_arrow())

    def _native(self, statement: exp.Expr) -> str:
        sql = translated(statement, "postgres")
        for token, rows in self.tables.items():
            sql = sql.replace(token, rows)
        return sql

    def _fetch(self, sql: str) -> pl.DataFrame:
        with self._cursor() as cursor:
            cursor.execute(sql)
            return pl.DataFrame(cursor.fetch_arrow())

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        with self._plain_errors(), self._connection.cursor() as cursor:
            yield cursor

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from adbc_driver_manager import Error

        try:
            yield
        except (Error, pl.exceptions.PolarsError) as error:
            # After one failure the transaction would refuse all else, and `check` has more to ask.
            with suppress(Error), self._connection.cursor() as cursor:
                cursor.execute("ROLLBACK TO unspoilt")
            raise explained(error, self.name) from None
