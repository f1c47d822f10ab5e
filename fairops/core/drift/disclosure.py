"""Checks as they may stand outside restricted/ and in alerts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairops.core.counts import FAVORABLE, UNFAVORABLE, Floats
from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import Cohorts
from fairops.core.groups import name_of
from fairops.limits import LEAST_CELL

_OF_SIZES_ALONE = ("volume", "group_mix")
_WHAT = {
    "score_drift": "the spread of its scores",
    "selection_rate": "the share that was accepted",
    "held_rows": "the share that was held",
    "roc_drift": "how its scores go with outcomes",
    "parity_gap": "a gap between two of them",
    "label_coverage": "the share that has an outcome",
}
_FROM_ALL_GROUPS = ("low", "high")  # the ends of a gap's interval


def publishable_checks(checks: Sequence[Check], recent: Cohorts, matured: Cohorts | None) -> list[Check]:
    """Return the checks with their verdicts and sizes, but with no figure that rests on a night of very few people.

    Each night counts, and not the whole window, because one date's window less the date before's leaves one night.
    """
    small = {
        (id(cohorts), by_label): _is_small(cohorts, by_label)
        for cohorts in filter(None, (recent, matured))
        for by_label in (False, True)
    }
    published = []
    for check in checks:
        with_labels = check.kind in ("roc_drift", "label_coverage") or check.rate in ("tpr", "fpr")
        cohorts = matured if with_labels else recent
        if check.kind in _OF_SIZES_ALONE or cohorts is None or (check.value is None and not check.details):
            published.append(check)
        else:
            published.append(
                _publishable(check, cohorts, small[id(cohorts), with_labels and check.kind != "label_coverage"])
            )
    return published


def _publishable(check: Check, cohorts: Cohorts, is_small: NDArray[np.bool_]) -> Check:
    nights, groups = check.nights or len(cohorts.days), cohorts.baseline.groups
    if check.kind == "held_rows":
        # The whole batch's figure is in the log already.
        people = (cohorts.decisions.sum(axis=(2, 3)) + cohorts.held_in_group)[:nights] / cohorts.effects[:nights]
        own = people[:, groups.index(check.group)] if check.group else np.zeros(1)
        return _withheld(check) if np.any((own > 0) & (own < LEAST_CELL)) else check
    small = [groups[index] for index in np.flatnonzero(is_small[nights - 1])]
    named = [check.group, check.details.get("lowest_group"), check.details.get("highest_group")]
    if any(group in small for group in named):
        return _withheld(check)
    if check.kind == "parity_gap" and small:
        return check.but(margin=None, details={k: v for k, v in check.details.items() if k not in _FROM_ALL_GROUPS})
    return check


def _is_small(cohorts: Cohorts, by_label: bool) -> NDArray[np.bool_]:
    """Return, by window and group, whether any of its nights has too few people, or the reference has."""

    def has_small_cell(people: Floats) -> NDArray[np.bool_]:
        cells = people[..., [UNFAVORABLE, FAVORABLE]] if by_label else people.sum(axis=-1, keepdims=True)
        small: NDArray[np.bool_] = np.any((cells > 0) & (cells < LEAST_CELL), axis=-1)
        return small

    by_night = has_small_cell(cohorts.decisions.sum(axis=3) / cohorts.effects[..., None])
    return np.logical_or.accumulate(by_night) | has_small_cell(cohorts.baseline.people.sum(axis=1))


def _withheld(check: Check) -> Check:
    about = name_of(check.group) if check.group else "All groups"
    found = "stands out from ordinary nights" if check.verdict == "alert" or check.finding else "was checked"
    when = f" since {check.first_date}" if check.first_date else ""
    summary = (
        f"{about}: {_WHAT[check.kind]} {found}, among {check.people:,.0f} people{when}. Its figures rest on fewer than "
        f"{LEAST_CELL} people of a night or of the fit, so only `fairops monitor --date D --replay` shows them."
    )
    return check.but(value=None, margin=None, summary=summary, details={})
