"""Hand-built references and nights for the unit tests of the drift checks.

There are two bands of score, and the rule accepts the upper one. In the reference half of each group is in each band,
and 20% of the lower and 80% of the upper have a favorable outcome, so the TPR is 0.8 and the FPR 0.2. Counts are
expected values with no sampling noise, so that every figure can be worked out by hand.
"""

import datetime as dt

import numpy as np

from fairops.core.drift.cohorts import WINDOWS, Baseline, Cohorts
from fairops.core.drift.judge import CheckSettings, Judge
from fairops.core.drift.shares import Reference, Share
from fairops.core.drift.variation import Variation

TONIGHT = dt.date(2026, 3, 18)  # a Wednesday
ALDER, BIRCH, CEDAR = GROUPS = [{"group": name} for name in ("Alder", "Birch", "Cedar")]


def days_ago(count):
    return TONIGHT - dt.timedelta(days=count)


def make_group(accepted=0.5, people=10_000, favorable=(0.2, 0.8), labelled=1.0):
    """Return one group's people by band and label."""
    in_band = people * np.array([1 - accepted, accepted])[:, None]
    return in_band * [[labelled * (1 - share), labelled * share, 1 - labelled] for share in favorable]


def make_baseline(groups=3, people=10**6, bound=0.02, **changes):
    """Return a baseline that allows for a gap of `bound` between any two groups."""
    rates = {"selection_rate": 0.5, "tpr": 0.8, "fpr": 0.2}
    scores = make_group(people=people)
    baseline = Baseline(
        groups=GROUPS[:groups],
        sign=1.0,
        edges=[600.0],
        version=1,
        scores=[scores.tolist()] * groups,
        accepted=[scores[1].tolist()] * groups,
        coverage=[1.0] * groups,
        held_by_group=[0.0] * groups,
        intervals={name: [(rate - bound / 2, rate + bound / 2)] * groups for name, rate in rates.items()},
        clustering=[1.0] * groups,
    )
    return baseline.but(**changes)


def make_cohorts(nights, baseline=None):
    """Return the counts of consecutive nights up to TONIGHT. `nights` run oldest first, and each lists its groups."""
    scores = np.array(nights[::-1])
    count, groups = scores.shape[:2]
    return Cohorts(
        baseline or make_baseline(groups),
        [days_ago(age) for age in range(count)],
        scores=scores,
        accepted=scores.sum(axis=3) * [0, 1],
        decisions=scores.swapaxes(2, 3),
        held=np.zeros(count),
        held_in_group=np.zeros((count, groups)),
        held_strangers=np.zeros(count),
        strangers=np.zeros(count),
        ungrouped=np.zeros(count),
        effects=np.ones((count, groups)),
        recurrence=np.ones((count, len(WINDOWS), groups)),
    )


def make_variation(groups, day_effect=1e-9):
    """Return independent day effects of a known size on the arcsine scale, and no effect of weekdays."""
    ones = np.ones((groups + 1, len(Share)))
    return Variation(
        weekday=np.zeros((7, *ones.shape)),
        weekday_variance=np.zeros((7, *ones.shape)),
        day_effect=day_effect * ones,
        persistence=0 * ones,
        window_effect=day_effect / np.sqrt(WINDOWS)[:, None, None] * ones,
        largest=0 * ones,
    )


def make_judge(cohorts, variation=None, **settings):
    defaults = {"min_change": 0.02, "accepted_only": False, "labels_were_arriving": True, "open": {}, "fresh": {}}
    variation = variation or make_variation(len(cohorts.baseline.groups))
    return Judge(cohorts, Reference(cohorts.baseline), variation, CheckSettings(**defaults | settings))
