"""Joins DuckDB and PostgreSQL servers into one engine, in which each statement runs where its tables are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fairops.config.secrets import mask_passwords
from fairops.errors import Refused
from fairops.warehouse.engines.duckdb import DuckDB
from fairops.warehouse.engines.engine import count_repeats_in_sql
from fairops.warehouse.engines.failures import translate_error
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import SourceTable

if TYPE_CHECKING:
    from sqlglot import exp

    from fairops.warehouse.engines.postgres import Postgres


class WithServers(DuckDB):
    """DuckDB, with any statement that reads only one server's tables sent to that server.

    For a statement that mixes places, each server's part is first copied to a local file.
    """

    def __init__(self, timezone: str, memory_gb: float | None, configured: Sequence[Request]) -> None:
        """Start DuckDB. `configured` has all the project's sources, so that a server can lock them before any read."""
        super().__init__(timezone, memory_gb)
        self._configured = configured
        self._servers: dict[str, Postgres] = {}
        self._streamed: dict[str, str] = {}

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
        super().close()

    def open(self, request: Request) -> SourceTable:
        if not _is_postgres(request):
            return super().open(request)
        from fairops.warehouse.engines.postgres import Postgres

        if (url := request.location) not in self._servers:
            sources = []
            for each in (request, *self._configured):
                with suppress(Refused):  # such as a variable that only another command needs
                    if each.location == url:
                        sources.append(replace(each, night=request.night).build_database_rows())
            self._servers[url] = Postgres(url, mask_passwords(request.settings.source or ""), request.timezone, sources)
        return self._servers[url].open(request)

    def digest_listing(self, request: Request) -> str | None:
        return None if _is_postgres(request) else super().digest_listing(request)

    def query(self, sql: str) -> pl.DataFrame:
        if remote := self._route_to_server(sql):
            server, statement = remote
            return server.query(statement)
        return super().query(self._localize(sql))

    def query_numbers(self, sql: str) -> Sequence[int]:
        return self.query(sql).row(0) if self._reads_a_server(sql) else super().query_numbers(sql)

    def stream(self, sql: str) -> pl.LazyFrame:
        if remote := self._route_to_server(sql):
            server, statement = remote
            return server.stream(statement)
        return super().stream(self._localize(sql))

    def keep(self, sql: str) -> str:
        # Repeating the work costs less than needing the right to create tables, which a replica never gives.
        return f"({sql})" if self._route_to_server(sql) else super().keep(self._localize(sql))

    def count_repeats(self, rows: str, column: str) -> int:
        return (
            count_repeats_in_sql(self, rows, column)
            if self._reads_a_server(rows)
            else super().count_repeats(rows, column)
        )

    def _reads_a_server(self, sql: str) -> bool:
        """Return whether some SQL reads a table of any server."""
        return any(token in sql for server in self._servers.values() for token in server.tables)

    def _route_to_server(self, sql: str) -> "tuple[Postgres, exp.Expr] | None":
        """Return the server that can run a whole statement, and the parsed statement. Return None if none can."""
        if not self._reads_a_server(sql):
            return None
        from fairops.warehouse.engines.dialect import parse

        statement = parse(sql)
        server = self._find_server(statement)
        return (server, statement) if server else None

    def _find_server(self, select: "exp.Expr") -> "Postgres | None":
        """Return the server that has every table that a SELECT reads, or None if there is no such server."""
        from sqlglot import exp

        cte_names = {cte.alias for cte in select.find_all(exp.CTE)}
        tables = {table.name for table in select.find_all(exp.Table)} - cte_names
        return next((server for server in self._servers.values() if tables and tables <= set(server.tables)), None)

    def _localize(self, sql: str) -> str:
        """Return the statement with each largest part that one server can answer replaced by a copy of that answer."""
        if not self._reads_a_server(sql):
            return sql
        from sqlglot import exp

        from fairops.warehouse.engines.dialect import parse

        def replace_with_copy(node: exp.Expr) -> exp.Expr:
            server = self._find_server(node) if isinstance(node, exp.Select) else None
            return parse(f"SELECT * FROM {self._copy_from_server(server, node)} AS r") if server else node

        return parse(sql).transform(replace_with_copy).sql("duckdb")

    def _copy_from_server(self, server: "Postgres", select: "exp.Expr") -> str:
        """Copy the result of a SELECT from a server to a scratch file, once, and return a table expression for it."""
        if (key := select.sql()) not in self._streamed:
            path = self.make_scratch_path(".parquet")
            try:
                server.stream(select).sink_parquet(path, compression="snappy")
            except pl.exceptions.PolarsError as error:
                raise translate_error(error, server.name) from None
            self._streamed[key] = self.read_parquet([str(path)])
        return self._streamed[key]


def _is_postgres(request: Request) -> bool:
    """Return whether a source is a PostgreSQL URL for which no driver or format is set."""
    settings = request.settings
    return request.location.startswith(("postgresql://", "postgres://")) and not (settings.driver or settings.format)
