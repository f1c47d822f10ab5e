"""Checks as they may stand outside restricted/ and in alerts."""

from collections.abc import Sequence

import numpy as np

from fairops.core.checks import Check
from fairops.core.counts import FAVORABLE, UNFAVORABLE
from fairops.core.drift.cohorts import Cohorts
from fairops.core.drift.night import Observed
from fairops.core.groups import Group, name_of
from fairops.limits import LEAST_CELL

_OF_SIZES_ALONE = ("volume", "group_mix")
_FROM_ALL_GROUPS = ("low", "high")  # the ends of a gap's interval


def publishable_checks(checks: Sequence[Check], observed: Observed) -> list[Check]:
    """Return the checks with their verdicts and sizes, but with no figure that rests on a night of very few people.

    Each night counts, and not the whole window, because one date's window less the date before's leaves one night.
    """
    return [_publishable(check, observed) for check in checks]


def _publishable(check: Check, observed: Observed) -> Check:
    with_labels = check.kind in ("roc_drift", "label_coverage") or check.rate in ("tpr", "fpr")
    cohorts = observed.matured if with_labels else observed.recent
    if check.kind in _OF_SIZES_ALONE or cohorts is None or (check.value is None and not check.details):
        return check
    small = _small_groups(
        cohorts, check.nights or len(cohorts.days), by_label=with_labels and check.kind != "label_coverage"
    )
    if check.kind == "held_rows":
        nights = (cohorts.decisions.sum(axis=(1, 2, 3)) + cohorts.held + cohorts.strangers + cohorts.ungrouped)[
            : check.nights
        ]
        return _withheld(check) if np.any(nights < LEAST_CELL * cohorts.clustering[0].max()) else check
    named = [check.group, check.details.get("lowest_group"), check.details.get("highest_group")]
    if any(group in small for group in named):
        return _withheld(check)
    if check.kind == "parity_gap" and small:
        return check.but(margin=None, details={k: v for k, v in check.details.items() if k not in _FROM_ALL_GROUPS})
    return check


def _small_groups(cohorts: Cohorts, nights: int, by_label: bool) -> list[Group]:
    people = cohorts.decisions[:nights].sum(axis=3) / cohorts.clustering[0][None, :, None]  # by night, group and label
    cells = people[..., [UNFAVORABLE, FAVORABLE]] if by_label else people.sum(axis=2, keepdims=True)
    is_small = ((cells > 0) & (cells < LEAST_CELL)).any(axis=(0, 2))
    if cohorts.baseline.scores:  # a check also says where the reference's scores lie
        before = cohorts.baseline.people.sum(axis=1)
        before = before[:, [UNFAVORABLE, FAVORABLE]] if by_label else before.sum(axis=1, keepdims=True)
        is_small |= ((before > 0) & (before < LEAST_CELL)).any(axis=1)
    return [group for group, small in zip(cohorts.baseline.groups, is_small, strict=True) if small]


def _withheld(check: Check) -> Check:
    about = name_of(check.group) if check.group else "All groups"
    found = "has moved beyond what chance explains" if check.verdict == "alert" or check.finding else "was checked"
    summary = (
        f"{about}: {check.kind.replace('_', ' ')} {found}, among {check.people:,.0f} people. Its figures rest on "
        f"fewer than {LEAST_CELL} people of a night or of the fit, so only `fairops monitor --replay` shows them."
    )
    return check.but(value=None, margin=None, summary=summary, details={})
