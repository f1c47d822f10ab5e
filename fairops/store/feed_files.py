"""Keeps the feed's files in step with the log.

The feed is a copy of each date's current decisions, with nothing that describes the person.
"""

import datetime as dt

import polars as pl

from fairops.parquet_files import scan, sink
from fairops.rule.feed import feed_of
from fairops.store.entries import Published
from fairops.store.files import FEED
from fairops.store.store import Store


def build_feed_key(day: dt.date) -> str:
    """Return the key of a date's feed. Each date has one file, so that replacing it is one atomic step."""
    return f"{FEED}/date={day}/decisions.parquet"


def feed_is_current(store: Store, entry: Published) -> bool:
    """Return whether the feed of the entry's date is readable, and has the entry's revision and number of rows.

    The number of rows matters because an erasure takes rows out of a revision.
    """
    if (path := store.files.fetch(build_feed_key(entry.date))) is None:
        return False
    try:
        revisions = scan(path).select("revision").head(1).collect()["revision"].to_list()
        return revisions in ([], [entry.revision]) and scan(path).select(pl.len()).collect().item() == entry.rows
    except pl.exceptions.PolarsError:
        return False


def repair_feed(store: Store, day: dt.date) -> None:
    """Write or delete a date's feed until it agrees with the log.

    It looks again after each change, because a slower writer may have put an older feed back.
    """
    while True:
        state = store.log.refresh()
        path = store.files.fetch(build_feed_key(day))
        entry = state.live.get(day) if day >= state.purged_before else None
        if entry is None and path is None:
            return
        if entry is None:
            store.files.delete(build_feed_key(day))
            continue
        # A feed of format 1 has a date column, and is written again without it.
        if path and feed_is_current(store, entry) and "date" not in scan(path).collect_schema():
            return
        with store.files.make_staging_folder() as folder:
            sink(feed_of(scan(store.fetch_path(entry.record)), entry.revision), folder / "feed").collect()
            store.files.put(build_feed_key(day), folder / "feed")
