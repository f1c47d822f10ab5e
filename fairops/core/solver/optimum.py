"""The exact optimum: each level's probability of acceptance, under the criterion and side constraints."""

from collections.abc import Sequence
from functools import cached_property

import highspy
import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import (
    GroupThresholds,
    Menu,
    SharedThresholds,
    YesNoRules,
    best_threshold,
    everyone,
    minimize,
)
from fairops.core.solver.program import INFINITY, Program
from fairops.core.solver.side_constraints import impose_side_constraints
from fairops.criteria import CRITERIA

_SLACK = 1e-9
_MOST_TIES = 160  # an integer program over more can take minutes, to spare a few coins
_SUSPECTS = 4


class Solver:
    """Odds come before exploration: a level's probability is explore + (1 - explore) * odds."""

    def __init__(self, curves: Sequence[Curve], settings: FitSettings, yes_no: bool, compared: int) -> None:
        """Parity is among the first `compared` curves. Any other counts towards loss and selection alone."""
        self._compared = compared
        self.groups = curves
        self.settings = settings
        self._yes_no = yes_no

    @cached_property
    def shared(self) -> Curve:
        return everyone(self.groups)

    @property
    def curves(self) -> Sequence[Curve]:
        """What the odds are laid over: each group's levels, or the shared ones."""
        return [self.shared] if self.settings.group_blind else self.groups

    def solve(self, break_ties: bool = True) -> list[Floats]:
        if not self._constrained:
            return [self._unconstrained(curve) for curve in self.curves]
        menu, program = self._solved
        rates, weights = program.solution()
        choices = [menu.odds(weights)]
        if break_ties and self._randomized(choices[0]):
            choices += self._other_optima(float(program.loss @ rates))
        return min(choices, key=self._randomized)

    def limiting_group(self) -> tuple[int, float] | None:
        """The group whose parity costs the others most, and that cost per person in the fit."""
        if not self._constrained or self._compared < 2:
            return None
        menu, program = self._solved
        duals = np.abs(program.duals())
        pull = {group: float(duals[list(rows)].sum()) for group, rows in program.parity_rows.items()}
        suspects = sorted((g for g in pull if pull[g] > _SLACK), key=lambda g: -pull[g])[:_SUSPECTS]
        rates, _ = program.solution()
        savings = {group: self._saving_without(menu, program, group, rates) for group in suspects}
        del self._solved  # the program no longer holds the optimum
        worst = max(savings, key=lambda group: round(savings[group], 12), default=None)
        return None if worst is None else (worst, max(savings[worst], 0.0))

    @property
    def _constrained(self) -> bool:
        s = self.settings
        sides = s.min_selection_rate or s.min_impact_ratio or s.min_tpr or s.max_selection_rate is not None
        return bool(sides or (CRITERIA[s.criterion].equalizes and s.tolerance < 1 and self._compared > 1))

    def _unconstrained(self, curve: Curve) -> Floats:
        if not self._yes_no:
            return best_threshold(curve, self.settings)
        gain = self.settings.false_negative_cost * curve.favorable
        return (gain >= self.settings.false_positive_cost * curve.unfavorable).astype(float)

    def _randomized(self, odds: Sequence[Floats]) -> float:
        return sum(curve.randomized(mine) for curve, mine in zip(self.curves, odds, strict=True))

    @cached_property
    def _solved(self) -> tuple[Menu, Program]:
        menu: Menu
        if self._yes_no:
            menu = YesNoRules(self.groups, self.shared if self.settings.group_blind else None)
        elif self.settings.group_blind:
            menu = SharedThresholds(self.groups, self.shared)
        else:
            menu = GroupThresholds(self.groups)
        totals, unseen = (
            [curve.totals for curve in self.groups],
            [curve.unobservable.people.sum() for curve in self.groups],
        )
        program = Program(np.array(totals), np.array(unseen), self.settings, len(menu.curves), self._compared)
        menu.offer(program)
        impose_side_constraints(menu, program, self.settings, may_accept_everyone=not any(unseen))
        minimize(menu, program, program.loss)
        return menu, program

    def _other_optima(self, optimum: float) -> list[list[Floats]]:
        """Where several rates are equally good, the optimum that most people meet without a coin."""
        menu, program = self._solved
        if program.has_one_optimum():
            return []
        del self._solved
        first_tie = program.highs.getNumCol()
        people = menu.offer_ties(program, _MOST_TIES)
        if not len(people):
            return []
        ties = np.arange(first_tie, first_tie + len(people))
        program.add_row(dict(enumerate(program.loss)), -INFINITY, optimum + 1e-12)
        program.set_costs(ties, -people / people.max())
        whole = np.full(len(ties), highspy.HighsVarType.kInteger)
        program.highs.changeColsIntegrality(len(ties), ties.astype(np.int32), whole)
        program.highs.setOptionValue("presolve", "on")
        program.set_costs(np.arange(2 * program.groups), np.zeros(2 * program.groups))
        program.highs.run()
        found = program.highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
        return [menu.odds(program.solution()[1])] if found else []

    def _saving_without(self, menu: Menu, program: Program, group: int, rates: Floats) -> float:
        for row in program.parity_rows[group]:
            program.highs.changeRowBounds(row, -INFINITY, INFINITY)
        minimize(menu, program, program.loss)
        saved = (program.loss * (rates - program.solution()[0])).reshape(-1, 2)
        for row, low in program.parity_rows[group].items():
            program.highs.changeRowBounds(row, low, INFINITY)
        unit = max(self.settings.false_negative_cost, self.settings.false_positive_cost) / len(self.groups)
        return float(np.delete(saved, group, axis=0).sum() * unit)
