"""Column generation: choosing which candidate rules the linear program gets to mix.

A randomized rule is a mixture of deterministic ones, such as "accept from this score up". Its rates are the weighted
average of theirs, so the best weights solve a linear program with one variable, or *column*, for each deterministic
rule. There can be hundreds of thousands of those, and the optimum uses only a few. So:

1. Solve the *restricted master problem* (`master_problem.py`): the linear program with only some of the columns.
2. *Price* the other columns. The solution's dual values give each a *reduced cost*: the rate at which the objective
   would change if that column were given weight.
3. Add columns whose reduced cost is negative, and solve again. When there are none, the solution is optimal among all
   columns, including those that were never added.

A column whose reduced cost is then zero is *tied*: another optimum may use it. The solver adds those afterwards, to
look for an optimum that needs fewer coins.

There are three families of candidate columns. Only `SharedThresholds` needs step 2. For `GroupThresholds` and
`YesNoRules`, the columns that can matter are few and known, and are all added at the start.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats, Indexes, Levels
from fairops.core.roc import Curve
from fairops.core.solver.chords import minimize_randomization, mix_thresholds
from fairops.core.solver.master_problem import MasterProblem

_TIE = 1e-12  # profits this close, as a share of all that is at stake, are equal
_NEGLIGIBLE = 1e-9  # a reduced cost or a weight this small counts as zero
_INITIAL_THRESHOLDS = 64  # shared thresholds to start with
_THRESHOLDS_PER_ROUND = 48  # the most shared thresholds that one round of pricing adds


class CandidateColumns(Protocol):
    """A family of deterministic rules, each of which can be a column of the master problem."""

    curves: Sequence[Curve]  # one for each mixture

    def add_initial_columns(self, master: MasterProblem) -> None:
        """Add enough columns for a first solution. Accepting everyone is among them."""

    def add_improving_columns(self, master: MasterProblem) -> bool:
        """Price the columns, add some whose reduced cost is negative, and return whether there were any."""

    def add_tied_columns(self, master: MasterProblem, most: int) -> Floats:
        """Add columns that some optimum may use, and return numbers in proportion to the people that each decides.

        Thresholds are limited to `most` columns. A column that is already there is added again.
        """

    def compute_probabilities(self, weights: Floats) -> list[Floats]:
        """Return each level's probability of acceptance, for each of `curves`, given the weight of each column."""


def minimize_over_all_columns(candidates: CandidateColumns, master: MasterProblem, costs: Floats) -> float:
    """Return the least `costs @ rates` over all candidate columns, adding columns until none improves it."""
    while True:
        value = master.minimize(costs)
        if not candidates.add_improving_columns(master):
            return value


def find_best_threshold(curve: Curve, settings: FitSettings) -> Floats:
    """Return each level's probability, 1 or 0, under the cheapest threshold. Of equals, it accepts the most."""
    gain = settings.false_negative_cost * curve.favorable - settings.false_positive_cost * curve.unfavorable
    profit = np.r_[0.0, np.cumsum(gain)]
    accepted = int(np.flatnonzero(profit >= profit.max() - _TIE * np.abs(gain).sum())[-1])
    return (np.arange(len(curve)) < accepted).astype(float)


def combine_curves(curves: Sequence[Curve]) -> Curve:
    """Return the curve of all groups together, with a level boundary only where no group's bin is split."""
    parts = [
        replace(
            curve.levels,
            favorable=curve.favorable,
            unfavorable=curve.unfavorable,
            inverse_propensity=np.ones(len(curve)),
        )
        for curve in curves
    ]
    return Curve.of(Levels.combine(parts))


def find_shared_levels(shared: Curve, group: Curve) -> Indexes:
    """Return, for each of a group's levels, the index of the shared level that holds it."""
    return np.searchsorted(-shared.levels.worst, -group.levels.worst)


class GroupThresholds:
    """Candidate columns where each group mixes its own thresholds. Only the corners of its hull can lower the loss."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self.curves = curves
        self._added: list[tuple[int, Indexes]] = []  # (group, points of its curve), in the order of the columns

    def add_initial_columns(self, master: MasterProblem) -> None:
        """Add the corners of every group's hull."""
        for group, curve in enumerate(self.curves):
            self._add_thresholds(master, group, curve.hull)

    def add_improving_columns(self, master: MasterProblem) -> bool:
        """Return False, since any other threshold's rates are a mixture of the corners'."""
        return False

    def add_tied_columns(self, master: MasterProblem, most: int) -> Floats:
        """Add the tied thresholds, and return the size of each one's group.

        If there are more than `most`, only the tied corners are added, and if those are still too many, nothing is.
        """
        rate_prices, mixture_prices = master.get_prices()
        ties = []
        for group, curve in enumerate(self.curves):
            tpr_price, fpr_price = rate_prices[group]
            reduced_costs = curve.tpr * tpr_price + curve.fpr * fpr_price - mixture_prices[group]
            ties.append(np.flatnonzero(np.abs(reduced_costs) < _NEGLIGIBLE))
        if sum(map(len, ties)) > most:
            ties = [np.intersect1d(tied, curve.hull) for tied, curve in zip(ties, self.curves, strict=True)]
        if sum(map(len, ties)) > most:
            return np.zeros(0)
        for group, points in enumerate(ties):
            self._add_thresholds(master, group, points)
        return np.repeat([curve.people.sum() for curve in self.curves], [len(points) for points in ties])

    def compute_probabilities(self, weights: Floats) -> list[Floats]:
        """Return each group's probabilities by level, which reach the mixture's rates with the fewest coins."""
        group_of_column = np.concatenate([np.full(len(points), group) for group, points in self._added])
        point_of_column = np.concatenate([points for _, points in self._added])
        used = np.flatnonzero(weights > 0)
        probabilities = []
        for group, curve in enumerate(self.curves):
            columns = used[group_of_column[used] == group]
            mixed = mix_thresholds(len(curve), point_of_column[columns], weights[columns])
            probabilities.append(minimize_randomization(curve, mixed))
        return probabilities

    def _add_thresholds(self, master: MasterProblem, group: int, points: Indexes) -> None:
        curve = self.curves[group]
        master.add_columns(group, [group], np.c_[curve.tpr[points], curve.fpr[points]])
        self._added.append((group, points))


class SharedThresholds:
    """Candidate columns for a group-blind rule, where everyone shares one mixture of thresholds.

    Any threshold can matter, so they are priced and added as needed.
    """

    def __init__(self, curves: Sequence[Curve], shared: Curve) -> None:
        self.curves: Sequence[Curve] = [shared]
        self._groups = curves
        self._points: Indexes = np.zeros(0, np.intp)  # each column's point on the shared curve

    @cached_property
    def _shared_levels(self) -> list[Indexes]:
        """For each group, the shared level that holds each of its own levels."""
        return [find_shared_levels(self.curves[0], curve) for curve in self._groups]

    def add_initial_columns(self, master: MasterProblem) -> None:
        """Add evenly spaced thresholds, from accepting no one to accepting everyone."""
        self._add_thresholds(
            master, np.unique(np.linspace(0, len(self.curves[0]), _INITIAL_THRESHOLDS).astype(np.intp))
        )

    def add_improving_columns(self, master: MasterProblem) -> bool:
        """Price every threshold, add some whose reduced cost is negative, and return whether there were any."""
        reduced_costs = self._compute_reduced_costs(master)
        reduced_costs[self._points] = 0  # so that rounding cannot add a column twice
        # The best of each stretch, rather than the best few, which would all be neighbours.
        stretches = np.array_split(np.arange(len(reduced_costs)), min(len(reduced_costs), _THRESHOLDS_PER_ROUND))
        best = np.array([stretch[np.argmin(reduced_costs[stretch])] for stretch in stretches])
        best = best[reduced_costs[best] < -_NEGLIGIBLE]
        self._add_thresholds(master, best)
        return len(best) > 0

    def add_tied_columns(self, master: MasterProblem, most: int) -> Floats:
        """Add the first `most` tied thresholds, and return a 1 for each."""
        ties = np.flatnonzero(np.abs(self._compute_reduced_costs(master)) < _NEGLIGIBLE)[:most]
        self._add_thresholds(master, ties)
        return np.ones(len(ties))  # every column decides the same people

    def compute_probabilities(self, weights: Floats) -> list[Floats]:
        """Return a list of one array: the probability of each shared level."""
        return [mix_thresholds(len(self.curves[0]), self._points[: len(weights)], weights)]

    def _compute_reduced_costs(self, master: MasterProblem) -> Floats:
        """Return the reduced cost of the threshold at every point of the shared curve."""
        rate_prices, mixture_prices = master.get_prices()
        # Accepting one more level adds to its group's rates, so the reduced costs are a running sum over the levels.
        by_group = [
            np.diff(curve.tpr) * tpr_price + np.diff(curve.fpr) * fpr_price
            for curve, (tpr_price, fpr_price) in zip(self._groups, rate_prices, strict=True)
        ]
        by_level = np.bincount(np.concatenate(self._shared_levels), np.concatenate(by_group), len(self.curves[0]))
        reduced_costs: Floats = np.r_[0.0, np.cumsum(by_level)] - mixture_prices[0]
        return reduced_costs

    def _add_thresholds(self, master: MasterProblem, points: Indexes) -> None:
        """Add a column for each of these points of the shared curve, with its rates in every group."""
        rates = []
        for curve, shared_levels in zip(self._groups, self._shared_levels, strict=True):
            own_points = np.searchsorted(shared_levels, points)
            rates += [curve.tpr[own_points], curve.fpr[own_points]]
        master.add_columns(0, range(len(self._groups)), np.column_stack(rates))
        self._points = np.r_[self._points, points]


class YesNoRules:
    """Candidate columns for a yes/no predictor: accept no one, follow it, accept everyone, or flip it.

    See section 3.1 of Hardt, Price and Srebro. Given a `shared` curve, all groups use one mixture of the four rules.
    """

    def __init__(self, curves: Sequence[Curve], shared: Curve | None) -> None:
        self.curves: Sequence[Curve] = curves if shared is None else [shared]
        self._groups = curves
        groups = list(range(len(curves)))
        self._members = [[group] for group in groups] if shared is None else [groups]  # the groups of each mixture

    def add_initial_columns(self, master: MasterProblem) -> None:
        """Add all four rules to every mixture."""
        for mixture, (curve, members) in enumerate(zip(self.curves, self._members, strict=True)):
            rates = []
            for member in members:
                group = self._groups[member]
                accepts = list_yes_no_rules(curve)[:, find_shared_levels(curve, group)]
                rates += [accepts @ np.diff(group.tpr), accepts @ np.diff(group.fpr)]
            master.add_columns(mixture, members, np.column_stack(rates))

    def add_improving_columns(self, master: MasterProblem) -> bool:
        """Return False, since every rule is already there."""
        return False

    def add_tied_columns(self, master: MasterProblem, most: int) -> Floats:
        """Add all four rules again, whatever `most` is, and return the people that each column decides."""
        self.add_initial_columns(master)
        return np.repeat([curve.people.sum() for curve in self.curves], 4)

    def compute_probabilities(self, weights: Floats) -> list[Floats]:
        """Return, for each mixture, the probability of acceptance after each answer of the predictor."""
        # Breaking ties adds every column a second time, so the weights of the copies are summed.
        mixtures = weights.reshape(-1, len(self.curves), 4).sum(axis=0)
        mixtures[mixtures < _NEGLIGIBLE] = 0
        return [
            np.round(mixture @ list_yes_no_rules(curve) / mixture.sum(), 14)
            for curve, mixture in zip(self.curves, mixtures, strict=True)
        ]


def list_yes_no_rules(curve: Curve) -> Floats:
    """Return a row for each rule of `YesNoRules`, with a 1 for each level of the curve that it accepts."""
    return np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])[:, : len(curve)]
