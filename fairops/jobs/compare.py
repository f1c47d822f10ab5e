"""Compare and diff: rules side by side, before any of them decides anything."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from fairops.config.load import overridden
from fairops.core.counts import Counts
from fairops.core.fit.comparison import criteria_and_frontier, gains_and_losses
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import aggregate, unstash
from fairops.values import Result
from fairops.warehouse.sources.request import Window

ACCEPTED_ONLY = (
    "Outcomes are seen for accepted people only. TPR, FPR and loss speak "
    "for the scores that had a chance of acceptance."
)
SMOOTHED = (
    "A purge or an erasure has smoothed this version's counts, so curves and comparisons on them are approximate."
)


def compare(context: Context, window: Window, as_of: dt.date | None, flags: Mapping[str, Any]) -> Result:
    return compared(context, window, as_of, flags)[0]


def compared(
    context: Context, window: Window, as_of: dt.date | None, flags: Mapping[str, Any]
) -> tuple[Result, Counts]:
    settings = overridden(context.config.fit, flags)
    counted = aggregate(context, settings, window, as_of)
    context.progress("Solving")
    notes = [ACCEPTED_ONLY] * counted.accepted_only
    if settings.epsilon:
        notes.append(f"These figures come from noisy counts, and spent epsilon = {settings.epsilon:g}.")
    found = criteria_and_frontier(counted.counts, settings, counted.accepted_only)
    return found | {"data": counted.data.as_dict(), "notes": notes}, counted.counts


def diff(context: Context, before: int, after: int) -> Result:
    """Measured on the people that `after` was fitted on."""
    old, new = context.store.version(before), context.store.version(after)
    if old.scale != new.scale:
        raise Refused(
            "other_score",
            f"Versions {before} and {after} read different scores, so no person can be placed under both.",
            f"Compare their evidence with `fairops show`, or run `fairops apply --shadow {after}`.",
        )
    counted = unstash(context, context.store.log.state().fitted(after).counts)
    groups = gains_and_losses(counted.counts, old.predictor, new.predictor)
    was, now = old.settings.as_dict(), new.settings.as_dict()
    notes = [ACCEPTED_ONLY] * counted.accepted_only
    if after in context.store.log.state().smoothed:
        notes.append(SMOOTHED)
    if any(group["gain"] is None for group in groups):
        notes.append(f"Groups without figures have no rule in version {before}.")
    if gone := [group for group in old.predictor.grouping.groups if new.predictor.grouping.find(group) is None]:
        notes.append(f"{len(gone)} groups of version {before} have no rule in version {after}.")
    return {
        "before": before,
        "after": after,
        "settings": {key: [was[key], now[key]] for key in was if was[key] != now[key]},
        "gain": sum(group["gain"] or 0 for group in groups),
        "lose": sum(group["lose"] or 0 for group in groups),
        "groups": groups,
        "notes": notes,
    }
