"""Which of an audit's figures may be published, so that no sum or difference of them is about very few people.

A cell is one combination of all the protected columns, and each row of a table adds up some cells. A small cell is
withheld. If the published rows and cells would still give it away by subtraction, the smallest other cell in that
subtraction is withheld too, and where there is none, the smallest row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairops.core.audit.sample import ACCEPTED, DECLINED, HELD, Breakdown, Sample
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats
from fairops.limits import LEAST_CELL
from fairops.results.audit import FigureKind

Mask = NDArray[np.bool_]

_ZERO = 1e-9
_SLIGHT_PART = 0.05


@dataclass(frozen=True)
class Withheld:
    """For each kind of figure, the sets of cells whose sum may not be published."""

    sums: dict[FigureKind, set[frozenset[int]]]

    def of(self, cells: Sequence[int]) -> list[FigureKind]:
        kinds = [kind for kind, hidden in self.sums.items() if frozenset(cells) in hidden]
        return ["decisions"] if "decisions" in kinds else kinds


def choose_withheld(samples: Sequence[Sample], breakdowns: Sequence[Breakdown], scored: bool) -> Withheld:
    sums = sorted({frozenset(cells) for each in breakdowns for cells in each.members if len(cells) > 1}, key=sorted)
    rows = np.zeros((len(sums), len(samples)))
    for index, members in enumerate(sums):
        rows[index, list(members)] = 1
    effects = np.array([[sample.design_effect] for sample in samples])
    sizes = np.array([sizes_behind_decisions(sample.decisions) for sample in samples]) / effects
    labelled = np.array([sizes_behind_outcomes(sample.decisions) for sample in samples]) / effects
    cost = sizes[:, 0]

    def as_sets(hidden_cells: Mask, hidden_rows: Mask) -> set[frozenset[int]]:
        single = {frozenset([int(cell)]) for cell in np.flatnonzero(hidden_cells)}
        return single | {cells for cells, hidden in zip(sums, hidden_rows, strict=False) if hidden}

    cells, dropped = _protect(rows, sizes, cost, np.zeros(len(samples), bool), np.zeros(len(sums), bool))
    withheld: dict[FigureKind, set[frozenset[int]]] = {"decisions": as_sets(cells, dropped)}
    if labelled.any():
        withheld["outcomes"] = as_sets(*_protect(rows, np.c_[sizes, labelled], cost, cells, dropped))
    if scored:
        # Everyone knows that half of all people are above the median, so that sum is as good as published.
        with_total = np.vstack([rows, np.ones(len(samples))])
        withheld["scoring rate"] = as_sets(*_protect(with_total, sizes, cost, cells, np.r_[dropped, False]))
    return Withheld(withheld)


def choose_left_out(samples: Sequence[Sample], breakdowns: Sequence[Breakdown]) -> list[int]:
    """Return small cells that are better left out of every figure than protected by withholding large ones.

    Those are the cells that are a slight part of each large row, and those with an unknown value, which the
    difference between two tables' totals would give away whatever else is withheld.
    """
    small = {cell for cell, sample in enumerate(samples) if 0 < sample.people < LEAST_CELL * sample.design_effect}
    in_every_table, weighty = set(small), set()
    for each in breakdowns if small else ():
        in_every_table &= {cell for cells in each.members for cell in cells}
        for cells, size in zip(each.members, each.sizes, strict=True):
            few = small.intersection(cells)
            if size >= LEAST_CELL and sum(samples[cell].people for cell in few) > _SLIGHT_PART * size:
                weighty |= few
    return sorted(small - (weighty & in_every_table))


def sizes_behind_decisions(decisions: Floats) -> Floats:
    """From people by label and decision: everyone, and those who were decided."""
    return np.array([decisions.sum(), decisions[:, :HELD].sum()])


def sizes_behind_outcomes(decisions: Floats) -> Floats:
    """Whoever knows the few who were accepted would read their outcomes, and the other way round."""
    by_label = decisions[[FAVORABLE, UNFAVORABLE], :HELD].sum(axis=1)
    return np.concatenate([by_label, decisions[:UNLABELLED, [ACCEPTED, DECLINED]].sum(axis=0)])


def is_large(sizes: Floats) -> Mask:
    """Return whether each of the sizes along the last axis is nobody, or enough people."""
    large: Mask = np.all((sizes == 0) | (sizes >= LEAST_CELL - 1e-6), axis=-1)
    return large


def _protect(rows: Floats, sizes: Floats, cost: Floats, hidden: Mask, dropped: Mask) -> tuple[Mask, Mask]:
    """Return the cells and the rows to withhold, which include those that are given."""
    small = ~is_large(sizes)
    rows = rows * (cost > 0)  # a cell of nobody is known to add nothing, so withholding it would protect no one
    hidden, dropped = hidden | small, dropped | ~is_large(rows @ sizes)
    while exposures := _exposures(rows * ~dropped[:, None], sizes, small, hidden):
        before = hidden.copy()
        for of_cells, _ in exposures:
            if len(others := np.flatnonzero((np.abs(of_cells) > _ZERO) & ~before)):
                hidden[others[np.argmin(cost[others])]] = True
        # A row says more than a cell, so one only goes when no cell will do.
        if np.array_equal(hidden, before):
            used = np.flatnonzero((np.abs(exposures[0][1]) > _ZERO) & ~dropped)
            dropped[used[np.argmin(rows[used] @ cost)]] = True
    return hidden, dropped


def _exposures(rows: Floats, sizes: Floats, small: Mask, hidden: Mask) -> list[tuple[Floats, Floats]]:
    """Return combinations of rows that, less published cells, are about too few people: their cells and their rows.

    Gaussian elimination first cancels the large hidden cells. What remains spans all that can be learnt of small
    cells alone. That is harmless if it falls into separate sums, each of enough people.
    """
    touching = np.flatnonzero(rows[:, hidden].any(axis=1))
    matrix = np.c_[rows[touching], np.eye(len(rows))[touching]]
    unused, about_small = np.ones(len(touching), bool), []
    for cell in (*np.flatnonzero(hidden & ~small), *np.flatnonzero(small)):
        having = np.abs(matrix[:, cell]) > _ZERO
        if (having & unused).any():
            pivot = int(np.argmax(having & unused))
            unused[pivot] = having[pivot] = False
            matrix[having] -= np.outer(matrix[having, cell] / matrix[pivot, cell], matrix[pivot])
            if small[cell]:
                about_small.append(pivot)
    of_cells, of_rows = np.split(matrix[about_small], [rows.shape[1]], axis=1)
    supports = (np.abs(of_cells) > _ZERO) & small
    overlaps = (supports & (supports.sum(axis=0) > 1)).any(axis=1)
    unsafe = overlaps | ~is_large(supports @ sizes)
    return list(zip(of_cells[unsafe], of_rows[unsafe], strict=True))
