"""The result of one monitoring check, and the names that tie it to an incident."""

import datetime as dt

from pydantic import Field

from fairops.core.groups import make_group_key
from fairops.criteria import Rate
from fairops.results.common import Group
from fairops.results.monitoring import CheckKind, Severity, Verdict
from fairops.values import Value

SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")
# One shift in a group's scores moves all three, so they share an incident.
GROUP_DRIFT_KINDS: tuple[CheckKind, ...] = ("score_drift", "selection_rate", "roc_drift")
GROUP_IS_GONE = "the group is no longer in the batches."
ESTIMATED = " (estimated): "  # follows the group in the summary of a check on groups that are only estimated
NEW_LEVEL_DAYS = 35  # an unusual volume that has lasted this long becomes the usual one
HIGH_IMPACT = 0.25


def name_subject(kind: CheckKind, group: Group | None) -> str:
    """Return the subject of the incident that an alert would belong to: one group's drift, or else the kind."""
    return f"drift {list(make_group_key(group))}" if kind in GROUP_DRIFT_KINDS and group else kind


def name_check(kind: CheckKind, group: Group | None, rate: Rate | None = None) -> str:
    """Return a name that is the same for one check on every night."""
    return f"{kind} {rate or list(make_group_key(group or {}))}"


def grade_severity(impact: float) -> Severity:
    """Return the severity of an alert with this impact. It is low if no decisions have changed."""
    if impact >= HIGH_IMPACT:
        return "high"
    return "medium" if impact else "low"


class Check(Value):
    """One check's verdict on one date, with the figures behind it and the nights that they describe."""

    kind: CheckKind
    group: Group | None
    rate: Rate | None = None  # for parity_gap, the rate whose gap was checked
    verdict: Verdict
    severity: Severity | None = None  # only an alert has one
    value: float | None  # how far it moved; for parity_gap, the gap
    margin: float | None  # how far ordinary nights could move it
    people: float
    reference_people: float
    version: int | None
    first_date: dt.date | None
    last_date: dt.date | None
    nights: int
    summary: str
    finding: bool = False  # whether it is a real gap that the version's own bound allowed for
    details: dict[str, float | str | Group | None] = Field(default_factory=dict)

    @property
    def subject(self) -> str:
        """Return the subject of the incident that an alert of this check belongs to."""
        return name_subject(self.kind, self.group)

    @property
    def name(self) -> str:
        """Return the name that this check has on every night."""
        return name_check(self.kind, self.group, self.rate)

    @property
    def impact(self) -> float:
        """Return the share of the people who would usually get one decision who now get another, or none."""
        impact = self.details.get("impact")
        return impact if isinstance(impact, float) else 0.0
