"""DuckDB beside database servers: each statement runs where its tables are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fairops.config.secrets import shown
from fairops.errors import Refused
from fairops.warehouse.engines.duckdb import DuckDB
from fairops.warehouse.engines.engine import repeats_by_counting
from fairops.warehouse.engines.failures import explained
from fairops.warehouse.sources.request import Request
from fairops.warehouse.sources.table import SourceTable

if TYPE_CHECKING:
    from sqlglot import exp

    from fairops.warehouse.engines.postgres import Postgres


class WithServers(DuckDB):
    """A statement on one server's tables runs there. One that mixes places first streams the server's part out."""

    def __init__(self, timezone: str, memory_gb: float | None, configured: Sequence[Request]) -> None:
        """`configured` has every source of the project, so that a server can lock them all before it reads any."""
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
            self._servers[url] = Postgres(url, shown(request.settings.source or ""), request.timezone, sources)
        return self._servers[url].open(request)

    def digest_listing(self, request: Request) -> str | None:
        return None if _is_postgres(request) else super().digest_listing(request)

    def query(self, sql: str) -> pl.DataFrame:
        remote = self._on_one_server(sql)
        return remote[0].query(remote[1]) if remote else super().query(self._local(sql))

    def stream(self, sql: str) -> pl.LazyFrame:
        remote = self._on_one_server(sql)
        return remote[0].stream(remote[1]) if remote else super().stream(self._local(sql))

    def keep(self, sql: str) -> str:
        # Repeating the work costs less than needing the right to create tables, which a replica never gives.
        return f"({sql})" if self._on_one_server(sql) else super().keep(self._local(sql))

    def repeats(self, rows: str, column: str) -> int:
        return repeats_by_counting(self, rows, column) if self._mentioned(rows) else super().repeats(rows, column)

    def _mentioned(self, sql: str) -> bool:
        return any(token in sql for server in self._servers.values() for token in server.tables)

    def _on_one_server(self, sql: str) -> "tuple[Postgres, exp.Expr] | None":
        if not self._mentioned(sql):
            return None
        from fairops.warehouse.engines.dialect import parse

        statement = parse(sql)
        server = self._home(statement)
        return (server, statement) if server else None

    def _home(self, select: "exp.Expr") -> "Postgres | None":
        from sqlglot import exp

        own = {cte.alias for cte in select.find_all(exp.CTE)}
        tables = {table.name for table in select.find_all(exp.Table)} - own
        return next((server for server in self._servers.values() if tables and tables <= set(server.tables)), None)

    def _local(self, sql: str) -> str:
        """The statement with each largest part that one server can answer replaced by that answer."""
        if not self._mentioned(sql):
            return sql
        from sqlglot import exp

        from fairops.warehouse.engines.dialect import parse

        def streamed(node: exp.Expr) -> exp.Expr:
            server = self._home(node) if isinstance(node, exp.Select) else None
            return parse(f"SELECT * FROM {self._stream_out(server, node)} AS r") if server else node

        return parse(sql).transform(streamed).sql("duckdb")

    def _stream_out(self, server: "Postgres", select: "exp.Expr") -> str:
        if (key := select.sql()) not in self._streamed:
            path = self.make_scratch_path(".parquet")
            try:
                server.stream(select).sink_parquet(path, compression="snappy")
            except pl.exceptions.PolarsError as error:
                raise explained(error, server.name) from None
            self._streamed[key] = self.parquet([str(path)])
        return self._streamed[key]


def _is_postgres(request: Request) -> bool:
    settings = request.settings
    return request.location.startswith(("postgresql://", "postgres://")) and not (settings.driver or settings.format)
