"""What the user told `init`."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairops.config.settings import ColumnValue, Source


@dataclass(frozen=True)
class Flags:
    source: Source  # where the table is, and how to read it
    score: str | None = None
    prediction: str | None = None
    decision: str | None = None
    groups: Sequence[str] = ()
    label: str | None = None
    id: str | None = None
    date: str | None = None
    higher_is_better: bool | None = None
    accepted: Sequence[ColumnValue] = ()
    declined: Sequence[ColumnValue] = ()
    undecided: Sequence[ColumnValue] = ()
    favorable: Sequence[ColumnValue] = ()
    unfavorable: Sequence[ColumnValue] = ()
    pending: Sequence[ColumnValue] = ()  # outcomes.unknown
    observed_for: str | None = None
