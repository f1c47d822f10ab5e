"""Estimates a rule's figures, and paired intervals for their differences from the rule in use.

Each figure comes with its influence: how much it moves when one more person of some kind is counted (the delta
method). Both rules decide the same people, so the influences of two figures are subtracted before they are squared,
and the people on whom the rules agree mostly cancel.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.alternatives.groups import GroupTable, SearchGroups
from fairops.core.alternatives.rules import CLUSTERED, PEOPLE, PRODUCTS, CountedRule
from fairops.core.audit.sample import ACCEPTED, DECLINED, ERROR
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.estimation.counts import ENOUGH_PEOPLE, EstimatedCounts
from fairops.core.estimation.counts import Estimate as EstimatedFigure
from fairops.core.independence import design_effect
from fairops.limits import LEAST_CELL

Z = NormalDist().inv_cdf(1 - ERROR / 2)


@dataclass(frozen=True)
class Estimate:
    """A figure, with its influence by cell, label, decision of the rule in use, and decision of the other rule."""

    value: float
    influence: Floats
    groups: tuple[int, ...] = ()  # those whose counts it is made from

    def less(self, other: "Estimate", times: float = 1.0) -> "Estimate":
        """Return this figure less a multiple of another."""
        value, influence = self.value - times * other.value, self.influence - times * other.influence
        return Estimate(value, influence, (*self.groups, *other.groups))


class RuleEstimates:
    """The figures of one of the two rules in a CountedRule: its own, or with `in_use` those of the rule in use."""

    def __init__(self, rule: CountedRule, groups: SearchGroups, costs: FitSettings, in_use: bool = False) -> None:
        self._people = rule.people
        self._clustered = rule.sums[..., CLUSTERED].sum(axis=1)
        self._groups = groups
        self._costs = costs
        self._accepts = np.zeros((3, 2, 2))
        if in_use:
            self._accepts[:, ACCEPTED, :] = 1
        else:
            self._accepts[:, :, ACCEPTED] = 1
        self.counts = groups.members @ self._people.sum(axis=(2, 3))  # by group and label
        self.selected = groups.members @ (self._people * self._accepts).sum(axis=(2, 3))

    def estimate_loss(self) -> Estimate | None:
        """Return the mean cost of errors among the people who have a label."""
        cost = np.zeros((3, 2, 2))
        cost[UNFAVORABLE] = self._costs.false_positive_cost * self._accepts[UNFAVORABLE]
        cost[FAVORABLE] = self._costs.false_negative_cost * (1 - self._accepts[FAVORABLE])
        return self._estimate_mean(cost, len(self._groups.names), [UNFAVORABLE, FAVORABLE])

    def estimate_selection_rate(self, group: int) -> Estimate | None:
        """Return the share of a group that is accepted."""
        return self._estimate_mean(self._accepts, group, [UNFAVORABLE, FAVORABLE, UNLABELLED])

    def estimate_tpr(self, group: int) -> Estimate | None:
        """Return the share of a group's people with the favorable outcome who are accepted."""
        return self._estimate_mean(self._accepts, group, [FAVORABLE])

    def estimate_impact_ratio(self, group: int, reference: int | None) -> Estimate | None:
        """Return a group's selection rate over the reference group's, unless that is zero."""
        if reference is None:
            return None
        own, other = self.estimate_selection_rate(group), self.estimate_selection_rate(reference)
        if not (own and other and other.value):
            return None
        ratio = own.value / other.value
        return Estimate(ratio, (own.influence - ratio * other.influence) / other.value, (group, reference))

    def find_reference(self, table: GroupTable) -> int | None:
        """Return the table's named reference, or else the compared group with the highest selection rate."""
        if table.named_reference is not None:
            return table.named_reference
        sizes = self.counts.sum(axis=1)
        present = [group for group in table.compared if sizes[group]]
        return max(present, key=lambda group: (self._selection_rates[group], sizes[group]), default=None)

    def estimate_lowest_impact_ratio(self) -> Estimate | None:
        """Return the lowest impact ratio of any compared group, in any table."""
        ratios = []
        for table in self._groups.tables:
            reference = self.find_reference(table)
            others = [group for group in table.compared if group != reference and self.counts[group].any()]
            if others:
                ratios.append(self.estimate_impact_ratio(min(others, key=self._selection_rates.item), reference))
        if self._groups.estimated and not all(ratios):
            return None  # the lowest is an impossible estimate, and the next lowest must not stand in for it
        return min((ratio for ratio in ratios if ratio), key=lambda ratio: ratio.value, default=None)

    def estimate_tpr_gap(self) -> Estimate | None:
        """Return the largest difference in TPR between two compared groups of one table."""
        favorable = self.counts[:, FAVORABLE]
        tprs = self.selected[:, FAVORABLE] / np.where(favorable > 0, favorable, 1)
        gaps = []
        for table in self._groups.tables:
            effects = self._groups.design_effects
            ranked = sorted((g for g in table.compared if favorable[g] >= LEAST_CELL * effects[g]), key=tprs.item)
            if len(ranked) > 1:
                highest, lowest = self.estimate_tpr(ranked[-1]), self.estimate_tpr(ranked[0])
                if highest and lowest:
                    gaps.append(highest.less(lowest))
        return max(gaps, key=lambda gap: gap.value, default=None)

    @cached_property
    def _selection_rates(self) -> Floats:
        sizes = self.counts.sum(axis=1)
        rates: Floats = self.selected.sum(axis=1) / np.where(sizes > 0, sizes, 1)
        return rates

    def _estimate_mean(self, values: Floats, group: int, labels: list[int]) -> Estimate | None:
        """Return the mean of some values among a group's people who have these labels, or None if there are none."""
        counted = np.zeros(self._people.shape)
        counted[:, labels] = self._groups.members[group][:, None, None, None]
        people = (counted * self._people).sum()
        if not people > 0 or group in self._groups.unmeasurable:
            return None
        mean = float((counted * self._people * values).sum() / people)
        if group in self._groups.estimated:
            is_too_weak = people**2 < ENOUGH_PEOPLE * (counted * self._clustered).sum()
            if is_too_weak or not -1e-9 <= mean <= 1 + 1e-9:
                return None
        return Estimate(mean, counted * (values - mean) / people, (group,))


class PairedRules:
    """A rule and the rule in use, on the same people."""

    def __init__(self, rule: CountedRule, groups: SearchGroups, costs: FitSettings) -> None:
        self.own = RuleEstimates(rule, groups, costs)
        self.in_use = RuleEstimates(rule, groups, costs, in_use=True)
        self._sums = rule.sums.sum(axis=1)
        self._mixing = groups.mixing

    def compute_standard_error(self, estimate: Estimate) -> float:
        """Return the standard error of an estimate, with each kind of person counted at its own design effect."""
        if self._mixing is None:
            variance = float((self._sums[..., CLUSTERED] * estimate.influence**2).sum())
        else:
            counts = self._estimated_counts
            variance = counts.compute_variance(EstimatedFigure(estimate.value, self._by_group_last(estimate.influence)))
        # Where the rules differ on a handful, the above is too small. So one more independent person is taken to be
        # gained and one to be lost, where each would matter most, much as Agresti and Min do.
        one_person = np.abs(estimate.influence) * self._design_effects[:, None, None, None]
        variance += one_person[..., DECLINED, ACCEPTED].max() ** 2 + one_person[..., ACCEPTED, DECLINED].max() ** 2
        return math.sqrt(variance)

    def compute_interval(self, estimate: Estimate) -> list[float]:
        """Return the two ends of an estimate's interval."""
        margin = Z * self.compute_standard_error(estimate)
        return [estimate.value - margin, estimate.value + margin]

    @cached_property
    def _estimated_counts(self) -> EstimatedCounts:
        assert self._mixing is not None
        people, products = self._by_group_last(self._sums[..., PEOPLE]), self._by_group_last(self._sums[..., PRODUCTS])
        return EstimatedCounts(people.sum(axis=-1), people, people, products.swapaxes(-1, -2), self._mixing)

    def _by_group_last(self, by_cell: Floats) -> Floats:
        """Return an array by stated cell, with the estimated group as its last axis."""
        groups = self._sums[..., PRODUCTS].shape[-1]
        return np.moveaxis(by_cell.reshape(-1, groups, *by_cell.shape[1:]), 1, -1)

    @cached_property
    def _design_effects(self) -> Floats:
        """Each cell's design effect, which is in the units of the weights. An empty cell has nobody to add to."""
        totals = self._sums.sum(axis=(1, 2, 3))
        return np.where(totals[:, PEOPLE] > 0, design_effect(totals[:, None]), 0.0)


def subtract(own: Estimate | None, in_use: Estimate | None) -> Estimate | None:
    """Return the difference of two figures, or None if either cannot be measured."""
    return own.less(in_use) if own and in_use else None
