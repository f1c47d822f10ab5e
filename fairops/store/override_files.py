"""Reads and writes the files in which people's own decisions are kept.

A date's file has every override that was ever made on that date, oldest first. Each new override stores it again under
a new name. Ids and reasons stay in these files, under restricted/, and never reach the log.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import polars as pl

from fairops.parquet_files import scan
from fairops.store.entries import Stored
from fairops.store.files import OVERRIDES, make_random_name
from fairops.store.store import Store


@dataclass(frozen=True)
class Override:
    """One person's decision on one row, with what the rule said of that row at the time."""

    id: str
    decision: bool | None  # None undoes the override before it
    reason: str
    notice: str | None  # the reason to give to the person who was decided
    by: str
    at: dt.datetime
    revision: int
    rule_decision: bool | None


_SCHEMA: dict[str, pl.DataType] = {
    "id": pl.String(),
    "decision": pl.Boolean(),
    "reason": pl.String(),
    "notice": pl.String(),
    "by": pl.String(),
    "at": pl.Datetime("us", "UTC"),
    "revision": pl.Int32(),
    "rule_decision": pl.Boolean(),
}


def scan_standing_overrides(store: Store, day: dt.date) -> pl.LazyFrame:
    """Return the id, decision and rule_decision of each override of a date that has not been replaced or undone."""
    return _scan_history(store, day).filter("stands").select("id", "decision", "rule_decision")


def read_overrides(store: Store, day: dt.date, ids: Sequence[str]) -> list[Override]:
    """Return every override that was made on these ids of a date, oldest first."""
    rows = _scan_history(store, day).filter(pl.col("id").is_in(ids)).drop("stands").collect()
    return [Override(**row) for row in rows.iter_rows(named=True)]


def list_overridden_ids(store: Store, day: dt.date) -> list[str]:
    """Return the ids of a date that have an override, or once had one."""
    return _scan_history(store, day).select("id").unique().collect()["id"].to_list()


def keep_overrides(store: Store, day: dt.date, added: Sequence[Override]) -> Stored:
    """Store a date's overrides with these after them, and return the file for an entry to commit."""
    new = pl.DataFrame({name: [getattr(each, name) for each in added] for name in _SCHEMA}, schema=_SCHEMA)
    refuse_changed_overrides(store, day)  # the new file's digest would otherwise vouch for the edit
    history = pl.concat([_scan_history(store, day).drop("stands").collect(), new])
    # Stored, so that no engine has to work out from the order of the rows which of them stand.
    stands = pl.col("id").is_last_distinct() & pl.col("decision").is_not_null()
    return _keep(store, day, history.with_columns(stands=stands))


def keep_overrides_without(store: Store, day: dt.date, stored: Stored, ids: Sequence[str]) -> Stored | None:
    """Store a file of overrides again without these ids, and return the new file. None if it has none of them."""
    history = scan(store.fetch_path(stored)).collect()
    rest = history.filter(~pl.col("id").is_in(ids))
    return _keep(store, day, rest) if len(rest) < len(history) else None


def refuse_changed_overrides(store: Store, day: dt.date) -> None:
    """Refuse a date's overrides if their file is not as it was committed."""
    if stored := store.state.overrides.get(day):
        store.refuse_changed(stored)


def _scan_history(store: Store, day: dt.date) -> pl.LazyFrame:
    stored = store.state.overrides.get(day)
    return scan(store.fetch_path(stored)) if stored else pl.LazyFrame(schema=_SCHEMA | {"stands": pl.Boolean()})


def _keep(store: Store, day: dt.date, history: pl.DataFrame) -> Stored:
    buffer = BytesIO()
    history.write_parquet(buffer, statistics=False)
    return store.keep_bytes(f"{OVERRIDES}/date={day}/{make_random_name()}.parquet", buffer.getvalue())
