"""Reads a night's tally, which is kept apart from the log because it can give away one person's decision."""

import polars as pl

from fairops.store.entries import Published
from fairops.store.records import scan_record
from fairops.store.store import Store
from fairops.values import Value


class Tally(Value):
    """How many of a night's people were accepted, and how many a coin decided. None where that is no longer known."""

    accepted: int | None
    randomized: int | None


def read_tally(store: Store, entry: Published) -> Tally:
    """Return a batch's tally.

    After an erasure, and in format 1, it is counted from the record. After a purge there is only what an entry of
    format 1 holds itself.
    """
    state = store.state
    if entry.date < state.purged_before:
        return Tally(accepted=entry.accepted, randomized=entry.randomized)
    if entry.tally and entry.tally.key not in state.removed:
        return Tally.model_validate_json(store.fetch_path(entry.tally).read_bytes())
    counted = scan_record(store, entry).select(accepted=pl.col("decision").sum(), randomized=pl.col("coin").count())
    return Tally(**counted.collect().row(0, named=True))
