"""Defines Rows: scored rows under fixed column names, whichever source or record they come from."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fairops.provenance import SourceRead
from fairops.sqltext import literal, literals
from fairops.warehouse.sources.request import Window
from fairops.warehouse.sources.table import Place

NO_DAY = "CAST(NULL AS DATE)"


@dataclass(frozen=True)
class Rows:
    """A statement with the columns id, person, day, score, weight, model, decision, and g0, g1, ...

    A score is finite or NULL, a decision 1, 0 or NULL, and a missing protected value the empty text.
    Joining outcomes adds label (1, 0 or NULL). Records add probability, coin, held and version.
    """

    select: str
    name: str
    group_count: int
    dated: bool = False
    weighted: bool = False
    weights_are_counts: bool = False  # a row is then that many people, and not one who stands for many
    whole_ids: bool = False  # id is a number, not yet text
    whole_persons: bool = False
    size: int | None = None  # at most this many, where that is known without counting
    places: Sequence[Place | None] = ()  # what the column `file` numbers
    read: tuple[SourceRead, ...] = ()  # the sources that these rows come from
    extras: Mapping[str, bool] = field(default_factory=dict)  # further columns, and whether each is a number
    # For each combination of estimated groups, its values by the index of their protected column.
    estimated: Sequence[Mapping[int, str]] = ()

    @property
    def sql(self) -> str:
        """The statement in parentheses, fit to follow FROM."""
        return f"({self.select})"

    @property
    def group_columns(self) -> list[str]:
        """The names of the protected columns: g0, g1, ..."""
        return [f"g{index}" for index in range(self.group_count)]

    @property
    def groups(self) -> str:
        """The protected columns as a select list."""
        return ", ".join(self.group_columns)

    @property
    def counted(self) -> "Rows":
        """The rows without those whose weight is zero, which stand for nobody."""
        return self.where("weight > 0") if self.weighted else self

    def fill_in_estimated(self, spelling: Sequence[str | None]) -> list[tuple[str | None, ...]]:
        """Return a row's protected values with each combination of estimated groups in turn, and last as they are."""
        return [tuple(values.get(index, own) for index, own in enumerate(spelling)) for values in (*self.estimated, {})]

    def but(self, **changes: Any) -> "Rows":
        """Return a copy with these fields changed."""
        return replace(self, **changes)

    def where(self, condition: str) -> "Rows":
        """Return the rows that meet an SQL condition."""
        return self.but(select=f"SELECT * FROM {self.sql} AS r WHERE {condition}")

    def with_constants(self, **constants: float | dt.date) -> "Rows":
        """Return only the columns that are counted, with each named one replaced by a constant."""
        names = ("person", "day", "score", "weight", "label", "decision", *self.extras)
        columns = [f"{literal(constants[name])} AS {name}" if name in constants else name for name in names]
        return self.but(select=f"SELECT {self.groups}, {', '.join(columns)} FROM {self.sql} AS r")

    def with_dates_in(self, window: Window) -> "Rows":
        """Return the rows whose date is in a window."""
        return self.where(is_in_window("day", window)) if window else self

    def with_spellings(self, spellings: Sequence[Sequence[str | None]]) -> "Rows":
        """Return the rows whose protected values are written in one of these ways."""
        listed = ", ".join(f"({literals(spelling)})" for spelling in spellings)
        return self.where(f"({self.groups}) IN ({listed})")

    def sum_people(self, condition: str = "TRUE", times: str | None = None) -> str:
        """Return SQL that adds up the people who meet a condition, each multiplied by the column `times` if given."""
        if not self.weighted and times is None:
            return f"CAST(count(CASE WHEN {condition} THEN 1 END) AS DOUBLE)"
        # Decimals add up to the same total in any order, which floats do not.
        # Through text, every engine makes the same decimal of a float.
        product = f"weight * {times}" if times else "weight"
        weight = f"CAST(CAST({product} AS VARCHAR) AS DECIMAL(30, 15))"
        return f"CAST(CAST(sum(CASE WHEN {condition} THEN {weight} ELSE 0 END) AS VARCHAR) AS DOUBLE)"


def is_in_window(day: str, window: Window) -> str:
    """Return SQL for whether the date `day`, itself SQL, is in a window."""
    ends = []
    if window.first:
        ends.append(f"{day} >= {literal(window.first)}")
    if window.last:
        ends.append(f"{day} <= {literal(window.last)}")
    return " AND ".join(ends) or "TRUE"


def as_groups(values: Sequence[str]) -> str:
    """Return a select list that names these expressions g0, g1, ..."""
    return ", ".join(f"{value} AS g{index}" for index, value in enumerate(values))
