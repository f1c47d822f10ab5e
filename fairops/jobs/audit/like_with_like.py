"""Adds the stratified and adjusted comparisons, and the amounts, to the rows of an audit's tables."""

import math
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
            if self.visible is None or count_informative_people(own, theirs) >= LEAST_CELL:
                stratified = compare_within_segments(own, theirs, self._count_comparisons())
                row["stratified"] = stratified if is_exact else _round_figures(stratified)

    def add_adjusted(self, cells: Cells, terms: Terms, is_exact: bool) -> float:
        """Add the comparisons under the controls, and return how many people's decisions the model finds certain."""
        members, reference = self._list_members(self.visible), self._find_reference()
        is_small_enough = len(members) <= MAX_GROUPS_IN_MODEL
        model = None
        for index, row in enumerate(self.table["rows"]):
            row["adjusted"] = None
            if reference is None or index == reference or row["excluded"]:
                continue
            if not is_small_enough:
                row["adjusted"] = leave_unadjusted("too_many_groups")
            elif not self._is_compared(index, members):
                row["adjusted"] = leave_unadjusted("withheld")
            else:
                model = model or AdjustedModel(_regroup(cells, members, len(self.sizes)), len(members), terms)
                adjusted = model.compare(index, reference, self._count_comparisons())
                row["adjusted"] = adjusted if is_exact else _round_figures(adjusted)
        return model.fixed_people if model else 0.0

    def add_amounts(self, regressions: Regressions, by_outcome: bool) -> None:
        """Add each amount's means and differences, and with `by_outcome`, those among the people of each outcome."""
        for row in self.table["rows"]:
            row["amounts"] = {}
        terms = regressions.terms if len(self.table["rows"]) <= MAX_GROUPS_IN_MODEL else None
        for name, summed in regressions.amounts.items():
            visible = _restrict_amount(self.visible, summed) if self.visible else None
            for row, amount in zip(self.table["rows"], self._compare(summed, terms, visible, by_outcome), strict=True):
                row["amounts"][name] = amount

    def _compare(
        self, summed: SummedAmount, terms: Terms | None, visible: Visible | None, by_outcome: bool
    ) -> list[Amount]:
        cells, reference, comparisons = summed.counted.cells, self._find_reference(), self._count_comparisons()

        def compare(of_cells: Cells, members: list[list[int]]) -> list[AmountFigures]:
            regrouped = _regroup(of_cells, members, len(self.sizes))
            figures = compare_amounts(regrouped, len(members), reference, terms, summed.unit, comparisons)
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
        return max(groups - 1 if self.table["reference_named"] else math.comb(groups, 2), 1)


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


def _round_figures(value: Rounded) -> Rounded:
    """Return the same figures to three significant digits, from which no small count can be worked back."""
    if isinstance(value, dict):
        return cast(Rounded, {name: _round_figures(each) for name, each in value.items()})
    if isinstance(value, list):
        return cast(Rounded, [_round_figures(each) for each in value])
    return cast(Rounded, float(f"{value:.3g}")) if isinstance(value, float) else value
