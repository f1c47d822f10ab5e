"""Scored rows under fixed column names, whichever source or record they come from."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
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

    @property
    def sql(self) -> str:
        return f"({self.select})"

    @property
    def group_columns(self) -> list[str]:
        return [f"g{index}" for index in range(self.group_count)]

    @property
    def groups(self) -> str:
        return ", ".join(self.group_columns)

    @property
    def counted(self) -> "Rows":
        """The rows that stand for anybody."""
        return self.where("weight > 0") if self.weighted else self

    def but(self, **changes: Any) -> "Rows":
        return replace(self, **changes)

    def where(self, condition: str) -> "Rows":
        return self.but(select=f"SELECT * FROM {self.sql} AS r WHERE {condition}")

    def setting(self, **constants: float | dt.date) -> "Rows":
        """The columns that are counted, with some of them the same in every row."""
        names = ("person", "day", "score", "weight", "label", "decision")
        columns = [f"{literal(constants[name])} AS {name}" if name in constants else name for name in names]
        return self.but(select=f"SELECT {self.groups}, {', '.join(columns)} FROM {self.sql} AS r")

    def within(self, window: Window) -> "Rows":
        return self.where(in_window("day", window)) if window else self

    def of_groups(self, spellings: Sequence[Sequence[str | None]]) -> "Rows":
        return self.where(f"({self.groups}) IN ({', '.join(f'({literals(each)})' for each in spellings)})")

    def people(self, condition: str = "TRUE", times: str | None = None) -> str:
        """SQL that adds up the people who meet a condition, each counted `times` over."""
        if not self.weighted and times is None:
            return f"CAST(count(CASE WHEN {condition} THEN 1 END) AS DOUBLE)"
        # Decimals add up to the same total in any order, which floats do not.
        # Through text, every engine makes the same decimal of a float.
        weight = f"CAST(CAST(weight{f' * {times}' if times else ''} AS VARCHAR) AS DECIMAL(30, 15))"
        return f"CAST(CAST(sum(CASE WHEN {condition} THEN {weight} ELSE 0 END) AS VARCHAR) AS DOUBLE)"


def in_window(day: str, window: Window) -> str:
    ends = (f"{day} {sign} {literal(end)}" for sign, end in ((">=", window.first), ("<=", window.last)) if end)
    return " AND ".join(ends) or "TRUE"


def as_groups(values: Sequence[str]) -> str:
    return ", ".join(f"{value} AS g{index}" for index, value in enumerate(values))
