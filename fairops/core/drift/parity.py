"""Checks the gaps between groups in the decisions really made, against the gaps that the baseline allowed for."""

import numpy as np

from fairops.core.bounds import CONFIDENCE, Interval, bound_gap, bound_share_with_missing, compute_wilson_intervals
from fairops.core.counts import UNLABELLED, Floats
from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import split_decisions_by_rate
from fairops.core.drift.judge import CheckFigures, Judge
from fairops.core.drift.shares import SHARE_BY_RATE
from fairops.core.drift.windows import Movement
from fairops.core.groups import format_group
from fairops.criteria import Rate
from fairops.results.monitoring import Verdict
from fairops.wording import RATE_NAMES, format_percent, format_points

_FINDING_DEVIATIONS = 2.0  # standard deviations by which a gap must exceed the tolerance to be a finding
_MOST_CANDIDATES = 12  # groups that have moved furthest each way. If any pair alerts, a pair of these does.


class _GroupRates:
    """One rate by window and group, with its change and margins in points, net of the weekdays' effects."""

    def __init__(self, judge: Judge, rate: Rate) -> None:
        windows = judge.windows
        self.longest = judge.count_usable_nights("parity_gap", None)
        at = (slice(self.longest), slice(-1), SHARE_BY_RATE[rate])  # without the row for all groups
        self.reference: Floats = judge.reference.values[:-1, SHARE_BY_RATE[rate]]
        self.observed = windows.observed[at]
        self.people = windows.people[at]
        self.counted = np.cumsum(windows.people_by_night[at], axis=0)  # with a person counted on each of their nights
        self.change = np.where(self.people > 0, self.observed - windows.usual[at], 0.0)
        # The fraction of each change that is left once extreme nights are capped.
        steadiness = np.abs(windows.steady_change[at]) / np.maximum(np.abs(windows.change[at]), 1e-12)
        self.steady_change = self.change * steadiness.clip(max=1)
        self.margin = np.where(self.people > 0, windows.to_points(windows.margin)[at], 1.0)
        self.sampling_margin = windows.to_points(windows.sampling_margin)[at]
        self.deviation = np.where(self.people > 0, windows.to_points(windows.deviation)[at], 1.0)
        self.low, self.high = np.array(judge.baseline.intervals[rate]).T

    def compute_bound(self, higher: int, lower: int) -> float:
        """Return the widest gap that the reference allowed for between these two groups."""
        return float(max(self.high[higher] - self.low[lower], 0.0))

    def compute_gap_movement(self, higher: int, lower: int) -> Movement:
        """Return how the gap between these two groups has moved."""
        return Movement(
            change=self.change[:, higher] - self.change[:, lower],
            steady_change=self.steady_change[:, higher] - self.steady_change[:, lower],
            margin=np.hypot(self.margin[:, higher], self.margin[:, lower]),
            reference_margin=np.zeros(self.longest),  # the bound allows for the reference's error
            deviation=np.hypot(self.deviation[:, higher], self.deviation[:, lower]),
            people=np.minimum(self.counted[:, higher], self.counted[:, lower]) + 1e-9,
        )

    def find_highest_and_lowest(self, nights: int) -> tuple[int, int]:
        """Return the groups with the highest and the lowest rate over the last nights, of those that have people."""
        rates = np.where(self.people[nights - 1] > 0, self.observed[nights - 1], np.nan)
        return int(np.nanargmax(rates)), int(np.nanargmin(rates))


def check_parity(judge: Judge, rate: Rate, unusable: str | None) -> Check:
    """Check the gaps between groups in one rate.

    Each pair of groups is judged on its own people and its own bound, and the check names the worst. `unusable` says
    why the labels cannot speak for everyone, if they cannot.
    """
    if unusable:
        low, high = _bound_gap_over_missing_labels(judge.cohorts.decisions.sum(axis=0), rate)
        return judge.build_unmeasured_check("parity_gap", None, unusable, rate).but(details={"low": low, "high": high})
    rates = _GroupRates(judge, rate)
    if np.count_nonzero(rates.people[-1]) < 2:
        return judge.build_unmeasured_check(
            "parity_gap", None, f"fewer than two groups have a {RATE_NAMES[rate]}.", rate
        )
    if alert := _find_worst_alert(rates, judge.get_hysteresis("parity_gap", None, rate), judge.rules.min_change):
        higher, lower, nights = alert
        return _build_check(judge, rate, rates, "alert", higher, lower, nights)
    return _judge_widest_gap(judge, rate, rates)


def _judge_widest_gap(judge: Judge, rate: Rate, rates: _GroupRates) -> Check:
    """Return the check of the widest gap, when no pair of groups alerts.

    It is ok if the gap is known to be small. If it is real but within its bound, it is marked as a finding.
    """
    min_change = judge.rules.min_change
    higher, lower = rates.find_highest_and_lowest(rates.longest)
    # The figures describe every night that is still evidence.
    _, nights = rates.compute_gap_movement(higher, lower).find_current_nights(rates.longest)
    if np.count_nonzero(rates.people[nights - 1]) < 2:
        nights = rates.longest
    window = nights - 1
    higher, lower = rates.find_highest_and_lowest(nights)
    gap = rates.observed[window, higher] - rates.observed[window, lower]
    small_gap = judge.baseline.tolerance + min_change
    _, widest_bound = bound_gap(judge.baseline.intervals[rate])
    if gap <= small_gap and _estimate_gap_interval(rates, nights)[1] <= min(small_gap, widest_bound) + min_change:
        return _build_check(judge, rate, rates, "ok", higher, lower, nights)

    movement = rates.compute_gap_movement(higher, lower)
    steady_gap = rates.reference[higher] - rates.reference[lower] + movement.steady_change[window]
    # A finding is told once and pages nobody, so it does not wait until the heaviest tails are ruled out.
    sampling_margin = float(np.hypot(rates.sampling_margin[window, higher], rates.sampling_margin[window, lower]))
    margin = max(sampling_margin, min(movement.margin[window], _FINDING_DEVIATIONS * movement.deviation[0]))
    is_within_bound = small_gap < gap <= rates.compute_bound(higher, lower) + min_change
    is_real = steady_gap - margin > judge.baseline.tolerance
    check = _build_check(judge, rate, rates, "insufficient_evidence", higher, lower, nights)
    return check.but(finding=bool(is_within_bound and is_real))


def _find_worst_alert(rates: _GroupRates, hysteresis: float, min_change: float) -> tuple[int, int, int] | None:
    """Return the higher and the lower group of the pair that is furthest past its bound, and the nights to show.

    It is None if no pair is past its bound by both its margin and `min_change`.
    """
    # By window and group: how far each rate is above, and below, its interval in the baseline.
    above = rates.reference + rates.steady_change - rates.high
    below = rates.low - rates.reference - rates.steady_change
    highest = np.argsort(-(above - rates.margin).max(axis=0))[:_MOST_CANDIDATES]
    lowest = np.argsort(-(below - rates.margin).max(axis=0))[:_MOST_CANDIDATES]
    # By window, higher group and lower group.
    excess = above[:, highest, None] + below[:, None, lowest]
    needed = np.maximum(np.hypot(rates.margin[:, highest, None], rates.margin[:, None, lowest]), min_change)
    alerting = excess > hysteresis * needed
    found = []
    for i, j in np.argwhere(alerting.any(axis=0)):
        higher, lower = int(highest[i]), int(lowest[j])
        nights, evidence_nights = rates.compute_gap_movement(higher, lower).find_current_nights(rates.longest)
        # Nights since a change has eased are judged as any others.
        factor = hysteresis if evidence_nights == rates.longest else 1.0
        if not (excess[:, i, j] > factor * needed[:, i, j])[:evidence_nights].any():
            continue
        past_bound = rates.observed[:, higher] - rates.observed[:, lower] - rates.compute_bound(higher, lower)
        if past_bound[nights - 1] <= 0 or not rates.people[nights - 1, [higher, lower]].all():
            nights = int(np.argmax(alerting[:, i, j])) + 1  # the shortest window that alerts
        if past_bound[nights - 1] > 0:
            found.append((past_bound[nights - 1], (higher, lower, nights)))
    return max(found)[1] if found else None


def _estimate_gap_interval(rates: _GroupRates, nights: int, groups: list[int] | None = None) -> Interval:
    """Return a confidence interval for the widest gap among these groups, or among all, over the last nights.

    A group with nobody in it could have any rate.
    """
    at = nights - 1, groups or slice(None)
    people = rates.people[at]
    observed = rates.observed[at]
    return bound_gap(compute_wilson_intervals(observed * people, people, (1 - CONFIDENCE) / rates.people.shape[1]))


def _build_check(
    judge: Judge, rate: Rate, rates: _GroupRates, verdict: Verdict, higher: int, lower: int, nights: int
) -> Check:
    """Return the check of the gap between two groups. An alert's interval and people are of those two alone."""
    groups = judge.baseline.groups
    window = nights - 1
    is_alert = verdict == "alert"
    top = float(rates.observed[window, higher])
    bottom = float(rates.observed[window, lower])
    bound = rates.compute_bound(higher, lower)
    low, high = _estimate_gap_interval(rates, nights, [higher, lower] if is_alert else None)
    people = rates.people[window, [higher, lower]] if is_alert else rates.people[window]
    figures = CheckFigures(
        nights=nights,
        value=top - bottom,
        margin=rates.compute_gap_movement(higher, lower).margin[window],
        people=people.sum(),
        reference_people=judge.reference.people[:, SHARE_BY_RATE[rate]].sum(),
        words=f"the {RATE_NAMES[rate]} is {format_percent(bottom)} for {format_group(groups[lower])} and "
        f"{format_percent(top)} for {format_group(groups[higher])}, a gap of {format_points(top - bottom)}",
        details={
            "low": low,
            "high": high,
            "alert_line": min(bound + judge.rules.min_change, 1.0),
            "lowest_group": groups[lower],
            "highest_group": groups[higher],
        },
        impact=max(top - bottom - bound, 0.0) if is_alert else 0.0,
        afterword=f"Up to {100 * bound:.1f} points were allowed for between these two." if is_alert else "",
    )
    return judge.build_check("parity_gap", None, verdict, figures, rate)


def _bound_gap_over_missing_labels(decisions: Floats, rate: Rate) -> Interval:
    """Return the least and the greatest gap that any labelling of the unlabelled people would give."""
    labelled = split_decisions_by_rate(decisions)[rate]
    intervals = []
    for (rejected, accepted), (maybe_rejected, maybe_accepted) in zip(labelled, decisions[:, UNLABELLED], strict=True):
        intervals.append(bound_share_with_missing(accepted, rejected, maybe_accepted, maybe_rejected) or (0.0, 1.0))
    return bound_gap(intervals)
