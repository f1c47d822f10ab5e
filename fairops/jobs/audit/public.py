"""Withholds an audit's figures on very few people, for the edition that may stand outside restricted/.

A cell is one combination of protected values. The rows of the audit's tables are sums of cells.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from fairops.core.audit.disclosure import (
    Withheld,
    choose_few_without_outcome,
    choose_left_out,
    choose_withheld,
    count_people_behind_decisions,
    count_people_behind_outcomes,
    is_large,
)
from fairops.core.audit.sample import Breakdown
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject
from fairops.limits import LEAST_CELL
from fairops.sqltext import literals
from fairops.warehouse.counts.cells import build_label_code, sum_into_array

_LONGEST_MONTH = 31


def leave_out_few_without_outcome(subject: Subject, measured: Measured) -> Subject | None:
    """Return the subject without the people of each cell who have no outcome, where they are very few.

    It is None if there is nobody to leave out.
    """
    pairs = choose_few_without_outcome(measured.samples, [*measured.breakdowns, *measured.stated_breakdowns])
    if not pairs:
        return None
    label_code = build_label_code(subject.final)
    rows = subject.rows
    for label in sorted({label for _, label in pairs}):
        in_cells = _match_cells(subject, measured, [cell for cell, own in pairs if own == label])
        rows = rows.where(f"NOT (decision IS NOT NULL AND {label_code} = {label} AND {in_cells})")
    return replace(subject, rows=rows)


def withhold_small_figures(
    full: Measured, kept: Measured, subject: Subject, measure_again: Callable[[Subject], Measured]
) -> Measured:
    """Return the measurements without figures on very few people, or any from which those could be worked out.

    `kept` measures `subject`, which may already lack some of the people of `full`. If nobody is left out and nothing
    needs to be withheld, the result is the same object as `full`.
    """
    measured, withheld = _leave_out_small_cells(kept, subject, measure_again)
    left_out = [
        0.0 if math.isclose(whole.people, rest.people) else whole.people - rest.people
        for whole, rest in zip(full.samples, measured.samples, strict=True)
    ]
    withheld_by_cell = [withheld.get_kinds([cell]) for cell in range(len(measured.samples))]
    shown = [
        cell for cell, kinds in enumerate(withheld_by_cell) if "decisions" not in kinds and "outcomes" not in kinds
    ]
    by_version = _find_splittable_cells(measured, subject, shown, ["version"])
    by_month = _find_splittable_cells(measured, subject, by_version, ["version", "period"])
    if measured is full and not any(withheld.sums.values()) and len(by_month) == len(withheld_by_cell):
        return measured

    def mark_withheld(breakdown: Breakdown, full_breakdown: Breakdown) -> Breakdown:
        """Return a table whose rows say what is withheld, and how many of their people are left out."""
        kinds_by_row = [withheld.get_kinds(cells) for cells in full_breakdown.members]
        # A row with no figures is listed with its whole size.
        people_left_out = [
            0.0 if "decisions" in kinds else sum(left_out[cell] for cell in cells)
            for cells, kinds in zip(full_breakdown.members, kinds_by_row, strict=True)
        ]
        return replace(full_breakdown, samples=breakdown.samples, withheld=kinds_by_row, left_out=people_left_out)

    shown_bands = sum((measured.samples[cell].bands for cell in shown), np.zeros_like(measured.samples[0].bands))
    scored_people = sum(sample.bands.sum() / sample.design_effect for sample in measured.samples)
    return replace(
        measured,
        breakdowns=[each.without_withheld() for each in map(mark_withheld, measured.breakdowns, full.breakdowns)],
        stated_breakdowns=list(map(mark_withheld, measured.stated_breakdowns, full.stated_breakdowns)),
        scale=replace(measured.scale, everyone=shown_bands) if measured.scale else None,
        median=measured.median if scored_people >= LEAST_CELL else None,
        withheld=withheld_by_cell,
        left_out=sum(left_out),
        split_by_version=by_version,
        split_by_month=by_month,
    )


def _leave_out_small_cells(
    full: Measured, subject: Subject, measure_again: Callable[[Subject], Measured]
) -> tuple[Measured, Withheld]:
    """Measure again without the smallest cells, if protecting them would mean withholding the figures of others.

    Return the measurements to publish, and what must still be withheld from them.
    """
    withheld = _choose_withheld(full)
    tables = [*full.breakdowns, *full.stated_breakdowns]
    small = choose_left_out(full.samples, tables)
    hidden: set[int] = set()
    for kind in ("decisions", "scoring rate"):
        hidden.update(*withheld.sums.get(kind, ()))
    if not small or hidden.issubset(small):
        return full, withheld

    measured = measure_again(replace(subject, rows=subject.rows.where(f"NOT {_match_cells(subject, full, small)}")))
    withheld = _choose_withheld(measured)
    # These cells now have nobody, and so have the tables' rows that are made of them alone.
    emptied_rows = [frozenset(cells) for table in tables for cells in table.members if set(cells) <= set(small)]
    withheld.sums["decisions"].update(emptied_rows, (frozenset([cell]) for cell in small))
    return measured, withheld


def _choose_withheld(measured: Measured) -> Withheld:
    tables = [*measured.breakdowns, *measured.stated_breakdowns]
    return choose_withheld(measured.samples, tables, scored=measured.scale is not None)


def _match_cells(subject: Subject, measured: Measured, cells: list[int]) -> str:
    """Return the condition that a row of the subject is in one of these cells."""
    rows = subject.rows
    spellings = measured.cells.frame.filter(pl.col("group").is_in(cells)).select(rows.group_columns).unique()
    listed = ", ".join(f"({literals(spelling)})" for spelling in sorted(spellings.rows()))
    return f"(({rows.groups}) IN ({listed}))"


def _find_splittable_cells(measured: Measured, subject: Subject, cells: list[int], keys: list[str]) -> list[int]:
    """Return those of the cells that have enough people in every part when split by `keys`.

    Only published decisions are ever split.
    """
    frame = measured.cells.frame.filter(pl.col("group").is_in(cells), pl.col("version").is_not_null())
    too_small = set()
    for (cell, *_), part in frame.partition_by("group", *keys, as_dict=True).items():
        # Where people recur, a part's rows may all be one person's, night after night.
        nights = part.select((pl.col("last_day").max() - pl.col("first_day").min()).dt.total_days()).item() + 1
        effect = max(measured.samples[cell].design_effect, min(nights, subject.repeats + 1, _LONGEST_MONTH))
        people = sum_into_array(part, "people", label_code=4, decision_code=3) / effect
        if not (is_large(count_people_behind_decisions(people)) and is_large(count_people_behind_outcomes(people))):
            too_small.add(cell)
    return [cell for cell in cells if cell not in too_small]
