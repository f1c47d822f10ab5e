"""Compares the tables of [deliver] with the store, for `verify` and `check`. It changes nothing."""

import datetime as dt
from collections.abc import Collection, Iterator
from contextlib import closing

import polars as pl

from fairops.errors import FairopsError, Refused
from fairops.jobs.context import Context
from fairops.jobs.deliver.marks import as_target_table, refuse_other_history, refuse_other_owner
from fairops.jobs.deliver.tables import KeptTable, list_kept_tables
from fairops.parquet_files import build_checksum
from fairops.results.nights import DamagedFile
from fairops.warehouse.targets.opening import open_target
from fairops.warehouse.targets.target import Target
from fairops.wording import list_briefly


def check_target(context: Context) -> None:
    """Raise if the target cannot be opened, or if one of its tables is not this store's."""
    config = context.config
    if config.deliver is None:
        return
    with closing(open_target(config.deliver, config.folder, read_only=True)) as target:
        for table in list_kept_tables(config):
            if mark := target.read_mark(as_target_table(table)):
                context.store.log.refresh()
                refuse_other_owner(context.store, table, mark)
                refuse_other_history(context.store, table, mark)


def compare_tables(context: Context, unreadable: Collection[dt.date]) -> Iterator[DamagedFile]:
    """Yield a problem for each table that is behind the log, has other rows than the store, or cannot be read.

    The dates whose files in the store are `unreadable` are not compared.
    """
    config = context.config
    if config.deliver is None:
        return
    for table in list_kept_tables(config):
        context.progress(f"Comparing {table.name}")
        try:
            with closing(open_target(config.deliver, config.folder, read_only=True)) as target:
                problems = list(_compare_table(context, target, table, unreadable))
        except FairopsError as error:
            problems = [error]
        for each in problems:
            yield {"file": table.name, "code": each.code, "message": each.message, "remedy": each.remedy}


def _compare_table(
    context: Context, target: Target, table: KeptTable, unreadable: Collection[dt.date]
) -> Iterator[FairopsError]:
    """Yield what is wrong with one table, judging each date by the number of its rows and the sum of their hashes."""
    store = context.store
    checksum = build_checksum(*table.columns)
    entries_before = len(store.state.entries)
    with target.read(as_target_table(table)) as found:
        mark, sums = None, {}
        if found:
            mark, rows = found
            by_date = rows.cast(pl.Schema(table.columns)).group_by("date").agg(checksum).collect(engine="streaming")
            sums = {day: (size, hashed) for day, size, hashed in by_date.rows()}
    state = store.log.refresh()
    if mark:
        refuse_other_owner(store, table, mark)
        refuse_other_history(store, table, mark)
    waiting = table.list_changes(state, mark.entry if mark else 0)
    # What was published while this job ran is on its way.
    if behind := [day for day, entry in waiting.items() if entry <= entries_before]:
        message = f"{table.name} is behind the log on {list_briefly(behind)}."
        yield Refused("table_behind", message, "Run `fairops deliver`.")
    different = []
    for day in (sums.keys() | table.list_changes(state, 0).keys()).difference(waiting, unreadable):
        expected = table.read_rows(store, day) if day else None
        if sums.get(day, (0, 0)) != ((0, 0) if expected is None else expected.select(checksum).collect().row(0)):
            different.append(day)
    if different:
        flag = f"--date {different[0]}" if len(different) == 1 and different[0] else "--rebuild"
        dates = list_briefly(sorted(str(day or "rows with no date") for day in different))
        message = f"{table.name} differs from the store on {dates}. Something other than fairops has changed it."
        yield Refused("table_differs", message, f"Run `fairops deliver {flag}`.")
