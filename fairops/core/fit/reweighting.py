"""Inverse propensity weighting, which makes the accepted stand for the declined where only they have outcomes.

A person's propensity is the probability that they had of being accepted, and so of having their outcome seen.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairops.core.counts import Indexes, Levels

_MOST_STRATA = 20  # before the cuts at thresholds
_SMALLEST_STRATUM = 50  # people


def reweight(levels: Levels, thresholds: Sequence[float]) -> Levels:
    """Return the levels with labelled people weighted by one over the average propensity in their stratum of score.

    Strata end at every threshold that decided these people, so under one version the average is that
    version's probability. Averaging, unlike weighting each person by their own propensity, stays right
    when some of them were decided by a version that gave their score no chance. `thresholds` are signed scores.
    """
    if not levels.labelled.any():
        return replace(levels, inverse_propensity=np.zeros(len(levels)))
    # Only people who had no chance tell us that the data ends; others were just not drawn.
    end = np.flatnonzero(levels.propensity_sum > 0)[-1] + 1
    starts = _find_stratum_starts(levels, thresholds, end)
    propensity_sums = np.add.reduceat(levels.propensity_sum[:end], starts)
    sizes = np.add.reduceat(levels.people[:end], starts)
    by_stratum = np.divide(sizes, propensity_sums, out=np.ones(len(starts)), where=propensity_sums > 0)
    # A monotone rule cannot pass a stratum in which nobody could be seen, unless it is a mere sliver.
    # So the first such stratum below the start of the data is left out, with all that follow it.
    is_unobservable = (propensity_sums == 0) & (sizes >= _SMALLEST_STRATUM) & (np.cumsum(propensity_sums) > 0)
    by_stratum[np.cumsum(is_unobservable) > 0] = 0.0
    inverse_propensity = np.zeros(len(levels))
    inverse_propensity[:end] = np.repeat(by_stratum, np.diff(np.r_[starts, end]))
    # Some accepted people never get an outcome. The labelled stand for them too.
    represented = (levels.labelled * inverse_propensity).sum()
    scale = levels.people[inverse_propensity > 0].sum() / represented if represented else 0.0
    return replace(levels, inverse_propensity=inverse_propensity * scale)


def _find_stratum_starts(levels: Levels, thresholds: Sequence[float], end: int) -> Indexes:
    """Return the first level of each stratum before `end`: strata of about equal size, cut again at each threshold."""
    people = levels.people[:end]
    strata = int(np.clip(people.sum() // _SMALLEST_STRATUM, 1, _MOST_STRATA))
    even_cuts = np.searchsorted(np.cumsum(people), np.arange(1, strata) * people.sum() / strata) + 1
    starts: Indexes = np.unique(np.r_[0, even_cuts, levels.count_reaching(thresholds)]).astype(np.intp)
    return starts[starts < end]
