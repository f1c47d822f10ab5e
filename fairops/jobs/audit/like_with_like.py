"""Adds the stratified and adjusted comparisons, and the amounts, to the rows of an audit's tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from fairops.core.audit.adjusted import AdjustedModel, leave_unadjusted
from fairops.core.audit.amounts import compare_amounts, leave_unmeasured
from fairops.core.audit.disclosure import is_large
from fairops.core.audit.parts import PartCounts, Visible
from fairops.core.audit.regression import Cells, Terms
from fairops.core.audit.sample import HELD, Breakdown
from fairops.core.audit.stratified import SegmentCounts, compare_within_segments, count_informative_people
from fairops.core.counts import FAVORABLE, UNFAVORABLE, Floats, Mask
from fairops.jobs.audit.regressions import Regressions, SummedAmount
from fairops.limits import LEAST_CELL, MAX_GROUPS_IN_MODEL
from fairops.results.audit import Amount, AmountFigures, AuditTable, Outcome

Rounded = TypeVar("Rounded")
_MOST_PARTS_SOLVABLE = 10
_OUTCOMES: dict[Outcome, int] = {"favorable": FAVORABLE, "unfavorable": UNFAVORABLE}


@dataclass(frozen=True)
class TableComparer:
    """Compares each row of one table with its reference group.

    For the edition that may be handed on, `visible` has the cells that its tables show. Only those are used, so that
    no figure here says more about the others than the tables do.
    """

    table: AuditTable
    breakdown: Breakdown
    sizes: Floats  # the people of each cell
    visible: Visible | None
    tables: int = 1  # how many like tables share the 5% of their tests, as months do

    def add_stratified(self, segments: PartCounts, is_exact: bool) -> None:
        """Add the comparisons within segments. Unless `is_exact`, they are rounded, to hide the counts behind them."""
        members, reference = self._list_members(self.visible), self._find_reference()

        def add_up(cells: list[int]) -> SegmentCounts:
            people, clustered = (
                sums[:, cells, :, :HELD].sum(axis=(1, 2)) for sums in (segments.people, segments.clustered)
            )
            return SegmentCounts(people, clustered)

        for index, row in enumerate(self.table["rows"]):
            row["stratified"] = None
            if reference is None or not self._is_compared(index, members):
                continue
            own, theirs = add_up(members[index]), add_up(members[reference])
            is_safe = is_exact or not any(can_be_solved_for(each.people, each.clustered) for each in (own, theirs))
            if self.visible is None or (is_safe and count_informative_people(own, theirs) >= LEAST_CELL):
                stratified = compare_within_segments(own, theirs, self._count_comparisons())
                row["stratified"] = stratified if is_exact else round_figures(stratified)

    def add_adjusted(self, cells: Cells, terms: Terms, is_exact: bool) -> float:
        """Add the comparisons under the controls, and return how many people's decisions the model finds certain."""
        members, reference = self._list_members(self.visible), self._find_reference()
        is_small_enough = len(members) <= MAX_GROUPS_IN_MODEL
        regrouped, model = _regroup(cells, members, len(self.sizes)), None
        for index, row in enumerate(self.table["rows"]):
            row["adjusted"] = None
            if reference is None or index == reference or row["excluded"]:
                continue
            if not is_small_enough:
                row["adjusted"] = leave_unadjusted("too_many_groups")
            elif not self._is_compared(index, members):
                row["adjusted"] = leave_unadjusted("withheld")
            else:
                model = model or AdjustedModel(regrouped, len(members), terms)
                adjusted = model.compare(index, reference, self._count_comparisons())
                if is_exact:
                    row["adjusted"] = adjusted
                elif any(can_be_solved_for(*_sum_by_levels(regrouped, terms, each)) for each in (index, reference)) or (
                    not adjusted["reason"] and model.count_people_behind(index, reference) < LEAST_CELL
                ):
                    row["adjusted"] = leave_unadjusted("withheld")
                else:
                    row["adjusted"] = round_figures(adjusted)
        return model.fixed_people if model else 0.0

    def add_amounts(
        self, regressions: Regressions, by_outcome: bool, is_exact: bool, series: Sequence[Regressions] = ()
    ) -> None:
        """Add each amount's means and differences, and with `by_outcome`, those among the people of each outcome.

        A cell is shown in all tables of a `series` or in none, since the whole less the others would give it away.
        """
        for row in self.table["rows"]:
            row["amounts"] = {}
        terms = regressions.terms if len(self.table["rows"]) <= MAX_GROUPS_IN_MODEL else None
        for name, summed in regressions.amounts.items():
            visible = self.visible
            for each in (regressions, *series):
                if visible and name in each.amounts:
                    visible = _restrict_amount(visible, each.amounts[name])
            amounts = self._compare(summed, terms, visible, by_outcome, is_exact)
            for row, amount in zip(self.table["rows"], amounts, strict=True):
                row["amounts"][name] = amount

    def _compare(
        self, summed: SummedAmount, terms: Terms | None, visible: Visible | None, by_outcome: bool, is_exact: bool
    ) -> list[Amount]:
        cells, reference, comparisons = summed.counted.cells, self._find_reference(), self._count_comparisons()
        least_people = 2 if is_exact else LEAST_CELL

        def compare(of_cells: Cells, members: list[list[int]]) -> list[AmountFigures]:
            regrouped = _regroup(of_cells, members, len(self.sizes))
            figures = compare_amounts(
                regrouped, len(members), reference, terms, summed.number.unit, comparisons, least_people
            )
            if not is_exact:
                for own in figures:
                    own["adjusted_difference"] = round_figures(own["adjusted_difference"])
                    own["adjusted_difference_interval"] = round_figures(own["adjusted_difference_interval"])
                    own["adjusted_p_value"] = round_figures(own["adjusted_p_value"])
            return [
                own if cells_of_row else leave_unmeasured(None)
                for own, cells_of_row in zip(figures, members, strict=True)
            ]

        amounts: list[Amount] = [{**each, "by_outcome": {}} for each in compare(cells, self._list_members(visible))]
        if by_outcome:
            members = self._list_members(Visible(visible.outcomes, visible.outcomes) if visible else None)
            for outcome, label in _OUTCOMES.items():
                of_outcome = cells.take(np.flatnonzero(cells.codes == label))
                for amount, figures in zip(amounts, compare(of_outcome, members), strict=True):
                    amount["by_outcome"][outcome] = figures
        return amounts

    def _list_members(self, visible: Visible | None) -> list[list[int]]:
        return visible.list_members(self.breakdown, self.sizes) if visible else self.breakdown.members

    def _find_reference(self) -> int | None:
        return self.breakdown.groups.index(self.table["reference"]) if self.table["reference"] else None

    def _is_compared(self, index: int, members: list[list[int]]) -> bool:
        reference = self._find_reference()
        if reference is None or index == reference or self.table["rows"][index]["excluded"]:
            return False
        return bool(members[index] and members[reference])

    def _count_comparisons(self) -> int:
        """Return how many comparisons share the 5%: every pair of groups, unless the reference was named beforehand."""
        groups = sum(bool(row["count"]) and not row["excluded"] for row in self.table["rows"])
        return self.tables * max(groups - 1 if self.table["reference_named"] else math.comb(groups, 2), 1)


def _restrict_amount(visible: Visible, summed: SummedAmount) -> Visible:
    """Return those of the visible cells in which enough people have the amount, in all and with each label."""
    cells, size = summed.counted.cells, len(visible.decisions)
    places = cells.groups * 3 + cells.codes
    people = np.bincount(places, cells.people.weights, 3 * size).astype(float).reshape(size, 3)
    clustered = np.bincount(places, cells.clustered.weights, 3 * size).astype(float).reshape(size, 3)

    def are_enough(people: Floats, clustered: Floats) -> Mask:
        return is_large(np.divide(people**2, clustered, out=np.zeros(people.shape), where=clustered > 0))

    in_all = visible.decisions & are_enough(people.sum(axis=1, keepdims=True), clustered.sum(axis=1, keepdims=True))
    return Visible(in_all, in_all & visible.outcomes & are_enough(people, clustered))


def can_be_solved_for(people: Floats, clustered: Floats) -> bool:
    """Return whether trying all tables against a few rounded figures could reveal the decisions of very few people.

    The arrays are one group's, by part and decision. With many parts there are far more tables than digits.
    """
    people, clustered = people.sum(axis=1), clustered.sum(axis=1)
    independent = people[people > 0] ** 2 / clustered[people > 0]
    in_small_parts = independent[~is_large(independent[:, None])].sum()
    return len(independent) <= _MOST_PARTS_SOLVABLE and not is_large(np.array([in_small_parts]))


def _sum_by_levels(cells: Cells, terms: Terms, group: int) -> tuple[Floats, Floats]:
    """Return a group's people and their clustered weights, by combination of categories and by decision.

    With a numeric control no list of tables could be tried, so there is nothing to return.
    """
    own = np.flatnonzero(cells.groups == group) if not terms.numeric else np.zeros(0, np.intp)
    combinations, parts = np.unique(cells.levels[own], axis=0, return_inverse=True)
    sums = np.zeros((2, len(combinations), 2))
    for total, weights in zip(sums, (cells.people.weights, cells.clustered.weights), strict=True):
        np.add.at(total, (parts.ravel(), cells.codes[own]), weights[own])
    return sums[0], sums[1]


def has_only_large_cells(cells: Cells) -> bool:
    """Return whether every combination of group, controls and decision has enough people to be listed."""
    return bool(is_large(cells.people.weights**2 / cells.clustered.weights))


def _regroup(cells: Cells, members: list[list[int]], size: int) -> Cells:
    """Return the cells that belong to a table's rows, each with its row as its group."""
    rows = np.full(size, -1)
    for row, own in enumerate(members):
        rows[own] = row
    kept = np.flatnonzero(rows[cells.groups] >= 0)
    return cells.take(kept, rows[cells.groups[kept]])


def round_figures(value: Rounded) -> Rounded:
    """Return the same figures to three significant digits, from which no small count can be worked back."""
    if isinstance(value, dict):
        return cast(Rounded, {name: round_figures(each) for name, each in value.items()})
    if isinstance(value, list):
        return cast(Rounded, [round_figures(each) for each in value])
    return cast(Rounded, float(f"{value:.3g}")) if isinstance(value, float) else value
