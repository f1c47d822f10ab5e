"""Overrides by group and direction, and each group's rates before and after them.

A cell is one combination of all the protected columns, and each row of a table adds up some cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairops.core.audit.disclosure import count_people_behind_outcomes, is_large, suppress
from fairops.core.audit.sample import ACCEPTED, DECLINED, HELD, Breakdown, LabelStatus, Sample, as_headcount
from fairops.core.audit.tables import RatioSettings, build_table
from fairops.core.counts import UNLABELLED, Floats
from fairops.results.audit import AuditRow, FigureKind
from fairops.results.overrides import DIRECTIONS, Direction, OverrideGroup, OverrideRates, OverrideTable

# The pairs of the rule's decision and the person's that each direction stands for.
_PAIRS: dict[Direction, list[tuple[int, int]]] = {
    "to_accepted": [(DECLINED, ACCEPTED)],
    "to_declined": [(ACCEPTED, DECLINED)],
    "held_accepted": [(HELD, ACCEPTED)],
    "held_declined": [(HELD, DECLINED)],
    "upheld": [(DECLINED, DECLINED), (ACCEPTED, ACCEPTED)],
}
_CHANGING: list[Direction] = [direction for direction in DIRECTIONS if direction != "upheld"]

Hidden = set[frozenset[int]]  # the sets of cells whose sum may not be published


@dataclass(frozen=True)
class OverrideCounts:
    """The people whom a person decided. Both arrays are by cell, label, the rule's decision and the person's."""

    people: Floats
    independent: Floats  # how many independent people those are

    @property
    def has_small_figure(self) -> bool:
        """Whether any cell's overrides in some direction, or those of them with one outcome, are very few."""
        by_label = [_sum_direction(self.independent, direction) for direction in DIRECTIONS]
        return not all(is_large(np.c_[each.sum(axis=1), each[:, :UNLABELLED]]).all() for each in by_label)

    def only_of(self, samples: Sequence[Sample]) -> "OverrideCounts":
        """Return the counts without the cells that have nobody in `samples`, because they are left out of it."""
        kept = np.array([sample.people > 0 for sample in samples])[:, None, None, None]
        return OverrideCounts(self.people * kept, self.independent * kept)


@dataclass(frozen=True)
class _Withheld:
    """What an edition does not show: the counts of each direction, and the outcomes after the overrides."""

    counts: dict[Direction, Hidden]
    outcomes: Hidden


def build_override_tables(
    counts: OverrideCounts,
    samples: Sequence[Sample],
    breakdowns: Sequence[Breakdown],
    label_status: LabelStatus,
    ratios: RatioSettings,
    withheld_by_cell: Sequence[Sequence[FigureKind]] | None,
) -> list[OverrideTable]:
    """Return a table for each breakdown. `samples` has the rule's decisions in each cell.

    `withheld_by_cell` is what the rest of the edition withholds, or None in the edition that withholds nothing.
    """
    counts = counts.only_of(samples)
    after = np.array([sample.decisions for sample in samples]) - counts.people.sum(axis=3)
    after[:, :, :HELD] += counts.people.sum(axis=2)
    after = after.round(9).clip(0)  # fractional weights leave a trace where everyone was taken away
    withheld = _Withheld({direction: set() for direction in DIRECTIONS}, set())
    if withheld_by_cell is not None:
        withheld = _choose_withheld(counts, after, samples, breakdowns, withheld_by_cell)
    return [_build_table(breakdown, counts, after, withheld, label_status, ratios) for breakdown in breakdowns]


def _build_table(
    breakdown: Breakdown,
    counts: OverrideCounts,
    after: Floats,
    withheld: _Withheld,
    label_status: LabelStatus,
    ratios: RatioSettings,
) -> OverrideTable:
    """Return one breakdown's overrides and rates. `after` has the people by cell, label and issued decision."""
    kinds_by_row: list[list[FigureKind]] = []
    for cells in map(frozenset, breakdown.members):
        # The rates after, less those before, give the overrides.
        if any(cells in withheld.counts[direction] for direction in _CHANGING):
            kinds_by_row.append(["decisions"])
        else:
            kinds_by_row.append(["outcomes"] if cells in withheld.outcomes else [])
    samples = [
        replace(sample, decisions=after[cells].sum(axis=0))
        for sample, cells in zip(breakdown.samples, breakdown.members, strict=True)
    ]
    issued = replace(breakdown, samples=samples, withheld=kinds_by_row).without_withheld()
    table_before, table_after = (build_table(each, None, label_status, ratios) for each in (breakdown, issued))
    people = {direction: _sum_direction(counts.people, direction) for direction in DIRECTIONS}
    rows: list[OverrideGroup] = [
        {
            "group": row_before["group"],
            "people": {
                direction: None if frozenset(cells) in withheld.counts[direction] else as_headcount(each[cells].sum())
                for direction, each in people.items()
            },
            "before": _pick_rates(row_before),
            "after": None if "decisions" in row_after["withheld"] else _pick_rates(row_after),
        }
        for cells, row_before, row_after in zip(
            breakdown.members, table_before["rows"], table_after["rows"], strict=True
        )
    ]
    return {
        "by": breakdown.by,
        "reference_before": table_before["reference"],
        "reference_after": table_after["reference"],
        "rows": rows,
    }


def _choose_withheld(
    counts: OverrideCounts,
    after: Floats,
    samples: Sequence[Sample],
    breakdowns: Sequence[Breakdown],
    withheld_by_cell: Sequence[Sequence[FigureKind]],
) -> _Withheld:
    """Return the figures on very few overridden people, and those from which they could be worked out."""
    kinds_by_row = {
        frozenset(cells): kinds
        for breakdown in breakdowns
        for cells, kinds in zip(breakdown.members, breakdown.withheld, strict=True)
    }
    sums = [cells for cells in kinds_by_row if len(cells) > 1]
    rows = np.zeros((len(sums), len(samples)))
    for index, cells in enumerate(sums):
        rows[index, list(cells)] = 1
    single_cells = [frozenset([cell]) for cell in range(len(samples))]

    def find_hidden(*kinds: FigureKind) -> Hidden:
        """Return the cells and rows of which the rest of the edition withholds one of these kinds of figure."""
        listed = [*zip(single_cells, withheld_by_cell, strict=True), *kinds_by_row.items()]
        return {cells for cells, withheld in listed if set(withheld).intersection(kinds)}

    def hide(sizes: Floats, people: Floats, already: Hidden) -> Hidden:
        masks = (np.array([cells in already for cells in each], bool) for each in (single_cells, sums))
        hidden = np.concatenate(suppress(rows, sizes, people, *masks))
        return {cells for cells, is_hidden in zip([*single_cells, *sums], hidden, strict=True) if is_hidden}

    by_label = {direction: _sum_direction(counts.independent, direction) for direction in DIRECTIONS}
    hidden_counts = {
        direction: hide(each.sum(axis=1, keepdims=True), each.sum(axis=1), find_hidden("decisions"))
        for direction, each in by_label.items()
    }
    effects = np.array([[sample.design_effect] for sample in samples])
    behind_rates = np.array([count_people_behind_outcomes(cell) for cell in after]) / effects
    sizes = np.hstack([behind_rates, *(by_label[direction][:, :UNLABELLED] for direction in _CHANGING)])
    already = find_hidden("decisions", "outcomes").union(*(hidden_counts[direction] for direction in _CHANGING))
    # Only where overrides moved labelled people do the rates after them say anything new.
    moved = sum(by_label[direction][:, :UNLABELLED].sum(axis=1) for direction in _CHANGING)
    return _Withheld(hidden_counts, hide(sizes, np.asarray(moved), already))


def _sum_direction(people: Floats, direction: Direction) -> Floats:
    """Return the people who were overridden in one direction, by cell and label."""
    total: Floats = np.sum([people[:, :, rule, person] for rule, person in _PAIRS[direction]], axis=0)
    return total


def _pick_rates(row: AuditRow) -> OverrideRates:
    return {
        "count": row["count"],
        "selected": row["selected"],
        "selection_rate": row["selection_rate"],
        "selection_rate_interval": row["selection_rate_interval"],
        "impact_ratio": row["impact_ratio"],
        "below_four_fifths": row["below_four_fifths"],
        "significant": row["significant"],
        "tpr": row["tpr"],
        "fpr": row["fpr"],
    }
