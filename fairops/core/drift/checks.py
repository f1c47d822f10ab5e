"""The result of one monitoring check."""

import datetime as dt
from typing import Literal

from pydantic import Field

from fairops.core.groups import Group, key_of
from fairops.criteria import Rate
from fairops.values import Value

CheckKind = Literal[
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
Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")
# One shift in a group's scores moves all three, so they share an incident.
OF_ONE_GROUP: tuple[CheckKind, ...] = ("score_drift", "selection_rate", "roc_drift")
GONE = "the group is no longer in the batches."
NEW_LEVEL_DAYS = 35  # after which an odd volume is the usual one
HIGH_IMPACT = 0.25


def subject_of(kind: CheckKind, group: Group | None) -> str:
    """What an incident is about."""
    return f"drift {list(key_of(group))}" if kind in OF_ONE_GROUP and group else kind


def check_name(kind: CheckKind, group: Group | None, rate: Rate | None = None) -> str:
    """Return a name that is the same for one check on every night."""
    return f"{kind} {rate or list(key_of(group or {}))}"


def severity_of(impact: float) -> Severity:
    return "high" if impact >= HIGH_IMPACT else "medium" if impact else "low"


class Check(Value):
    kind: CheckKind
    group: Group | None
    rate: Rate | None = None  # which gap
    verdict: Verdict
    severity: Severity | None = None  # of an alert
    value: float | None  # how far it moved; for parity_gap, the gap
    margin: float | None  # how far ordinary nights could move it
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

    @property
    def name(self) -> str:
        return check_name(self.kind, self.group, self.rate)

    @property
    def impact(self) -> float:
        """Of the people who would usually get one decision, the share who now get another or none."""
        impact = self.details.get("impact")
        return impact if isinstance(impact, float) else 0.0
