"""Removes figures that describe very few people from checks, before they leave restricted/ or go into an alert."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairops.core.counts import FAVORABLE, UNFAVORABLE, Floats
from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import Cohorts
from fairops.core.groups import format_group
from fairops.limits import LEAST_CELL
from fairops.wording import format_headcount

_KINDS_OF_SIZES_ONLY = ("volume", "group_mix")
_WHAT_WAS_CHECKED = {
    "score_drift": "the spread of its scores",
    "selection_rate": "the share that was accepted",
    "held_rows": "the share that was held",
    "roc_drift": "how its scores go with outcomes",
    "parity_gap": "a gap between two of them",
    "label_coverage": "the share that has an outcome",
}
_INTERVAL_ENDS = ("low", "high")  # the ends of a gap's interval, which every group's rate goes into


def redact_checks(checks: Sequence[Check], recent: Cohorts, matured: Cohorts | None) -> list[Check]:
    """Return the checks with their verdicts and sizes, but with no figure that rests on a night of very few people.

    Each night counts, and not the whole window, because one date's window less the date before's leaves one night.
    """
    small_recent = _find_small_groups(recent, by_label=False)
    small_matured = _find_small_groups(matured, by_label=False) if matured else None
    small_by_label = _find_small_groups(matured, by_label=True) if matured else None
    published = []
    for check in checks:
        if check.kind == "roc_drift" or check.rate in ("tpr", "fpr"):
            cohorts, is_small = matured, small_by_label
        elif check.kind == "label_coverage":
            cohorts, is_small = matured, small_matured
        else:
            cohorts, is_small = recent, small_recent
        has_no_figures = check.value is None and not check.details
        if check.kind in _KINDS_OF_SIZES_ONLY or has_no_figures or cohorts is None or is_small is None:
            published.append(check)
        else:
            published.append(_redact_check(check, cohorts, is_small))
    return published


def _redact_check(check: Check, cohorts: Cohorts, is_small: NDArray[np.bool_]) -> Check:
    """Return the check without the figures that rest on a small group. `is_small` is by window and group.

    A gap between two large groups keeps its value, and loses only its margin and interval if a third group is small.
    """
    nights = check.nights or len(cohorts.days)
    groups = cohorts.baseline.groups
    if check.kind == "held_rows":
        if not check.group:
            return check  # the whole batch's figure is in the log already
        people = (cohorts.decisions.sum(axis=(2, 3)) + cohorts.held_in_group)[:nights] / cohorts.effects[:nights]
        in_group = people[:, groups.index(check.group)]
        return _withhold_figures(check) if np.any((in_group > 0) & (in_group < LEAST_CELL)) else check
    small = [groups[index] for index in np.flatnonzero(is_small[nights - 1])]
    named = [check.group, check.details.get("lowest_group"), check.details.get("highest_group")]
    if any(group in small for group in named):
        return _withhold_figures(check)
    if check.kind == "parity_gap" and small:
        details = {name: value for name, value in check.details.items() if name not in _INTERVAL_ENDS}
        return check.but(margin=None, details=details)
    return check


def _find_small_groups(cohorts: Cohorts, by_label: bool) -> NDArray[np.bool_]:
    """Return a mask, by window and group, of where one of the nights or the reference has too few people.

    With `by_label`, the people with each outcome are counted apart. A cell with nobody in it is not small.
    """

    def has_small_cell(people: Floats) -> NDArray[np.bool_]:
        cells = people[..., [UNFAVORABLE, FAVORABLE]] if by_label else people.sum(axis=-1, keepdims=True)
        small: NDArray[np.bool_] = np.any((cells > 0) & (cells < LEAST_CELL), axis=-1)
        return small

    by_night = has_small_cell(cohorts.decisions.sum(axis=3) / cohorts.effects[..., None])
    return np.logical_or.accumulate(by_night) | has_small_cell(cohorts.baseline.people.sum(axis=1))


def _withhold_figures(check: Check) -> Check:
    """Return the check with its verdict, dates and sizes, no other figure, and a summary that says why."""
    about = format_group(check.group) if check.group else "All groups"
    found = "stands out from ordinary nights" if check.verdict == "alert" or check.finding else "was checked"
    when = f" since {check.first_date}" if check.first_date else ""
    summary = (
        f"{about}: {_WHAT_WAS_CHECKED[check.kind]} {found}, among {format_headcount(round(check.people))}{when}. "
        f"Its figures rest on fewer than {LEAST_CELL} people of a night or of the fit, "
        "so only `fairops monitor --date D --replay` shows them."
    )
    return check.but(value=None, margin=None, summary=summary, details={})
