"""What the targets that speak SQL share. A table's mark is its comment, which goes when the table is dropped."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import polars as pl

from fairops.errors import FairopsError
from fairops.sqltext import identifier, literal, literals
from fairops.warehouse.targets.target import Mark, Plan, Replacement, Table, Update, build_foreign_table_error

_COMMENT = "Written by fairops, which needs this comment: store {0}, log entry {1} ({2})."
_MARK = re.compile(r"fairops, which needs this comment: store ([0-9a-f]{12}), log entry (\d+) \(([0-9a-f]{12})\)")
_TYPES: dict[pl.DataType, str] = {
    pl.Date(): "date",
    pl.String(): "text",
    pl.Boolean(): "boolean",
    pl.Int32(): "integer",
    pl.Float64(): "double precision",
}


class Database(ABC):
    """A `Target` with transactions and comments on tables. `name` is the target as it may be printed."""

    takes_files = False

    def __init__(self, name: str) -> None:
        self.name = name

    def update(self, table: Table, plan: Plan) -> Update | None:
        quoted = self._quote(table)
        with self._transaction():
            self._begin_update(table)
            mark = self._read_mark(table)
            update = plan(mark)
            if update is None:
                return None
            if mark is None:
                self._create(table)
            new = update.mark
            self._run(f"COMMENT ON TABLE {quoted} IS {literal(_COMMENT.format(new.store, new.entry, new.digest))}")
            if update.clears:
                self._run(f"DELETE FROM {quoted}")  # TRUNCATE would show a reader's older snapshot an empty table
            for replacement in update.replacements:
                self._replace(table, replacement)
        return update

    def read_mark(self, table: Table) -> Mark | None:
        with self._translate_errors():
            return self._read_mark(table)

    @contextmanager
    def read(self, table: Table) -> Iterator[tuple[Mark, pl.LazyFrame] | None]:
        with self._transaction():
            self._begin_reading()
            mark = self._read_mark(table)
            if mark is None:
                yield None
                return
            columns = ", ".join(map(identifier, table.columns))
            with self._stream(f"SELECT {columns} FROM {self._quote(table)}") as rows:
                yield mark, rows

    def _read_mark(self, table: Table) -> Mark | None:
        """Return the table's mark, or None if nothing has its name. Refuse a table or view without a mark."""
        comments = self._find_comments(table)
        if not comments:
            return None
        if not (found := _MARK.search(comments[0] or "")):
            raise build_foreign_table_error(table, self.name)
        return Mark(found[1], int(found[2]), found[3])

    def _create(self, table: Table) -> None:
        """Create the table, in a schema that exists."""
        columns = ", ".join(f"{identifier(name)} {_TYPES[dtype]}" for name, dtype in table.columns.items())
        self._run(f"CREATE TABLE {self._quote(table)} ({columns})")

    def _replace(self, table: Table, replacement: Replacement) -> None:
        """Delete a date's rows, and insert the new ones. An appeal then costs one row, and not its whole night."""
        condition, rows = f'"date" = {literal(replacement.day)}', replacement.rows
        if replacement.only_ids and rows is not None:
            condition += f" AND id IN ({literals(replacement.only_ids)})"
            rows = rows.filter(pl.col("id").is_in(replacement.only_ids))
        self._run(f"DELETE FROM {self._quote(table)} WHERE {condition}")
        if rows is not None:
            self._insert(table, rows)

    def _quote(self, table: Table) -> str:
        return ".".join(map(identifier, table.name.split(".")))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Commit at the end of the block the transaction that it begins, or after an error, roll it back."""
        try:
            with self._translate_errors():
                yield
                self._run("COMMIT")
        except BaseException:
            with suppress(FairopsError), self._translate_errors():  # the server may be gone
                self._run("ROLLBACK")
            raise

    @abstractmethod
    def _begin_update(self, table: Table) -> None:
        """Begin a transaction that no other delivery to this table runs beside."""

    @abstractmethod
    def _begin_reading(self) -> None:
        """Begin a transaction that sees one snapshot."""

    @abstractmethod
    def _find_comments(self, table: Table) -> list[str | None]:
        """Return the comment of the table or view with this name, in a list that is empty if there is none."""

    @abstractmethod
    def _insert(self, table: Table, rows: pl.LazyFrame) -> None:
        """Stream rows into the table."""

    @abstractmethod
    def _stream(self, sql: str) -> AbstractContextManager[pl.LazyFrame]:
        """Return a context that gives a query's rows as a stream."""

    @abstractmethod
    def _run(self, sql: str) -> None:
        """Run a statement, and discard its result."""

    @abstractmethod
    def _translate_errors(self) -> AbstractContextManager[None]:
        """Return a context that turns the driver's errors into errors with a remedy."""
