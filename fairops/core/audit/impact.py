"""Impact ratios: each group's rate over the highest rate, or over a named group's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fairops.core.audit.sample import ERROR, Basis
from fairops.values import Result

FOUR_FIFTHS = Fraction(4, 5)
SMALL_SHARE = Fraction(2, 100)
_LARGEST_EXACT_TEST = 100_000  # people in the two groups
_NO_IMPACT = dict.fromkeys(
    (
        "impact_ratio",
        "impact_ratio_interval",
        "below_four_fifths",
        "p_value",
        "test",
        "significant",
        "shortfall",
        "shortfall_to_four_fifths",
    )
)


@dataclass(frozen=True)
class Share:
    """In exact arithmetic, because floats put 12 of 20 against 15 of 20 under four fifths."""

    part: Fraction
    whole: Fraction

    @classmethod
    def of(cls, part: float, whole: float) -> "Share":
        return cls(Fraction(str(part)), Fraction(str(whole)))

    @property
    def rate(self) -> Fraction:
        return self.part / self.whole


def impacts(
    shares: Sequence[Share], excluded: Sequence[bool], named: int | None, basis: Basis
) -> tuple[list[Result], int | None]:
    """A row for each share, and the index of the one that they are compared with."""
    taking_part = [index for index, share in enumerate(shares) if share.whole and not excluded[index]]
    best = max(taking_part, key=lambda index: (shares[index].rate, shares[index].whole), default=None)
    base = best if named is None else named
    if base is None or not shares[base].part:
        return [dict(_NO_IMPACT) for _ in shares], None
    compared = {*taking_part, base}
    ends = {
        index: basis.interval(float(shares[index].part), float(shares[index].whole), ERROR / len(compared)) or (0, 1)
        for index in compared
    }
    # The highest rate is picked after looking, so any pair of groups might have been the one tested.
    tests = len(compared) - 1 if named is not None else math.comb(len(compared), 2)
    rivals = compared if named is None else {base}
    floor, ceiling = (max(ends[index][side] for index in rivals) for side in (0, 1))
    rows = [dict(_NO_IMPACT) for _ in shares]
    for index in compared:
        rows[index] |= _against(shares[index], shares[base])
        if index != base:
            p_value, test = significance(shares[index], shares[base], basis.repeats)
            high = ends[index][1] / floor if floor else None
            interval = [ends[index][0] / ceiling, min(high or 1.0, 1.0) if named is None else high]
            rows[index] |= {"p_value": p_value, "test": test, "significant": p_value < ERROR / tests}
            rows[index]["impact_ratio_interval"] = interval
    return rows, base


def significance(one: Share, other: Share, repeats: float = 1.0) -> tuple[float, str]:
    """The two-sided p-value of equal rates, and the test's name."""
    counts = one.part, one.whole, other.part, other.whole
    if repeats == 1 and all(n.denominator == 1 for n in counts) and one.whole + other.whole <= _LARGEST_EXACT_TEST:
        return _fisher(*map(int, counts)), "fisher"
    pooled = (one.part + other.part) / (one.whole + other.whole)
    variance = float(pooled * (1 - pooled) * (1 / one.whole + 1 / other.whole)) * repeats
    return (math.erfc(abs(one.rate - other.rate) / math.sqrt(2 * variance)) if variance else 1.0), "z"


def _against(share: Share, base: Share) -> Result:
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
