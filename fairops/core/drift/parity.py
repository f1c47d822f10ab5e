"""The gaps of the decisions really made, against what the baseline allowed for."""

import numpy as np

from fairops.core.bounds import CONFIDENCE, Interval, gap_interval, share_intervals, whatever_is_missing
from fairops.core.counts import UNLABELLED, Floats
from fairops.core.drift.checks import Check, Verdict
from fairops.core.drift.cohorts import decided_by_rate
from fairops.core.drift.judge import Judge, Measure
from fairops.core.drift.shares import OF_RATE
from fairops.core.drift.windows import Movement
from fairops.core.groups import name_of
from fairops.criteria import Rate
from fairops.wording import RATE_NAMES, format_percent, format_points

_FINDING_DEVIATIONS = 2.0
_MOST_CANDIDATES = 12  # groups that have moved furthest each way. Any alerting pair has its like among them.


class _Rates:
    """One rate by window and group, in points, with the weekdays' effects taken out."""

    def __init__(self, judge: Judge, rate: Rate) -> None:
        windows, self.most = judge.windows, judge.most_nights("parity_gap", None)
        at = (slice(self.most), slice(-1), OF_RATE[rate])
        self.reference: Floats = judge.reference.values[at[1:]]
        self.observed, self.people = windows.observed[at], windows.people[at]
        self.counted = np.cumsum(windows.people_by_night[at], axis=0)
        self.change = np.where(self.people > 0, self.observed - windows.usual[at], 0.0)
        steadiness = np.abs(windows.steady_change[at]) / np.maximum(np.abs(windows.change[at]), 1e-12)
        self.steady_change = self.change * steadiness.clip(max=1)
        self.margin = np.where(self.people > 0, windows.in_points(windows.margin)[at], 1.0)
        self.sampling_margin = windows.in_points(windows.sampling_margin)[at]
        self.deviation = np.where(self.people > 0, windows.in_points(windows.deviation)[at], 1.0)
        self.low, self.high = np.array(judge.baseline.intervals[rate]).T

    def bound(self, higher: int, lower: int) -> float:
        """Return the widest gap that the reference allowed for between these two groups."""
        return float(max(self.high[higher] - self.low[lower], 0.0))

    def gap(self, higher: int, lower: int) -> Movement:
        return Movement(
            self.change[:, higher] - self.change[:, lower],
            self.steady_change[:, higher] - self.steady_change[:, lower],
            np.hypot(self.margin[:, higher], self.margin[:, lower]),
            np.zeros(self.most),  # the bound allows for the reference's error
            np.hypot(self.deviation[:, higher], self.deviation[:, lower]),
            np.minimum(self.counted[:, higher], self.counted[:, lower]) + 1e-9,
        )

    def extremes(self, nights: int) -> tuple[int, int]:
        rates = np.where(self.people[nights - 1] > 0, self.observed[nights - 1], np.nan)
        return int(np.nanargmax(rates)), int(np.nanargmin(rates))


def parity_check(judge: Judge, rate: Rate, unusable: str | None) -> Check:
    """Each pair of groups is judged on its own people and its own bound. The check names the worst."""
    if unusable:
        low, high = _whatever_the_missing_labels(judge.cohorts.decisions.sum(axis=0), rate)
        return judge.unmeasured("parity_gap", None, unusable, rate).but(details={"low": low, "high": high})
    rates, min_change = _Rates(judge, rate), judge.rules.min_change
    if np.count_nonzero(rates.people[-1]) < 2:
        return judge.unmeasured("parity_gap", None, f"fewer than two groups have a {RATE_NAMES[rate]}.", rate)
    if alert := _worst_alert(rates, judge.lenience("parity_gap", None, rate), min_change):
        return _check(judge, rate, rates, "alert", *alert)

    _, nights = rates.gap(*rates.extremes(rates.most)).present(rates.most)
    nights = nights if np.count_nonzero(rates.people[nights - 1]) > 1 else rates.most
    pair, small = rates.extremes(nights), judge.baseline.tolerance + min_change
    gap = rates.observed[nights - 1, pair[0]] - rates.observed[nights - 1, pair[1]]
    widest_bound = gap_interval(judge.baseline.intervals[rate])[1]
    if gap <= small and _interval(rates, nights)[1] <= min(small, widest_bound) + min_change:
        return _check(judge, rate, rates, "ok", *pair, nights)
    movement = rates.gap(*pair)
    steady_gap = rates.reference[pair[0]] - rates.reference[pair[1]] + movement.steady_change[nights - 1]
    # It is told once and pages nobody, so it does not wait until the heaviest tails are ruled out.
    by_sampling = float(np.hypot(*rates.sampling_margin[nights - 1, list(pair)]))
    margin = max(by_sampling, min(movement.margin[nights - 1], _FINDING_DEVIATIONS * movement.deviation[0]))
    is_real = small < gap <= rates.bound(*pair) + min_change and steady_gap - margin > judge.baseline.tolerance
    return _check(judge, rate, rates, "insufficient_evidence", *pair, nights).but(finding=bool(is_real))


def _worst_alert(rates: _Rates, lenience: float, min_change: float) -> tuple[int, int, int] | None:
    """Return the higher and the lower group of the pair that is furthest past its bound, and the nights to show."""
    above = rates.reference + rates.steady_change - rates.high  # by window and group
    below = rates.low - rates.reference - rates.steady_change
    highest, lowest = (np.argsort(-(each - rates.margin).max(axis=0))[:_MOST_CANDIDATES] for each in (above, below))
    excess = above[:, highest, None] + below[:, None, lowest]
    margins = np.hypot(rates.margin[:, highest, None], rates.margin[:, None, lowest])
    alerting = excess > lenience * np.maximum(margins, min_change)  # by window, higher group and lower group
    found = []
    for i, j in np.argwhere(alerting.any(axis=0)):
        higher, lower = int(highest[i]), int(lowest[j])
        nights, evidence = rates.gap(higher, lower).present(rates.most)
        bar = lenience if evidence == rates.most else 1.0
        if not (excess[:, i, j] > bar * np.maximum(margins[:, i, j], min_change))[:evidence].any():
            continue
        past_bound = rates.observed[:, higher] - rates.observed[:, lower] - rates.bound(higher, lower)
        if past_bound[nights - 1] <= 0 or not rates.people[nights - 1, [higher, lower]].all():
            nights = int(np.argmax(alerting[:, i, j])) + 1
        if past_bound[nights - 1] > 0:
            found.append((past_bound[nights - 1], (higher, lower, nights)))
    return max(found)[1] if found else None


def _interval(rates: _Rates, nights: int, groups: list[int] | None = None) -> Interval:
    """A group with nobody in it could have any rate."""
    people, observed = (each[nights - 1, groups or slice(None)] for each in (rates.people, rates.observed))
    return gap_interval(share_intervals(observed * people, people, (1 - CONFIDENCE) / rates.people.shape[1]))


def _check(judge: Judge, rate: Rate, rates: _Rates, verdict: Verdict, higher: int, lower: int, nights: int) -> Check:
    groups, window = judge.baseline.groups, nights - 1
    top, bottom = (float(rates.observed[window, group]) for group in (higher, lower))
    bound = rates.bound(higher, lower)
    low, high = _interval(rates, nights, [higher, lower] if verdict == "alert" else None)
    measure = Measure(
        nights,
        top - bottom,
        rates.gap(higher, lower).margin[window],
        rates.people[window, [higher, lower] if verdict == "alert" else slice(None)].sum(),
        judge.reference.people[:, OF_RATE[rate]].sum(),
        f"the {RATE_NAMES[rate]} is {format_percent(bottom)} for {name_of(groups[lower])} and "
        f"{format_percent(top)} for {name_of(groups[higher])}, a gap of {format_points(top - bottom)}",
        {
            "low": low,
            "high": high,
            "alert_line": min(bound + judge.rules.min_change, 1.0),
            "lowest_group": groups[lower],
            "highest_group": groups[higher],
        },
        impact=max(top - bottom - bound, 0.0) if verdict == "alert" else 0.0,
        afterword=f"Up to {100 * bound:.1f} points were allowed for between these two." if verdict == "alert" else "",
    )
    return judge.check("parity_gap", None, verdict, measure, rate)


def _whatever_the_missing_labels(decisions: Floats, kind: Rate) -> Interval:
    """The least and greatest gap that any labelling of the unlabelled people would give."""
    known, unknown = decided_by_rate(decisions)[kind], decisions[:, UNLABELLED]
    rates = (whatever_is_missing(*seen[::-1], *unseen[::-1]) for seen, unseen in zip(known, unknown, strict=True))
    return gap_interval([each or (0.0, 1.0) for each in rates])
