"""Reads the columns of Parquet files, each file's from its own footer."""

import glob
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

import duckdb

from fairops.sql_log import log_statement
from fairops.sqltext import literals, query
from fairops.warehouse.sources.table import Column

# One element of a file's schema: its name, how many elements it holds, its type, and whether it is an instant in UTC.
_Element = tuple[str, int, str, bool]


def read_schemas(connection: duckdb.DuckDBPyConnection, paths: Sequence[str]) -> list[Sequence[Column]]:
    """Return each file's columns. Their SQL refers to them by position: c0, c1, ..."""
    statement = query("read/parquet_schemas", paths=literals(map(glob.escape, paths)))
    log_statement("DuckDB", statement)
    rows = connection.execute(statement).fetchall()
    by_path = {}
    for path, own_rows in groupby(rows, key=lambda row: row[0]):
        by_path[path] = _parse_columns(tuple(row[1:] for row in own_rows))
    return [by_path[path] for path in paths]


@cache
def _parse_columns(elements: tuple[_Element, ...]) -> tuple[Column, ...]:
    """Return the top-level columns of a schema whose elements are listed depth first."""
    columns = []
    remaining = iter(elements[1:])  # the first is the root
    for position, (name, children, sql_type, in_utc) in enumerate(remaining):
        _skip(children, remaining)
        if in_utc:
            columns.append(Column.of(name, f"(c{position} AT TIME ZONE 'UTC')", "timestamp in utc, so with a zone"))
        else:
            columns.append(Column.of(name, f"c{position}", sql_type))
    return tuple(columns)


def _skip(count: int, remaining: Iterator[_Element]) -> None:
    """Pass over the elements inside a nested column."""
    for _ in range(count):
        _skip(next(remaining)[1], remaining)
