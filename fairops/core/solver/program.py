"""The one linear program behind every criterion, tolerance and side constraint.

Each group has a TPR and an FPR variable, tied to a mixture of candidate rules. A lowest and a highest
variable per rate bound the gap, which keeps the program linear in the number of groups.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import highspy
import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.counts import Floats, Indexes
from fairops.criteria import CRITERIA, Rate
from fairops.errors import FairopsError

INFINITY = highspy.kHighsInf
_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_max_nodes": 200,  # not a time limit, so that every run ends alike
}


def solver_failed(reason: str) -> FairopsError:
    return FairopsError(
        "solver_failed",
        f"The solver gave no usable rule: {reason}.",
        "Nothing was stored. Try a small tolerance, and report this as a bug.",
    )


class Program:
    def __init__(self, totals: Floats, unseen: Floats, settings: FitSettings, mixtures: int, compared: int) -> None:
        """`totals` holds each group's favorable and unfavorable people. Rates are laid out alike.

        `unseen` holds each group's other people, who are accepted only to explore. Parity and floors are for
        the first `compared` groups.
        """
        self.highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in _OPTIONS.items():
            self.highs.setOptionValue(option, value)
        self.groups = len(totals)
        self._totals = totals[:compared]
        self._unseen = unseen
        self._explore = settings.explore_share
        self._scale = 1 - settings.explore_share
        costs = np.array([-settings.false_negative_cost, settings.false_positive_cost])
        self.selection: Floats = (totals / (totals.sum() + unseen.sum())).ravel()
        self.explored: float = self._explore * unseen.sum() / (totals.sum() + unseen.sum())
        # Costs near 1 keep the solver's tolerances meaningful for any number of groups.
        self.loss: Floats = (totals / totals.sum() * costs / np.abs(costs).max()).ravel() * self.groups
        self.parity_rows: dict[int, dict[int, float]] = defaultdict(dict)  # by group, each row's floor

        rates = 2 * self.groups
        self.highs.addVars(rates, np.zeros(rates), np.full(rates, INFINITY))
        for rate in range(rates):
            self.add_row({rate: 1.0}, settings.explore_share, settings.explore_share)
        for _ in range(mixtures):
            self.add_row({}, 1, 1)
        for kind in CRITERIA[settings.criterion].equalizes:
            lowest, highest = self._add_extremes(kind)
            self.add_row({highest: 1, lowest: -1}, -INFINITY, settings.tolerance)
        if settings.min_impact_ratio:
            lowest, highest = self._add_extremes("selection_rate")
            self.add_row({lowest: 1, highest: -settings.min_impact_ratio}, 0, INFINITY)
        self._lowest_tpr = self.highs.getNumCol()
        self.highs.addVar(0.0, 1.0)
        for group in np.flatnonzero(totals[:compared, 0] > 0) if settings.min_tpr else []:
            self.add_row({2 * int(group): 1, self._lowest_tpr: -1}, 0, INFINITY)
        self._selection_row = self.add_row(dict(enumerate(self.selection)), -INFINITY, INFINITY)
        self.first_rule: int = self.highs.getNumCol()

    def add_row(self, terms: Mapping[int, float], low: float, high: float) -> int:
        columns, values = np.array(list(terms), np.int32), np.array(list(terms.values()), float)
        self.highs.addRow(low, high, len(terms), columns, values)
        return int(self.highs.getNumRow()) - 1

    def set_selection(self, low: float | None, high: float | None) -> None:
        ends = (low or -INFINITY, INFINITY if high is None else high)
        self.highs.changeRowBounds(self._selection_row, *(end - self.explored for end in ends))

    def set_min_tpr(self, floor: float, reward: float = 0.0) -> None:
        """With a reward, minimizing also seeks the highest floor."""
        self.highs.changeColBounds(self._lowest_tpr, floor, 1.0)
        self.highs.changeColCost(self._lowest_tpr, -reward)

    def add_rules(self, mixture: int, groups: Sequence[int], rates: Floats) -> None:
        """Offer rules to a mixture. A row of `rates` is one rule's TPR and FPR in each of `groups`."""
        count = len(rates)
        rows = np.r_[(2 * np.array(groups)[:, None] + [0, 1]).ravel(), 2 * self.groups + mixture]
        values = np.c_[-self._scale * rates, np.ones(count)].ravel()
        starts = np.arange(count, dtype=np.int32) * len(rows)
        zeros, indexes = np.zeros(count), np.tile(rows, count).astype(np.int32)
        self.highs.addCols(count, zeros, zeros, zeros + INFINITY, len(values), starts, indexes, values)

    def set_costs(self, columns: Indexes, costs: Floats) -> None:
        self.highs.changeColsCost(len(columns), columns.astype(np.int32), costs)

    def minimize(self, costs: Floats) -> float:
        """The least weighted sum of the rates. Callers only pose programs that have one."""
        self.set_costs(np.arange(2 * self.groups), costs)
        self.highs.run()
        if self.highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            # A warm start can stall on these degenerate programs where a cold one does not.
            self.highs.clearSolver()
            self.highs.run()
        if (status := self.highs.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise solver_failed(f"it ended with {self.highs.modelStatusToString(status)!r}")
        return float(self.highs.getObjectiveValue())

    def has_one_optimum(self) -> bool:
        """Whether the optimal rates stay put when the loss is tilted slightly, one way and the other."""
        rates, _ = self.solution()
        tilt = 1e-6 * np.cos(np.arange(len(rates)) * 2.4 + 1) * (self.selection > 0)
        moved = False
        for costs in (self.loss + tilt, self.loss - tilt):
            self.minimize(costs)
            tilted, _ = self.solution()
            moved |= bool(np.abs(tilted - rates).max() > 1e-7 and self.loss @ (tilted - rates) < 1e-11)
        self.minimize(self.loss)
        return not moved

    def solution(self) -> tuple[Floats, Floats]:
        """The rates, and the weight of each rule in the order offered."""
        values = np.array(self.highs.getSolution().col_value)
        return values[: 2 * self.groups], values[self.first_rule :]

    def duals(self) -> Floats:
        return np.array(self.highs.getSolution().row_dual)

    def prices(self) -> tuple[Floats, Floats]:
        """A rule's reduced cost is its rates times the first, minus its mixture's entry in the second."""
        duals = self.duals()
        return self._scale * duals[: 2 * self.groups].reshape(-1, 2), duals[2 * self.groups :]

    def _add_extremes(self, kind: Rate) -> tuple[int, int]:
        lowest = int(self.highs.getNumCol())
        self.highs.addVars(2, np.zeros(2), np.full(2, INFINITY))
        counted = self._totals * {"tpr": [1, 0], "fpr": [0, 1], "selection_rate": [1, 1]}[kind]
        unseen = self._unseen * (kind == "selection_rate")
        for group, people in enumerate(counted):
            if (whole := people.sum() + unseen[group]) > 0:
                rate = {2 * group + i: share for i, share in enumerate(people / whole) if share}
                negated = {column: -share for column, share in rate.items()}
                explored = self._explore * unseen[group] / whole
                for terms, low in ((rate | {lowest: -1}, -explored), (negated | {lowest + 1: 1}, explored)):
                    self.parity_rows[group][self.add_row(terms, low, INFINITY)] = low
        return lowest, lowest + 1
