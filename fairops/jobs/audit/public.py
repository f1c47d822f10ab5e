"""An audit's measurements as they may stand outside restricted/."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from fairops.core.audit.disclosure import (
    Withheld,
    choose_left_out,
    choose_withheld,
    is_large,
    sizes_behind_decisions,
    sizes_behind_outcomes,
)
from fairops.core.audit.sample import Breakdown
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject
from fairops.limits import LEAST_CELL
from fairops.sqltext import literals
from fairops.warehouse.counts.cells import sum_into_array

_LONGEST_MONTH = 31


def publishable(whole: Measured, subject: Subject, measure_again: Callable[[Subject], Measured]) -> Measured:
    """Return the same object if nothing needs to be withheld."""
    measured, withheld, gone = whole, _choose_withheld(whole), []
    tables = [*whole.breakdowns, *whole.stated_breakdowns]
    few = choose_left_out(whole.samples, tables)
    hidden = {cell for kind in ("decisions", "scoring rate") for cells in withheld.sums.get(kind, ()) for cell in cells}
    if few and hidden.difference(few):
        measured, gone = measure_again(_without(subject, whole, few)), few
        withheld = _choose_withheld(measured)
        emptied = (frozenset(cells) for each in tables for cells in each.members if set(cells) <= set(few))
        withheld.sums["decisions"].update(emptied, (frozenset([cell]) for cell in few))
    of_cells = [withheld.of([cell]) for cell in range(len(measured.samples))]
    shown = [cell for cell, kinds in enumerate(of_cells) if not {"decisions", "outcomes"}.intersection(kinds)]
    by_version = _fit_to_split(measured, subject, shown, ["version"])
    by_month = _fit_to_split(measured, subject, by_version, ["version", "period"])
    if not any(withheld.sums.values()) and len(by_month) == len(of_cells):
        return measured

    def marked(breakdown: Breakdown, before: Breakdown) -> Breakdown:
        kinds = [withheld.of(cells) for cells in before.members]
        # A row with no figures is listed with its whole size.
        left_out = [
            0.0 if "decisions" in own else sum(whole.samples[cell].people for cell in cells if cell in gone)
            for cells, own in zip(before.members, kinds, strict=True)
        ]
        return replace(before, samples=breakdown.samples, withheld=kinds, left_out=left_out)

    everyone = sum((measured.samples[cell].bands for cell in shown), 0 * measured.samples[0].bands)
    people = sum(sample.bands.sum() / sample.design_effect for sample in measured.samples)
    return replace(
        measured,
        breakdowns=[each.without_withheld() for each in map(marked, measured.breakdowns, whole.breakdowns)],
        stated_breakdowns=[*map(marked, measured.stated_breakdowns, whole.stated_breakdowns)],
        scale=measured.scale and replace(measured.scale, everyone=everyone),
        median=measured.median if people >= LEAST_CELL else None,
        withheld=of_cells,
        left_out=sum(whole.samples[cell].people for cell in gone),
        split_by_version=by_version,
        split_by_month=by_month,
    )


def _choose_withheld(measured: Measured) -> Withheld:
    tables = [*measured.breakdowns, *measured.stated_breakdowns]
    return choose_withheld(measured.samples, tables, scored=measured.scale is not None)


def _without(subject: Subject, measured: Measured, cells: list[int]) -> Subject:
    rows = subject.rows
    spellings = measured.cells.frame.filter(pl.col("group").is_in(cells)).select(rows.group_columns).unique()
    listed = ", ".join(f"({literals(spelling)})" for spelling in sorted(spellings.rows()))
    return replace(subject, rows=rows.where(f"({rows.groups}) NOT IN ({listed})"))


def _fit_to_split(measured: Measured, subject: Subject, cells: list[int], keys: list[str]) -> list[int]:
    """Return those of the cells that have enough people in every part. Only published decisions are ever split."""
    frame = measured.cells.frame.filter(pl.col("group").is_in(cells), pl.col("version").is_not_null())
    too_small = set()
    for (cell, *_), part in frame.partition_by("group", *keys, as_dict=True).items():
        # Where people recur, a part's rows may all be one person's, night after night.
        nights = part.select((pl.col("last_day").max() - pl.col("first_day").min()).dt.total_days()).item() + 1
        effect = max(measured.samples[cell].design_effect, min(nights, subject.repeats + 1, _LONGEST_MONTH))
        people = sum_into_array(part, "people", label_code=4, decision_code=3) / effect
        if not (is_large(sizes_behind_decisions(people)) and is_large(sizes_behind_outcomes(people))):
            too_small.add(cell)
    return [cell for cell in cells if cell not in too_small]
