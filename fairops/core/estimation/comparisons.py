"""Compares estimated groups within segments, and in their amounts."""

import math

import numpy as np

from fairops.core.audit.amounts import Unit, leave_unmeasured
from fairops.core.audit.sample import ACCEPTED, DECLINED, ERROR
from fairops.core.counts import Floats
from fairops.core.estimation.counts import Estimate, EstimatedCounts
from fairops.core.estimation.groups import Measure, Row
from fairops.results.audit import AmountFigures, Stratified
from fairops.results.common import Ends

# A mean and its variance need only the sums of 1, the amount and its square. Those are the same for people at just
# three amounts, in the numbers that this matrix gives. So amounts can be handled as counts by these three points.
_POINTS = np.array([-1.0, 0.0, 1.0])
POINTS_FROM_POWERS = np.linalg.inv(np.vander(_POINTS, increasing=True).T)


def compare_within_segments(counts: EstimatedCounts, row: Row, reference: Row, tests: int) -> Stratified:
    """Return Mantel and Haenszel's ratios for counts by segment and decision, which has no held people.

    Each ratio is of two sums over the pairs of a person of each group in one segment. A segment's pairs are weighted by
    the inverse of the two groups' size there, as the probabilities give it.
    """
    expected = [counts.weighted[each.stated, ..., each.estimated].sum(axis=1) for each in (row, reference)]
    # A size under one person would blow up the noise of a segment that has hardly anyone of the two groups.
    one_person = counts.products.sum() / counts.people.sum()
    weights = 1 / np.maximum(expected[0] + expected[1], one_person)[:, None]
    accepted, declined, anyone = np.eye(2)[ACCEPTED], np.eye(2)[DECLINED], np.ones(2)

    def sum_pairs(own: Floats, theirs: Floats) -> Estimate:
        """Return the weighted number of pairs in which each of the two has a decision that their argument marks."""
        own_people = counts.people[row.stated, ..., row.estimated] @ own
        their_people = counts.people[reference.stated, ..., reference.estimated] @ theirs
        pairs = own_people * their_people
        if row.stated == reference.stated:
            # Everyone counts towards both groups, and nobody may be paired with themselves.
            pairs = pairs - counts.products[row.stated, ..., row.estimated, reference.estimated] @ (own * theirs)
        influence = row.mark(counts, weights * np.outer(their_people, own))
        influence += reference.mark(counts, weights * np.outer(own_people, theirs))
        return Estimate(float(weights[:, 0] @ pairs), influence)

    def divide(top: Estimate, bottom: Estimate) -> tuple[float | None, Ends | None]:
        low, high = counts.compute_ratio_interval(top, bottom)
        if top.value <= 0 or bottom.value <= 0 or high is None:
            return None, None
        return top.value / bottom.value, [low, high]

    ahead, behind = sum_pairs(accepted, declined), sum_pairs(declined, accepted)
    odds_ratio, odds_ratio_interval = divide(ahead, behind)
    impact_ratio, impact_ratio_interval = divide(sum_pairs(accepted, anyone), sum_pairs(anyone, accepted))
    p_value = None if impact_ratio is None else counts.compute_p_value(ahead.less(behind))
    has_both = (expected[0] > 0) & (expected[1] > 0)
    return {
        "segments": int(has_both.sum()),
        "people": float(expected[0][has_both].sum()),
        "odds_ratio": odds_ratio,
        "odds_ratio_interval": odds_ratio_interval,
        "impact_ratio": impact_ratio,
        "impact_ratio_interval": impact_ratio_interval,
        "p_value": p_value,
        "test": None if p_value is None else "z",
        "significant": None if p_value is None else p_value < ERROR / tests,
        "shortfall": None if impact_ratio is None else behind.value - ahead.value,
        "homogeneity_p_value": None,
    }


def measure_mean(counts: EstimatedCounts, row: Row, span: tuple[float, float]) -> Measure:
    """Return a row's mean amount, from counts by the three points. `span` has the least and the greatest amount."""
    if reason := row.judge(counts, 1.0):
        return reason
    mean = counts.estimate_total(row.mark(counts, _POINTS)).over(counts.estimate_total(row.mark(counts)))
    return mean if span[0] - 1e-9 <= mean.value <= span[1] + 1e-9 else "impossible"


def compare_amounts(
    counts: EstimatedCounts, row: Row, own: Measure, reference: tuple[Row, Measure] | None, unit: Unit, tests: int
) -> AmountFigures:
    """Return a row's mean, and its differences from the mean of the `reference` row, if there is one."""
    if not isinstance(own, Estimate):
        return leave_unmeasured(None)
    figures = leave_unmeasured(counts.estimate_total(row.mark(counts)).value)
    figures["mean"] = unit.centre + unit.scale * own.value
    figures["mean_interval"] = [unit.centre + unit.scale * end for end in counts.compute_interval(own)]
    if reference is None or not isinstance(reference[1], Estimate):
        return figures
    other_row, theirs = reference[0], reference[1]
    difference = own.less(theirs)
    interval = counts.compute_interval(difference)
    figures["difference"] = unit.scale * difference.value
    figures["difference_interval"] = [unit.scale * end for end in interval]
    figures["p_value"] = counts.compute_p_value(difference)
    figures["significant"] = counts.compute_p_value(difference) < ERROR / tests
    squares = row.mark(counts, (_POINTS - own.value) ** 2) + other_row.mark(counts, (_POINTS - theirs.value) ** 2)
    pooled = (
        counts.estimate_total(squares).value / counts.estimate_total(row.mark(counts) + other_row.mark(counts)).value
    )
    if pooled > 1e-12:
        figures["standardized_difference"] = difference.value / math.sqrt(pooled)
        figures["standardized_difference_interval"] = [end / math.sqrt(pooled) for end in interval]
    return figures
