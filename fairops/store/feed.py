"""The feed: a copy of each date's current decisions, with nothing that describes the person."""

import datetime as dt

import polars as pl

from fairops.parquet_files import scan, sink
from fairops.rule.feed import feed_of
from fairops.store.entries import Published
from fairops.store.files import FEED
from fairops.store.store import Store


def feed_key(day: dt.date) -> str:
    # One file a date, so that replacing it is one atomic step.
    return f"{FEED}/date={day}/decisions.parquet"


def feed_is_current(store: Store, entry: Published) -> bool:
    """An erasure takes rows out of a revision, so their number counts too."""
    if (path := store.files.fetch(feed_key(entry.date))) is None:
        return False
    try:
        revisions = scan(path).select("revision").head(1).collect()["revision"].to_list()
        return revisions in ([], [entry.revision]) and scan(path).select(pl.len()).collect().item() == entry.rows
    except pl.exceptions.PolarsError:
        return False


def repair_feed(store: Store, day: dt.date) -> None:
    """Bring a date's feed up to the log, also where a slower writer has put an older one back."""
    while True:
        state, path = store.log.refresh(), store.files.fetch(feed_key(day))
        entry = state.live.get(day) if day >= state.purged_before else None
        if entry is None and path is None:
            return
        if entry is None:
            store.files.delete(feed_key(day))
            continue
        if path and feed_is_current(store, entry) and "date" not in scan(path).collect_schema():
            return
        with store.files.staging() as folder:
            sink(feed_of(scan(store.path(entry.record)), entry.revision), folder / "feed").collect()
            store.files.put(feed_key(day), folder / "feed")
