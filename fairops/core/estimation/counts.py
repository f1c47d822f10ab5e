"""Counts under corrected weights, and the standard error of any figure that is made from them.

Each figure carries its influence: how much it moves when one more person of some kind is counted (the delta method).
Everyone counts towards every group, so the groups' errors are correlated, and a variance needs the weights' products.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairops.core.bounds import CONFIDENCE, Interval, compute_wilson_intervals
from fairops.core.counts import Floats

ENOUGH_PEOPLE = 30  # independent people of known group, below which an estimate is too weak to tell anything
_LIKELY_GAP = 0.25
_FEW_ON_ONE_SIDE = 10  # independent people, below which the delta method's variance is too small


@dataclass(frozen=True)
class Estimate:
    """A figure, with its influence in the shape of the counts that it was made from."""

    value: float
    influence: Floats
    least_variance: float = 0.0

    def less(self, other: "Estimate") -> "Estimate":
        """Return this figure less another."""
        return Estimate(
            self.value - other.value, self.influence - other.influence, self.least_variance + other.least_variance
        )

    def over(self, other: "Estimate") -> "Estimate":
        """Return this figure divided by another."""
        ratio = self.value / other.value
        least = (self.least_variance + ratio**2 * other.least_variance) / other.value**2
        return Estimate(ratio, (self.influence - ratio * other.influence) / other.value, least)


@dataclass(frozen=True)
class EstimatedCounts:
    """People by some keys, such as label and decision, which are the first axes. The estimated groups come last."""

    everyone: Floats  # by the keys alone, with the people who have no probabilities
    weighted: Floats  # sums of the probabilities themselves, which understate gaps
    people: Floats  # sums of the corrected weights
    products: Floats  # by two groups: sums of the product of their corrected weights, times the person's whole weight
    # For each independent error of a recalibration: the share of each group (last axis) that it adds to each group.
    mixing: Floats

    def apply(self, change: Callable[[Floats], Floats]) -> "EstimatedCounts":
        """Return the counts after a change that only selects or adds up along the keys."""
        return EstimatedCounts(
            change(self.everyone), change(self.weighted), change(self.people), change(self.products), self.mixing
        )

    def take(self, index: int) -> "EstimatedCounts":
        """Return the counts at one value of the first key."""
        return self.apply(lambda array: array[index])

    def add_up(self, *axes: int) -> "EstimatedCounts":
        """Return the counts without some keys."""
        return self.apply(lambda array: array.sum(axis=axes))

    def join_groups(self, members: Floats) -> "EstimatedCounts":
        """Return the counts of larger groups, each of which adds up those that its row of `members` marks."""
        sizes = np.maximum(self.weighted.reshape(-1, members.shape[1]).sum(axis=0), 1e-300)
        parts = members.T * sizes[:, None] / (members @ sizes)
        return EstimatedCounts(
            self.everyone,
            self.weighted @ members.T,
            self.people @ members.T,
            members @ self.products @ members.T,
            members @ self.mixing @ parts,
        )

    def estimate_total(self, values: Floats) -> Estimate:
        """Return the sum of some values over the people. They have the shape of `people`."""
        return Estimate(float((values * self.people).sum()), values)

    def count_independent(self, among: Floats) -> float:
        """Return how many independent people of known group would be as much evidence as those whom `among` marks."""
        total = self.estimate_total(among)
        variance = self._compute_sampling_covariance(total, total)
        return total.value**2 / variance if total.value > 0 and variance > 0 else 0.0

    def estimate_share(self, part: Floats, whole: Floats) -> Estimate:
        """Return the share of the people whom `whole` marks that `part` marks too. There must be some."""
        share = self.estimate_total(part).over(self.estimate_total(whole))
        people, rate = self.count_independent(whole), min(max(share.value, 0.0), 1.0)
        if people * min(rate, 1 - rate) >= _FEW_ON_ONE_SIDE:
            return share
        ((low, high),) = compute_wilson_intervals(np.array([rate * people]), np.array([people]), 1 - CONFIDENCE)
        return Estimate(share.value, share.influence, (max(rate - low, high - rate) / find_z()) ** 2)

    def compute_design_effects(self, nights: int = 1) -> Floats:
        """Return how many counted people of each group are worth one independent person of known group.

        The last key must be the label, and the result is by the other keys. It is for methods that take a group's
        people as known, and holds for a rate among those of any label. The error of a recalibration does not average
        out over `nights` such counts.
        """
        squares = np.diagonal(self.products, axis1=-2, axis2=-1)
        # An estimate near zero is mostly noise, and the sum of the probabilities then says more of the group's size.
        people = np.maximum(self.people, self.weighted / 3)
        total = np.maximum(np.maximum(self.people.sum(axis=-2), self.weighted.sum(axis=-2) / 3), 1e-300)
        overall = squares.sum(axis=-2) / total
        is_sizeable = people**2 >= _FEW_ON_ONE_SIDE / 2 * np.maximum(squares, 1e-300)
        by_label = np.divide(squares, people, out=np.zeros(people.shape), where=is_sizeable).max(axis=-2)
        # The people that a recalibration's error mixes into a group are taken to differ from it by `_LIKELY_GAP`.
        others = self.mixing * (1 - np.eye(people.shape[-1]))
        mixed_in = np.einsum("ekl,...l->...ek", others, total)
        of_mixing = 4 * nights * _LIKELY_GAP**2 * (mixed_in**2).sum(axis=-2) / total
        effects: Floats = np.maximum(np.maximum(overall, by_label), 1.0) + of_mixing
        return effects

    def compute_covariance(self, one: Estimate, other: Estimate) -> float:
        """Return the covariance of two figures, from sampling and from any recalibration."""
        covariance = self._compute_sampling_covariance(one, other)
        if len(self.mixing):
            covariance += float(self._measure_mixing(one) @ self._measure_mixing(other))
        return covariance

    def compute_variance(self, estimate: Estimate) -> float:
        """Return the variance of a figure."""
        return max(self.compute_covariance(estimate, estimate), estimate.least_variance)

    def compute_interval(self, estimate: Estimate, tests: int = 1) -> Interval:
        """Return a figure's interval, which holds together with those of the other `tests`."""
        margin = find_z(tests) * math.sqrt(self.compute_variance(estimate))
        return estimate.value - margin, estimate.value + margin

    def compute_ratio_interval(self, top: Estimate, bottom: Estimate, tests: int = 1) -> tuple[float, float | None]:
        """Return Fieller's interval for a ratio of two positive figures. It has no high end if `bottom` may be zero."""
        square = find_z(tests) ** 2
        a = bottom.value**2 - square * self.compute_variance(bottom)
        b = top.value * bottom.value - square * self.compute_covariance(top, bottom)
        c = top.value**2 - square * self.compute_variance(top)
        if a <= 0:
            return 0.0, None
        spread = math.sqrt(max(b**2 - a * c, 0.0))
        return max((b - spread) / a, 0.0), (b + spread) / a

    def compute_p_value(self, estimate: Estimate) -> float:
        """Return the two-sided p-value of the figure being zero."""
        variance = self.compute_variance(estimate)
        return math.erfc(abs(estimate.value) / math.sqrt(2 * variance)) if variance > 0 else 1.0

    def _compute_sampling_covariance(self, one: Estimate, other: Estimate) -> float:
        return float((one.influence[..., None, :] @ self.products @ other.influence[..., None]).sum())

    def _measure_mixing(self, estimate: Estimate) -> Floats:
        """Return how far each error of the recalibration moves a figure."""
        groups = self.people.shape[-1]
        by_pair = estimate.influence.reshape(-1, groups).T @ self.people.reshape(-1, groups)
        moved: Floats = (self.mixing * by_pair).sum(axis=(1, 2))
        return moved


def find_z(tests: int = 1) -> float:
    """Return how many standard errors wide each side of an interval is, for this many to hold together."""
    return NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / 2 / max(tests, 1))
