"""Reads published records as Rows, and compares one record with another."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairops.sqltext import identifier, literal, literals, query
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.table import union_all


@dataclass(frozen=True)
class Record:
    """The files of one night's published decisions, and what they hold."""

    day: dt.date
    paths: Sequence[str]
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
            record=engine.read_parquet(record.paths),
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


def join_overrides(engine: Engine, recorded: Rows, files: Mapping[dt.date, str]) -> Rows:
    """Return recorded rows with the column `override`: a person's decision, 1 or 0, or NULL if nobody made one.

    `files` has the path of each date's overrides. `decision` stays the rule's.
    """
    nights = [
        query("read/standing_overrides", overrides=engine.read_parquet([path]), day=literal(day))
        for day, path in files.items()
    ]
    select = f"SELECT r.*, CAST(NULL AS INTEGER) AS override FROM {recorded.sql} AS r"
    if nights:
        select = query("read/join_overrides", rows=recorded.sql, overrides=f"({union_all(nights)})")
    return recorded.but(select=select)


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

    Of the rows that `records` show fairops to have decided, only each person's first is kept. `records` has `override`.
    """
    if records is None:
        propensity = "CASE WHEN label IS NULL THEN 0 ELSE 1 END"
        return rows.but(select=f"SELECT r.*, {propensity} AS propensity FROM {rows.sql} AS r")
    joined = query(
        "read/first_decisions",
        rows=rows.sql,
        records=records.sql,
        groups=", ".join(f"r.{name}" for name in rows.group_columns),
        extras="".join(f", r.{name}" for name in rows.extras),
        same_decision="r.day = d.day" if rows.dated else "d.nth_of_id = 1",
    )
    return rows.but(select=f"SELECT * FROM {engine.keep(joined)} AS r")


@dataclass(frozen=True)
class RecordSide:
    """One of two records that are compared: a table expression, and whether it has the column of reason codes."""

    sql: str
    has_reasons: bool

    def align_with(self, other: "RecordSide") -> str:
        """Return a table expression for this record, with an empty column of reasons if only the other has one."""
        if self.has_reasons or not other.has_reasons:
            return self.sql
        return f"(SELECT r.*, CAST(NULL AS VARCHAR) AS reasons FROM {self.sql} AS r)"


class Changes:
    """The rows in which a night that was decided again differs from what was published.

    `counts` and `examples` have the number of rows, and one id, for each kind of change. With `keep_missing`, a
    published row that is no longer in the batch is not a change.
    """

    def __init__(
        self, engine: Engine, published: RecordSide, again: RecordSide, columns: Sequence[str], keep_missing: bool
    ) -> None:
        self._engine = engine
        self._published = published.align_with(again)
        self._again = again.align_with(published)
        inputs = ["score", "person", "weight", *map(identifier, columns)]
        if again.has_reasons:
            inputs.append("reasons")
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
        # A column of reasons that was filled in is in another place than one that was recorded.
        names = self._engine.query(f"SELECT * FROM {self._published} AS r LIMIT 0").columns
        return query(
            "decide/extended_record",
            published=self._published,
            again=self._again,
            changes=self.rows,
            taken=literals(taken),
            columns=", ".join(map(identifier, names)),
        )


def holds_same_rows(engine: Engine, rows: Rows, record: str) -> bool:
    """Return whether a batch with as many rows as a record, which is a table expression, has its ids and scores."""
    return not engine.query(query("decide/new_rows", rows=rows.sql, record=record)).item()


def _as_text(name: str) -> str:
    return f"coalesce(CAST({identifier(name)} AS VARCHAR), '')"
