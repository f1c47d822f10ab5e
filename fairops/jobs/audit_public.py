"""An audit's measurements as they may stand outside restricted/."""

from dataclasses import replace

import polars as pl

from fairops.core.audit.disclosure import choose_withheld, is_large, sizes_behind_decisions, sizes_behind_outcomes
from fairops.core.audit.sample import Breakdown
from fairops.jobs.audit_measure import Measured
from fairops.limits import LEAST_CELL
from fairops.warehouse.cells import summed


def publishable(measured: Measured) -> Measured:
    """Return the same object if nothing needs to be withheld."""
    tables = [*measured.breakdowns, *measured.stated_breakdowns]
    withheld = choose_withheld(measured.samples, tables, scored=measured.scale is not None)
    of_cells = [withheld.of([cell]) for cell in range(len(measured.samples))]
    whole = [cell for cell, kinds in enumerate(of_cells) if not {"decisions", "outcomes"}.intersection(kinds)]
    by_version = _fit_to_split(measured, whole, ["version"])
    by_month = _fit_to_split(measured, by_version, ["version", "period"])
    if not any(withheld.sums.values()) and len(by_month) == len(of_cells):
        return measured

    def marked(breakdown: Breakdown) -> Breakdown:
        return replace(breakdown, withheld=[withheld.of(cells) for cells in breakdown.members])

    everyone = sum((measured.samples[cell].bands for cell in whole), 0 * measured.samples[0].bands)
    people = sum(sample.bands.sum() / sample.design_effect for sample in measured.samples)
    return replace(
        measured,
        breakdowns=[marked(each).without_withheld() for each in measured.breakdowns],
        stated_breakdowns=[marked(each) for each in measured.stated_breakdowns],
        scale=measured.scale and replace(measured.scale, everyone=everyone),
        median=measured.median if people >= LEAST_CELL else None,
        withheld=of_cells,
        split_by_version=by_version,
        split_by_month=by_month,
    )


def _fit_to_split(measured: Measured, cells: list[int], keys: list[str]) -> list[int]:
    """Return those of the cells that have enough people in every part. Only published decisions are ever split."""
    frame = measured.cells.frame.filter(pl.col("group").is_in(cells), pl.col("version").is_not_null())
    too_small = set()
    for (cell, *_), part in frame.partition_by("group", *keys, as_dict=True).items():
        people = summed(part, "people", label_code=4, decision_code=3) / measured.samples[cell].design_effect
        if not (is_large(sizes_behind_decisions(people)) and is_large(sizes_behind_outcomes(people))):
            too_small.add(cell)
    return [cell for cell in cells if cell not in too_small]
