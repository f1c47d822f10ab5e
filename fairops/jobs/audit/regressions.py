"""Sums an audit's controls and amounts in the cells that its regressions need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairops.core.audit.regression import Cells, Design, Terms, fit_logistic
from fairops.core.counts import Floats
from fairops.errors import Refused
from fairops.jobs.audit.subject import Subject
from fairops.limits import MAX_CONTROL_LEVELS, MAX_GROUPS_IN_MODEL
from fairops.results.audit import ControlInfo
from fairops.warehouse.counts.for_analyses import AnalysisCounter, Bands, CountedCells, Number

_MOST_PASSES = 8
_NARROW, _WIDE = 0.25, 0.5  # the width of a band, in log-odds
_MOST_CELLS_FOR_NARROW_BANDS = 5_000
_LARGEST_STRAY = 0.04  # the spread of log-odds inside a band that comes from its slopes being wrong


@dataclass(frozen=True)
class SummedAmount:
    """One amount's cells, whose last number it is."""

    counted: CountedCells
    number: Number


@dataclass(frozen=True)
class Regressions:
    """The cells of an audit's regressions. Without controls there are no `terms`, and amounts are only compared raw."""

    terms: Terms | None
    categories: list[str]  # the columns of the categorical controls
    numbers: list[Number]  # the numeric terms
    controls: list[ControlInfo]
    decisions: CountedCells | None
    bands: Bands | None
    amounts: dict[str, SummedAmount]

    @property
    def counted(self) -> list[CountedCells]:
        """The cells of each amount, and then those of the decisions."""
        return [*(each.counted for each in self.amounts.values()), *([self.decisions] if self.decisions else [])]


def sum_for_regressions(counter: AnalysisCounter, subject: Subject) -> Regressions:
    """Sum the decisions, if there are controls, and each amount."""
    columns, is_number = subject.columns, subject.rows.extras
    numeric = [column for column in columns.controls if is_number[column.alias]]
    categorical = [column for column in columns.controls if not is_number[column.alias]]
    described = counter.describe_numbers([column.alias for column in (*numeric, *columns.amounts)])
    numbers, amounts = described[: len(numeric)], described[len(numeric) :]
    may_be_missing = [column.name for column, number in zip(numeric, numbers, strict=True) if number.can_be_missing]
    terms = Terms([*(column.name for column in categorical), *may_be_missing], [column.name for column in numeric])
    categories = [column.alias for column in categorical]

    summed = {
        column.name: SummedAmount(counter.sum_amount(categories, numbers, amount), amount)
        for column, amount in zip(columns.amounts, amounts, strict=True)
    }
    decisions = bands = None
    if columns.controls and subject.kind != "amounts":
        decisions = counter.sum_decisions(categories, numbers, None)
    levels: dict[str, int] = {}
    for counted in (*(each.counted for each in summed.values()), *([decisions] if decisions else [])):
        for column, names in zip(categorical, counted.level_names, strict=False):
            levels[column.name] = max(levels.get(column.name, 0), len(names))
    _refuse_too_many_levels(levels)
    if decisions and numbers and len(decisions.cells.codes):
        band_width = _NARROW if len(decisions.cells.codes) <= _MOST_CELLS_FOR_NARROW_BANDS else _WIDE
        decisions, bands = _sum_in_bands(counter, categories, numbers, terms, decisions, band_width)
    controls: list[ControlInfo] = [
        {
            "name": each.name,
            "kind": "number" if is_number[each.alias] else "categories",
            "categories": levels.get(each.name),
        }
        for each in columns.controls
    ]
    return Regressions(terms if controls else None, categories, numbers, controls, decisions, bands, summed)


def sum_by_month(counter: AnalysisCounter, whole: Regressions, months: Sequence[str]) -> list[Regressions]:
    """Return the same regressions for each month. One is counted again if the whole audit's bands do not suit it."""
    controls = whole.categories, whole.numbers
    decisions = counter.sum_by_month(*controls, None, whole.bands) if whole.decisions else {}
    for month, counted in decisions.items():
        if (
            whole.bands
            and whole.terms
            and not _are_bands_narrow(counted.cells, whole.bands, _fit_slopes(counted.cells, whole.terms))
        ):
            decisions[month], _ = _sum_in_bands(
                counter.in_month(month), *controls, whole.terms, counted, whole.bands.width
            )
    amounts = {name: counter.sum_by_month(*controls, each.number, None) for name, each in whole.amounts.items()}
    return [
        replace(
            whole,
            decisions=decisions.get(month),
            amounts={
                name: replace(each, counted=amounts[name][month])
                for name, each in whole.amounts.items()
                if month in amounts[name]
            },
        )
        for month in months
    ]


def _sum_in_bands(
    counter: AnalysisCounter,
    categories: list[str],
    numbers: list[Number],
    terms: Terms,
    counted: CountedCells,
    width: float,
) -> tuple[CountedCells, Bands | None]:
    """Return cells that are split by bands of the numeric controls' joint effect, and those bands.

    That effect is only known from a regression, so this fits on the cells that it has, counts again in bands of the
    fitted effect, and repeats until the bands agree with the fit.
    """
    bands = None
    for _ in range(_MOST_PASSES):
        slopes = _fit_slopes(counted.cells, terms)
        if bands and _are_bands_narrow(counted.cells, bands, slopes):
            break
        bands = Bands(np.array([float(f"{slope:.3g}") for slope in slopes]), width)
        counted = counter.sum_decisions(categories, numbers, bands)
    return counted, bands


def _fit_slopes(cells: Cells, terms: Terms) -> Floats:
    """Return the numeric controls' coefficients, in a model with an effect for each combination of protected values."""
    groups = int(cells.groups.max()) + 1
    if groups > MAX_GROUPS_IN_MODEL:
        cells, groups = cells.take(np.arange(len(cells.groups)), np.zeros_like(cells.groups)), 1
    design = Design(cells, groups, terms)
    return fit_logistic(cells, design).coefficients[design.numeric]


def _are_bands_narrow(cells: Cells, bands: Bands, slopes: Floats) -> bool:
    """Return whether people in one band have nearly the same log-odds under these slopes."""
    within = np.average(cells.people.covariances, axis=0, weights=cells.people.weights)
    variance, along_bands = slopes @ within @ slopes, bands.slopes @ within @ bands.slopes
    stray = variance - (slopes @ within @ bands.slopes) ** 2 / along_bands if along_bands > 0 else variance
    # Evenly spread over a band, the log-odds have a standard deviation of 0.29 widths.
    return bool(stray <= _LARGEST_STRAY**2 and variance <= (0.5 * bands.width) ** 2)


def _refuse_too_many_levels(levels: dict[str, int]) -> None:
    if sum(levels.values()) > MAX_CONTROL_LEVELS:
        largest = max(levels, key=lambda name: levels[name])
        raise Refused(
            "too_many_levels",
            f"The controls have {sum(levels.values()):,} categories in all, and the limit is {MAX_CONTROL_LEVELS}: "
            f"{largest} has {levels[largest]:,}.",
            "If it holds numbers and a few words for no value, list those words in scores.missing_values. "
            "If it names a requisition, office or place, compare within it by audit.by.",
        )
