"""The candidate rules that the linear program mixes: per group, or shared by all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats, Indexes, Levels
from fairops.core.roc import Curve
from fairops.core.solver.chords import narrowest, odds_of_mixture
from fairops.core.solver.program import Program

_TIE = 1e-12
_PRICED = 1e-9


class Menu(Protocol):
    curves: Sequence[Curve]  # one for each mixture

    def offer(self, program: Program) -> None:
        """Give the program enough rules to start; accepting everyone is among them."""

    def offer_better(self, program: Program) -> bool:
        """Add rules that could improve the solution. False when there are none."""

    def offer_ties(self, program: Program, most: int) -> Floats:
        """Add the deterministic rules that some optimum may use. Returns the people under each."""

    def odds(self, weights: Floats) -> list[Floats]:
        """Each level's probability, for each of `curves`."""


def minimize(menu: Menu, program: Program, costs: Floats) -> float:
    """Over every rule of the menu, offered yet or not."""
    while True:
        value = program.minimize(costs)
        if not menu.offer_better(program):
            return value


def best_threshold(curve: Curve, settings: FitSettings) -> Floats:
    """The odds of the cheapest threshold; of equals, the one that accepts most."""
    gain = settings.false_negative_cost * curve.favorable - settings.false_positive_cost * curve.unfavorable
    profit = np.r_[0.0, np.cumsum(gain)]
    accepted = int(np.flatnonzero(profit >= profit.max() - _TIE * np.abs(gain).sum())[-1])
    return (np.arange(len(curve)) < accepted).astype(float)


def everyone(curves: Sequence[Curve]) -> Curve:
    """All groups as one, with a level boundary only where no group's bin is split."""
    parts = [
        replace(c.levels, favorable=c.favorable, unfavorable=c.unfavorable, inverse_propensity=np.ones(len(c)))
        for c in curves
    ]
    return Curve.of(Levels.combined(parts))


def levels_within(shared: Curve, group: Curve) -> Indexes:
    """For each of a group's levels, the shared level that holds it."""
    return np.searchsorted(-shared.levels.worst, -group.levels.worst)


class GroupThresholds:
    """Each group mixes its own thresholds. Only corners of its hull can matter."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self.curves = curves
        self._offered: list[tuple[int, Indexes]] = []

    def offer(self, program: Program) -> None:
        for group, curve in enumerate(self.curves):
            self._add(program, group, curve.hull)

    def offer_better(self, program: Program) -> bool:
        return False

    def offer_ties(self, program: Program, most: int) -> Floats:
        rates, base = program.prices()
        ties = [
            np.flatnonzero(np.abs(curve.tpr * rates[g, 0] + curve.fpr * rates[g, 1] - base[g]) < _PRICED)
            for g, curve in enumerate(self.curves)
        ]
        if sum(map(len, ties)) > most:
            ties = [np.intersect1d(tied, curve.hull) for tied, curve in zip(ties, self.curves, strict=True)]
        if sum(map(len, ties)) > most:
            return np.zeros(0)
        for group, points in enumerate(ties):
            self._add(program, group, points)
        return np.repeat([curve.people.sum() for curve in self.curves], [*map(len, ties)])

    def odds(self, weights: Floats) -> list[Floats]:
        owner = np.concatenate([np.full(len(points), group) for group, points in self._offered])
        points = np.concatenate([points for _, points in self._offered])
        used = np.flatnonzero(weights > 0)
        mixtures = (used[owner[used] == group] for group in range(len(self.curves)))
        return [
            narrowest(curve, odds_of_mixture(len(curve), points[mine], weights[mine]))
            for curve, mine in zip(self.curves, mixtures, strict=True)
        ]

    def _add(self, program: Program, group: int, points: Indexes) -> None:
        curve = self.curves[group]
        program.add_rules(group, [group], np.c_[curve.tpr[points], curve.fpr[points]])
        self._offered.append((group, points))


class SharedThresholds:
    """Everyone shares one mixture. Any threshold can matter, so they are priced and added as needed."""

    def __init__(self, curves: Sequence[Curve], shared: Curve) -> None:
        self.curves: Sequence[Curve] = [shared]
        self._groups = curves
        self._points: Indexes = np.zeros(0, np.intp)

    @cached_property
    def _reached(self) -> list[Indexes]:
        return [levels_within(self.curves[0], curve) for curve in self._groups]

    def offer(self, program: Program) -> None:
        self._add(program, np.unique(np.linspace(0, len(self.curves[0]), 64).astype(np.intp)))

    def offer_better(self, program: Program) -> bool:
        costs = self._reduced_costs(program)
        costs[self._points] = 0
        # The best of each stretch, rather than the best few, which would all be neighbours.
        stretches = np.array_split(np.arange(len(costs)), min(len(costs), 48))
        best = np.array([stretch[np.argmin(costs[stretch])] for stretch in stretches])
        best = best[costs[best] < -_PRICED]
        self._add(program, best)
        return len(best) > 0

    def offer_ties(self, program: Program, most: int) -> Floats:
        ties = np.flatnonzero(np.abs(self._reduced_costs(program)) < _PRICED)[:most]
        self._add(program, ties)
        return np.ones(len(ties))

    def odds(self, weights: Floats) -> list[Floats]:
        return [odds_of_mixture(len(self.curves[0]), self._points[: len(weights)], weights)]

    def _reduced_costs(self, program: Program) -> Floats:
        rates, base = program.prices()
        worth = [np.diff(c.tpr) * rates[g, 0] + np.diff(c.fpr) * rates[g, 1] for g, c in enumerate(self._groups)]
        by_level = np.bincount(np.concatenate(self._reached), np.concatenate(worth), len(self.curves[0]))
        costs: Floats = np.r_[0.0, np.cumsum(by_level)] - base[0]
        return costs

    def _add(self, program: Program, points: Indexes) -> None:
        own = [np.searchsorted(reached, points) for reached in self._reached]
        rates = [rate[at] for c, at in zip(self._groups, own, strict=True) for rate in (c.tpr, c.fpr)]
        program.add_rules(0, range(len(self._groups)), np.column_stack(rates))
        self._points = np.r_[self._points, points]


class YesNoRules:
    """The rules on a yes/no predictor (section 3.1): no one, follow it, everyone, or flip it."""

    def __init__(self, curves: Sequence[Curve], shared: Curve | None) -> None:
        self.curves: Sequence[Curve] = curves if shared is None else [shared]
        self._groups = curves
        self._members = [[group] for group in range(len(curves))] if shared is None else [[*range(len(curves))]]

    def offer(self, program: Program) -> None:
        for mixture, (curve, members) in enumerate(zip(self.curves, self._members, strict=True)):
            rates = [
                self._corners(curve)[:, levels_within(curve, group)] @ np.diff(rate)
                for group in (self._groups[member] for member in members)
                for rate in (group.tpr, group.fpr)
            ]
            program.add_rules(mixture, members, np.column_stack(rates))

    def offer_better(self, program: Program) -> bool:
        return False

    def offer_ties(self, program: Program, most: int) -> Floats:
        self.offer(program)
        return np.repeat([curve.people.sum() for curve in self.curves], 4)

    def odds(self, weights: Floats) -> list[Floats]:
        mixtures = weights.reshape(-1, len(self.curves), 4).sum(axis=0)
        mixtures[mixtures < _PRICED] = 0
        return [
            np.round(mixture @ self._corners(curve) / mixture.sum(), 14)
            for curve, mixture in zip(self.curves, mixtures, strict=True)
        ]

    @staticmethod
    def _corners(curve: Curve) -> Floats:
        return np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])[:, : len(curve)]
