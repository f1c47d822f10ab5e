"""Impact ratios: each group's rate over the highest rate, or over a named group's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import numpy as np

from fairops.core.audit.sample import ERROR, compute_share_interval
from fairops.core.bounds import Interval
from fairops.limits import LEAST_CELL
from fairops.results.audit import Impact, ScoringImpact, Test

FOUR_FIFTHS = Fraction(4, 5)
_FEWEST_EXPECTED_FOR_Z = 100  # on the rarer side, in the smaller group
_ENOUGH_FOR_A_REFERENCE = 30  # independent people
_LEAST_SHARE_OF_A_SMALLER_REFERENCE = 0.05
_LARGEST_EXACT_TEST = 100_000  # people in the two groups


@dataclass(frozen=True)
class Proportion:
    """A rate, as its numerator and denominator.

    They are exact fractions, because floats put 12 of 20 against 15 of 20 under four fifths.
    """

    part: Fraction
    whole: Fraction
    design_effect: float

    @classmethod
    def of(cls, part: float, whole: float, design_effect: float = 1.0) -> "Proportion":
        """Return the proportion of two numbers, each taken as the decimal that it prints as."""
        return cls(Fraction(str(part)), Fraction(str(whole)), design_effect)

    @property
    def independent_people(self) -> float:
        return float(self.whole) / self.design_effect

    @property
    def rate(self) -> Fraction:
        return self.part / self.whole


def can_be_reference(share: Proportion, everyone: float) -> bool:
    """Return whether a group is more than a handful, whose rate would be the highest by luck alone."""
    is_a_fair_part = share.whole >= _LEAST_SHARE_OF_A_SMALLER_REFERENCE * everyone
    return share.independent_people >= (LEAST_CELL if is_a_fair_part else _ENOUGH_FOR_A_REFERENCE)


def measure_impacts(
    rates: Sequence[Proportion],
    excluded: Sequence[bool],
    candidates: Sequence[int],
    named: int | None,
    withheld: int = 0,
    tables: int = 1,
) -> tuple[list[Impact], int | None]:
    """Return each group's impact ratio and test, and the index of the reference group.

    The reference is the `named` group, or else the highest of the `candidates`. The `withheld` groups still count
    among the comparisons, so that withholding makes no claim stronger. So do the other `tables` of a series.
    """
    taking_part = [index for index, proportion in enumerate(rates) if proportion.whole and not excluded[index]]
    candidates = [index for index in candidates if index in taking_part]
    highest = max(candidates, key=lambda index: (rates[index].rate, rates[index].whole), default=None)
    reference = highest if named is None else named
    impacts = [_make_empty_impact() for _ in rates]
    if reference is None or not rates[reference].part:
        return impacts, None
    compared = {*taking_part, reference}
    groups = len(compared) + withheld
    tests = groups - 1 if named is not None else math.comb(groups, 2)

    def find_interval(proportion: Proportion) -> Interval:
        # These hold for all groups together, so also for a reference that was picked after looking.
        return compute_share_interval(
            float(proportion.part), float(proportion.whole), proportion.design_effect, ERROR / groups
        ) or (0, 1)

    reference_rate = rates[reference].rate
    reference_low, reference_high = find_interval(rates[reference])
    for index in compared:
        own, impact = rates[index], impacts[index]
        impact["impact_ratio"] = float(own.rate / reference_rate)
        impact["below_four_fifths"] = own.rate / reference_rate < FOUR_FIFTHS
        impact["shortfall"] = _count_shortfall(own, reference_rate)
        impact["shortfall_to_four_fifths"] = _count_shortfall(own, FOUR_FIFTHS * reference_rate)
        if index != reference:
            p_value, test = compute_p_value(own, rates[reference])
            low, high = find_interval(own)
            highest_ratio = high / reference_low if reference_low else None
            impact["p_value"] = p_value
            impact["test"] = test
            impact["significant"] = p_value < ERROR / (tests * tables)
            impact["impact_ratio_interval"] = [low / reference_high, highest_ratio]
            impact["significantly_below_four_fifths"] = highest_ratio is not None and highest_ratio < FOUR_FIFTHS
    return impacts, reference


def as_scoring_impact(impact: Impact) -> ScoringImpact:
    """Return the same figures under the names that a row has for the scoring rate."""
    return cast(ScoringImpact, {f"scoring_{name}": value for name, value in impact.items()})


def compute_p_value(one: Proportion, other: Proportion) -> tuple[float, Test]:
    """Return the two-sided p-value of equal rates among the independent people, and the test's name."""
    sizes = one.independent_people, other.independent_people
    rarer_side = min(one.rate + other.rate, 2 - one.rate - other.rate) / 2  # the mean rate, or one less it
    if sum(sizes) <= _LARGEST_EXACT_TEST or min(sizes) * rarer_side < _FEWEST_EXPECTED_FOR_Z:
        whole, other_whole = (int(size + 1e-6) for size in sizes)
        # Independent people need not be whole. Rounding the rates towards each other errs on the safe side.
        if one.rate > other.rate:
            part, other_part = math.floor(one.rate * whole), math.ceil(other.rate * other_whole)
        else:
            part, other_part = math.ceil(one.rate * whole), math.floor(other.rate * other_whole)
        keeps_its_direction = (part * other_whole - other_part * whole) * (one.rate - other.rate) > 0
        p_value = _test_exactly(part, whole, other_part, other_whole) if keeps_its_direction else 1.0
        return p_value, "fisher"
    return _test_by_normal_approximation(one, other), "z"


def _make_empty_impact() -> Impact:
    return cast(Impact, dict.fromkeys(Impact.__annotations__))


def _count_shortfall(own: Proportion, target: Fraction) -> int:
    """Return how many more people would have had to be selected for the group to reach the target rate."""
    return max(math.ceil(target * own.whole - own.part), 0)


def _test_exactly(part: int, whole: int, other_part: int, other_whole: int) -> float:
    """Return the two-sided p-value of Fisher's exact test.

    That is the probability, with the margins fixed, of a table that is no likelier than this one. It equals
    scipy.stats.fisher_exact, whose module takes longer to import than a small audit takes to run.
    """
    from scipy.special import betaln, softmax

    selected = part + other_part
    fewest = max(0, selected - other_whole)
    own = np.arange(fewest, min(whole, selected) + 1)  # how many of the selected could be in the first group
    other = selected - own
    # The logarithm of the hypergeometric distribution, but for a constant.
    logs = -betaln(own + 1, whole - own + 1) - betaln(other + 1, other_whole - other + 1)
    return min(float(softmax(logs)[logs <= logs[part - fewest] + 1e-7].sum()), 1.0)


def _test_by_normal_approximation(one: Proportion, other: Proportion) -> float:
    """Return the two-sided p-value of the pooled z-test."""
    from scipy.special import ndtr

    size, other_size = one.independent_people, other.independent_people
    pooled = float(one.rate * size + other.rate * other_size) / (size + other_size)
    variance = pooled * (1 - pooled) * (1 / size + 1 / other_size)
    return float(2 * ndtr(-abs(one.rate - other.rate) / math.sqrt(variance))) if variance > 0 else 1.0
