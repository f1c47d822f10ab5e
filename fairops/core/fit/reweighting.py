"""Making the accepted stand for the declined, where outcomes are seen only for accepted people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairops.core.counts import Levels

_STRATA = 20
_SMALLEST_STRATUM = 50  # people


def reweighted(levels: Levels, thresholds: Sequence[float]) -> Levels:
    """Boost labelled people by one over the average chance of being seen, in strata of score.

    Strata end at every threshold that decided these people, so under one version the average is that
    version's probability. Averaging, unlike weighting each person by their own probability, stays right
    when some of them were decided by a version that gave their score no chance.
    """
    if not levels.labelled.any():
        return replace(levels, inverse_propensity=np.zeros(len(levels)))
    # Only people who had no chance tell us that the data ends; others were just not drawn.
    end = np.flatnonzero(levels.propensity_sum > 0)[-1] + 1
    people = levels.people[:end]
    strata = int(np.clip(people.sum() // _SMALLEST_STRATUM, 1, _STRATA))
    even = np.searchsorted(np.cumsum(people), np.arange(1, strata) * people.sum() / strata) + 1
    starts = np.unique(np.r_[0, even, levels.reaching(thresholds)]).astype(np.intp)
    starts = starts[starts < end]
    chance, sizes = np.add.reduceat(levels.propensity_sum[:end], starts), np.add.reduceat(people, starts)
    # A monotone rule cannot pass a stratum in which nobody could be seen, unless it is a mere sliver.
    blind = (chance == 0) & (sizes >= _SMALLEST_STRATUM) & (np.cumsum(chance) > 0)
    by_stratum = np.divide(sizes, chance, out=np.ones(len(starts)), where=chance > 0) * (np.cumsum(blind) == 0)
    inverse_propensity = np.zeros(len(levels))
    inverse_propensity[:end] = np.repeat(by_stratum, np.diff(np.r_[starts, end]))
    # Some accepted people never get an outcome. The labelled stand for them too.
    stand_for = (levels.labelled * inverse_propensity).sum()
    return replace(
        levels,
        inverse_propensity=inverse_propensity
        * (levels.people[inverse_propensity > 0].sum() / stand_for if stand_for else 0.0),
    )
