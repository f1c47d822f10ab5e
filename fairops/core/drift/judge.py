"""From one check's measurements over several windows to a verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairops.core.checks import Check, Kind, Verdict, subject_of
from fairops.core.drift.cohorts import WINDOWS, Cohorts
from fairops.core.groups import Group, name_of
from fairops.values import Value

# False incidents a year, at most. One can last a few nights, so this is well under one.
YEARLY_ERROR = 0.25
_NIGHTS_A_YEAR = 365
_TESTS_PER_GROUP = 6  # scores, selection, mix, coverage, and the ROC curve's two labels
_TESTS_OVERALL = 5  # held rows, volume, three gaps
_KEEP_OPEN_ERROR = 1e-3  # an open incident needs less evidence to stay open, or it would flap
_WIDEST_OK_MARGIN = 0.25  # a window that would miss a change this large cannot say "ok"


class Rules(Value):
    """Everything besides counts that a verdict depends on."""

    min_change: float
    seen_only: bool
    labels_were_arriving: bool  # an earlier run saw outcomes
    open: list[str]  # subjects of the open incidents
    fresh: dict[str, int]  # for subjects just resolved, the batches that may count as evidence


@dataclass(frozen=True)
class Measure:
    """One window's change against the baseline."""

    nights: int
    value: float
    margin: Callable[[float], float]  # the value that chance exceeds with at most this probability
    people: float
    reference_people: float
    words: str
    details: dict[str, Any] = field(default_factory=dict)
    weakest_margin: Callable[[float], float] | None = None  # of its parts, if it has several


class Judge:
    def __init__(self, cohorts: Cohorts, rules: Rules) -> None:
        self.cohorts = cohorts
        self.baseline = cohorts.baseline
        self.rules = rules
        tests = len(WINDOWS) * (_TESTS_PER_GROUP * len(self.baseline.groups) + _TESTS_OVERALL)
        self.error = YEARLY_ERROR / _NIGHTS_A_YEAR / tests

    def error_for(self, kind: Kind, group: Group | None) -> float:
        if subject_of(kind, group) not in self.rules.open:
            return self.error
        # Checks that share a subject across groups share the looser level too.
        shared = group is not None and subject_of(kind, group) == kind
        return _KEEP_OPEN_ERROR / (len(self.baseline.groups) if shared else 1)

    def usable(self, kind: Kind, group: Group | None, nights: int) -> bool:
        return nights <= self.rules.fresh.get(subject_of(kind, group), nights)

    def verdict(self, kind: Kind, group: Group | None, measures: Sequence[Measure]) -> Check:
        """`measures` run from the shortest window to the longest."""
        measures = [measure for measure in measures if self.usable(kind, group, measure.nights)]
        if not measures:
            return self.unmeasured(kind, group, "there is nobody to measure it on.")
        error = self.error_for(kind, group)
        alerts = [m for m in measures if m.value > max(m.margin(error), self.rules.min_change)]
        if alerts:
            newer = [measure for measure in measures if measure.nights < alerts[0].nights]
            # The newest nights can show that the change is over, though older ones still weigh on a window.
            if not any(abs(m.value) + m.margin(_KEEP_OPEN_ERROR) < alerts[0].value for m in newer):
                return self.check(kind, group, "alert", max(alerts, key=lambda m: m.value / m.margin(error)))
            measures = newer
        widest = (measures[-1].weakest_margin or measures[-1].margin)(self.error)
        return self.check(kind, group, "ok" if widest <= _WIDEST_OK_MARGIN else "insufficient_evidence", measures[-1])

    def check(self, kind: Kind, group: Group | None, verdict: Verdict, measure: Measure, **more: Any) -> Check:
        first, last = self.cohorts.days[measure.nights - 1], self.cohorts.days[0]
        when = f"on {last}" if first == last else f"from {first} to {last}"
        return Check(
            kind=kind,
            group=group,
            verdict=verdict,
            value=measure.value,
            margin=measure.margin(self.error_for(kind, group)),
            people=measure.people,
            reference_people=measure.reference_people,
            version=self.baseline.version,
            first_date=first,
            last_date=last,
            nights=measure.nights,
            summary=f"{_about(group)}{measure.words}, among {measure.people:,.0f} people {when}.",
            details=measure.details,
            **more,
        )

    def unmeasured(self, kind: Kind, group: Group | None, why: str, **more: Any) -> Check:
        return Check(
            kind=kind,
            group=group,
            verdict="insufficient_evidence",
            value=None,
            margin=None,
            people=0,
            reference_people=0,
            version=self.baseline.version,
            first_date=None,
            last_date=None,
            nights=0,
            summary=f"{_about(group)}{why}",
            **more,
        )

    def distribution_margin(self, people: float, reference_people: float) -> Callable[[float], float]:
        """The two-sample Kolmogorov bound. It also bounds the rate of any monotone rule."""
        slack = self.baseline.slack(reference_people)
        return lambda error: math.sqrt(self._spread(people, reference_people, error) / 2) + slack

    def share_margin(self, part: float, whole: float, expected: float, reference: float) -> Callable[[float], float]:
        """Bernstein's bound for two shares, which is far tighter near 0 and 1."""
        pooled = (part + expected * reference) / (whole + reference)
        variance, slack = max(pooled * (1 - pooled), 0.0), self.baseline.slack(reference)

        def margin(error: float) -> float:
            spread = self._spread(whole, reference, error)
            return math.sqrt(2 * variance * spread) + 2 * spread / 3 + slack

        return margin

    def _spread(self, people: float, reference_people: float, error: float) -> float:
        """The reference is a sample too. Its error is the same every night, so it is never judged more loosely."""
        return math.log(2 / error) / people + math.log(2 / self.error) / reference_people


def _about(group: Group | None) -> str:
    return f"{name_of(group)}: " if group else "All groups: "
