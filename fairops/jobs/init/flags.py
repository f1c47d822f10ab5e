"""Holds the flags of `fairops init`, which both job.py and roles.py read."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairops.config.settings import ColumnValue, Source


@dataclass(frozen=True)
class Flags:
    """What the user told `init` about the table. Whatever is not given is inferred, or asked for."""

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
