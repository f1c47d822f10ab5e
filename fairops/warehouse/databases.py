"""Lends out empty DuckDB databases, and keeps those that come back unmarked for the next job of this process.

Starting a database takes about as long as all the statements of a job on a few thousand rows.
"""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from fairops.sqltext import COIN_BITS, literal

_MOST_IDLE = 2  # a job uses one for its statements, and one to read CSV
_SETTINGS_OF_A_JOB = ("threads", "memory_limit", "disabled_optimizers", "preserve_insertion_order")


@dataclass(frozen=True)
class Database:
    """A database in memory, with the limits that DuckDB chose for this machine."""

    owner: duckdb.DuckDBPyConnection
    memory: int  # in bytes
    threads: int


_idle: list[Database] = []


@contextmanager
def borrow_database(spill_folder: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, Database]]:
    """Yield a connection to a database that nobody else is using, and that holds nothing of an earlier job.

    What does not fit in memory goes to `spill_folder`. The borrower may change the time zone and _SETTINGS_OF_A_JOB.
    """
    try:
        database = _idle.pop()
    except IndexError:
        database = _start_database()
    connection = database.owner.cursor()
    has_failed = True
    try:
        # In a notebook, the progress bar would write to standard output.
        connection.execute(f"SET temp_directory = {literal(str(spill_folder))}; SET enable_progress_bar = false")
        yield connection, database
        has_failed = False
    finally:
        if _clear(connection) and not has_failed and len(_idle) < _MOST_IDLE:
            _idle.append(database)
        else:
            _close(database)


def _start_database() -> Database:
    owner = duckdb.connect(config={"enable_external_file_cache": False, "autoinstall_known_extensions": False})
    owner.execute(f"CREATE MACRO coin_bits(text) AS {COIN_BITS.format('text')}")
    defaults = "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
    [(memory, threads)] = owner.execute(defaults).fetchall()
    return Database(owner, memory, threads)


def _clear(connection: duckdb.DuckDBPyConnection) -> bool:
    """Close a connection, which drops the tables that it registered, and return whether its database is as new.

    It is not if a file is attached, if a stream was left in mid-read, or if it has spilled: DuckDB then refuses to
    give up the folder.
    """
    try:
        resets = "".join(f"RESET {name}; " for name in (*_SETTINGS_OF_A_JOB, "temp_directory"))
        attached = connection.execute(f"{resets}SELECT path FROM duckdb_databases() WHERE path NOT NULL").fetchall()
        connection.close()
    except duckdb.Error:
        # A write that failed can leave its stream in mid-read. That write's error is the one to report.
        connection.interrupt()
        with suppress(duckdb.ResourceInUseException):
            connection.close()
        return False
    return not attached


def _close(database: Database) -> None:
    with suppress(duckdb.ResourceInUseException):
        database.owner.close()


def _close_idle() -> None:
    while _idle:
        _close(_idle.pop())


atexit.register(_close_idle)
# A child would inherit a database without its threads.
os.register_at_fork(before=_close_idle)
