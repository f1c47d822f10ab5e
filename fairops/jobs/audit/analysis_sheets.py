"""The counts and sums from which an outsider can recompute an audit's further analyses."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from fairops.core.audit.amounts import Unit
from fairops.core.audit.parts import Visible
from fairops.core.audit.regression import Terms
from fairops.core.audit.sample import DECISION_NAMES, LABEL_NAMES, as_headcount, replace_unknowns
from fairops.jobs.audit.analyses import Analyses
from fairops.jobs.audit.regressions import Regressions
from fairops.jobs.audit.splits import Name, Split
from fairops.report.sheets import Sheet, SheetRow, name_segment_columns
from fairops.results.common import Spelled
from fairops.warehouse.counts.for_analyses import CountedCells

_MOST_CELLS_LISTED = 100_000


def build_analysis_sheets(analyses: Analyses, has_decisions: bool) -> dict[str, Sheet]:
    """Return the sheets of this edition, by the names of their files."""
    splits, regressions = analyses.splits, analyses.regressions
    groups = [replace_unknowns(group) for group in analyses.full.cells.grouping.groups]
    sheets: dict[str, Sheet] = {
        "segments": list(_list_parts(splits.segments, groups, name_segment_columns)),
        "stages": [row for stage in splits.stages for row in _list_parts(stage, groups, lambda name: {"stage": name})],
        "thresholds": list(_list_parts(splits.thresholds, groups, lambda name: {"threshold": name})),
        "months": list(_list_parts(splits.months, groups, lambda name: {"month": name})),
        "stages_by_month": [
            {"stage": stage.names[0], **row}
            for stage, months in zip(splits.stages, splits.stages_by_month, strict=False)
            for row in _list_parts(months, groups, lambda name: {"month": name})
        ],
    }
    if not has_decisions:
        del sheets["months"]
    if analyses.shows_regression_cells:
        sheets |= _build_regression_sheets(regressions, groups)
    if analyses.shows_monthly_cells and splits.months:
        for month, counts in zip(splits.months.names, analyses.months, strict=False):
            own = _build_regression_sheets(counts.regressions, groups)
            own["segments"] = list(_list_parts(counts.segments, groups, name_segment_columns))
            for name, rows in own.items():
                sheets.setdefault(f"{name}_by_month", []).extend({"month": month, **row} for row in rows)
    return sheets


def _build_regression_sheets(regressions: Regressions, groups: list[Spelled]) -> dict[str, Sheet]:
    sheets: dict[str, Sheet] = {"amounts": []}
    terms, units = regressions.terms or Terms([], []), [number.unit for number in regressions.numbers]
    numbers = list(zip(terms.numeric, units, strict=True))
    if regressions.decisions:
        sheets["controls"] = list(
            _list_cells(regressions.decisions, groups, terms, numbers, "decision", DECISION_NAMES)
        )
    for name, summed in regressions.amounts.items():
        with_amount = [*numbers, ("amount", summed.number.unit)]
        rows = _list_cells(summed.counted, groups, terms, with_amount, "label", LABEL_NAMES)
        sheets["amounts"] += [{"column": name, **row} for row in rows]
    return sheets


def _list_parts(
    split: Split[Name] | None, groups: list[Spelled], name_part: Callable[[Name], SheetRow]
) -> Iterator[SheetRow]:
    """Yield the people of each part by group, label and decision, for the cells that this edition shows."""
    if split is None:
        return
    visible = split.visible or Visible(np.ones(len(groups), bool), np.ones(len(groups), bool))
    for part, cell in np.argwhere(split.counts.people.any(axis=(2, 3)) & visible.decisions):
        people, clustered = split.counts.people[part, cell], split.counts.clustered[part, cell]
        labels: Sequence[str] = LABEL_NAMES
        if not visible.outcomes[cell]:
            people, clustered, labels = (
                people.sum(axis=0, keepdims=True),
                clustered.sum(axis=0, keepdims=True),
                ["withheld"],
            )
        for label, decision in np.argwhere(people):
            yield {
                **name_part(split.names[part]),
                "group": groups[cell],
                "label": labels[label],
                "decision": DECISION_NAMES[decision],
                "people": as_headcount(people[label, decision]),
                "clustered": as_headcount(clustered[label, decision]),
            }


def _list_cells(
    counted: CountedCells,
    groups: list[Spelled],
    terms: Terms,
    numbers: list[tuple[str, Unit]],
    code: str,
    code_names: Sequence[str],
) -> Iterator[SheetRow]:
    """Yield a regression's cells, with the means and covariances of their numbers in the columns' own units."""
    cells = counted.cells
    if len(cells.groups) > _MOST_CELLS_LISTED:
        return
    for index, group in enumerate(cells.groups):
        row: dict[str, object] = {"group": groups[group]}
        for name, names, level in zip(terms.categorical, counted.level_names, cells.levels[index], strict=True):
            row[f"control.{name}"] = names[level]
        row[code] = code_names[cells.codes[index]]
        row["people"] = as_headcount(cells.people.weights[index])
        row["clustered"] = as_headcount(cells.clustered.weights[index])
        for n, (name, unit) in enumerate(numbers):
            row[f"mean.{name}"] = unit.centre + unit.scale * float(cells.people.means[index, n])
        for a, b in combinations_with_replacement(range(len(numbers)), 2):
            (first, first_unit), (second, second_unit) = numbers[a], numbers[b]
            row[f"covariance.{first}.{second}"] = (
                first_unit.scale * second_unit.scale * float(cells.people.covariances[index, a, b])
            )
        yield row
