"""Projects what a drift in scores would do to TPR, FPR and their gaps, before its outcomes are known."""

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
    baseline = judge.baseline
    if baseline.accepted_only or not baseline.edges or check.group is None:
        return check
    index = baseline.groups.index(check.group)
    favorable = _estimate_favorable_probability(baseline.people)
    people = judge.cohorts.scores[: check.nights].sum(axis=(0, 3))
    accepted = judge.cohorts.accepted[: check.nights].sum(axis=0)
    is_large = (judge.windows.people_by_night[: check.nights, :-1, Share.ACCEPTED] >= LEAST_CELL).all(axis=0)
    details: dict[str, float] = {}
    parts = []
    for name, share, label_probability in (("tpr", Share.TPR, favorable), ("fpr", Share.FPR, 1 - favorable)):
        expected = (people * label_probability).sum(axis=1)  # people with that label, by group
        known = (expected > 0) & (judge.reference.people[:-1, share] > 0)
        if not known[index]:
            return check
        rates = (accepted * label_probability).sum(axis=1) / np.maximum(expected, 1e-300)
        usual = judge.reference.values[:-1, share]
        compared = known & is_large & (judge.reference.people[:-1, share] >= LEAST_CELL)
        compared[index] = True
        gap = float(np.ptp(rates[compared]))
        usual_gap = float(np.ptp(usual[compared]))
        details |= {f"projected_{name}": float(rates[index]), f"projected_{name}_gap": gap}
        parts.append(
            f"its {name.upper()} would go from {format_percent(usual[index])} to {format_percent(rates[index])}, "
            f"and the {name.upper()} gap from {100 * usual_gap:.1f} to {100 * gap:.1f} points"
        )
    projection = f"Projection, as outcomes are not final yet: if scores still mean what they did, {'; '.join(parts)}."
    return check.but(details=check.details | details | {"projection": projection})


def _estimate_favorable_probability(people: Floats) -> Floats:
    """Return the probability of a favorable outcome by group and band, given people by group, band and label.

    A band in which a group had no outcomes is interpolated from the bands on either side.
    """
    bands = np.arange(people.shape[1])
    shares = []
    for group in people:
        has_labels = group[:, :UNLABELLED].any(axis=1)
        share = group[has_labels, FAVORABLE] / (group[has_labels, FAVORABLE] + group[has_labels, UNFAVORABLE])
        shares.append(np.interp(bands, bands[has_labels], share) if has_labels.any() else np.zeros(len(bands)))
    return np.array(shares)
