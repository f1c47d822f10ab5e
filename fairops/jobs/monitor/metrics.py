"""Stores a monitoring run's plain figures, from which the metrics table and `fairops metrics` are made."""

from contextlib import suppress

from fairops.core.drift.metrics import measure_decisions, measure_outcomes
from fairops.core.drift.night import Observed
from fairops.core.fit.reference import find_reference
from fairops.core.groups import Grouping
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.results.common import Group
from fairops.store.entries import Monitored
from fairops.store.metric_files import keep_metrics


def with_metrics(context: Context, run: Monitored, observed: Observed) -> Monitored:
    """Store the figures of a run that is yet to be committed, and return its entry with them. A shadow has none."""
    if run.shadow is not None:
        return run
    reference = _find_named_reference(context, observed.recent.cohorts.baseline.groups)
    by_date = measure_outcomes(observed, reference)
    of_outcomes = [metric for metrics in by_date.values() for metric in metrics]
    stored = keep_metrics(context.store, run.date, measure_decisions(observed, reference), of_outcomes)
    return run.but(metrics=stored, outcome_dates=sorted(by_date))


def _find_named_reference(context: Context, groups: list[Group]) -> Group | None:
    """Return the group that fit.reference names. None if it is not set, or is not one of these groups."""
    with suppress(Refused):  # the setting may be meant for a version that is still to be fitted
        grouping = Grouping(columns=list(groups[0]), merge={}, groups=groups, pooled=[])
        index = find_reference(context.config.fit, grouping)
        return None if index is None else groups[index]
    return None
