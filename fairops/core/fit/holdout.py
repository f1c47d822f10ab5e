"""Gaps and loss on people that the rule was not fitted on, by splitting the counts at random."""

from dataclasses import replace

import numpy as np

from fairops.core.counts import Counts, Floats, Levels
from fairops.core.expected import gaps_of, loss_of
from fairops.core.fit.derive import Derivation
from fairops.core.fit.version_evidence import HeldOut
from fairops.criteria import RATES
from fairops.errors import FairopsError


def held_out(whole: Derivation) -> HeldOut | None:
    """None when half of the data cannot meet the constraints, or where splitting counts would split a person."""
    if whole.counts.design_effects:
        return None
    halves = [Derivation(half, whole.settings, whole.accepted_only) for half in _halves(whole.counts)]
    if not all(len(curve) for half in halves for curve in half.curves):
        return None
    try:
        folds = [
            test.expect_counts_of_everyone(train.rules(break_ties=False)) for train, test in (halves, halves[::-1])
        ]
    except FairopsError:
        return None
    gaps = [gaps_of(fold[: len(whole.curves)]) for fold in folds]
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
    for levels in (*counts.levels, *filter(None, [counts.ungrouped])):
        favorable, unfavorable = half_of(levels.favorable), half_of(levels.unfavorable)
        levels = replace(levels, unlabelled=levels.unlabelled / 2)
        first.append(replace(levels, favorable=favorable, unfavorable=unfavorable))
        second.append(
            replace(levels, favorable=levels.favorable - favorable, unfavorable=levels.unfavorable - unfavorable)
        )
    groups = len(counts.levels)
    one, other = (
        replace(counts, levels=tuple(h[:groups]), ungrouped=next(iter(h[groups:]), None)) for h in (first, second)
    )
    return one, other
