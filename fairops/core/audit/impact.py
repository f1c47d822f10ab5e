"""Impact ratios: each group's rate over the highest rate, or over a named group's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fairops.core.audit.sample import ERROR, share_interval
from fairops.limits import LEAST_CELL
from fairops.values import Result

FOUR_FIFTHS = Fraction(4, 5)
_FEWEST_EXPECTED_FOR_Z = 100  # on the rarer side, in the smaller group
_ENOUGH_FOR_A_REFERENCE = 30  # independent people
_LEAST_SHARE_OF_A_SMALLER_REFERENCE = 0.05
_LARGEST_EXACT_TEST = 100_000  # people in the two groups
_NO_IMPACT = dict.fromkeys(
    (
        "impact_ratio",
        "impact_ratio_interval",
        "below_four_fifths",
        "significantly_below_four_fifths",
        "p_value",
        "test",
        "significant",
        "shortfall",
        "shortfall_to_four_fifths",
    )
)


@dataclass(frozen=True)
class Proportion:
    """In exact arithmetic, because floats put 12 of 20 against 15 of 20 under four fifths."""

    part: Fraction
    whole: Fraction
    design_effect: float

    @classmethod
    def of(cls, part: float, whole: float, design_effect: float = 1.0) -> "Proportion":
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


def impacts(
    shares: Sequence[Proportion],
    excluded: Sequence[bool],
    candidates: Sequence[int],
    named: int | None,
    unseen: int = 0,
) -> tuple[list[Result], int | None]:
    """Return a row for each share, and the index of the one that they are compared with.

    That is the named one, or else the highest of the `candidates`. `unseen` groups are withheld, and still count
    among the comparisons, so that withholding makes no claim stronger.
    """
    taking_part = [index for index, share in enumerate(shares) if share.whole and not excluded[index]]
    candidates = [index for index in candidates if index in taking_part]
    best = max(candidates, key=lambda index: (shares[index].rate, shares[index].whole), default=None)
    base = best if named is None else named
    if base is None or not shares[base].part:
        return [dict(_NO_IMPACT) for _ in shares], None
    compared = {*taking_part, base}
    groups = len(compared) + unseen
    # These hold for all groups together, so also for a reference that was picked after looking.
    ends = {
        index: share_interval(float(each.part), float(each.whole), each.design_effect, ERROR / groups) or (0, 1)
        for index, each in enumerate(shares)
        if index in compared
    }
    tests = groups - 1 if named is not None else math.comb(groups, 2)
    floor, ceiling = ends[base]
    rows = [dict(_NO_IMPACT) for _ in shares]
    for index in compared:
        rows[index] |= _against(shares[index], shares[base])
        if index != base:
            p_value, test = significance(shares[index], shares[base])
            high = ends[index][1] / floor if floor else None
            rows[index] |= {"p_value": p_value, "test": test, "significant": p_value < ERROR / tests}
            rows[index]["impact_ratio_interval"] = [ends[index][0] / ceiling, high]
            rows[index]["significantly_below_four_fifths"] = high is not None and high < FOUR_FIFTHS
    return rows, base


def significance(one: Proportion, other: Proportion) -> tuple[float, str]:
    """Return the two-sided p-value of equal rates among the independent people, and the test's name."""
    sizes = one.independent_people, other.independent_people
    rarer_side = min(one.rate + other.rate, 2 - one.rate - other.rate) / 2
    if sum(sizes) <= _LARGEST_EXACT_TEST or min(sizes) * rarer_side < _FEWEST_EXPECTED_FOR_Z:
        wholes = [int(size + 1e-6) for size in sizes]
        # Independent people need not be whole. Rounding the rates towards each other errs on the safe side.
        towards = (math.floor, math.ceil) if one.rate > other.rate else (math.ceil, math.floor)
        parts = [rounded(each.rate * whole) for rounded, each, whole in zip(towards, (one, other), wholes, strict=True)]
        crossed = (parts[0] * wholes[1] - parts[1] * wholes[0]) * (one.rate - other.rate) <= 0
        return 1.0 if crossed else _fisher(parts[0], wholes[0], parts[1], wholes[1]), "fisher"
    pooled = float(one.rate * sizes[0] + other.rate * sizes[1]) / sum(sizes)
    variance = pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1])
    return (math.erfc(abs(one.rate - other.rate) / math.sqrt(2 * variance)) if variance > 0 else 1.0), "z"


def _against(share: Proportion, base: Proportion) -> Result:
    ratio = share.rate / base.rate

    def missing(target: Fraction) -> int:
        return max(math.ceil(target * share.whole - share.part), 0)

    return {
        "impact_ratio": float(ratio),
        "below_four_fifths": ratio < FOUR_FIFTHS,
        "shortfall": missing(base.rate),
        "shortfall_to_four_fifths": missing(FOUR_FIFTHS * base.rate),
    }


def _fisher(part: int, whole: int, other_part: int, other_whole: int) -> float:
    """The chance, with the margins fixed, of a table that is no likelier than this one."""
    selected = part + other_part
    fewest = max(0, selected - other_whole)
    k = np.arange(fewest, min(whole, selected), dtype=float)
    steps = np.log((whole - k) * (selected - k) / ((k + 1) * (other_whole - selected + k + 1)))
    logs = np.r_[0.0, np.cumsum(steps)]
    chances = np.exp(logs - logs.max())
    return min(float(chances[logs <= logs[part - fewest] + 1e-7].sum() / chances.sum()), 1.0)
