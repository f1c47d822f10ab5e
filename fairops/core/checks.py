"""The result of one monitoring check."""

import datetime as dt
from typing import Literal

from pydantic import Field

from fairops.core.criteria import Rate
from fairops.core.groups import Group, key_of
from fairops.values import Value

Kind = Literal[
    "score_drift",
    "selection_rate",
    "group_mix",
    "held_rows",
    "volume",
    "roc_drift",
    "parity_gap",
    "label_coverage",
]
Verdict = Literal["ok", "alert", "insufficient_evidence"]

# One shift in a group's scores moves all three, so they share an incident.
_OF_ONE_GROUP: tuple[Kind, ...] = ("score_drift", "selection_rate", "roc_drift")


def subject_of(kind: Kind, group: Group | None) -> str:
    """What an incident is about."""
    return f"drift {list(key_of(group))}" if kind in _OF_ONE_GROUP and group else kind


class Check(Value):
    kind: Kind
    group: Group | None
    rate: Rate | None = None  # which gap
    verdict: Verdict
    value: float | None  # how far it moved; for parity_gap, the gap
    margin: float | None  # how far chance alone could move it, at this night's share of the error budget
    people: float
    reference_people: float
    version: int | None
    first_date: dt.date | None
    last_date: dt.date | None
    nights: int
    summary: str
    finding: bool = False  # a real gap that the version's own bound allowed for
    details: dict[str, float | str | Group | None] = Field(default_factory=dict)

    @property
    def subject(self) -> str:
        return subject_of(self.kind, self.group)
