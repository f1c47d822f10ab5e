"""The restricted master problem: the one linear program behind every criterion, tolerance and side constraint.

It is "restricted" to the candidate rules that have been added so far; see `column_generation.py`.

Its columns (variables) are, in order:

- each group's TPR and FPR, at 2 * group and 2 * group + 1;
- a lowest and a highest value for each rate that is compared, and one more for the lowest TPR;
- a weight for each candidate rule.

Its rows (constraints) are, in order:

- for each rate: rate = explore_share + (1 - explore_share) * sum(weight * the rule's rate);
- for each mixture of rules: the weights add up to 1;
- each compared group's rate lies between the lowest and the highest, and those two are close enough. Unlike a row for
  each pair of groups, this keeps the program linear in the number of groups;
- the floor on TPR, and the bounds on the overall selection rate.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import highspy
import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats, Indexes
from fairops.criteria import CRITERIA, Rate
from fairops.errors import FairopsError

INFINITY = highspy.kHighsInf
_COLUMNS_WORTH_A_SOLVE = 2  # for each rate; with fewer, the integer program is quicker than narrowing it down
_REWARD_FOR_ACCEPTING = 1e-4  # everyone; small, since it only chooses among equal rewards
_MARGIN = 1e-7  # in rate; well above the solver's tolerances
_HIGHS_OPTIONS: dict[str, bool | str | float] = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_abs_gap": 1e-9,
    "mip_rel_gap": 0.0,
    "mip_max_nodes": 200,  # not a time limit, so that every run ends alike
    # These pay off on large integer programs. On ours, they take two thirds of the time and find nothing better.
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


def build_solver_error(reason: str) -> FairopsError:
    """Return the error for a solver that failed, or whose answer did not pass the checks."""
    return FairopsError(
        "build_solver_error",
        f"The solver gave no usable rule: {reason}.",
        "Nothing was stored. Try a small tolerance, and report this as a bug.",
    )


class MasterProblem:
    """The linear program, held in HiGHS, which starts each solve from the last solution."""

    def __init__(
        self,
        totals: Floats,
        unobservable: Floats,
        settings: FitSettings,
        mixtures: int,
        compared: int,
        reference: int | None,
    ) -> None:
        """Set up the program, with no candidate rules yet.

        `totals` has a row for each group, with its favorable and unfavorable people. `unobservable` holds each group's
        people at scores that had no chance of an outcome, who are accepted only to explore. Parity and the floor on TPR
        are for the first `compared` groups. Impact ratios are taken against the group `reference`, or else the highest.
        """
        self._highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in _HIGHS_OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self.rate_count = 2 * len(totals)
        self._compared_totals = totals[:compared]
        self._unobservable = unobservable
        self._explore_share = settings.explore_share
        self._rule_share = 1 - settings.explore_share

        # The overall selection rate is `selection_weights @ rates + unobservable_selection`.
        everyone = totals.sum() + unobservable.sum()
        self.selection_weights: Floats = (totals / everyone).ravel()
        self.unobservable_selection: float = settings.explore_share * unobservable.sum() / everyone
        # The loss is `loss_weights @ rates`, up to a constant and a scale. Weights near 1 keep the solver's
        # tolerances meaningful for any number of groups.
        costs = np.array([-settings.false_negative_cost, settings.false_positive_cost])
        self.loss_weights: Floats = (totals / totals.sum() * costs / np.abs(costs).max()).ravel() * len(totals)
        # By group, the rows that tie it to the other groups, each with its lower bound.
        self.parity_rows: dict[int, dict[int, float]] = defaultdict(dict)

        self._add_rates_and_mixtures(mixtures)
        self._add_parity(settings, reference)
        self._lowest_tpr = self._add_lowest_tpr(settings)
        self._selection_row = self._add_row(dict(enumerate(self.selection_weights)), -INFINITY, INFINITY)
        self._first_rule_column = self.column_count

    @property
    def column_count(self) -> int:
        return int(self._highs.getNumCol())

    def set_selection_bounds(self, low: float | None, high: float | None) -> None:
        """Keep the overall selection rate between these bounds. None removes a bound, as does a `low` of 0."""
        floor = low or -INFINITY
        cap = INFINITY if high is None else high
        self._highs.changeRowBounds(
            self._selection_row, floor - self.unobservable_selection, cap - self.unobservable_selection
        )

    def set_min_tpr(self, floor: float, reward: float = 0.0) -> None:
        """Keep every compared group's TPR at `floor` or above. With a reward, minimizing also raises the lowest TPR."""
        self._highs.changeColBounds(self._lowest_tpr, floor, 1.0)
        self._highs.changeColCost(self._lowest_tpr, -reward)

    def relax_parity(self, group: int) -> None:
        """Let one group's rates differ freely from the others', until `restore_parity` is called."""
        for row in self.parity_rows[group]:
            self._highs.changeRowBounds(row, -INFINITY, INFINITY)

    def restore_parity(self, group: int) -> None:
        """Tie one group's rates to the others' again."""
        for row, low in self.parity_rows[group].items():
            self._highs.changeRowBounds(row, low, INFINITY)

    def add_columns(self, mixture: int, groups: Sequence[int], rates: Floats) -> None:
        """Add a column for each of some rules that a mixture may use.

        A row of `rates` is one rule's TPR and FPR in the first of `groups`, then in the second, and so on.
        """
        count = len(rates)
        rate_rows = (2 * np.array(groups)[:, None] + [0, 1]).ravel()
        rows = np.r_[rate_rows, self.rate_count + mixture]
        # HiGHS takes the columns as a compressed sparse matrix. Each has entries in the same rows.
        values = np.c_[-self._rule_share * rates, np.ones(count)].ravel()
        starts = np.arange(count, dtype=np.int32) * len(rows)
        indexes = np.tile(rows, count).astype(np.int32)
        costs = lower_bounds = np.zeros(count)
        upper_bounds = np.full(count, INFINITY)
        self._highs.addCols(count, costs, lower_bounds, upper_bounds, len(values), starts, indexes, values)

    def minimize(self, costs: Floats) -> float:
        """Solve for the least `costs @ rates` with the columns added so far, and return it.

        Callers only pose problems that have an optimum, so any other ending is a failure of the solver.
        """
        self._set_costs(np.arange(self.rate_count), costs)
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            # A warm start can stall on these degenerate programs where a cold one does not.
            self._highs.clearSolver()
            self._highs.run()
        status = self._highs.getModelStatus()
        if status != highspy.HighsModelStatus.kOptimal:
            raise build_solver_error(f"it ended with {self._highs.modelStatusToString(status)!r}")
        return float(self._highs.getObjectiveValue())

    def has_one_optimum(self) -> bool:
        """Return whether the optimal rates stay put when the loss is tilted slightly, one way and the other."""
        rates = self.get_rates()
        # The cosines are an arbitrary direction that is the same in every run. A rate of nobody is not tilted.
        tilt = 1e-6 * np.cos(np.arange(len(rates)) * 2.4 + 1) * (self.selection_weights > 0)
        found_another = False
        for costs in (self.loss_weights + tilt, self.loss_weights - tilt):
            self.minimize(costs)
            change = self.get_rates() - rates
            if np.abs(change).max() > 1e-7 and self.loss_weights @ change < 1e-11:
                found_another = True
        self.minimize(self.loss_weights)
        return not found_another

    def maximize_whole_columns(self, columns: Indexes, rewards: Floats, optimum: float) -> bool:
        """Among solutions whose loss is `optimum`, seek the most reward from giving these columns a weight of 1.

        Their weights may then only be 0 or 1. Of equal rewards, it takes the one that accepts the most people, so that
        the order of the groups does not decide. Returns whether a solution was found. This turns the problem into an
        integer program for good.
        """
        self._add_row(dict(enumerate(self.loss_weights)), -INFINITY, optimum + 1e-12)
        if len(columns) > _COLUMNS_WORTH_A_SOLVE * self.rate_count:
            self._exclude_unreachable(columns)
        self._set_costs(columns, -rewards)
        integer = np.full(len(columns), highspy.HighsVarType.kInteger)
        self._highs.changeColsIntegrality(len(columns), columns.astype(np.int32), integer)
        self._highs.setOptionValue("presolve", "on")
        self._set_costs(np.arange(self.rate_count), -_REWARD_FOR_ACCEPTING * self.selection_weights)
        self._highs.run()
        return bool(self._highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible)

    def get_rates(self) -> Floats:
        """Return the last solution's rates: the first group's TPR and FPR, then the second's, and so on."""
        return np.array(self._highs.getSolution().col_value[: self.rate_count])

    def get_rule_weights(self) -> Floats:
        """Return the last solution's weight for each rule, in the order in which their columns were added."""
        return np.array(self._highs.getSolution().col_value[self._first_rule_column :])

    def get_duals(self) -> Floats:
        """Return the last solution's dual value for each row."""
        return np.array(self._highs.getSolution().row_dual)

    def get_selection_price(self) -> float:
        """Return how much the objective would fall for each unit by which the limit on selection rose."""
        return -float(self.get_duals()[self._selection_row])

    def get_prices(self) -> tuple[Floats, Floats]:
        """Return the dual prices of each group's (TPR, FPR), and those of the mixtures.

        A rule's reduced cost is its rates times their prices, minus the price of its mixture.
        """
        duals = self.get_duals()
        rate_prices = self._rule_share * duals[: self.rate_count].reshape(-1, 2)
        return rate_prices, duals[self.rate_count :]

    def _exclude_unreachable(self, columns: Indexes) -> None:
        """Give no weight to those of the columns whose rule, used alone, would have a rate that no solution has.

        Every threshold of a group inside its hull is tied, and nearly all are far from the optimal rates.
        """
        lowest, highest = np.full(self.rate_count, -INFINITY), np.full(self.rate_count, INFINITY)
        for rate, direction in enumerate(np.eye(self.rate_count)):
            with suppress(FairopsError):  # a rate that the solver cannot bound excludes nothing
                lowest[rate], highest[rate] = self.minimize(direction), -self.minimize(-direction)
        for column in columns.tolist():
            _, rows, values = self._highs.getColEntries(column)
            is_rate = rows < self.rate_count
            rates, own = rows[is_rate], self._explore_share - values[is_rate]
            if np.any(own < lowest[rates] - _MARGIN) or np.any(own > highest[rates] + _MARGIN):
                self._highs.changeColBounds(column, 0.0, 0.0)

    def _add_rates_and_mixtures(self, mixtures: int) -> None:
        """Add the rate variables, and the first two kinds of row, which `add_columns` later fills in."""
        self._highs.addVars(self.rate_count, np.zeros(self.rate_count), np.full(self.rate_count, INFINITY))
        for rate in range(self.rate_count):
            self._add_row({rate: 1.0}, self._explore_share, self._explore_share)
        for _ in range(mixtures):
            self._add_row({}, 1, 1)

    def _add_parity(self, settings: FitSettings, reference: int | None) -> None:
        """Add the rows that keep the criterion's gaps within the tolerance, and the impact ratio above its floor."""
        for kind in CRITERIA[settings.criterion].equalizes:
            lowest, highest = self._add_extremes(kind)
            self._add_row({highest: 1, lowest: -1}, -INFINITY, settings.tolerance)
        if settings.min_impact_ratio:
            lowest, highest = self._add_extremes("selection_rate", reference)
            self._add_row({lowest: 1, highest: -settings.min_impact_ratio}, 0, INFINITY)

    def _add_extremes(self, kind: Rate, reference: int | None = None) -> tuple[int, int]:
        """Add two variables that every compared group's rate of this kind lies between, and return their columns.

        With a `reference`, only that group's rate must lie below the higher one.
        """
        lowest = self.column_count
        highest = lowest + 1
        self._highs.addVars(2, np.zeros(2), np.full(2, INFINITY))
        # Each kind of rate is an average of the TPR and the FPR, weighted by the people in its denominator.
        in_denominator = {"tpr": [1, 0], "fpr": [0, 1], "selection_rate": [1, 1]}[kind]
        for group, people in enumerate(self._compared_totals * in_denominator):
            unobservable = self._unobservable[group] if kind == "selection_rate" else 0.0
            denominator = people.sum() + unobservable
            if denominator > 0:
                rate = {2 * group + i: share for i, share in enumerate(people / denominator) if share}
                negated = {column: -share for column, share in rate.items()}
                explored = self._explore_share * unobservable / denominator
                # These two rows say that lowest <= rate + explored <= highest.
                above_lowest = self._add_row(rate | {lowest: -1}, -explored, INFINITY)
                self.parity_rows[group][above_lowest] = -explored
                if reference in (None, group):
                    below_highest = self._add_row(negated | {highest: 1}, explored, INFINITY)
                    self.parity_rows[group][below_highest] = explored
        return lowest, highest

    def _add_lowest_tpr(self, settings: FitSettings) -> int:
        """Add a variable that, with `min_tpr` set, no compared group's TPR may fall below, and return its column."""
        lowest_tpr = self.column_count
        self._highs.addVar(0.0, 1.0)
        if settings.min_tpr:
            for group in np.flatnonzero(self._compared_totals[:, 0] > 0):
                self._add_row({2 * int(group): 1, lowest_tpr: -1}, 0, INFINITY)
        return lowest_tpr

    def _add_row(self, terms: Mapping[int, float], low: float, high: float) -> int:
        """Add the constraint low <= sum(coefficient * column) <= high, and return its row. `terms` is by column."""
        columns = np.array(list(terms), np.int32)
        coefficients = np.array(list(terms.values()), float)
        self._highs.addRow(low, high, len(terms), columns, coefficients)
        return int(self._highs.getNumRow()) - 1

    def _set_costs(self, columns: Indexes, costs: Floats) -> None:
        self._highs.changeColsCost(len(columns), columns.astype(np.int32), costs)
