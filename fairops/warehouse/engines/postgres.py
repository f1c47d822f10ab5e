"""Runs statements inside a PostgreSQL server, through ADBC, in one read-only snapshot."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import polars as pl
from sqlglot import exp

from fairops.errors import Refused, build_missing_extra_error
from fairops.provenance import SourceRead
from fairops.sql_log import log_statement
from fairops.sqltext import identifier, literal, query
from fairops.warehouse.engines.dialect import Dialect, escape_in_texts
from fairops.warehouse.engines.failures import translate_error
from fairops.warehouse.sources.request import Request, build_source_changed_error
from fairops.warehouse.sources.table import Column, Part, SourceTable, join_parts

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Cursor

_ATTEMPTS = 3
_NUMBER = "^ *[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?|[Ii]nf(inity)?) *$"
_WHOLE_NUMBER = "^-?[0-9]{1,18}$"


def _rewrite(tree: exp.Expr) -> None:
    """Rewrite a statement to hide % from psycopg, which may run an export, and to do without TRY_CAST.

    PostgreSQL has no TRY_CAST, so a text is cast only if it looks like a number.
    """
    escape_in_texts(tree, "%")
    for cast in list(tree.find_all(exp.TryCast)):
        if cast.is_type("double", "bigint"):  # one blank score must not stop a batch
            pattern = _NUMBER if cast.is_type("double") else _WHOLE_NUMBER
            is_number = exp.RegexpLike(this=cast.this.copy(), expression=exp.Literal.string(pattern))
            cast.replace(exp.case().when(is_number, exp.Cast(this=cast.this.copy(), to=cast.to)))
        elif cast.is_type("date"):  # only text in the shape of a date gets here, and the server refuses 30 February
            cast.replace(exp.Cast(this=cast.this.copy(), to=cast.to))
    for name in list(tree.find_all(exp.Identifier)):
        if "%" in name.name:
            escaped = name.name.replace("\\", "\\\\").replace("%", "\\0025").replace('"', '""')
            name.replace(exp.Var(this=f'U&"{escaped}"'))


POSTGRES = Dialect(
    "postgres",
    {
        "coin_bits": "('x' || substr(encode(sha256(convert_to({0}, 'UTF8')), 'hex'), 1, 13))::bit(52)::bigint",
        "type_name": "CAST(pg_typeof({0}) AS TEXT)",
    },
    _rewrite,
)


class Postgres:
    """A connection to one server, whose statements all run in one transaction."""

    def __init__(self, url: str, name: str, timezone: str, sources: Sequence[str]) -> None:
        """Connect and start the transaction. `sources` has a table expression for all that the job may read here."""
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise build_missing_extra_error("postgres", "Reading PostgreSQL") from None
        self.name = name
        # A source stands in statements under a random name, so the user's own SQL is never translated.
        self.tables: dict[str, str] = {}
        self._parts: dict[str, Part] = {}
        self._streams: list[Cursor] = []
        try:
            self._connection = dbapi.connect(url, autocommit=True)
        except dbapi.Error as error:
            failure = translate_error(error, name)
            if failure.code == "bad_source":  # libpq quotes the part of the URL that it could not read
                failure = Refused("bad_source", f"{name} is not a usable PostgreSQL URL.", "Correct it.")
            raise failure from None
        try:
            self._snapshot = self._begin(timezone, sources)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the streams and the connection, which ends the transaction."""
        for resource in (*self._streams, self._connection):
            with suppress(Exception):  # the server may be gone, and that has been reported already
                resource.close()

    def open(self, request: Request) -> SourceTable:
        """Lock a table or query of this server, and return it as a table. Fail if the snapshot cannot see it."""
        rows = request.build_database_rows()
        if rows not in self._parts:
            self._lock(rows)
            if self._sees_a_rewritten_table():
                raise build_source_changed_error(request.name)
            token = f"server_{uuid.uuid4().hex}"
            self._parts[rows] = Part(f"{token} AS r", self._read_columns(rows))
            self.tables[token] = rows
        read = SourceRead(section=request.section, source=request.name, format="postgresql", snapshot=self._snapshot)
        return join_parts(request, [self._parts[rows]], read, reads_spellings=False)

    def query(self, statement: exp.Expr) -> pl.DataFrame:
        """Run a parsed statement in the server, and return its whole result."""
        return self._fetch(self._translate(statement))

    def stream(self, statement: exp.Expr) -> pl.LazyFrame:
        """Run a parsed statement in the server, and return its rows as a stream of batches."""
        with self._translate_errors():
            cursor = self._connection.cursor()
            self._streams.append(cursor)
            _execute(cursor, self._translate(statement))
            return pl.scan_arrow_c_stream(cursor.fetch_arrow())

    def _begin(self, timezone: str, sources: Sequence[str]) -> str:
        """Start a transaction in which no source can be truncated, or has been since its snapshot. Return the snapshot.

        LOCK TABLE would come before the snapshot, but it cannot take a query, a materialized view or a table with
        rights on some columns only. So each source is locked by reading it, and a snapshot that is stale by then is
        given up for a new one.
        """
        for _ in range(_ATTEMPTS):
            self._run(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                # LOCAL, because behind a pooler the session is ours for this transaction only.
                "SET LOCAL client_encoding = 'UTF8'",
                "SET LOCAL standard_conforming_strings = on",
                "SET LOCAL extra_float_digits = 1",
                "SET LOCAL DateStyle = 'ISO'",
                "SET LOCAL lock_timeout = '60s'",
                "SET LOCAL jit = off",  # compiling a long CASE takes longer than running it
                # AT TIME ZONE would take a name such as CET for an abbreviation, which has no summer time.
                f"SET LOCAL TIME ZONE {literal(timezone)}",
                "SAVEPOINT unspoilt",
            )
            for rows in sources:
                with suppress(Refused):  # a source that the job does need will fail again when it is opened
                    self._lock(rows)
            if not self._sees_a_rewritten_table():
                return str(self._fetch("SELECT CAST(txid_current_snapshot() AS TEXT)").item())
            self._run("ROLLBACK")
        raise build_source_changed_error(self.name)

    def _lock(self, rows: str) -> None:
        """Lock a source against truncation until the transaction ends, by selecting no rows from it."""
        self._fetch(f"SELECT 1 FROM {rows} AS r LIMIT 0")
        self._run("SAVEPOINT unspoilt")  # rolling back to an earlier one would give up the lock

    def _sees_a_rewritten_table(self) -> bool:
        """Return whether a locked table was truncated, rewritten or made after the snapshot, and so looks empty."""
        return bool(self._fetch(query("read/postgres_rewritten")).item())

    def _read_columns(self, rows: str) -> list[Column]:
        """Return the columns of a table expression, leaving out any whose name occurs twice."""
        # One row of nulls tells the names and types, without the driver having to carry every type.
        null_row = (
            f"(SELECT r.* FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM {rows} AS r LIMIT 0) AS r ON TRUE) AS shape"
        )
        listed = self._fetch(f"SELECT json_object_keys(row_to_json(shape.*)) FROM {null_row}").to_series().to_list()
        names = [name for name in listed if listed.count(name) == 1]
        types = ", ".join(f"pg_typeof(shape.{identifier(name)})" for name in names)
        found = self._fetch(query("read/postgres_columns", types=types, shape=null_row)).to_series()
        # Any other type, such as an enum, can be read as text.
        return [Column.of(name, identifier(name), each, "text") for name, each in zip(names, found, strict=True)]

    def _translate(self, statement: exp.Expr) -> str:
        """Return a statement in PostgreSQL's dialect, with each source in place of its random name."""
        sql = POSTGRES.translate(statement)
        for token, rows in self.tables.items():
            sql = sql.replace(token, rows)
        return sql

    def _run(self, *statements: str) -> None:
        with self._open_cursor() as cursor:
            for statement in statements:
                _execute(cursor, statement)

    def _fetch(self, sql: str) -> pl.DataFrame:
        with self._open_cursor() as cursor:
            _execute(cursor, sql)
            return pl.DataFrame(cursor.fetch_arrow())

    @contextmanager
    def _open_cursor(self) -> Iterator["Cursor"]:
        with self._translate_errors(), self._connection.cursor() as cursor:
            yield cursor

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn the driver's errors inside this block into errors with a remedy, and keep the transaction usable."""
        from adbc_driver_manager import Error

        try:
            yield
        except (Error, pl.exceptions.PolarsError) as error:
            # After one failure the transaction would refuse all else, and `check` has more to ask.
            with suppress(Error), self._connection.cursor() as cursor:
                cursor.execute("ROLLBACK TO unspoilt")
            raise translate_error(error, self.name) from None


def _execute(cursor: "Cursor", sql: str) -> None:
    log_statement("PostgreSQL", sql)
    cursor.execute(sql)
