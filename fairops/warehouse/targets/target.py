"""The interface of a warehouse that fairops delivers tables to.

A table carries a mark, which says whose it is and how far along the log it has come. The mark changes in the same
transaction as the rows, so the two cannot part, whatever is killed and whenever.
"""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import polars as pl

from fairops.config.secrets import mask_passwords
from fairops.errors import FairopsError, Refused
from fairops.warehouse.engines.failures import translate_error

if TYPE_CHECKING:
    from fairops.warehouse.engines.executor_files import Upload, WrittenPart


@dataclass(frozen=True)
class Table:
    """A table to keep: its name, with the schema before a dot, and its columns, of which `date` is one."""

    name: str
    columns: Mapping[str, pl.DataType]
    setting: str  # to name in errors


@dataclass(frozen=True)
class Mark:
    """The store that a table follows, and the entry of that store's log up to which it has every change."""

    store: str  # twelve hexadecimal digits, as is `digest`
    entry: int
    digest: str  # of that entry


@dataclass(frozen=True)
class Replacement:
    """All the rows that one date is to have, or None if it is to have none."""

    day: dt.date
    rows: pl.LazyFrame | None
    only_ids: Sequence[str] | None = None  # if no other row can have changed, which a target may make use of
    # In place of `rows`, for a target that takes files: has a cluster upload them, without the column `date`.
    upload: "Callable[[Upload], list[WrittenPart]] | None" = None


@dataclass(frozen=True)
class Update:
    """One transaction: the dates to replace, and the table's new mark. With `clears`, all other dates go."""

    mark: Mark
    replacements: Sequence[Replacement]
    clears: bool = False


# Is given the table's mark, or None if there is no table yet, and returns what to do next, or None if all is done.
Plan = Callable[[Mark | None], Update | None]


class Target(Protocol):
    """A warehouse. Every method refuses a table that fairops did not create, and leaves it as it is."""

    takes_files: bool  # whether a table is Parquet files, which a cluster's executors can write for it

    def update(self, table: Table, plan: Plan) -> Update | None:
        """Commit and return the update that `plan` makes of the table's mark. The table is created if it is missing.

        No other job changes the table between the reading of its mark and the commit.
        """

    def read_mark(self, table: Table) -> Mark | None:
        """Return a table's mark, or None if there is no such table."""

    def read(self, table: Table) -> AbstractContextManager[tuple[Mark, pl.LazyFrame] | None]:
        """Return a context that gives a table's mark and rows as of one moment, or None if there is no such table."""

    def discard_old_rows(self, table: Table) -> None:
        """Destroy the copies of deleted rows that readers could still ask for."""

    def close(self) -> None:
        """Release the connection."""


def build_foreign_table_error(table: Table, target: str) -> Refused:
    """Return the error for a table without fairops' mark."""
    return Refused(
        "foreign_table",
        f"{table.name} exists in {target}, and lacks the mark of a table that fairops created. It was left as it is.",
        f"Give {table.setting} a name that is free. If the table was fairops' and its comment was overwritten, "
        "drop it, and run `fairops deliver`.",
    )


def translate_failure(error: BaseException, target: str) -> FairopsError:
    """Return the error to raise for a library's error on a target."""
    failure = translate_error(error, target)
    if failure.code == "bad_source":
        cause = mask_passwords(failure.message.partition("cannot be read: ")[2])
        remedy = (
            "Check [deliver], that this user may create and change the tables, and that nobody has altered them. "
            "If a table has lost files, run `fairops deliver --rebuild`."
        )
        return Refused("bad_target", f"{target} refused: {cause}", remedy)
    failure.remedy = failure.remedy.replace("Nothing was published. Run it", "Run `fairops deliver`")
    return failure
