"""Reads published records as Rows, and compares one record with another."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.sqltext import identifier, literal, literals, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.table import union_all


@dataclass(frozen=True)
class Record:
    """The file of one night's published decisions, and what it holds."""

    day: dt.date
    path: str
    columns: Sequence[str]  # the protected ones
    weighted: bool
    rows: int


def read_recorded_rows(engine: Engine, records: Sequence[Record], columns: Sequence[str]) -> Rows:
    """Return the records of one or more nights as Rows.

    A protected column that a night did not record has missing values in that night.
    """
    nights = [
        query(
            "read/recorded_rows",
            record=engine.read_parquet([record.path]),
            day=literal(record.day),
            groups=", ".join(
                f"{_as_text(name) if name in record.columns else literal('')} AS g{index}"
                for index, name in enumerate(columns)
            ),
        )
        for record in records
    ]
    weighted = any(record.weighted for record in records)
    size = sum(record.rows for record in records)
    return Rows(union_all(nights), "the published records", len(columns), dated=True, weighted=weighted, size=size)


def people_can_recur(engine: Engine, recorded: Rows, nights: int) -> bool:
    """Return whether one person can have several of these recorded rows.

    Within one night ids are unique, so only a person column allows it. The record itself says whether it has one,
    because the settings may have changed.
    """
    if nights > 1:
        return True
    return not engine.query(f"SELECT 1 AS one FROM {recorded.sql} AS r WHERE has_person LIMIT 1").is_empty()


def with_propensities(engine: Engine, rows: Rows, records: Rows | None) -> Rows:
    """Return the rows with a `propensity` column: each row's probability of having its outcome seen.

    Of the rows that `records` show fairops to have decided, only each person's first is kept.
    """
    if records is None:
        propensity = "CASE WHEN label IS NULL THEN 0 ELSE 1 END"
        return rows.but(select=f"SELECT r.*, {propensity} AS propensity FROM {rows.sql} AS r")
    joined = query(
        "read/first_decisions",
        rows=rows.sql,
        records=records.sql,
        groups=", ".join(f"r.{name}" for name in rows.group_columns),
        same_decision="r.day = d.day" if rows.dated else "d.nth_of_id = 1",
    )
    return rows.but(select=f"SELECT * FROM {engine.keep(joined)} AS r")


class Changes:
    """The rows in which a night that was decided again differs from what was published.

    `counts` and `examples` have the number of rows, and one id, for each kind of change. With `keep_missing`, a
    published row that is no longer in the batch is not a change.
    """

    def __init__(self, engine: Engine, published: str, again: str, columns: Sequence[str], keep_missing: bool) -> None:
        self._published = engine.read_parquet([published])
        self._again = engine.read_parquet([again])
        inputs = ["score", "person", "weight", *map(identifier, columns)]
        differ = " OR ".join(f"published.{name} IS DISTINCT FROM again.{name}" for name in inputs)
        compared = query("decide/changes", published=self._published, again=self._again, inputs_differ=differ)
        counted = "change <> 'withdrawn'" if keep_missing else "change IS NOT NULL"
        self.rows = engine.keep(f"SELECT * FROM ({compared}) AS c WHERE {counted}")
        tally = engine.query(f"SELECT change, count(*), min(id) FROM {self.rows} AS c GROUP BY change").rows()
        self.counts: dict[str, int] = {change: count for change, count, _ in sorted(tally)}
        self.examples: dict[str, str] = {change: example for change, _, example in tally}

    def build_listing_query(self) -> str:
        """Return a query for the changed rows."""
        return f"SELECT * FROM {self.rows} AS c"

    def build_extended_record_query(self, taken: Sequence[str]) -> str:
        """Return a query for the published record, extended by the kinds of change that are `taken`."""
        return query(
            "decide/extended_record",
            published=self._published,
            again=self._again,
            changes=self.rows,
            taken=literals(taken),
        )


def holds_same_rows(engine: Engine, rows: Rows, record: str) -> bool:
    """Return whether a batch with as many rows as a record has the same ids and scores."""
    return not engine.query(query("decide/new_rows", rows=rows.sql, record=engine.read_parquet([record]))).item()


def _as_text(name: str) -> str:
    return f"coalesce(CAST({identifier(name)} AS VARCHAR), '')"
