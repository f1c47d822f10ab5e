"""How many of a night's people were accepted, and how many a coin decided."""

import polars as pl

from fairops.parquet_files import scan
from fairops.store.entries import Published
from fairops.store.store import Store
from fairops.values import Value


class Tally(Value):
    accepted: int | None
    randomized: int | None


def tally_of(store: Store, entry: Published) -> Tally:
    """A purge leaves none. After an erasure, and in format 1, it is counted from the record."""
    state = store.state
    if entry.date < state.purged_before:
        return Tally(accepted=entry.accepted, randomized=entry.randomized)
    if entry.tally and entry.tally.key not in state.removed:
        return Tally.model_validate_json(store.path(entry.tally).read_bytes())
    counted = scan(store.path(entry.record)).select(
        accepted=pl.col("decision").sum(), randomized=pl.col("coin").count()
    )
    return Tally(**counted.collect().row(0, named=True))
