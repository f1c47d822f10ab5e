"""From how some shares have moved to a verdict, and to the nights that its figure should describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairops.core.counts import Floats
from fairops.core.drift.checks import Check, CheckKind, Verdict, check_name, severity_of, subject_of
from fairops.core.drift.cohorts import Cohorts
from fairops.core.drift.shares import ALL_GROUPS, Reference, Share
from fairops.core.drift.variation import Variation
from fairops.core.drift.windows import Windows
from fairops.core.groups import Group, name_of
from fairops.criteria import Rate
from fairops.values import Value

# The part of its margin, and of min_change, that keeps an alert going. Without it alerts would flap. It is smaller
# after a week, by when a few wild nights in a row would be over.
_STAYS_OPEN_AT_FIRST, _STAYS_OPEN, _FIRST_DAYS = 0.85, 0.5, 7
_WIDEST_OK_MARGIN = 0.25  # a window with so few people that it would miss a change this large cannot say "ok"
_WORTH_A_LOOK = 0.7  # of a margin. Below it no window can alert, and a figure is of the longest.
_RARE = 0.06  # below this share, min_change shrinks in proportion
_JUDGED_RELATIVELY = [Share.ACCEPTED, Share.FPR, Share.TPR, Share.MEMBERS]
_HARMFUL_DIRECTION = {Share.HELD: 1, Share.WITH_OUTCOME: -1}


class CheckSettings(Value):
    """Everything besides counts that a verdict depends on."""

    min_change: float
    accepted_only: bool
    labels_were_arriving: bool  # an earlier run saw outcomes
    open: dict[str, int]  # for each check that has alerted in an open incident, the days since it first did
    fresh: dict[str, int]  # for subjects just resolved, the batches that may count as evidence
    country: str | None = None  # whose public holidays count


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    share: Share  # the one that moved most
    nights: int  # the last nights, which the figures are to describe


@dataclass(frozen=True)
class Measure:
    """A check's figures."""

    nights: int
    value: float
    margin: float
    people: float
    reference_people: float
    words: str
    details: Mapping[str, float | str | Group | None] = field(default_factory=dict)
    impact: float = 0.0
    afterword: str = ""


class Judge:
    def __init__(self, cohorts: Cohorts, reference: Reference, variation: Variation, rules: CheckSettings) -> None:
        self.cohorts = cohorts
        self.reference = reference
        self.baseline = reference.baseline
        self.rules = rules
        self.windows = windows = Windows(cohorts, reference, variation)
        self.margins: Floats = windows.in_points(np.hypot(windows.margin, windows.reference_margin))
        self._sampling_margins = windows.in_points(np.hypot(windows.sampling_margin, windows.reference_margin))
        self.least_change: Floats = np.full(reference.values.shape, rules.min_change)
        rarity = np.minimum(reference.values, 1 - reference.values)[:, _JUDGED_RELATIVELY] / _RARE
        self.least_change[:, _JUDGED_RELATIVELY] *= rarity.clip(0.01, 1)
        self.least_change[ALL_GROUPS, Share.MEMBERS] = rules.min_change / 4  # a few misspelt groups are no new one

    def lenience(self, kind: CheckKind, group: Group | None, rate: Rate | None = None) -> float:
        days = self.rules.open.get(check_name(kind, group, rate))
        return 1.0 if days is None else _STAYS_OPEN_AT_FIRST if days <= _FIRST_DAYS else _STAYS_OPEN

    def most_nights(self, kind: CheckKind, group: Group | None) -> int:
        return min(len(self.cohorts.days), self.rules.fresh.get(subject_of(kind, group), len(self.cohorts.days)))

    def group(self, index: int) -> Group | None:
        return self.baseline.groups[index] if index >= 0 else None

    def judge(self, kind: CheckKind, index: int, shares: Sequence[Share]) -> Judgement | None:
        """Return the verdict on some shares of one group. None if there is nobody to measure one of them on."""
        windows, group = self.windows, self.group(index)
        most, lenience = self.most_nights(kind, group), self.lenience(kind, group)
        if not windows.people[most - 1, index, shares].all():
            return None
        margins = np.hypot(lenience * windows.margin[:most, index, shares], windows.reference_margin[index, shares])
        moved = (np.abs(windows.change[:most, index, shares]) / margins).max(axis=0)
        # The share that moved most says best whether the change is over.
        alerts, shown, evidence = [], Judgement("ok", shares[int(np.argmax(moved))], most), most
        for share in (shares[at] for at in np.argsort(-moved) if moved[at] > _WORTH_A_LOOK):
            movement = windows.movement(index, share)
            nights, own_evidence = movement.present(evidence)
            if share == shown.share:
                shown, evidence = Judgement("ok", share, own_evidence if own_evidence < most else nights), own_evidence
            change = (windows.observed - windows.usual)[:, index, share]
            change = np.maximum(change * _HARMFUL_DIRECTION[share], 0) if share in _HARMFUL_DIRECTION else abs(change)
            # Nights since a change has eased are judged as any others.
            bar = lenience if own_evidence == most else 1.0
            matters = change > bar * self.least_change[index, share]
            if (strongest := (movement.strength(bar) * matters)[:own_evidence].max()) > 1:
                alerts.append((strongest, Judgement("alert", share, nights if matters[nights - 1] else own_evidence)))
        if alerts:
            return max(alerts, key=lambda each: each[0])[1]
        if self._sampling_margins[most - 1, index, shares].max() > _WIDEST_OK_MARGIN:
            return Judgement("insufficient_evidence", shown.share, shown.nights)
        return shown

    def rates(self, index: int, share: Share, nights: int) -> tuple[float, float]:
        """Return a share over the last nights, and what is usual on such nights."""
        at = nights - 1, index, share
        return float(self.windows.observed[at]), float(self.windows.usual[at])

    def impact(self, index: int, share: Share, nights: int) -> float:
        """Return the impact of a change in acceptance. It is 0 unless the change is both real and worth an alert."""
        at, (observed, usual) = (nights - 1, index, share), self.rates(index, share, nights)
        is_real = abs(self.windows.change[at]) > 2 * self.windows.deviation[at]
        if not (is_real and abs(observed - usual) > _STAYS_OPEN * self.least_change[index, share]):
            return 0.0
        return (usual - observed) / usual if observed < usual else (observed - usual) / (1 - usual)

    def measure(self, index: int, judgement: Judgement, value: float, words: str) -> Measure:
        at = judgement.nights - 1, index, judgement.share
        people, reference = self.windows.people[at], self.reference.people[index, judgement.share]
        return Measure(judgement.nights, value, self.margins[at], people, reference, words)

    def check(
        self, kind: CheckKind, group: Group | None, verdict: Verdict, measure: Measure, rate: Rate | None = None
    ) -> Check:
        first, last = self.cohorts.days[measure.nights - 1], self.cohorts.days[0]
        when = f"on {last}" if first == last else f"from {first} to {last}"
        people = "1 person" if round(measure.people) == 1 else f"{measure.people:,.0f} people"
        is_alert, about = verdict == "alert", "Between groups: " if rate else _about(group)
        return Check(
            kind=kind,
            group=group,
            rate=rate,
            verdict=verdict,
            severity=severity_of(measure.impact) if is_alert else None,
            value=measure.value,
            margin=measure.margin,
            people=measure.people,
            reference_people=measure.reference_people,
            version=self.baseline.version,
            first_date=first,
            last_date=last,
            nights=measure.nights,
            summary=f"{about}{measure.words}, among {people} {when}. {measure.afterword}".strip(),
            details={**measure.details, "impact": float(measure.impact)}
            if is_alert or measure.impact
            else dict(measure.details),
        )

    def unmeasured(self, kind: CheckKind, group: Group | None, why: str, rate: Rate | None = None) -> Check:
        return Check(
            kind=kind,
            group=group,
            rate=rate,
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
        )


def _about(group: Group | None) -> str:
    return f"{name_of(group)}: " if group else "All groups: "
