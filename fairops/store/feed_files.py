"""Keeps the feed's files in step with the log.

The feed is a copy of each date's current decisions, with nothing that describes the person.
"""

import datetime as dt

import polars as pl

from fairops.parquet_files import has_same_rows, scan, sink
from fairops.rule.feed import apply_overrides, feed_of
from fairops.store.entries import FeedAdded, Published
from fairops.store.files import FEED
from fairops.store.override_files import scan_standing_overrides
from fairops.store.records import scan_record
from fairops.store.state import State
from fairops.store.store import Store


def build_feed_key(day: dt.date) -> str:
    """Return the key of a date's feed. Each date has one file, so that replacing it is one atomic step."""
    return f"{FEED}/date={day}/decisions.parquet"


def scan_feed(store: Store, day: dt.date) -> pl.LazyFrame | None:
    """Return a lazy reader of a date's feed as it is stored, or None if the date has none."""
    path = store.files.fetch(build_feed_key(day))
    return scan(path) if path else None


def derive_feed(store: Store, entry: Published) -> pl.LazyFrame:
    """Return what a live revision's feed must hold: the record's decisions, with people's overrides in their place."""
    feed = feed_of(scan_record(store, entry), entry.revision)
    if entry.date not in store.state.overrides:
        return feed
    return apply_overrides(feed, scan_standing_overrides(store, entry.date))


def feed_is_current(store: Store, entry: Published, feed: pl.LazyFrame) -> bool:
    """Return whether a stored feed is readable, and has the entry's revision and number of rows, and its overrides.

    The number of rows matters because an erasure takes rows out of a revision.
    """
    if entry.date in store.state.overrides:
        return has_same_rows(feed, derive_feed(store, entry))
    try:
        revisions = feed.select("revision").head(1).collect()["revision"].to_list()
        return revisions in ([], [entry.revision]) and feed.select(pl.len()).collect().item() == entry.rows
    except pl.exceptions.PolarsError:
        return False


def add_feed(store: Store, day: dt.date) -> None:
    """Log that a date is to have a feed, if it was published without one. `repair_feed` then writes it."""

    def build_entry(state: State) -> FeedAdded | None:
        return FeedAdded(date=day) if day in state.live and not state.has_feed(day) else None

    if build_entry(store.state):
        store.log.append(build_entry)


def repair_feed(store: Store, day: dt.date) -> None:
    """Write or delete a date's feed until it agrees with the log.

    It looks again after each change, because a slower writer may have put an older feed back.
    """
    while True:
        state = store.log.refresh()
        feed = scan_feed(store, day)
        entry = state.live.get(day) if day >= state.purged_before and state.has_feed(day) else None
        if entry is None and feed is None:
            return
        if entry is None:
            store.files.delete(build_feed_key(day))
            continue
        # A feed of format 1 has a date column, and is written again without it.
        if feed is not None and feed_is_current(store, entry, feed) and "date" not in feed.collect_schema():
            return
        with store.files.make_staging_folder() as folder:
            sink(derive_feed(store, entry), folder / "feed").collect()
            store.files.put(build_feed_key(day), folder / "feed")
