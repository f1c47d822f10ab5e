"""Reads one date's rows as a batch, and checks that they can be decided."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from fairops.core.groups import Spelling, tidy
from fairops.errors import Refused
from fairops.limits import MAX_GROUP_SPELLINGS
from fairops.rule.reasons import build_reasons_sql
from fairops.sqltext import literals, query
from fairops.warehouse.arrival import read_arrived_rows
from fairops.warehouse.columns.meaning import build_rounded_ids_error
from fairops.warehouse.columns.spellings import has_exponent
from fairops.warehouse.counts.cells import refuse_too_many
from fairops.warehouse.engines.engine import Engine, find_offenders
from fairops.warehouse.population import Population
from fairops.warehouse.rows import Rows
from fairops.wording import format_count


@dataclass(frozen=True)
class Batch:
    """One date's rows, with the spellings of groups and the names of models that occur in them."""

    rows: Rows
    spellings: dict[Spelling, int]  # rows by the way their group is written
    models: set[str]
    has_person: bool

    @classmethod
    def of(cls, engine: Engine, rows: Rows, has_person: bool) -> "Batch":
        """Scan the rows once for their spellings and models, and return them as a batch."""
        census = engine.query(query("decide/census", rows=rows.sql, groups=rows.groups, most=MAX_GROUP_SPELLINGS + 1))
        refuse_too_many(len(census), MAX_GROUP_SPELLINGS, "spellings of groups")
        sizes = census.group_by(rows.group_columns).agg(pl.col("row_count").sum()).sort(rows.group_columns)
        spellings = {row[:-1]: row[-1] for row in sizes.iter_rows()}
        if not spellings:  # the SQL that numbers the spellings needs at least one
            spellings = {("",) * rows.group_count: 0}
        return cls(rows, spellings, set(map(tidy, census["model"])), has_person)

    @property
    def size(self) -> int:
        """The number of rows."""
        return sum(self.spellings.values())

    @property
    def has_reasons(self) -> bool:
        """Whether the rows have reason codes, which are the only further columns that a batch is read with."""
        return bool(self.rows.extras)

    @property
    def extras(self) -> list[str]:
        """Those of the optional columns person, weight and reasons that this batch has."""
        names = ["person"] if self.has_person else []
        if self.rows.weighted:
            names.append("weight")
        if self.has_reasons:
            names.append("reasons")
        return names

    def build_query(self, *others: str) -> str:
        """Return a query for each row's id, score and spelling's number, with `extras` and the `others` columns."""
        reasons = build_reasons_sql([f"r.{alias}" for alias in self.rows.extras])
        names = ["id", *self.extras, *others]
        return query(
            "decide/batch",
            rows=self.rows.sql,
            columns=", ".join(f"{reasons} AS reasons" if name == "reasons" else f"r.{name}" for name in names),
            groups=self.rows.groups,
            spellings=", ".join(f"({i}, {literals(each)})" for i, each in enumerate(self.spellings)),
            same_groups=" AND ".join(f"r.{name} = s.{name}" for name in self.rows.group_columns),
        )


def read_batch(population: Population, day: dt.date, needs_groups: bool) -> Batch:
    """Return a date's batch with its groups. Raise TryLater if it has not arrived, and refuse it if its ids are bad."""
    config, engine = population.config, population.engine
    if config.scores.id is None:
        raise Refused("bad_config", "Deciding a batch needs each row's id.", "Set scores.id to a unique column.")
    rows = read_arrived_rows(population, day, needs_groups)
    refuse_bad_ids(engine, rows, config.scores.id)
    return Batch.of(engine, population.with_groups(rows, required=needs_groups), bool(config.scores.person))


def _refuse_unusable_ids(engine: Engine, rows: Rows, column: str) -> None:
    """Refuse rows that have no id, or an id that was rounded to a number with an exponent."""
    if nameless := find_offenders(engine, rows.where("id IS NULL").sql, rows.places):
        count, first = nameless
        raise Refused(
            "missing_id",
            f"{rows.name}: {format_count(count, 'row has', 'rows have')} no id{first}.",
            "Nothing was published. Give every row an id, or remove those rows.",
        )
    if not rows.whole_ids and (rounded := find_offenders(engine, rows.where(has_exponent("id")).sql, rows.places)):
        raise build_rounded_ids_error(rows.name, column, *rounded)


def refuse_bad_ids(engine: Engine, rows: Rows, column: str) -> None:
    """Refuse rows whose ids are missing, rounded or not unique. `column` is the id's name in messages."""
    # Text is costly to read, so one pass looks for every fault: a missing or rounded id repeats an extra empty one.
    usable = f"CASE WHEN id IS NULL OR {has_exponent('id')} THEN '' ELSE id END"
    padded = f"(SELECT {usable} AS id FROM {rows.sql} AS r UNION ALL SELECT '' AS id)"
    repeats = engine.count_repeats(rows.sql if rows.whole_ids else padded, "id")
    if repeats or rows.whole_ids:
        _refuse_unusable_ids(engine, rows, column)
    if repeats:
        twice = f"id IN (SELECT id FROM {rows.sql} AS r GROUP BY id HAVING count(*) > 1)"
        count, where = find_offenders(engine, rows.where(twice).sql, rows.places) or (0, "")
        raise Refused(
            "duplicate_id",
            f"{rows.name}: {count:,} rows share their {column} with another row{where}.",
            "Nothing was published. Remove the duplicates, or name a unique column as the id.",
        )
