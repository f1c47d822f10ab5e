"""One night's plain figures for each group, as a dashboard charts them.

A check says how far a window of nights has moved. These say where a single night stands. A group that has very few
people on the night has no figure.
"""

import datetime as dt
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fairops.core.audit.disclosure import count_labelled_people, is_large
from fairops.core.audit.impact import Proportion, can_be_reference
from fairops.core.audit.ranking import compute_auc_interval
from fairops.core.audit.sample import ACCEPTED, DECLINED, as_headcount, compute_share_interval
from fairops.core.bounds import Interval
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats, Levels
from fairops.core.drift.cohorts import Cohorts, split_decisions_by_rate
from fairops.core.drift.labelled import measure_selective_coverage
from fairops.core.drift.night import Observed
from fairops.core.estimation.counts import ENOUGH_PEOPLE
from fairops.core.groups import format_group
from fairops.core.roc import auc
from fairops.limits import LEAST_CELL
from fairops.results.common import Group

_FEWEST_DIGITS = 2  # a coarser rate would mislead on a chart
_OUTCOME_NIGHTS = 7  # a run measures this many matured nights again, so that a weekend's gap skips none


@dataclass(frozen=True)
class Metric:
    """One figure of one night, with its 95% interval and the people that it rests on."""

    date: dt.date
    version: int | None
    group: str | None  # None: all groups
    metric: str
    value: float
    low: float | None
    high: float | None
    people: float | None


@dataclass(frozen=True)
class _Estimate:
    value: float
    interval: Interval
    people: float


def measure_decisions(observed: Observed, named_reference: Group | None) -> list[Metric]:
    """Return the newest night's figures that need no outcomes."""
    night = _Night(observed.recent.cohorts, 0, named_reference)
    sizes = [night.make("people", group, each.people, None, each.people) for group, each in night.selection.items()]
    if observed.recent.cohorts.baseline.estimated:
        sizes.append(night.make("groups_are_estimated", None, 1, None, sum(each.value for each in sizes)))
    return [*sizes, *night.describe("selection_rate", night.selection), *night.list_impact_ratios()]


def measure_outcomes(observed: Observed, named_reference: Group | None) -> dict[dt.date, list[Metric]]:
    """Return TPR, FPR and AUC for each of the newest matured nights. There are none if the labels are selective."""
    matured = observed.matured
    if matured is None:
        return {}
    days = matured.cohorts.days[:_OUTCOME_NIGHTS]
    if observed.rules.accepted_only or measure_selective_coverage(matured.build_judge(observed.rules)):
        return {day: [] for day in days}
    return {day: list(_Night(matured.cohorts, i, named_reference).list_outcomes()) for i, day in enumerate(days)}


class _Night:
    """One night of some cohorts. Groups are indexes into the baseline's."""

    def __init__(self, cohorts: Cohorts, index: int, named_reference: Group | None) -> None:
        self._day, self._baseline = cohorts.days[index], cohorts.baseline
        self._decisions, self._scores = cohorts.decisions[index], cohorts.scores[index]
        self._effects: list[float] = cohorts.effects[index].tolist()
        self._by_rate = split_decisions_by_rate(self._decisions)
        people = self._decisions.sum(axis=(1, 2))
        shown = [group for group, effect in enumerate(self._effects) if people[group] / effect >= LEAST_CELL]
        self.selection = self._estimate_rates(self._by_rate["selection_rate"], shown)
        self._reference = self._choose_reference(named_reference, float(people.sum()))

    def make(self, name: str, group: int | None, value: float, ends: Interval | None, people: float) -> Metric:
        """Return a figure of this night."""
        label = None if group is None else format_group(self._baseline.groups[group])
        low, high = (float(end) if math.isfinite(end) else None for end in ends or (math.nan, math.nan))
        return Metric(self._day, self._baseline.version, label, name, float(value), low, high, float(people))

    def describe(self, name: str, estimates: Mapping[int, _Estimate]) -> Iterator[Metric]:
        """Yield each group's value, its signed difference from the reference group's, and the gap over all groups."""
        for group, own in estimates.items():
            yield self.make(name, group, own.value, own.interval, own.people)
        if self._reference is not None and self._reference in estimates:
            base = estimates[self._reference]
            for group, own in estimates.items():
                ends = None if group == self._reference else _subtract(own, base)
                yield self.make(f"{name}_difference", group, own.value - base.value, ends, own.people)
        if len(estimates) > 1:
            values = [each.value for each in estimates.values()]
            people = sum(each.people for each in estimates.values())
            yield self.make(f"{name}_gap", None, max(values) - min(values), None, people)

    def list_impact_ratios(self) -> Iterator[Metric]:
        """Yield each group's selection rate over the reference group's."""
        if self._reference is None or not (base := self.selection[self._reference]).value:
            return
        for group, own in self.selection.items():
            highest = own.interval[1] / base.interval[0] if base.interval[0] else math.inf
            ends = None if group == self._reference else (own.interval[0] / base.interval[1], highest)
            yield self.make("impact_ratio", group, own.value / base.value, ends, own.people)

    def list_outcomes(self) -> Iterator[Metric]:
        """Yield the figures that need outcomes, of the groups in which none of them rests on very few people."""
        shown = [
            group
            for group in self.selection
            if is_large(count_labelled_people(self._decisions[group]) / self._effects[group])
        ]
        yield from self.describe("tpr", self._estimate_rates(self._by_rate["tpr"], shown))
        yield from self.describe("fpr", self._estimate_fprs(shown))
        areas = {group: self._estimate_auc(group) for group in shown} if self._baseline.edges else {}
        yield from self.describe("auc", {group: each for group, each in areas.items() if each})

    def _estimate_rates(self, counts: Floats, groups: list[int]) -> dict[int, _Estimate]:
        """Return the accepted share of each of these groups that has people. `counts` is by group and decision."""
        estimates = {}
        for group in groups:
            accepted, people = float(counts[group, ACCEPTED]), float(counts[group].sum())
            is_unmeasurable = people < ENOUGH_PEOPLE * self._effects[group] or not 0 < accepted < people
            if self._baseline.estimated and is_unmeasurable:
                continue  # an estimate beyond 0 or 1 was counted at that end
            if interval := compute_share_interval(accepted, people, self._effects[group]):
                estimates[group] = _Estimate(accepted / people, interval, as_headcount(people))
        return estimates

    def _estimate_fprs(self, groups: list[int]) -> dict[int, _Estimate]:
        """Return each group's FPR, which is rounded or left out if very few of its people have no outcome.

        The selection rate, less the TPR and an exact FPR, would give those people's decisions.
        """
        counts = self._by_rate["fpr"].astype(float)
        shown = []
        for group in groups:
            effect, people = self._effects[group], counts[group].sum()
            if not is_large(self._decisions[group, UNLABELLED:].sum(axis=1) / effect):
                # One step of the last digit must stand for at least as many people as the least cell.
                digits = math.floor(math.log10(people / effect / LEAST_CELL)) if people else 0
                if digits < _FEWEST_DIGITS:
                    continue
                accepted = round(counts[group, ACCEPTED] / people, digits) * people
                counts[group, [DECLINED, ACCEPTED]] = people - accepted, accepted
            shown.append(group)
        return self._estimate_rates(counts, shown)

    def _estimate_auc(self, group: int) -> _Estimate | None:
        """Return the AUC over the bands of score, or None unless the group has both outcomes."""
        best_first = self._scores[group, ::-1]
        favorable, unfavorable = best_first[:, FAVORABLE], best_first[:, UNFAVORABLE]
        area = auc(favorable, unfavorable)
        levels = Levels.of(range(len(best_first), 0, -1), favorable, unfavorable)
        interval = compute_auc_interval(levels, self._effects[group])
        if area is None or interval is None:
            return None
        return _Estimate(area, interval, as_headcount(favorable.sum() + unfavorable.sum()))

    def _choose_reference(self, named: Group | None, everyone: float) -> int | None:
        """Return the named group, or else the sizeable one with the highest selection rate. None if it is not shown."""
        if named:
            return next((group for group in self.selection if self._baseline.groups[group] == named), None)
        candidates = [
            group
            for group, each in self.selection.items()
            if can_be_reference(Proportion.of(each.value * each.people, each.people, self._effects[group]), everyone)
        ]
        return max(candidates, key=lambda group: self.selection[group].value, default=None)


def _subtract(own: _Estimate, base: _Estimate) -> Interval:
    """Return the interval of the difference between two independent estimates, by Newcombe's square-and-add."""
    below = math.hypot(own.value - own.interval[0], base.interval[1] - base.value)
    above = math.hypot(own.interval[1] - own.value, base.value - base.interval[0])
    return own.value - base.value - below, own.value - base.value + above
