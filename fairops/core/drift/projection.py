"""What a drift in scores would do to TPR, FPR and their gaps, before its outcomes are known."""

import numpy as np

from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.drift.checks import Check
from fairops.core.drift.judge import Judge
from fairops.core.drift.shares import Share
from fairops.limits import LEAST_CELL
from fairops.wording import format_percent


def with_projection(judge: Judge, check: Check) -> Check:
    """Return a drift alert with the rates that follow if each score still has the outcomes that it had.

    A group with too few people on those nights is left out of the gaps.
    """
    baseline, cohorts = judge.baseline, judge.cohorts
    if baseline.accepted_only or not baseline.edges or check.group is None:
        return check
    index, favorable = baseline.groups.index(check.group), _favorable_share_by_band(baseline.people)
    people, accepted = cohorts.scores[: check.nights].sum(axis=(0, 3)), cohorts.accepted[: check.nights].sum(axis=0)
    is_large = (judge.windows.people_by_night[: check.nights, :-1, Share.ACCEPTED] >= LEAST_CELL).all(axis=0)
    details, parts = dict[str, float](), []
    for name, share, of_label in (("tpr", Share.TPR, favorable), ("fpr", Share.FPR, 1 - favorable)):
        expected = (people * of_label).sum(axis=1)
        known = (expected > 0) & (judge.reference.people[:-1, share] > 0)
        if not known[index]:
            return check
        rates, usual = (
            (accepted * of_label).sum(axis=1) / np.maximum(expected, 1e-300),
            judge.reference.values[:-1, share],
        )
        compared = known & is_large & (judge.reference.people[:-1, share] >= LEAST_CELL)
        compared[index] = True
        gap, usual_gap = float(np.ptp(rates[compared])), float(np.ptp(usual[compared]))
        details |= {f"projected_{name}": float(rates[index]), f"projected_{name}_gap": gap}
        parts.append(
            f"its {name.upper()} would go from {format_percent(usual[index])} to {format_percent(rates[index])}, "
            f"and the {name.upper()} gap from {100 * usual_gap:.1f} to {100 * gap:.1f} points"
        )
    projection = f"Projection, as outcomes are not final yet: if scores still mean what they did, {'; '.join(parts)}."
    return check.but(details=check.details | details | {"projection": projection})


def _favorable_share_by_band(people: Floats) -> Floats:
    """A band in which a group had no outcomes takes its share from the bands on either side."""
    shares, bands = [], np.arange(people.shape[1])
    for group in people:
        seen = group[:, :UNLABELLED].any(axis=1)
        share = group[seen, FAVORABLE] / (group[seen, FAVORABLE] + group[seen, UNFAVORABLE])
        shares.append(np.interp(bands, bands[seen], share) if seen.any() else np.zeros(len(bands)))
    return np.array(shares)
