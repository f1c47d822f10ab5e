"""Chooses which way a candidate score points, and the cut-offs to try on it."""

import math
from dataclasses import dataclass

import numpy as np

from fairops.core.audit.bands import find_shortest_decimal
from fairops.core.counts import Floats
from fairops.core.roc import auc
from fairops.limits import LEAST_CELL

_SIGNIFICANT = 4.0  # standard errors
_STEPS = 20  # cut-offs are tried at each twentieth of the people
_NEARBY = (-0.025, -0.01, 0.01, 0.025)  # and at these distances from the selection rate of the rule in use
_LEEWAY = 0.003  # the share of people by which a cut-off may move to become a round number
_SAMPLING_ERROR = 0.005  # more than a sample is likely to misplace a selection rate by


@dataclass(frozen=True)
class Quantiles:
    """A score in about a thousand bins of equally many people, from the highest score down.

    Equal scores share a bin. One bin ends where as many people are accepted as under the rule in use.
    """

    highest: Floats
    lowest: Floats
    rows: Floats
    people: Floats
    accepted: Floats  # by the rule in use
    favorable: Floats  # these two leave out the held-out people
    unfavorable: Floats


@dataclass(frozen=True)
class Cutoffs:
    """The cut-offs of one score, as rising signed scores. `sign` is -1 where lower is better."""

    sign: float
    searched: list[float]
    for_matching: list[float]  # of these, only the one nearest to the selection rate in use is tried

    @property
    def edges(self) -> list[float]:
        """Every cut-off at which people are counted."""
        return sorted({*self.searched, *self.for_matching})


def choose_sign(bins: Quantiles, configured: float, outcomes_are_for_everyone: bool) -> float:
    """Return 1 if higher scores are better and -1 if lower ones are.

    Outcomes decide where they clearly can, then agreement with the rule in use, and failing both the configuration.
    """
    evidence = [(bins.accepted, bins.people - bins.accepted)]
    if outcomes_are_for_everyone:
        evidence.insert(0, (bins.favorable, bins.unfavorable))
    rows_per_person = min(bins.rows.sum() / bins.people.sum(), 1.0)
    for good, bad in evidence:
        area = auc(good, bad)
        if area is not None:
            size = rows_per_person * good.sum() * bad.sum() / (good.sum() + bad.sum())
            if abs(area - 0.5) * math.sqrt(12 * size) > _SIGNIFICANT:
                return 1.0 if area > 0.5 else -1.0
    return configured


def choose_cutoffs(bins: Quantiles, sign: float, sampled: bool, in_use: float | None) -> Cutoffs:
    """Return the cut-offs to try on a score that has two bins or more.

    `sampled` says that the bins hold only some of the people. `in_use` is the threshold that this score has today.
    """
    best_first = slice(None, None, int(sign))
    best, worst = (bins.highest, bins.lowest) if sign > 0 else (-bins.lowest[::-1], -bins.highest[::-1])
    rows = bins.rows[best_first]
    # Gap n lies below bin n, and a cut-off in it accepts the share rates[n].
    rates = np.cumsum(bins.people[best_first])[:-1] / bins.people.sum()
    rows_accepted = np.cumsum(rows)
    target = bins.accepted.sum() / bins.people.sum()

    def find_gap(rate: float) -> int:
        return int(np.argmin(np.abs(rates - rate)))

    def place_cutoff(first_gap: int, last_gap: int) -> float:
        """Return a round number in these gaps. It equals a score only if that is many people's."""
        is_shared = best[first_gap] == worst[first_gap] and rows[first_gap] >= LEAST_CELL
        return find_shortest_decimal(float(best[last_gap + 1]), float(worst[first_gap]), inside=not is_shared)

    searched = []
    last_rows = 0.0
    for rate in sorted([*(step / _STEPS for step in range(1, _STEPS)), *(target + by for by in _NEARBY)]):
        gap = find_gap(rate)
        # Cut-offs are logged, and closer ones would spell out the scores of a small table.
        if min(rows_accepted[gap] - last_rows, rows_accepted[-1] - rows_accepted[gap]) >= 2 * LEAST_CELL:
            near = np.flatnonzero(np.abs(rates - rates[gap]) <= _LEEWAY)
            searched.append(place_cutoff(near[0], near[-1]))
            last_rows = rows_accepted[gap]
    if in_use is not None:
        return Cutoffs(sign, sorted(set(searched)), [sign * in_use])
    gaps = {find_gap(target)}
    if sampled:
        gaps.update(np.flatnonzero(np.abs(rates - target) <= _SAMPLING_ERROR).tolist())
    return Cutoffs(sign, sorted(set(searched)), sorted(place_cutoff(gap, gap) for gap in gaps))
