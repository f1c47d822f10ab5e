"""Cell suppression: withholding an audit's figures so that no sum or difference of the rest is about very few people.

A cell is one combination of all the protected columns, and each row of a table adds up some cells. A small cell is
withheld. If the published rows and cells would still give it away by subtraction, the smallest other cell in that
subtraction is withheld too, and where there is none, the smallest row.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairops.core.audit.sample import ACCEPTED, DECLINED, HELD, Breakdown, Sample
from fairops.core.counts import FAVORABLE, IMMATURE, UNFAVORABLE, UNLABELLED, Floats, Mask
from fairops.limits import LEAST_CELL
from fairops.results.audit import FigureKind

_ZERO = 1e-9  # a smaller coefficient is rounding error
_SLIGHT_PART_OF_COMBINATION = 0.2  # of a row of several columns, to leave out people who have no outcome
_SLIGHT_PART = 0.05  # the largest share of a large row's people that may be left out of it


@dataclass(frozen=True)
class Withheld:
    """For each kind of figure, the sets of cells whose sum may not be published."""

    sums: dict[FigureKind, set[frozenset[int]]]

    def get_kinds(self, cells: Sequence[int]) -> list[FigureKind]:
        """Return the kinds of figure that are withheld for the sum of these cells. "decisions" stands for all kinds."""
        kinds = [kind for kind, hidden in self.sums.items() if frozenset(cells) in hidden]
        return ["decisions"] if "decisions" in kinds else kinds


def choose_withheld(samples: Sequence[Sample], breakdowns: Sequence[Breakdown], scored: bool) -> Withheld:
    """Return the cells and the rows to withhold, for each kind of figure. `samples` has an item for each cell."""
    # A row of a single cell is that cell, so only the rows of several are listed.
    row_cells = sorted(
        {frozenset(cells) for breakdown in breakdowns for cells in breakdown.members if len(cells) > 1}, key=sorted
    )
    rows = np.zeros((len(row_cells), len(samples)))
    for index, cells in enumerate(row_cells):
        rows[index, list(cells)] = 1
    design_effects = np.array([[sample.design_effect] for sample in samples])
    decision_sizes = np.array([count_people_behind_decisions(sample.decisions) for sample in samples]) / design_effects
    outcome_sizes = np.array([count_people_behind_outcomes(sample.decisions) for sample in samples]) / design_effects
    people = decision_sizes[:, 0]

    def as_sets(cell_mask: Mask, row_mask: Mask) -> set[frozenset[int]]:
        single_cells = {frozenset([int(cell)]) for cell in np.flatnonzero(cell_mask)}
        return single_cells | {cells for cells, is_hidden in zip(row_cells, row_mask, strict=False) if is_hidden}

    no_cells, no_rows = np.zeros(len(samples), bool), np.zeros(len(row_cells), bool)
    hidden_cells, hidden_rows = suppress(rows, decision_sizes, people, no_cells, no_rows)
    withheld: dict[FigureKind, set[frozenset[int]]] = {"decisions": as_sets(hidden_cells, hidden_rows)}
    if any(np.delete(sample.decisions, UNLABELLED, axis=0).any() for sample in samples):
        all_sizes = np.c_[decision_sizes, outcome_sizes]
        withheld["outcomes"] = as_sets(*suppress(rows, all_sizes, people, hidden_cells, hidden_rows))
    if scored:
        # Everyone knows that half of all people are above the median, so that sum is as good as published.
        with_total = np.vstack([rows, np.ones(len(samples))])
        withheld["scoring rate"] = as_sets(
            *suppress(with_total, decision_sizes, people, hidden_cells, np.r_[hidden_rows, False])
        )
    return Withheld(withheld)


def choose_left_out(samples: Sequence[Sample], breakdowns: Sequence[Breakdown]) -> list[int]:
    """Return small cells that are better left out of every figure than protected by withholding large ones.

    Those are the cells that are a slight part of each large row, and those with an unknown value, which the
    difference between two tables' totals would give away whatever else is withheld.
    """
    small = {cell for cell, sample in enumerate(samples) if 0 < sample.people < LEAST_CELL * sample.design_effect}
    if not small:
        return []
    in_every_table = set(small)
    for breakdown in breakdowns:
        in_every_table &= {cell for cells in breakdown.members for cell in cells}
    in_sizeable_part = _find_sizeable_parts({cell: samples[cell].people for cell in small}, breakdowns, _SLIGHT_PART)
    return sorted(small - (in_sizeable_part & in_every_table))


def choose_few_without_outcome(samples: Sequence[Sample], breakdowns: Sequence[Breakdown]) -> list[tuple[int, int]]:
    """Return the pairs of a cell and a label whose few people are better left out than the cell's outcomes withheld.

    The label is UNLABELLED or IMMATURE. All who were accepted, less the labelled ones, would give their decisions.
    """
    pairs = []
    people: dict[int, float] = defaultdict(float)
    for cell, sample in enumerate(samples):
        for label in (UNLABELLED, IMMATURE):
            decided = float(sample.decisions[label, :HELD].sum())
            # A cell that has nobody else is withheld whole, if it is this small.
            if decided < sample.decisions[:, :HELD].sum() and not is_large(np.array([decided / sample.design_effect])):
                pairs.append((cell, label))
                people[cell] += decided
    # One small combination that kept its few would cost the outcomes of every large row that it is in.
    combinations = [breakdown for breakdown in breakdowns if len(breakdown.by) > 1]
    columns = [breakdown for breakdown in breakdowns if len(breakdown.by) <= 1]
    in_sizeable_part = _find_sizeable_parts(people, columns, _SLIGHT_PART)
    in_sizeable_part |= _find_sizeable_parts(people, combinations, _SLIGHT_PART_OF_COMBINATION)
    return [(cell, label) for cell, label in pairs if cell not in in_sizeable_part]


def _find_sizeable_parts(people: Mapping[int, float], breakdowns: Sequence[Breakdown], share: float) -> set[int]:
    """Return those of the cells in a large row that would lose more than a share of itself without these `people`."""
    found: set[int] = set()
    for breakdown in breakdowns:
        for cells, size in zip(breakdown.members, breakdown.sizes, strict=True):
            members = [cell for cell in cells if cell in people]
            if size >= LEAST_CELL and sum(people[cell] for cell in members) > share * size:
                found.update(members)
    return found


def count_people_behind_decisions(decisions: Floats) -> Floats:
    """Return the numbers of people that a cell's figures on decisions describe: everyone, and those not held.

    `decisions` is people by label and decision.
    """
    return np.array([decisions.sum(), decisions[:, :HELD].sum()])


def count_people_behind_outcomes(decisions: Floats) -> Floats:
    """Return the numbers of people that a cell's figures on outcomes describe.

    Those without an outcome are among them, since everyone's decisions less the labelled people's leave theirs.
    """
    return np.concatenate([count_labelled_people(decisions), decisions[UNLABELLED:, :HELD].sum(axis=1)])


def count_labelled_people(decisions: Floats) -> Floats:
    """Return the numbers of labelled people that a cell's figures on outcomes describe.

    They are the favorable, the unfavorable, the accepted and the declined. Each must be large, because whoever knows
    the few who were accepted would read their outcomes, and the other way round.
    """
    by_label = decisions[[FAVORABLE, UNFAVORABLE], :HELD].sum(axis=1)
    return np.concatenate([by_label, decisions[:UNLABELLED, [ACCEPTED, DECLINED]].sum(axis=0)])


def is_large(sizes: Floats) -> Mask:
    """Return whether every size along the last axis is either zero or enough people to publish."""
    large: Mask = np.all((sizes == 0) | (sizes >= LEAST_CELL - 1e-6), axis=-1)
    return large


def suppress(rows: Floats, sizes: Floats, people: Floats, hidden_cells: Mask, hidden_rows: Mask) -> tuple[Mask, Mask]:
    """Return masks of the cells and the rows to withhold, which include those that are already hidden.

    `rows` is by row and cell, with a 1 where the row includes the cell. `sizes` has, for each cell, the numbers that
    must all be large. Where there is a choice, the cell or the row with the fewest `people` is withheld.
    """
    small = ~is_large(sizes)
    rows = rows * (people > 0)  # an empty cell is known to add nothing, so withholding it would protect no one
    hidden_cells = hidden_cells | small
    hidden_rows = hidden_rows | ~is_large(rows @ sizes)
    while disclosures := _find_disclosures(rows * ~hidden_rows[:, None], sizes, small, hidden_cells):
        hidden_before = hidden_cells.copy()
        for cell_coefficients, _ in disclosures:
            published = np.flatnonzero((np.abs(cell_coefficients) > _ZERO) & ~hidden_before)
            if len(published):
                hidden_cells[published[np.argmin(people[published])]] = True
        # A row tells the reader more than a cell, so one is withheld only when no cell will do.
        if np.array_equal(hidden_cells, hidden_before):
            _, row_coefficients = disclosures[0]
            used_rows = np.flatnonzero((np.abs(row_coefficients) > _ZERO) & ~hidden_rows)
            hidden_rows[used_rows[np.argmin(rows[used_rows] @ people)]] = True
    return hidden_cells, hidden_rows


def _find_disclosures(rows: Floats, sizes: Floats, small: Mask, hidden: Mask) -> list[tuple[Floats, Floats]]:
    """Return the linear combinations of rows that, once published cells are subtracted, describe too few people.

    Each is a pair: its coefficients on the cells, and its coefficients on the rows. Gaussian elimination first cancels
    the large hidden cells. What remains spans all that can be learnt of small cells alone. That is harmless if it falls
    into separate sums, each of enough people.
    """
    with_hidden_cells = np.flatnonzero(rows[:, hidden].any(axis=1))
    # The identity on the right records which of the rows each combination is made of.
    matrix = np.c_[rows[with_hidden_cells], np.eye(len(rows))[with_hidden_cells]]
    can_be_pivot = np.ones(len(with_hidden_cells), bool)
    small_pivots = []
    for cell in (*np.flatnonzero(hidden & ~small), *np.flatnonzero(small)):
        has_cell = np.abs(matrix[:, cell]) > _ZERO
        if (has_cell & can_be_pivot).any():
            pivot = int(np.argmax(has_cell & can_be_pivot))
            can_be_pivot[pivot] = has_cell[pivot] = False
            matrix[has_cell] -= np.outer(matrix[has_cell, cell] / matrix[pivot, cell], matrix[pivot])
            if small[cell]:
                small_pivots.append(pivot)
    cell_coefficients, row_coefficients = np.split(matrix[small_pivots], [rows.shape[1]], axis=1)
    # By combination and cell. Two combinations that share a small cell could be subtracted from each other.
    small_cells_used = (np.abs(cell_coefficients) > _ZERO) & small
    overlaps = (small_cells_used & (small_cells_used.sum(axis=0) > 1)).any(axis=1)
    unsafe = overlaps | ~is_large(small_cells_used @ sizes)
    return list(zip(cell_coefficients[unsafe], row_coefficients[unsafe], strict=True))
