"""Builds what a version gives monitoring: its baseline, and how the nights that it was fitted on varied."""

from collections.abc import Sequence

from fairops.core.drift.cohorts import Baseline, build_version_baseline, compute_acceptance_by_band
from fairops.core.drift.history import History, compute_held_shares
from fairops.core.drift.shares import Reference
from fairops.core.drift.volume import VOLUME_HISTORY_NIGHTS
from fairops.jobs.fit.aggregate import Aggregate, CountedNights
from fairops.store.version import Version


def build_baseline(version: Version, fitted: Aggregate, held_by_group: Sequence[float]) -> Baseline:
    """Return the baseline that monitoring compares a version's nights with, from the counts of its fit.

    `held_by_group` is the share of each group whose scores were unusable. If it is empty, upper bounds stand in for it.
    """
    rows = version.data.rows or 1
    left_out = version.data.left_out
    unusable = left_out.get("unusable_score", 0)
    held = unusable + left_out.get("missing_group", 0)
    if not held_by_group:
        # Format 1 does not say whose scores were unusable, so they may all have been any one group's.
        everyone = sum(group.people for group in version.evidence.groups)
        sizes = [rows * group.people / everyone for group in version.evidence.groups]
        held_by_group = [unusable / max(unusable + size, 1e-300) for size in sizes]
    baseline = build_version_baseline(
        version.version,
        fitted.counts,
        version.predictor,
        version.evidence,
        version.settings,
        held / (held + rows),
        held_by_group,
        fitted.accepted_only,
    )
    return baseline.but(estimated=bool(version.data.estimated))


def build_history(version: Version, fitted: Aggregate, nights: CountedNights) -> History:
    """Return the fit's nights as they would have been had the version decided them."""
    reference = Reference(build_baseline(version, fitted, compute_held_shares(nights.cohorts).tolist()))
    acceptance = compute_acceptance_by_band(fitted.counts, version.predictor, reference.baseline.edges)
    sizes = dict(list(nights.rows_by_day.items())[-VOLUME_HISTORY_NIGHTS:])
    return History.of(nights.cohorts, reference.compute_shares_under_rule(nights.cohorts, acceptance), sizes)
