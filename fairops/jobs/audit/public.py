"""Withholds an audit's figures on very few people, for the edition that may stand outside restricted/.

A cell is one combination of protected values. The rows of the audit's tables are sums of cells.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from fairops.core.audit.disclosure import (
    Withheld,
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
from fairops.warehouse.counts.cells import sum_into_array

_LONGEST_MONTH = 31


def withhold_small_figures(full: Measured, subject: Subject, measure_again: Callable[[Subject], Measured]) -> Measured:
    """Return the measurements without figures on very few people, or any from which those could be worked out.

    If nothing needs to be withheld, the result is the same object as `full`.
    """
    measured, withheld, left_out = _leave_out_small_cells(full, subject, measure_again)
    withheld_by_cell = [withheld.get_kinds([cell]) for cell in range(len(measured.samples))]
    shown = [
        cell for cell, kinds in enumerate(withheld_by_cell) if "decisions" not in kinds and "outcomes" not in kinds
    ]
    by_version = _find_splittable_cells(measured, subject, shown, ["version"])
    by_month = _find_splittable_cells(measured, subject, by_version, ["version", "period"])
    if not any(withheld.sums.values()) and len(by_month) == len(withheld_by_cell):
        return measured

    def mark_withheld(breakdown: Breakdown, full_breakdown: Breakdown) -> Breakdown:
        """Return a table whose rows say what is withheld, and how many of their people are left out."""
        kinds_by_row = [withheld.get_kinds(cells) for cells in full_breakdown.members]
        # A row with no figures is listed with its whole size.
        people_left_out = [
            0.0 if "decisions" in kinds else sum(full.samples[cell].people for cell in cells if cell in left_out)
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
        left_out=sum(full.samples[cell].people for cell in left_out),
        split_by_version=by_version,
        split_by_month=by_month,
    )


def _leave_out_small_cells(
    full: Measured, subject: Subject, measure_again: Callable[[Subject], Measured]
) -> tuple[Measured, Withheld, list[int]]:
    """Measure again without the smallest cells, if protecting them would mean withholding the figures of others.

    Return the measurements to publish, what must still be withheld from them, and the cells that were left out.
    """
    withheld = _choose_withheld(full)
    tables = [*full.breakdowns, *full.stated_breakdowns]
    small = choose_left_out(full.samples, tables)
    hidden: set[int] = set()
    for kind in ("decisions", "scoring rate"):
        hidden.update(*withheld.sums.get(kind, ()))
    if not small or hidden.issubset(small):
        return full, withheld, []

    measured = measure_again(_drop_cells(subject, full, small))
    withheld = _choose_withheld(measured)
    # These cells now have nobody, and so have the tables' rows that are made of them alone.
    emptied_rows = [frozenset(cells) for table in tables for cells in table.members if set(cells) <= set(small)]
    withheld.sums["decisions"].update(emptied_rows, (frozenset([cell]) for cell in small))
    return measured, withheld, small


def _choose_withheld(measured: Measured) -> Withheld:
    tables = [*measured.breakdowns, *measured.stated_breakdowns]
    return choose_withheld(measured.samples, tables, scored=measured.scale is not None)


def _drop_cells(subject: Subject, measured: Measured, cells: list[int]) -> Subject:
    """Return the subject without the rows of these cells."""
    rows = subject.rows
    spellings = measured.cells.frame.filter(pl.col("group").is_in(cells)).select(rows.group_columns).unique()
    listed = ", ".join(f"({literals(spelling)})" for spelling in sorted(spellings.rows()))
    return replace(subject, rows=rows.where(f"({rows.groups}) NOT IN ({listed})"))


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
