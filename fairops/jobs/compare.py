"""The `compare` and `diff` jobs: they set rules side by side, before any of them decides anything."""

import datetime as dt

from fairops.config.settings import FitSettings
from fairops.core.fit.comparison import compare_criteria, count_gains_and_losses
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import Aggregate, aggregate, load_counts
from fairops.jobs.fit.notes import BINNED_WITHOUT_COINS, describe_left_out
from fairops.results.versions import CompareResult, DataInfo, DiffResult
from fairops.warehouse.sources.request import Window
from fairops.wording import format_count

ACCEPTED_ONLY = (
    "Outcomes are seen for accepted people only. TPR, FPR and loss speak "
    "for the scores at which someone could be accepted."
)
SMOOTHED = (
    "A purge or an erasure has smoothed this version's counts, so curves and comparisons on them are approximate."
)


def compare(context: Context, window: Window, as_of: dt.date | None, settings: FitSettings) -> CompareResult:
    """Return every criterion side by side, on the scores of some dates."""
    return compare_counts(context, aggregate(context, settings, window, as_of), settings)


def compare_counts(context: Context, counted: Aggregate, settings: FitSettings) -> CompareResult:
    """Return every criterion side by side, on people who have been counted already."""
    context.progress("Solving")
    notes = [ACCEPTED_ONLY] if counted.accepted_only else []
    notes += [*counted.data.estimated, *describe_left_out(counted.data)]
    if settings.epsilon:
        notes.append(f"These figures come from noisy counts, and spent epsilon = {settings.epsilon:g}.")
    if counted.data.binned and not settings.explore_share:
        notes.append(BINNED_WITHOUT_COINS)
    comparison = compare_criteria(counted.counts, settings, counted.accepted_only, price_coins=True)
    return {
        "criteria": comparison["criteria"],
        "frontier": comparison["frontier"],
        "settings": comparison["settings"],
        "data": counted.data.dump_as(DataInfo),
        "notes": notes,
    }


def diff(context: Context, before: int, after: int) -> DiffResult:
    """Return who gains and who loses between two versions, among the people that `after` was fitted on."""
    old, new = context.store.load_version(before), context.store.load_version(after)
    if old.scale != new.scale:
        raise Refused(
            "other_score",
            f"Versions {before} and {after} read different scores, so no person can be placed under both.",
            f"Compare their evidence with `fairops show`, or run `fairops apply --shadow {after}`.",
        )
    counted = load_counts(context, context.store.state.get_fit_entry(after).counts)
    groups = count_gains_and_losses(counted.counts, old.predictor, new.predictor)
    old_settings, new_settings = old.settings.as_dict(), new.settings.as_dict()
    notes = [ACCEPTED_ONLY] if counted.accepted_only else []
    notes += counted.data.estimated
    if after in context.store.state.smoothed:
        notes.append(SMOOTHED)
    if any(group["gain"] is None for group in groups):
        notes.append(f"Groups without figures have no rule in version {before}.")
    if gone := [group for group in old.predictor.grouping.groups if new.predictor.grouping.find(group) is None]:
        notes.append(f"Version {after} has no rule for {format_count(len(gone), 'group')} of version {before}.")
    return {
        "before": before,
        "after": after,
        "settings": {
            key: [old_settings[key], new_settings[key]]
            for key in old_settings
            if old_settings[key] != new_settings[key]
        },
        "gain": sum(group["gain"] or 0 for group in groups),
        "lose": sum(group["lose"] or 0 for group in groups),
        "groups": groups,
        "notes": notes,
    }
