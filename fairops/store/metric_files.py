"""Writes and reads the figures of the metrics table, which each monitoring run stores.

They are kept apart from the run's counts, which a purge or an erasure deletes.
"""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from hashlib import sha256
from io import BytesIO
from typing import TYPE_CHECKING

import polars as pl

from fairops.core.groups import format_group
from fairops.parquet_files import scan
from fairops.store.entries import Stored
from fairops.store.files import RESTRICTED
from fairops.store.store import Store

if TYPE_CHECKING:
    from fairops.core.drift.metrics import Metric

METRIC_COLUMNS: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "version": pl.Int32(),
    "group": pl.String(),
    "metric": pl.String(),
    "value": pl.Float64(),
    "low": pl.Float64(),
    "high": pl.Float64(),
    "people": pl.Float64(),
}


def keep_metrics(
    store: Store, day: dt.date, of_decisions: Sequence["Metric"], of_outcomes: Sequence["Metric"]
) -> Stored:
    """Store a run's figures, and return the file for its entry. The same figures are the same file."""
    rows = [(*astuple(each), False) for each in of_decisions] + [(*astuple(each), True) for each in of_outcomes]
    buffer = BytesIO()
    pl.DataFrame(rows, schema=METRIC_COLUMNS | {"of_outcomes": pl.Boolean()}, orient="row").write_parquet(buffer)
    data = buffer.getvalue()
    # Restricted, because the difference between two runs can be one person. Only the latest is delivered.
    return store.keep_bytes(f"{RESTRICTED}/metrics/date={day}/{sha256(data).hexdigest()[:16]}.parquet", data)


def read_metrics(store: Store, day: dt.date) -> pl.DataFrame:
    """Return a date's rows of the metrics table: from its own run, and from the last run that saw its outcomes."""
    state = store.state
    parts = [pl.DataFrame(schema=METRIC_COLUMNS)]
    own_run = state.runs[None].get(day)
    if own_run and own_run.metrics:
        decided = _read_part(store, own_run.metrics, day, of_outcomes=False)
        parts += [decided, _count_open_incidents(store, day, decided)]
    if stored := state.outcome_metrics.get(day):
        parts.append(_read_part(store, stored, day, of_outcomes=True))
    return pl.concat(parts)


def _read_part(store: Store, stored: Stored, day: dt.date, of_outcomes: bool) -> pl.DataFrame:
    return scan(store.fetch_path(stored)).filter(date=day, of_outcomes=of_outcomes).drop("of_outcomes").collect()


def _count_open_incidents(store: Store, day: dt.date, decided: pl.DataFrame) -> pl.DataFrame:
    """Return how many incidents were open after a date's run: on each group that has figures, and in all."""
    state = store.state
    groups = state.open_after_run[day]
    by_name = Counter(format_group(group) for group in groups if group)
    version = decided["version"].first()
    sizes = decided.filter(metric="people").select("group", "people").rows()
    rows = [(day, version, name, "open_incidents", by_name[name], None, None, people) for name, people in sizes]
    rows.append((day, version, None, "open_incidents", len(groups), None, None, None))
    return pl.DataFrame(rows, schema=METRIC_COLUMNS, orient="row")
