"""Gaps and loss on people that the rule was not fitted on, by splitting the counts at random."""

from dataclasses import replace

import numpy as np

from fairops.core.counts import Counts, Floats, Levels
from fairops.core.criteria import RATES
from fairops.core.derive import Derivation
from fairops.core.findings import HeldOut
from fairops.core.rates import gaps_of, loss_of, tallies
from fairops.errors import FairopsError


def held_out(whole: Derivation) -> HeldOut | None:
    """None when half of the data cannot meet the constraints."""
    halves = [Derivation(half, whole.settings, whole.seen_only) for half in _halves(whole.counts)]
    if not all(len(curve) for half in halves for curve in half.curves):
        return None
    try:
        folds = [
            tallies(test.curves, train.rules(break_ties=False), whole.counts.sign)
            for train, test in (halves, halves[::-1])
        ]
    except FairopsError:
        return None
    gaps = [gaps_of(fold) for fold in folds]
    defined = {kind: [gap for each in gaps if (gap := each[kind]) is not None] for kind in RATES}
    return HeldOut(
        expected_loss=sum(loss_of(fold, whole.settings) for fold in folds) / 2,
        gaps={kind: sum(values) / len(values) if values else None for kind, values in defined.items()},
    )


def _halves(counts: Counts) -> tuple[Counts, Counts]:
    random = np.random.default_rng(int(counts.digest[:16], 16))

    def half_of(people: Floats) -> Floats:
        whole = np.floor(people)
        return random.binomial(whole.astype(np.int64), 0.5) + (people - whole) * random.integers(2, size=len(whole))

    first: list[Levels] = []
    second: list[Levels] = []
    for levels in counts.levels:
        favorable, unfavorable = half_of(levels.favorable), half_of(levels.unfavorable)
        levels = replace(levels, unlabelled=levels.unlabelled / 2)
        first.append(replace(levels, favorable=favorable, unfavorable=unfavorable))
        second.append(
            replace(levels, favorable=levels.favorable - favorable, unfavorable=levels.unfavorable - unfavorable)
        )
    return counts.with_levels(first), counts.with_levels(second)
