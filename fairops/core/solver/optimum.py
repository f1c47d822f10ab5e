"""Solving for the exact optimum: each level's probability of acceptance, under the criterion and side constraints."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats
from fairops.core.roc import Curve
from fairops.core.solver.column_generation import (
    CandidateColumns,
    GroupThresholds,
    SharedThresholds,
    YesNoRules,
    combine_curves,
    find_best_threshold,
    minimize_over_all_columns,
)
from fairops.core.solver.master_problem import MasterProblem
from fairops.core.solver.side_constraints import impose_side_constraints
from fairops.core.solver.without_coins.branch_and_bound import BranchAndBound
from fairops.core.solver.without_coins.choices import Choices, Found, ThresholdChoices, YesNoChoices
from fairops.core.solver.without_coins.group_blind import SharedChoices
from fairops.criteria import CRITERIA
from fairops.errors import Refused

_SLACK = 1e-9
_MOST_TIES = 160  # an integer program over more can take minutes, to spare a few coins
_MOST_SUSPECTS = 4  # groups tried as the limiting one, at the price of a solve each


class SolverInputs:
    """The groups' curves, with all that is built from them and the costs. Solvers under other constraints share it."""

    def __init__(self, curves: Sequence[Curve], costs: FitSettings, yes_no: bool, compared: int) -> None:
        """Parity is among the first `compared` curves. Any other counts towards loss and selection alone."""
        self.curves = curves
        self.yes_no = yes_no
        self.compared = compared
        self._costs = costs

    @cached_property
    def shared(self) -> Curve:
        """The curve of all groups together."""
        return combine_curves(self.curves)

    @cached_property
    def choices(self) -> Choices:
        """Each group's own rules without a coin."""
        return YesNoChoices(self.curves, self._costs) if self.yes_no else ThresholdChoices(self.curves, self._costs)

    @cached_property
    def shared_choices(self) -> SharedChoices:
        """The group-blind rules without a coin."""
        return SharedChoices(self.curves, self.shared, self.yes_no, self.compared)


class Solver:
    """Finds the probabilities of acceptance with the least loss that meet the settings.

    They come before exploration: where it gives p, the rule has explore_share + (1 - explore_share) * p.
    """

    def __init__(self, inputs: SolverInputs, settings: FitSettings, reference: int | None) -> None:
        """`reference` is the index of the group that impact ratios are taken against, if it is not the highest."""
        self.inputs = inputs
        self.groups = inputs.curves
        self.settings = settings
        self._compared = inputs.compared
        self._yes_no = inputs.yes_no
        self._reference = reference
        self._finished_search: Found | None = None

    @property
    def shared(self) -> Curve:
        """The curve of all groups together."""
        return self.inputs.shared

    @property
    def curves(self) -> Sequence[Curve]:
        """The curves that a solution has probabilities for: each group's, or the shared one if group-blind."""
        return [self.shared] if self.settings.group_blind else self.groups

    def solve(self, break_ties: bool = True) -> list[Floats]:
        """Return each level's optimal probability of acceptance, for each of `curves`.

        With `break_ties`, also search the equally good solutions for one that leaves fewer people to a coin.
        """
        if not self._is_constrained:
            return [self._solve_unconstrained(curve) for curve in self.curves]
        if not self.settings.randomize:
            decisions = self.found_without_coins.probabilities
            if decisions is None:
                raise Refused("infeasible", "No rule without coins meets the constraints.", "Loosen them.")
            return decisions
        candidates, master = self._solved_problem
        probabilities = candidates.compute_probabilities(master.get_rule_weights())
        if break_ties and self._count_randomized(probabilities):
            other = self._find_other_optimum(float(master.loss_weights @ master.get_rates()))
            if other is not None:
                return min(probabilities, other, key=self._count_randomized)
        return probabilities

    @property
    def found_without_coins(self) -> Found:
        """The outcome of the whole search for the best rule without coins."""
        return self.search_without_coins(good_enough=-np.inf)

    def search_without_coins(self, good_enough: float) -> Found:
        """Search for the best rule without coins. The search may stop early at one that loses under `good_enough`."""
        if self._finished_search:
            return self._finished_search
        if self.settings.group_blind:
            found = self.inputs.shared_choices.find_best(self.settings, self._reference)
        else:
            try:
                price = self._find_selection_price()
            except Refused:
                found = Found(None, np.inf, np.inf)  # not even coins meet the constraints
            else:
                found = BranchAndBound(self.inputs.choices, self.settings, self._reference, price).run(good_enough)
        if found.is_proved or found.loss >= good_enough:
            self._finished_search = found
        return found

    def find_limiting_group(self) -> tuple[int, float] | None:
        """Return the group whose parity costs the others most, and that cost per person in the fit, or None.

        Only the few groups whose parity rows have the largest dual values are tried. A rule without coins has no
        dual values, and so no limiting group.
        """
        if not self._is_constrained or self._compared < 2 or not self.settings.randomize:
            return None
        candidates, master = self._solved_problem
        duals = np.abs(master.get_duals())
        dual_sums = {group: float(duals[list(rows)].sum()) for group, rows in master.parity_rows.items()}
        binding = [group for group, total in dual_sums.items() if total > _SLACK]
        suspects = sorted(binding, key=lambda group: -dual_sums[group])[:_MOST_SUSPECTS]
        rates = master.get_rates()
        savings = {group: self._compute_saving_without(candidates, master, group, rates) for group in suspects}
        del self._solved_problem  # the master problem no longer holds the optimum
        if not savings:
            return None
        costliest = max(savings, key=lambda group: round(savings[group], 12))
        return costliest, max(savings[costliest], 0.0)

    @property
    def _is_constrained(self) -> bool:
        settings = self.settings
        has_floor = bool(settings.min_selection_rate or settings.min_impact_ratio or settings.min_tpr)
        has_cap = settings.max_selection_rate is not None
        has_parity = bool(CRITERIA[settings.criterion].equalizes) and settings.tolerance < 1 and self._compared > 1
        return has_floor or has_cap or has_parity

    def _solve_unconstrained(self, curve: Curve) -> Floats:
        """Return the cheapest threshold's probabilities; for a yes/no predictor, each answer's cheaper decision."""
        if not self._yes_no:
            return find_best_threshold(curve, self.settings)
        gain = self.settings.false_negative_cost * curve.favorable
        return (gain >= self.settings.false_positive_cost * curve.unfavorable).astype(float)

    def _find_selection_price(self) -> float:
        """Return the loss per person that a unit more of selection rate would save the best rule with coins."""
        if self.settings.max_selection_rate is None and not self.settings.min_selection_rate:
            return 0.0
        _, master = self._solved_problem
        return master.get_selection_price() * self._loss_unit

    @property
    def _loss_unit(self) -> float:
        """The loss per person for each unit of the master problem's objective."""
        return max(self.settings.false_negative_cost, self.settings.false_positive_cost) / len(self.groups)

    def _count_randomized(self, probabilities: Sequence[Floats]) -> float:
        return sum(curve.count_randomized(by_level) for curve, by_level in zip(self.curves, probabilities, strict=True))

    @cached_property
    def _solved_problem(self) -> tuple[CandidateColumns, MasterProblem]:
        """The candidate columns, and the master problem at its optimum.

        A method that moves the problem off its optimum deletes this, so that the next use solves afresh.
        """
        candidates: CandidateColumns
        if self._yes_no:
            candidates = YesNoRules(self.groups, self.shared if self.settings.group_blind else None)
        elif self.settings.group_blind:
            candidates = SharedThresholds(self.groups, self.shared)
        else:
            candidates = GroupThresholds(self.groups)
        totals = np.array([curve.totals for curve in self.groups])
        unobservable = np.array([curve.unobservable.people.sum() for curve in self.groups])
        master = MasterProblem(
            totals, unobservable, self.settings, len(candidates.curves), self._compared, self._reference
        )
        candidates.add_initial_columns(master)
        impose_side_constraints(candidates, master, self.settings, may_accept_everyone=not unobservable.any())
        minimize_over_all_columns(candidates, master, master.loss_weights)
        return candidates, master

    def _find_other_optimum(self, optimum: float) -> list[Floats] | None:
        """Return the probabilities of the optimum in which most people's groups have a rule that needs no coin.

        The result is None if the optimal rates are unique, too many columns are tied, or the search finds nothing.
        """
        candidates, master = self._solved_problem
        if master.has_one_optimum():
            return None
        del self._solved_problem  # the master problem is about to become an integer program
        first_tie = master.column_count
        people = candidates.add_tied_columns(master, _MOST_TIES)
        if not len(people):
            return None
        ties = np.arange(first_tie, first_tie + len(people))
        if not master.maximize_whole_columns(ties, people / people.max(), optimum):
            return None
        return candidates.compute_probabilities(master.get_rule_weights())

    def _compute_saving_without(
        self, candidates: CandidateColumns, master: MasterProblem, group: int, rates: Floats
    ) -> float:
        """Return the loss per person that the other groups save, against `rates`, if this one is exempt from parity."""
        master.relax_parity(group)
        minimize_over_all_columns(candidates, master, master.loss_weights)
        saved_by_group = (master.loss_weights * (rates - master.get_rates())).reshape(-1, 2)
        master.restore_parity(group)
        return float(np.delete(saved_by_group, group, axis=0).sum() * self._loss_unit)
