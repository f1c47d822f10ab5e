"""Report: one HTML page on a version, on a comparison, or on monitoring over time."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from fairops.core.fit.comparison import criteria_and_frontier
from fairops.errors import Refused
from fairops.jobs.compare import SMOOTHED, compared, diff
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import unstash
from fairops.jobs.versions import described, version_in_force
from fairops.report.pages.comparison import comparison_page
from fairops.report.pages.monitoring import MonitoredNights, monitoring_page
from fairops.report.pages.version import version_page
from fairops.store import monitoring
from fairops.store.files import RESTRICTED, new_name
from fairops.values import Result
from fairops.warehouse.sources.request import Window

_MOST_NIGHTS = 366


def report(context: Context, version: int | None, shadow: int | None = None) -> Result:
    """Reads only the store, so it works where the sources cannot be reached."""
    if version is not None and shadow is not None:
        raise Refused("bad_arguments", "--shadow is for the monitoring report, which takes no V.", "Give one.")
    return _on_monitoring(context, shadow) if version is None else _on_version(context, version)


def compare_with_report(context: Context, window: Window, as_of: dt.date | None, flags: Mapping[str, Any]) -> Result:
    """One aggregate serves the result and the page, so a private comparison spends its epsilon once."""
    result, counts = compared(context, window, as_of, flags)
    return result | _kept(
        context, "compare", comparison_page(context.config.name, result, counts), counts.has_small_group
    )


def _on_version(context: Context, number: int) -> Result:
    version, in_force = context.store.version(number), version_in_force(context)
    counted = unstash(context, context.store.log.state().fitted(number).counts)
    facts = described(version) | {"in_force": in_force, "change": None}
    notes = list(version.notes)
    if in_force not in (None, number):
        try:
            facts["change"] = diff(context, in_force or 0, number)
        except Refused as refusal:
            notes.append(refusal.message)
    if number in context.store.log.state().smoothed:
        notes.append(SMOOTHED)
    context.progress("Solving")
    comparison = criteria_and_frontier(counted.counts, version.settings, counted.accepted_only)
    page = version_page(facts | {"notes": notes}, version.predictor, counted.counts, comparison)
    return {"version": number} | _kept(context, f"version-{number}", page, counted.counts.has_small_group)


def _on_monitoring(context: Context, shadow: int | None) -> Result:
    store, state = context.store, context.store.log.state()
    if shadow is not None:
        state.fitted(shadow)
    runs = [run for _, run in sorted(state.runs[shadow].items())]
    if not runs:
        command = "fairops monitor" + (f" --shadow {shadow}" if shadow else "")
        raise Refused(
            "not_monitored",
            "No date has been monitored yet.",
            f"Run `{command}` first, or name a version to review: `fairops report V`.",
        )
    history = MonitoredNights(
        {run.date: monitoring.read_checks(store.path(run.checks)) for run in runs[-_MOST_NIGHTS:]},
        [] if shadow else sorted(state.incidents.values(), key=lambda incident: incident.opened),
        None if runs[-1].counts.key in state.removed else monitoring.read_run(store.path(runs[-1].counts)).matured,
    )
    notes = [f"Only the last {_MOST_NIGHTS} nights are drawn."] * (len(runs) > _MOST_NIGHTS)
    notes += ["A shadow's alerts open no incident."] * bool(shadow)
    title = f"{context.config.name}: monitoring" + (f" of version {shadow} in shadow" if shadow else "")
    return _kept(context, "monitoring", monitoring_page(title, history, notes))


def _kept(context: Context, kind: str, page: str, restricted: bool = False) -> Result:
    key = f"{f'{RESTRICTED}/' if restricted else ''}reports/{kind}-{new_name()}.html"
    context.store.files.write(key, page.encode())
    return {"report": context.store.files.location(key)}
