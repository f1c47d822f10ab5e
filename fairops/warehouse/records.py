"""Published records as Rows, and how one record differs from another."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.sqltext import identifier, literal, literals, query
from fairops.warehouse.engines.engine import Engine, first_row
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.table import union_all


@dataclass(frozen=True)
class Record:
    day: dt.date
    path: str
    columns: Sequence[str]  # the protected ones
    weighted: bool
    rows: int


def recorded_rows(engine: Engine, records: Sequence[Record], columns: Sequence[str]) -> Rows:
    """Rows of one or more nights. A protected column that a night did not record is missing there."""
    nights = [
        query(
            "read/recorded_rows",
            record=engine.parquet([record.path]),
            day=literal(record.day),
            groups=", ".join(
                f"{_text(name) if name in record.columns else literal('')} AS g{index}"
                for index, name in enumerate(columns)
            ),
        )
        for record in records
    ]
    weighted, size = any(record.weighted for record in records), sum(record.rows for record in records)
    return Rows(union_all(nights), "the published records", len(columns), dated=True, weighted=weighted, size=size)


def people_can_recur(engine: Engine, recorded: Rows, nights: int) -> bool:
    """Within one night ids are unique. The record says whether it has persons: the settings may have changed."""
    return (
        nights > 1 or not engine.query(f"SELECT 1 AS one FROM {recorded.sql} AS r WHERE has_person LIMIT 1").is_empty()
    )


def with_chances(engine: Engine, rows: Rows, records: Rows | None) -> Rows:
    """First decisions only, each with its chance of having an outcome."""
    if records is None:
        chance = "CASE WHEN label IS NULL THEN 0 ELSE 1 END"
        return rows.but(select=f"SELECT r.*, {chance} AS chance FROM {rows.sql} AS r")
    joined = query(
        "read/first_decisions",
        rows=rows.sql,
        records=records.sql,
        groups=", ".join(f"r.{name}" for name in rows.group_columns),
        same_decision="r.day = d.day" if rows.dated else "d.nth_of_id = 1",
    )
    return rows.but(select=f"SELECT * FROM {engine.keep(joined)} AS r")


class Changes:
    """A night decided again, against what was published."""

    def __init__(self, engine: Engine, published: str, again: str, columns: Sequence[str], keep_missing: bool) -> None:
        self._published, self._again = engine.parquet([published]), engine.parquet([again])
        inputs = ["score", "person", "weight", *map(identifier, columns)]
        differ = " OR ".join(f"published.{name} IS DISTINCT FROM again.{name}" for name in inputs)
        compared = query("decide/changes", published=self._published, again=self._again, inputs_differ=differ)
        counted = "change <> 'withdrawn'" if keep_missing else "change IS NOT NULL"
        self.rows = engine.keep(f"SELECT * FROM ({compared}) AS c WHERE {counted}")
        tally = engine.query(f"SELECT change, count(*), min(id) FROM {self.rows} AS c GROUP BY change").rows()
        self.counts: dict[str, int] = {change: count for change, count, _ in sorted(tally)}
        self.examples: dict[str, str] = {change: example for change, _, example in tally}

    def listing(self) -> str:
        return f"SELECT * FROM {self.rows} AS c"

    def extended_record(self, taken: Sequence[str]) -> str:
        return query(
            "decide/extended_record",
            published=self._published,
            again=self._again,
            changes=self.rows,
            taken=literals(taken),
        )


def holds_same_rows(engine: Engine, rows: Rows, record: str) -> bool:
    """Whether a batch with as many rows as a record has the same ids and scores."""
    return not first_row(engine, query("decide/new_rows", rows=rows.sql, record=engine.parquet([record])))["new_rows"]


def _text(name: str) -> str:
    return f"coalesce(CAST({identifier(name)} AS VARCHAR), '')"
