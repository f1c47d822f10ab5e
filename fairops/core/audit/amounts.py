"""Compares a price, a limit or an ordered tier between groups."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from fairops.core.audit.regression import Cells, Design, Terms, count_people_behind, fit_least_squares
from fairops.core.audit.sample import ERROR
from fairops.results.audit import AmountFigures
from fairops.results.common import Ends

_NOISE = 1e-7


@dataclass(frozen=True)
class Unit:
    """Amounts are summed as their distance from `centre` in units of `scale`, so that their squares lose no digits."""

    centre: float
    scale: float


@dataclass(frozen=True)
class _Mean:
    """One group's mean amount, with the variance of its people's amounts and the variance of the mean itself."""

    people: float
    independent_people: float
    value: float
    variance: float
    sampling_variance: float


def compare_amounts(
    cells: Cells,
    groups: int,
    reference: int | None,
    terms: Terms | None,
    unit: Unit,
    comparisons: int,
    least_people: int,
) -> list[AmountFigures]:
    """Return each group's mean of the cells' last numeric column, and its differences from the reference group's.

    With `terms`, the differences are also adjusted for those controls, by least squares, if that rests on at least
    `least_people` of each group.
    """
    means = [_measure_mean(cells.take(np.flatnonzero(cells.groups == group))) for group in range(groups)]
    figures = [_describe_mean(mean, unit) for mean in means]
    theirs = None if reference is None else means[reference]
    if reference is None or theirs is None:
        return figures
    design = Design(cells, groups, terms) if terms else None
    fit = fit_least_squares(cells, design) if design else None
    for group, (own, row) in enumerate(zip(means, figures, strict=True)):
        if own is None or group == reference:
            continue
        row["difference"] = unit.scale * _drop_noise(own.value - theirs.value)
        if min(own.independent_people, theirs.independent_people) < 2:
            continue
        _add_tests(row, own, theirs, unit, comparisons)
        if design and fit and fit.can_estimate(contrast := design.build_contrast(group, reference)):
            freedom = count_people_behind(cells, design, group, reference) - 1
            if freedom + 1 < least_people - _NOISE:
                continue
            adjusted, error = _drop_noise(float(contrast @ fit.coefficients)), _drop_noise(fit.measure_error(contrast))
            # Residuals understate the spread of a small group, from which its own coefficient is estimated.
            error *= math.sqrt((freedom + 1) / freedom)
            row["adjusted_difference"] = unit.scale * adjusted
            row["adjusted_difference_interval"] = _find_interval(unit.scale * adjusted, unit.scale * error, freedom)
            row["adjusted_p_value"] = _test(adjusted, error, freedom)
            row["adjusted_significant"] = _test(adjusted, error, freedom) < ERROR / comparisons
    return figures


def leave_unmeasured(people: float | None) -> AmountFigures:
    """Return a result with no figures, for so many people."""
    return {
        "people": people,
        "mean": None,
        "mean_interval": None,
        "difference": None,
        "difference_interval": None,
        "standardized_difference": None,
        "standardized_difference_interval": None,
        "p_value": None,
        "significant": None,
        "adjusted_difference": None,
        "adjusted_difference_interval": None,
        "adjusted_p_value": None,
        "adjusted_significant": None,
    }


def _measure_mean(cells: Cells) -> _Mean | None:
    people = float(cells.people.weights.sum())
    if not people:
        return None
    value = float(cells.people.weights @ cells.people.means[:, -1] / people)
    only_amount = np.eye(cells.people.means.shape[1])[-1]
    constants = np.full(len(cells.groups), -value)
    squares = cells.people.weights @ cells.people.measure_mean_squares(constants, only_amount)
    clustered_squares = cells.clustered.weights @ cells.clustered.measure_mean_squares(constants, only_amount)
    independent = float(people**2 / cells.clustered.weights.sum())
    unbiased = independent / (independent - 1) if independent > 1 + 1e-9 else 0.0
    return _Mean(
        people, independent, value, unbiased * float(squares) / people, unbiased * float(clustered_squares) / people**2
    )


def _describe_mean(mean: _Mean | None, unit: Unit) -> AmountFigures:
    figures = leave_unmeasured(mean.people if mean else 0.0)
    if mean:
        value = unit.centre + unit.scale * mean.value
        figures["mean"] = value
        if mean.independent_people >= 2:
            error = unit.scale * math.sqrt(max(mean.sampling_variance, 0.0))
            figures["mean_interval"] = _find_interval(value, error, mean.independent_people - 1)
    return figures


def _add_tests(row: AmountFigures, own: _Mean, theirs: _Mean, unit: Unit, comparisons: int) -> None:
    """Fill in Welch's interval and test of the difference, and the difference in pooled standard deviations."""
    difference, variance = own.value - theirs.value, own.sampling_variance + theirs.sampling_variance
    if variance < 1e-18:  # everyone in each group has the same amount
        return
    freedom = variance**2 / sum(each.sampling_variance**2 / (each.independent_people - 1) for each in (own, theirs))
    error = math.sqrt(variance)
    row["difference_interval"] = _find_interval(unit.scale * difference, unit.scale * error, freedom)
    row["p_value"] = _test(difference, error, freedom)
    row["significant"] = _test(difference, error, freedom) < ERROR / comparisons
    weights = [each.people * (1 - 1 / each.independent_people) for each in (own, theirs)]
    pooled = float(np.average([own.variance, theirs.variance], weights=weights))
    standardized = difference / math.sqrt(pooled)
    of_deviation = standardized**2 / (2 * (own.independent_people + theirs.independent_people))
    row["standardized_difference"] = standardized
    row["standardized_difference_interval"] = _find_interval(
        standardized, math.sqrt(variance / pooled + of_deviation), freedom
    )


def _drop_noise(value: float) -> float:
    """Return zero for a figure that is only the rounding of floats, in units of about a standard deviation."""
    return value if abs(value) > _NOISE else 0.0


def _find_interval(value: float, error: float, freedom: float) -> Ends:
    margin = float(stdtrit(freedom, 1 - ERROR / 2)) * error
    return [value - margin, value + margin]


def _test(value: float, error: float, freedom: float) -> float:
    """Return the two-sided p-value of Student's t. With no error at all, only rounding can pass for no difference."""
    return float(2 * stdtr(freedom, -abs(value) / max(error, _NOISE)))
