"""The tables of [deliver]: their columns, the rows that each date is to have, and how far the log says they are."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from fairops.config.secrets import mask_passwords
from fairops.config.settings import Config
from fairops.results.delivery import TableKind, TableStatus
from fairops.store.entries import TableDelivered
from fairops.store.feed_files import derive_feed
from fairops.store.metric_files import METRIC_COLUMNS, read_metrics
from fairops.store.override_files import refuse_changed_overrides
from fairops.store.records import refuse_changed_record
from fairops.store.state import State
from fairops.store.store import Store
from fairops.values import compute_digest

_DECISION_COLUMNS: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "id": pl.String(),
    "decision": pl.Boolean(),
    "version": pl.Int32(),
    "revision": pl.Int32(),
}


@dataclass(frozen=True)
class KeptTable:
    """A table that follows the store."""

    kind: TableKind
    name: str
    key: str  # a digest of its settings, under which the log knows it

    @property
    def columns(self) -> Mapping[str, pl.DataType]:
        """The table's columns and their types."""
        return _DECISION_COLUMNS if self.kind == "decisions" else METRIC_COLUMNS

    def list_changes(self, state: State, after: int) -> dict[dt.date, int]:
        """Return the dates whose rows have changed after a log entry, each with the last entry that changed them."""
        changed = state.feed_changed if self.kind == "decisions" else state.metrics_changed
        return {day: entry for day, entry in sorted(changed.items()) if entry > after}

    def read_rows(self, store: Store, day: dt.date) -> pl.LazyFrame | None:
        """Return the rows that a date is to have as the log stands, or None if it is to have none."""
        if self.kind == "metrics":
            return read_metrics(store, day).lazy()
        night = store.state.live.get(day) if day >= store.state.purged_before else None
        if night is None:
            return None
        refuse_changed_record(store, night)
        refuse_changed_overrides(store, day)
        return derive_feed(store, night).select(pl.lit(day).alias("date"), pl.all())

    def describe(self, state: State) -> TableStatus:
        """Return what the log knows of the table's deliveries."""
        last = state.deliveries.get(self.key)
        return {
            "kind": self.kind,
            "table": self.name,
            "behind": [str(day) for day in self.list_changes(state, last.through if last else 0)],
            "last_attempt": f"{last.at:%Y-%m-%dT%H:%M:%SZ}" if last else None,
            "failure": last.failure if last else None,
        }


def list_kept_tables(config: Config) -> list[KeptTable]:
    """Return the tables that the configuration names."""
    settings = config.deliver
    if settings is None:
        return []
    names: dict[TableKind, str | None] = {"decisions": settings.decisions, "metrics": settings.metrics}
    target = mask_passwords(settings.target)
    return [KeptTable(kind, name, compute_digest(target, name)[:16]) for kind, name in names.items() if name]


def note_former_tables(config: Config, state: State) -> list[str]:
    """Return a note on each table that was given decisions and is no longer configured, so that nothing reaches it."""
    current = {table.key for table in list_kept_tables(config)}
    written = {
        entry.table: entry.at
        for entry in state.entries
        if isinstance(entry, TableDelivered) and entry.holds == "decisions" and entry.dates
    }
    return [
        f"Until {at:%Y-%m-%d}, decisions were also delivered to a table that [deliver] no longer names. Their rows "
        "stay there. Drop that table, or run `fairops deliver` once with the former settings."
        for key, at in written.items()
        if key not in current
    ]
