"""Compares one group with the reference group within segments, by the methods of Mantel and Haenszel."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, chdtrc, ndtr, ndtri

from fairops.core.audit.sample import ACCEPTED, DECLINED, ERROR
from fairops.core.counts import Floats, Indexes
from fairops.results.audit import Stratified
from fairops.results.common import Ends

_EXACT_BELOW_VARIANCE = 100  # of the group's acceptances. Above it, the normal approximation is as good.
_FEWEST_EXPECTED = 5  # in every cell of a segment, for the test of Breslow and Day
_LEAST_INFORMATION = 5  # the variance of the acceptances, under which segments cannot be compared with one another


@dataclass(frozen=True)
class SegmentCounts:
    """One group's people by segment and decision, and the same with each row weighted by its person's whole weight."""

    people: Floats
    clustered: Floats


@dataclass(frozen=True)
class _Tables:
    """The two-by-two table of each segment, in the usual letters.

    `a` and `b` are the group's accepted and declined people, and `c` and `d` those of the reference group.
    """

    a: Floats
    b: Floats
    c: Floats
    d: Floats
    design_effects: Floats

    @property
    def total(self) -> Floats:
        return self.a + self.b + self.c + self.d

    @property
    def expected(self) -> Floats:
        """The group's acceptances, if each segment accepted both groups alike."""
        return (self.a + self.b) * (self.a + self.c) / self.total

    @property
    def variances(self) -> Floats:
        """The hypergeometric variance of `a`, where each independent person is counted as the design effect says."""
        margins = (self.a + self.b) * (self.c + self.d) * (self.a + self.c) * (self.b + self.d)
        others = self.total - np.minimum(self.design_effects, self.total / 2)
        return self.design_effects * margins / (self.total**2 * others)

    @property
    def design_effect(self) -> float:
        """The segments' design effects, averaged by how much each segment weighs in the test."""
        weights = self.variances / self.design_effects
        return float(np.average(self.design_effects, weights=weights)) if weights.any() else 1.0

    @property
    def are_plain_counts(self) -> bool:
        """Whether every person is counted exactly once, as an exact test needs."""
        cells = np.array([self.a, self.b, self.c, self.d])
        return bool(np.allclose(self.design_effects, 1) and np.array_equal(cells, cells.round()))

    def take(self, which: Indexes) -> "_Tables":
        """Return the tables of some segments."""
        return _Tables(self.a[which], self.b[which], self.c[which], self.d[which], self.design_effects[which])


def compare_within_segments(group: SegmentCounts, reference: SegmentCounts, comparisons: int) -> Stratified:
    """Return the common odds ratio and impact ratio over the segments that have both groups, with their tests.

    A difference is significant if its p-value is under 5% divided by the number of `comparisons`.
    """
    shared = (group.people.sum(axis=1) > 0) & (reference.people.sum(axis=1) > 0)
    people = np.hstack([group.people, reference.people])[shared]
    clustered = np.hstack([group.clustered, reference.clustered])[shared]
    effects = np.divide(clustered, people, out=np.zeros(people.shape), where=people > 0).max(axis=1, initial=0.0)
    own, theirs = people[:, :2], people[:, 2:]
    tables = _Tables(own[:, ACCEPTED], own[:, DECLINED], theirs[:, ACCEPTED], theirs[:, DECLINED], effects)
    informative = tables.take(np.flatnonzero(tables.variances > 0))
    odds_ratio, odds_ratio_interval = _estimate_odds_ratio(informative)
    impact_ratio, impact_ratio_interval = _estimate_impact_ratio(tables)
    result: Stratified = {
        "segments": int(shared.sum()),
        "people": float(own.sum()),
        "odds_ratio": odds_ratio,
        "odds_ratio_interval": odds_ratio_interval,
        "impact_ratio": impact_ratio,
        "impact_ratio_interval": impact_ratio_interval,
        "p_value": None,
        "test": None,
        "significant": None,
        "shortfall": None,
        "homogeneity_p_value": None,
    }
    if len(informative.a):
        is_exact = informative.are_plain_counts and informative.variances.sum() < _EXACT_BELOW_VARIANCE
        p_value = _test_exactly(informative) if is_exact else _test_by_normal_approximation(informative)
        result["p_value"] = p_value
        result["test"] = "exact" if is_exact else "cochran_mantel_haenszel"
        result["significant"] = p_value < ERROR / comparisons
        result["shortfall"] = float((informative.expected - informative.a).sum())
        result["homogeneity_p_value"] = _test_homogeneity(informative, odds_ratio) if odds_ratio else None
    return result


def count_informative_people(group: SegmentCounts, reference: SegmentCounts) -> float:
    """Return the independent people of the smaller side, in the segments that have both groups and both decisions."""
    informative = (
        (group.people + reference.people).all(axis=1) & group.people.any(axis=1) & reference.people.any(axis=1)
    )
    if not informative.any():
        return 0.0
    return min(
        float(side.people[informative].sum() ** 2 / side.clustered[informative].sum()) for side in (group, reference)
    )


def _estimate_odds_ratio(tables: _Tables) -> tuple[float | None, Ends | None]:
    """Return Mantel and Haenszel's odds ratio, with the interval of Robins, Breslow and Greenland.

    It is None where it would be infinite, and zero has no interval.
    """
    r, s = tables.a * tables.d / tables.total, tables.b * tables.c / tables.total
    if not s.any():
        return None, None
    if not r.any():
        return 0.0, None
    p, q = (tables.a + tables.d) / tables.total, (tables.b + tables.c) / tables.total
    variance = (p @ r / r.sum() ** 2 + (p @ s + q @ r) / (r.sum() * s.sum()) + q @ s / s.sum() ** 2) / 2
    return _with_interval(r.sum() / s.sum(), variance * tables.design_effect)


def _estimate_impact_ratio(tables: _Tables) -> tuple[float | None, Ends | None]:
    """Return Mantel and Haenszel's ratio of selection rates, with the interval of Greenland and Robins."""
    own, theirs = tables.a + tables.b, tables.c + tables.d
    above, below = (tables.a * theirs / tables.total).sum(), (tables.c * own / tables.total).sum()
    if not below:
        return None, None
    if not above:
        return 0.0, None
    spread = (own * theirs * (tables.a + tables.c) - tables.a * tables.c * tables.total) / tables.total**2
    variance = float(spread @ tables.design_effects) / (above * below)
    return _with_interval(above / below, variance) if variance > 0 else (float(above / below), None)


def _with_interval(ratio: float, variance_of_log: float) -> tuple[float, Ends]:
    factor = math.exp(ndtri(1 - ERROR / 2) * math.sqrt(variance_of_log))
    return float(ratio), [float(ratio / factor), float(ratio * factor)]


def _test_by_normal_approximation(tables: _Tables) -> float:
    """Return the two-sided p-value of the Cochran-Mantel-Haenszel test."""
    difference, variance = abs((tables.a - tables.expected).sum()), tables.variances.sum()
    if variance < _EXACT_BELOW_VARIANCE * tables.design_effect**2:
        # There are few independent people, and no exact test for them. A continuity correction errs on the safe side.
        difference = max(difference - tables.design_effect / 2, 0.0)
    return float(2 * ndtr(-difference / math.sqrt(variance)))


def _test_exactly(tables: _Tables) -> float:
    """Return the probability, with every segment's margins fixed, of a total that is no likelier than the one seen.

    With one segment this is Fisher's exact test.
    """
    values, logs, starts = _list_possible_tables(tables)
    distribution, lowest = np.ones(1), 0
    for first, weights in zip(values[starts], np.split(logs, starts[1:]), strict=True):
        probabilities = np.exp(weights - weights.max())
        distribution = np.convolve(distribution, probabilities / probabilities.sum())
        # Totals that are next to impossible are dropped, so that thousands of segments stay quick.
        possible = np.flatnonzero(distribution > 1e-200)
        distribution, lowest = distribution[possible[0] : possible[-1] + 1], lowest + int(first) + int(possible[0])
    place = int(tables.a.sum()) - lowest
    if not 0 <= place < len(distribution):
        return 0.0
    return min(float(distribution[distribution <= distribution[place] * (1 + 1e-7)].sum()), 1.0)


def _list_possible_tables(tables: _Tables) -> tuple[Floats, Floats, Indexes]:
    """Return every value that `a` could take under each segment's margins, one segment after another.

    With them come the logarithms of their hypergeometric weights, and the index at which each segment starts.
    """
    fewest, most = np.maximum(tables.a - tables.d, 0), tables.a + np.minimum(tables.b, tables.c)
    sizes = (most - fewest + 1).astype(np.intp)
    starts = np.cumsum(sizes) - sizes
    segment = np.repeat(np.arange(len(sizes)), sizes)
    values = fewest[segment] + np.arange(sizes.sum()) - starts[segment]
    moved = values - tables.a[segment]
    logs = -betaln(values + 1, tables.b[segment] - moved + 1)
    logs -= betaln(tables.c[segment] - moved + 1, tables.d[segment] + moved + 1)
    return values, logs, starts


def _test_homogeneity(tables: _Tables, odds_ratio: float) -> float | None:
    """Return the p-value of one odds ratio in all segments, or None if they have too few people to tell.

    Breslow and Day's test needs large segments. Small ones get the same statistic with its exact moments, or where
    people are weighted or recur, are left out.
    """
    fitted = _fit_common_odds_ratio(tables, odds_ratio)
    moved = fitted - tables.a
    cells = np.array([fitted, tables.b - moved, tables.c - moved, tables.d + moved])
    is_large = cells.min(axis=0) >= _FEWEST_EXPECTED * tables.design_effects
    if is_large.all() and len(fitted) > 1:
        statistic = (moved**2 * (1 / cells).sum(axis=0) / tables.design_effects).sum()
        return float(chdtrc(len(fitted) - 1, statistic))
    if tables.are_plain_counts and len(fitted) > 1:
        return _test_homogeneity_of_small_segments(tables, odds_ratio)
    large = tables.take(np.flatnonzero(is_large))
    common, _ = _estimate_odds_ratio(large)
    return _test_homogeneity(large, common) if common and len(large.a) > 1 else None


def _fit_common_odds_ratio(tables: _Tables, odds_ratio: float) -> Floats:
    """Return the value of `a` that gives each segment this odds ratio, with its margins as they are."""
    own, accepted = tables.a + tables.b, tables.a + tables.c
    linear = odds_ratio * (own + accepted) + tables.d - tables.a
    constant = odds_ratio * own * accepted
    # The root of the quadratic, in the form that also holds at an odds ratio of 1.
    root: Floats = 2 * constant / (linear + np.sqrt(linear**2 - 4 * (odds_ratio - 1) * constant))
    return root


def _test_homogeneity_of_small_segments(tables: _Tables, odds_ratio: float) -> float | None:
    """Return the p-value of the segments' squared deviations from a common odds ratio, each over its variance.

    Under the noncentral hypergeometric distribution the mean and variance of that sum are known exactly. It is compared
    with the scaled chi-squared distribution that has them.
    """
    values, logs, starts = _list_possible_tables(tables)
    segment = np.repeat(np.arange(len(starts)), np.diff(np.r_[starts, len(values)]))
    log_ratio = math.log(odds_ratio)
    for _ in range(20):  # Newton's method, for the conditional maximum likelihood estimate
        tilted = logs + log_ratio * values
        probabilities = np.exp(tilted - np.maximum.reduceat(tilted, starts)[segment])
        probabilities /= np.add.reduceat(probabilities, starts)[segment]
        means = np.add.reduceat(probabilities * values, starts)
        deviations = values - means[segment]
        variances = np.add.reduceat(probabilities * deviations**2, starts)
        step = (tables.a - means).sum() / variances.sum()
        if abs(step) < 1e-8:
            break
        log_ratio += float(np.clip(step, -1, 1))
    if variances.sum() < _LEAST_INFORMATION:
        return None
    third, fourth = (np.add.reduceat(probabilities * deviations**power, starts) for power in (3, 4))
    # A segment whose table is nearly certain would otherwise outweigh all others when it does turn out otherwise.
    weights = 1 / np.maximum(variances, 0.25)
    share = variances / variances.sum()  # of each segment's deviation, which estimating the odds ratio takes up
    mean = (weights * variances * (1 - share)).sum()
    variance = (weights**2 * (fourth - variances**2) * (1 - share)).sum() - (weights @ third) ** 2 / variances.sum()
    if variance < 0.05 * mean:  # as with pairs, whose deviations the common odds ratio fixes
        return None
    statistic, scale = weights @ (tables.a - means) ** 2, variance / (2 * mean)
    return float(chdtrc(mean / scale, statistic / scale))
