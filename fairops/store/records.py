"""Reads a night's record. Every reader comes through here, so that only this module knows which files it is in."""

from pathlib import Path

import polars as pl

from fairops.parquet_files import scan
from fairops.store.entries import Published, list_parts
from fairops.store.store import Store


def fetch_record_paths(store: Store, entry: Published) -> list[Path]:
    """Return local paths of the files that together hold a revision's record."""
    return [store.fetch_path(part) for part in list_parts(entry.record)]


def scan_record(store: Store, entry: Published) -> pl.LazyFrame:
    """Return a lazy reader of a revision's record, which has the rule's decisions and no override."""
    return scan(*fetch_record_paths(store, entry))


def refuse_changed_record(store: Store, entry: Published) -> None:
    """Refuse a record that is not as it was committed."""
    for part in list_parts(entry.record):
        store.refuse_changed(part)
